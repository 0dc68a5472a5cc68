package source

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/githubapp"
	"github.com/pushboat/pushboat/internal/githubapp/standin"
	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/testenv"
)

// githubStandIn adds a stand-in for GitHub's token endpoint to a real git
// server, which takes only the newest token.
type githubStandIn struct {
	*testenv.GitHost
	*standin.Installation
}

func newGitHubStandIn(t *testing.T, cert *testenv.Cert) githubStandIn {
	t.Helper()
	s := githubStandIn{testenv.GitServerWith(t, testenv.GitOptions{Password: "none yet", TLS: cert}), standin.New(t)}
	s.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		before := len(s.Tokens())
		if !s.Serve(w, r) {
			next.ServeHTTP(w, r)
		} else if len(s.Tokens()) > before {
			s.SetCredentials("x-access-token", s.newest().Value)
		}
	})
	return s
}

func (s githubStandIn) newest() standin.Token {
	tokens := s.Tokens()
	return tokens[len(tokens)-1]
}

func TestAppTokenIsKeptUntilItExpiresOrIsRevoked(t *testing.T) {
	cert := testenv.Certificate(t)
	github := newGitHubStandIn(t, cert)
	shop, other := github.Repo(t, "team/shop"), github.Repo(t, "team/other")
	g := newGit(t, GitOptions{})
	read := func(repo *testenv.Repo, minted int) {
		t.Helper()
		wantTip(t, g, Remote{URL: repo.URL, App: github.App, CABundle: cert.CAPEM}, repo.Commit(nil), nil)
		if got := len(github.Tokens()); got != minted {
			t.Fatalf("%d tokens were made, want %d", got, minted)
		}
	}
	read(shop, 1)
	read(other, 1)

	github.SetCredentials("revoked", "")
	_, _, err := tryTip(t, g, Remote{URL: shop.URL, App: github.App, CABundle: cert.CAPEM})
	wantLasting(t, err, "refused the GitHub App's token")
	github.SetLifetime(time.Second)
	read(shop, 4) // two for the listing, and one for the download
}

func TestAppTokensComeFromEachKindOfGitHub(t *testing.T) {
	github := newGitHubStandIn(t, testenv.Certificate(t))
	commit := github.Repo(t, "team/shop").Commit(nil)
	addr := strings.TrimPrefix(github.URL, "https://")
	for host, api := range map[string]string{"github.com": "api.github.com", "acme.ghe.com": "api.acme.ghe.com", "git.test": "git.test/api/v3"} {
		apiHost, _, _ := strings.Cut(api, "/")
		g := newGit(t, GitOptions{Network: outbound.Network{Dial: dialOnly(map[string]string{host + ":443": addr, apiHost + ":443": addr}), Proxy: noProxy}})
		wantTip(t, g, Remote{URL: "https://" + host + "/team/shop.git", App: github.App, InsecureSkipTLSVerify: true}, commit, nil)
		if got := github.newest().From; got != api+"/app/installations/42/access_tokens" {
			t.Errorf("the token for %s came from %s", host, got)
		}
	}
}

func TestAppTokenForGitMayOnlyRead(t *testing.T) {
	github := newGitHubStandIn(t, nil)
	repo := github.Repo(t, "team/shop")
	commit := repo.Commit(nil)
	// An app that has no right to contents can still read a public repository.
	for _, c := range []struct{ has, want string }{{"write", "map[contents:read]"}, {"", "map[metadata:read]"}} {
		github.SetPermission("contents", c.has)
		wantTip(t, newGit(t, GitOptions{}), Remote{URL: repo.URL, App: github.App}, commit, nil)
		if got := fmt.Sprint(github.newest().Permissions); got != c.want {
			t.Errorf("the token's permissions are %s, want %s", got, c.want)
		}
	}
}

func TestAppAPIThatAsksForAPauseIsAnOutage(t *testing.T) {
	github := newGitHubStandIn(t, nil)
	repo := github.Repo(t, "team/shop")
	github.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "90")
		w.WriteHeader(http.StatusForbidden)
	})
	_, _, err := tryTip(t, newGit(t, GitOptions{}), Remote{URL: repo.URL, App: github.App})
	if down, ok := errors.AsType[*UnavailableError](err); !ok || down.RetryAfter != 90*time.Second {
		t.Errorf("got %v, want an outage of 90 seconds", err)
	}
}

func TestAppFaultsAreNamed(t *testing.T) {
	github := newGitHubStandIn(t, nil)
	repo := github.Repo(t, "team/shop")
	g, commit := newGit(t, GitOptions{}), repo.Commit(nil)
	wantTip(t, g, Remote{URL: repo.URL, App: github.App}, commit, nil)
	otherKey := standin.New(t).App.PrivateKey
	for want, app := range map[string]githubapp.App{
		"check the app id, its private key": {ID: 7, InstallationID: 42, PrivateKey: otherKey},
		"bad JWT":                           {ID: 8, InstallationID: 42, PrivateKey: github.App.PrivateKey},
		"check the installation id":         {ID: 7, InstallationID: 43, PrivateKey: github.App.PrivateKey},
		"not an RSA key":                    {ID: 7, InstallationID: 42, PrivateKey: []byte("junk")},
		"needs an app id":                   {PrivateKey: otherKey},
	} {
		// The commit is in the cache, but not for these.
		wantLasting(t, g.Read(t.Context(), Remote{URL: repo.URL, App: app}, Tip{Commit: commit}, func(Checkout) error { return nil }), want)
	}
}
