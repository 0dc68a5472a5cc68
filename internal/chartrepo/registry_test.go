package chartrepo

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

// standInRegistry serves web 1.0.0 at a registry's paths, for faults that Gitea's real one cannot be made to show.
type standInRegistry struct {
	*testenv.ChartHost
	address, blobPath string
	manifest          []byte
}

func newStandInRegistry(t *testing.T) standInRegistry { return standInRegistryOn(t, serve(t)) }

func standInRegistryOn(t *testing.T, server *testenv.ChartHost) standInRegistry {
	archive := web("1.0.0").Archive(t)
	r := standInRegistry{
		ChartHost: server,
		address:   strings.Replace(server.URL, "http", "oci", 1) + "/web",
		blobPath:  "/v2/web/blobs/sha256:" + hashOf(archive),
		manifest:  chartManifest(hashOf(archive), len(archive)),
	}
	r.Put(r.blobPath, archive)
	r.Put("/v2/web/manifests/1.0.0", r.manifest)
	r.Put("/v2/web/tags/list", []byte(`{"tags": ["1.0.0"]}`))
	r.Put("/token", []byte(`{"token": "granted"}`))
	return r
}

func chartManifest(hash string, size int) []byte {
	return fmt.Appendf(nil, `{"layers": [{"mediaType": %q, "digest": "sha256:%s", "size": %d}]}`, chartLayerTypes[0], hash, size)
}

func (r standInRegistry) request(suffix string) Request {
	return fromAddress(r.address + suffix).as(Access{Username: "reader", Password: password, BasicHTTP: true, URLRegex: regexp.QuoteMeta(r.address)})
}

// demandToken challenges requests to the registry that lack the token.
func demandToken(challenges ...string) testenv.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/v2/") && r.Header.Get("Authorization") != "Bearer granted" {
			w.Header()["Www-Authenticate"] = challenges
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	}
}

func TestRegistryFaultsAreNamed(t *testing.T) {
	echo := func(status int) func(standInRegistry) {
		return func(r standInRegistry) {
			r.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				http.Error(w, `{"errors": [{"code": "DENIED", "message": "`+password+`"}]}`, status)
			})
		}
	}
	put := func(path, content string) func(standInRegistry) {
		return func(r standInRegistry) { r.Put(path, []byte(content)) }
	}
	other := "sha256:" + hashOf(nil)
	for _, c := range []struct {
		cause, suffix string
		fault         func(standInRegistry)
		down          bool
	}{
		{cause: "HTTP 503", fault: echo(http.StatusServiceUnavailable), down: true},
		{cause: "HTTP 429", suffix: ":1.0.0", fault: echo(http.StatusTooManyRequests), down: true},
		{cause: "is unavailable", fault: func(r standInRegistry) { r.Intercept(testenv.Disconnect()) }, down: true},
		{cause: "refused the credentials (HTTP 403)", fault: echo(http.StatusForbidden)},
		{cause: "did not answer as an OCI registry", fault: put("/v2/web/tags/list", "<html>")},
		{cause: "no chart layer", fault: put("/v2/web/manifests/1.0.0", `{"layers": []}`)},
		{cause: "limit of 4 MiB", fault: put("/v2/web/manifests/1.0.0", strings.Repeat(" ", maxManifestSize+1))},
		{cause: "limit of 32 MiB", fault: put("/v2/web/manifests/1.0.0", string(chartManifest(hashOf(nil), MaxArchiveSize+1)))},
		{cause: "digest that was asked for", suffix: "@" + other, fault: func(r standInRegistry) { r.Put("/v2/web/manifests/"+other, r.manifest) }},
		{cause: "digest that the manifest gives", fault: func(r standInRegistry) { r.Put(r.blobPath, make([]byte, len(web("1.0.0").Archive(t)))) }},
		{cause: "not an https URL", fault: func(r standInRegistry) { r.Intercept(demandToken(`Bearer realm="file:///token"`)) }},
		{cause: "gave no token", fault: func(r standInRegistry) {
			r.Put("/token", []byte("{}"))
			r.Intercept(demandToken(fmt.Sprintf("Bearer realm=%q", r.URL+"/token")))
		}},
		{cause: "refused the credentials (HTTP 401)", fault: func(r standInRegistry) {
			r.Put("/token", []byte(`{"token": "expired"}`))
			r.Intercept(demandToken(fmt.Sprintf("Bearer realm=%q", r.URL+"/token")))
		}},
	} {
		t.Run(c.cause, func(t *testing.T) {
			registry := newStandInRegistry(t)
			c.fault(registry)
			_, err := downloader(t, Options{}).Get(t.Context(), registry.request(c.suffix))
			if text := fmt.Sprint(err); !strings.Contains(text, c.cause) || strings.Contains(text, password) {
				t.Errorf("got %v", err)
			}
			if errors.As(err, new(*UnavailableError)) != c.down {
				t.Errorf("%v: is an outage: want %v", err, c.down)
			}
		})
	}
}

func TestTagsAreReadAcrossPages(t *testing.T) {
	registry := newStandInRegistry(t)
	pages := []string{`["0.1.0"]`, `["1.0.0"]`, `[]`}
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path != "/v2/web/tags/list" {
			next.ServeHTTP(w, r)
			return
		}
		page, _ := strconv.Atoi(r.URL.Query().Get("page"))
		w.Header().Set("Link", fmt.Sprintf(`</v2/web/tags/list?page=%d>; rel="next"`, page+1))
		fmt.Fprintf(w, `{"tags": %s}`, pages[page])
	})
	wantVersion(t, downloader(t, Options{}), registry.request(""), "1.0.0")
}

func TestTokenOnlyPullsAndStaysWithTheRegistry(t *testing.T) {
	registry, storage := newStandInRegistry(t), newStandInRegistry(t)
	storage.Intercept(testenv.When(func(r *http.Request) bool { return r.Header.Get("Authorization") != "" }, testenv.Refuse(http.StatusBadRequest)))
	challenge := demandToken(`Basic realm="registry"`, fmt.Sprintf(`Bearer realm=%q,scope="repository:web:push"`, registry.URL+"/token"))
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch r.URL.Path {
		case registry.blobPath:
			next = http.RedirectHandler(storage.URL+storage.blobPath, http.StatusTemporaryRedirect)
		case "/token":
			if _, got, _ := r.BasicAuth(); got != password || r.URL.RawQuery != "scope=repository%3Aweb%3Apull" {
				t.Errorf("the token service got the password %q and the query %s", got, r.URL.RawQuery)
			}
		}
		challenge(w, r, next)
	})
	wantVersion(t, downloader(t, Options{}), registry.request(":1.0.0"), "1.0.0")
	if tokens, blobs := registry.Requests("/token"), storage.Requests(storage.blobPath); tokens != 1 || blobs != 1 {
		t.Errorf("%d tokens and %d downloads from storage, want one of each", tokens, blobs)
	}
}
