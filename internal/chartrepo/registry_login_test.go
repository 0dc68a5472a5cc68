package chartrepo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/testenv"
)

func isForToken(r *http.Request) bool { return r.URL.Query().Has("scope") }

func hasAuthorization(r *http.Request) bool { return r.Header.Get("Authorization") != "" }

func hasBasic(r *http.Request) bool {
	_, _, ok := r.BasicAuth()
	return ok
}

// chain passes a request through each interceptor in turn.
func chain(first testenv.Interceptor, rest ...testenv.Interceptor) testenv.Interceptor {
	if len(rest) == 0 {
		return first
	}
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		first(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { chain(rest[0], rest[1:]...)(w, r, next) }))
	}
}

func redirectTo(server string) testenv.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, server+r.URL.Path, http.StatusTemporaryRedirect)
	}
}

func TestRegistryIsAskedWithoutCredentialsAndItsChallengeAnswered(t *testing.T) {
	refuseBasic := testenv.When(hasBasic, testenv.Refuse(http.StatusForbidden))
	tokenOnly := func(headers ...string) func(string) testenv.Interceptor {
		return func(realm string) testenv.Interceptor {
			var challenges []string
			for _, header := range headers {
				challenges = append(challenges, strings.ReplaceAll(header, "REALM", realm))
			}
			return chain(refuseBasic, demandToken(challenges...))
		}
	}
	passwordOnly := func(status int, challenge string) func(string) testenv.Interceptor {
		return func(string) testenv.Interceptor {
			return chain(testenv.When(func(r *http.Request) bool { return !hasBasic(r) }, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				w.Header().Set("WWW-Authenticate", challenge)
				w.WriteHeader(status)
			}), testenv.RequireLogin("reader", password))
		}
	}
	for name, c := range map[string]struct {
		guard   func(realm string) testenv.Interceptor
		refusal string
	}{
		"Basic is refused":     {tokenOnly(`Bearer realm="REALM"`), "refused the credentials"},
		"Bearer, then Basic":   {tokenOnly(`Bearer realm="REALM",scope="*", Basic realm="REALM/other"`), "refused the credentials"},
		"Basic, then Bearer":   {tokenOnly(`Basic realm="a, Bearer realm=b", charset="UTF-8", bearer Realm="REALM"`), "refused the credentials"},
		"two headers":          {tokenOnly(`Negotiate`, `Bearer realm=REALM`), "refused the credentials"},
		"only Basic":           {passwordOnly(http.StatusUnauthorized, `Basic realm="registry"`), "refused the credentials"},
		"no challenge":         {passwordOnly(http.StatusForbidden, ""), "refused the credentials"},
		"hidden behind 404":    {passwordOnly(http.StatusNotFound, ""), "was not found"},
		"open, refusing Basic": {guard: func(string) testenv.Interceptor { return refuseBasic }},
	} {
		t.Run(name, func(t *testing.T) {
			registry, d := newStandInRegistry(t), downloader(t, Options{})
			registry.Intercept(chain(
				testenv.When(isForToken, testenv.RequireLogin("reader", password)),
				testenv.When(func(r *http.Request) bool { return !isForToken(r) }, c.guard(registry.URL+"/token")),
			))
			req := registry.request("")
			wantVersion(t, d, req, "1.0.0")
			wantError(t, d, registry.request(":2.0.0"), "has no version 2.0.0")
			if c.refusal != "" {
				req.Access.Password = "wrong"
				wantError(t, d, req, c.refusal)
			}
		})
	}
}

func TestChallengeParameters(t *testing.T) {
	header := http.Header{"Www-Authenticate": {`Negotiate YWJj==, Bearer realm = "https://a.test/t?x=1,2", service=a.test,error="a \"b\", c\\",Basic realm="d"`}}
	want := map[string]string{"realm": "https://a.test/t?x=1,2", "service": "a.test", "error": `a "b", c\`}
	if got := bearerChallenge(reply{status: http.StatusUnauthorized, header: header}); !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestTokenMayReadWhatTheRegistryDemandsAndNoMore(t *testing.T) {
	for demanded, want := range map[string][]string{
		"*":                            {"repository:web:pull"},
		"repository:web:metadata_read": {"repository:web:metadata_read,pull"},
		"repository:proxied/web:pull,push registry:catalog:*": {"repository:proxied/web:pull", "repository:web:pull"},
	} {
		registry := newStandInRegistry(t)
		registry.Intercept(chain(
			demandToken(fmt.Sprintf(`Bearer realm=%q,service="inner",scope=%q`, registry.URL+"/token", demanded)),
			testenv.When(isForToken, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if got := r.URL.Query(); got.Get("service") != "inner" || !slices.Equal(got["scope"], want) {
					t.Errorf("for %s, the token service was asked for %q", demanded, got)
				}
				next.ServeHTTP(w, r)
			}),
		))
		wantVersion(t, downloader(t, Options{}), registry.request(""), "1.0.0")
	}
}

func TestCredentialsDoNotFollowARedirectToStorage(t *testing.T) {
	const everywhere = ".*"
	storage, d := newStandInRegistry(t), downloader(t, Options{})
	storage.Publish(web("1.0.0"))
	storage.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if hasAuthorization(r) {
			t.Errorf("the storage got credentials for %s", r.URL)
		}
		next.ServeHTTP(w, r)
	})
	toStorage := testenv.When(func(r *http.Request) bool {
		return r.URL.Path == storage.blobPath || strings.HasSuffix(r.URL.Path, ".tgz")
	}, redirectTo(storage.URL))

	withToken, withPassword := newStandInRegistry(t), newStandInRegistry(t)
	withToken.Intercept(chain(demandToken(fmt.Sprintf("Bearer realm=%q", withToken.URL+"/token")), toStorage))
	withPassword.Intercept(chain(testenv.RequireLogin("reader", password), toStorage))
	withPassword.Publish(web("1.0.0"))
	access := Access{Username: "reader", Password: password, BasicHTTP: true, URLRegex: everywhere}
	for _, repo := range []string{withToken.address, withPassword.address, withPassword.URL} {
		wantVersion(t, d, fromRepo(repo, "1.0.0", "").as(access), "1.0.0")
	}

	// Nor does a registry's storage get them by asking.
	storage.Intercept(chain(testenv.RequireLogin("reader", password), demandToken(fmt.Sprintf("Bearer realm=%q", withToken.URL+"/token"))))
	for _, repo := range []string{withToken.address, withPassword.address} {
		wantError(t, downloader(t, Options{}), fromRepo(repo, "1.0.0", "").as(access), "do not follow a redirect", "HTTP 401")
	}
}

// onLoopback gives every name to one of two stand-ins: port 80 to plain, and all others to secure.
func onLoopback(plain, secure *testenv.ChartHost) outbound.Network {
	return outbound.Network{
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			server := secure
			if strings.HasSuffix(address, ":80") {
				server = plain
			}
			if server == nil {
				return nil, errors.New("no route to " + address)
			}
			_, host, _ := strings.Cut(server.URL, "://")
			return new(net.Dialer).DialContext(ctx, network, host)
		},
	}
}

func TestOnlyTheRegistrysOwnTokenServiceGetsTheLogin(t *testing.T) {
	registry := standInRegistryOn(t, testenv.ChartServer(t, testenv.Certificate(t)))
	registry.Put("/jwt/auth", []byte(`{"token": "granted"}`))
	for _, c := range []struct {
		host, realm string
		gets        bool
	}{
		{"registry-1.docker.io", "https://auth.docker.io/token", true},
		{"docker.io", "https://auth.docker.io/token", true},
		{"registry.hub.docker.com", "https://auth.docker.io/token", true},
		{"index.docker.io", "https://auth.docker.io/token", true},
		{"registry.example.com", "https://api.example.com/token", true},
		{"images.git.example.com", "https://git.example.com/jwt/auth", true},
		{"gitlab-registry.example.com", "https://gitlab.example.com/jwt/auth", true},
		{"registry.gitlab.com", "https://gitlab.com/jwt/auth", true},
		{"registry.example.com", "https://git.example.com/jwt/auth", true},
		{"git.example.com:5050", "https://git.example.com/jwt/auth", true},
		{"127.0.0.1:5050", "https://127.0.0.1/jwt/auth", true},
		{"127.0.0.1:5050", "https://127.0.0.1/token", false},
		{"127.0.0.1", "https://127.1.0.1/jwt/auth", false},
		{"registry.example.com", "https://gitlab.com/jwt/auth", false},
		{"registry.example.com", "https://example.com.example.org/token", false},
		{"ours.co.uk", "https://theirs.co.uk/token", false},
		{"ours.github.io", "https://theirs.github.io/token", false},
		{"registry", "https://auth/token", false},
		{"registry.co.uk", "https://theirs.co.uk/token", false},
		{"registry.example.com", "https://auth.docker.io/token", false},
		{"registry.example.com", "https://notexample.com/token", false},
		// Providers give each customer a name in one domain.
		{"ours.azurecr.io", "https://theirs.azurecr.io/token", false},
		{"ours.jfrog.io", "https://theirs.jfrog.io/jwt/auth", false},
		{"1.dkr.ecr.eu-west-1.amazonaws.com", "https://theirs.eu-west-1.es.amazonaws.com/token", false},
		{"registry.ours.svc.cluster.local", "https://auth.theirs.svc.cluster.local/token", false},
		{"registry.10.0.0.1.nip.io", "https://auth.10.0.0.2.nip.io/token", false},
	} {
		var logins atomic.Int32
		registry.Intercept(chain(demandToken(fmt.Sprintf("Bearer realm=%q", c.realm)), testenv.When(isForToken, chain(
			testenv.RequireLogin("reader", password),
			func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				logins.Add(1)
				next.ServeHTTP(w, r)
			},
		))))
		d := downloader(t, Options{Network: onLoopback(nil, registry.ChartHost)})
		req := fromAddress("oci://" + c.host + "/web:1.0.0").as(Access{Username: "reader", Password: password, InsecureSkipTLSVerify: true})
		req.Access.URLRegex = "^oci://elsewhere/"
		wantError(t, d, req, "withheld, because helmRepoURLRegex does not match oci://"+c.host+"/web")

		req.Access.URLRegex = "^oci://" + regexp.QuoteMeta(c.host) + "/" // as Fleet generates it
		if c.gets {
			wantVersion(t, d, req, "1.0.0")
		} else {
			wantError(t, d, req, "withheld, because helmRepoURLRegex does not match "+c.realm)
		}
		if got := logins.Load() > 0; got != c.gets {
			t.Errorf("%s got the login of %s: %v", c.realm, c.host, got)
		}
	}
}

func TestRegistryThatAlsoTakesThePasswordNeedsNoForeignTokenService(t *testing.T) {
	registry, foreign := newStandInRegistry(t), newStandInRegistry(t)
	foreign.Put("/token", []byte(`{"token": "anonymous"}`))
	foreign.Intercept(testenv.When(hasAuthorization, testenv.Refuse(http.StatusBadRequest)))
	registry.Intercept(testenv.When(func(r *http.Request) bool { return !hasBasic(r) }, demandToken(fmt.Sprintf("Bearer realm=%q", foreign.URL+"/token"))))
	wantVersion(t, downloader(t, Options{}), registry.request(""), "1.0.0")
}

func TestLoginFollowsAServerFromHTTPToHTTPS(t *testing.T) {
	plain, secure := serve(t), standInRegistryOn(t, testenv.ChartServer(t, testenv.Certificate(t)))
	plain.Intercept(redirectTo("https://charts.test"))
	secure.Publish(web("1.0.0"))
	secure.Intercept(testenv.RequireLogin("reader", password))
	d := downloader(t, Options{Network: onLoopback(plain, secure.ChartHost)})
	for _, repo := range []string{"http://charts.test", "oci://charts.test/web"} {
		access := Access{Username: "reader", Password: password, URLRegex: regexp.QuoteMeta(repo), BasicHTTP: true, InsecureSkipTLSVerify: true}
		wantVersion(t, d, fromRepo(repo, "1.0.0", "").as(access), "1.0.0")
	}
}

func TestIndexEntriesAsHostsWriteThem(t *testing.T) {
	server := testenv.ChartServer(t, testenv.Certificate(t))
	for _, c := range []struct{ host, repo, entry, archive string }{
		{"Artifactory", "/artifactory/charts", "https://charts.test:443/artifactory/api/helm/charts/web.tgz", "/artifactory/api/helm/charts/web.tgz"},
		{"GitLab", "/projects/team%2Fshop/helm/stable", "charts/web.tgz", "/projects/team%2Fshop/helm/stable/charts/web.tgz"},
		{"GitHub's API", "/pages", "https://charts.test/releases/assets/1", "/releases/assets/1"},
	} {
		server.Intercept(chain(testenv.RequireLogin("reader", password), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch path := r.URL.EscapedPath(); {
			case path == c.repo+"/index.yaml":
				fmt.Fprintf(w, "entries: {web: [{version: 1.0.0, urls: [%q]}]}", c.entry)
			case path != c.archive:
				next.ServeHTTP(w, r)
			case c.host == "GitHub's API" && !strings.Contains(r.Header.Get("Accept"), "application/octet-stream"):
				fmt.Fprint(w, `{"name": "web.tgz"}`)
			default:
				_, _ = w.Write(web("1.0.0").Archive(t))
			}
		}))
		access := Access{Username: "reader", Password: password, URLRegex: `^https://charts\.test/`, InsecureSkipTLSVerify: true}
		wantVersion(t, downloader(t, Options{Network: onLoopback(nil, server)}), fromRepo("https://charts.test"+c.repo, "", "").as(access), "1.0.0")
	}
}

func TestErrorSaysThatABearerTokenIsOnlyForGit(t *testing.T) {
	server := serve(t, web("1.0.0"))
	server.Intercept(testenv.RequireLogin("reader", password))
	access := Access{BearerToken: password, URLRegex: ".*"}
	wantError(t, downloader(t, Options{}), fromRepo(server.URL, "1.0.0", "").as(access), "bearerToken serves only charts in git")
}
