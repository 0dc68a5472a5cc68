package source

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestMistakesAreNamedWithoutCredentials(t *testing.T) {
	cert := testenv.Certificate(t)
	server := testenv.GitServerWith(t, testenv.GitOptions{Username: "deploy", Password: "s3cret/@", TLS: cert})
	repo, empty := server.Repo(t, "shop"), server.Repo(t, "empty")
	commit := repo.Commit(nil)
	repo.Git("push", "origin", "HEAD:refs/heads/staging", "HEAD:refs/tags/v1")
	with := func(userinfo, url string) string { return strings.Replace(url, "://", "://"+userinfo+"@", 1) }
	good, ca := with("deploy:s3cret%2F%40", repo.URL), cert.CAPEM

	g := newGit(t, GitOptions{})
	wantTip(t, g, Remote{URL: good + "/", CABundle: ca}, commit, nil)
	wantTip(t, g, Remote{URL: repo.URL, Username: "deploy", Password: "s3cret/@", InsecureSkipTLSVerify: true}, commit, nil)
	for _, c := range []struct {
		remote Remote
		want   string
	}{
		{Remote{URL: good, CABundle: ca, Branch: "stagin"}, "refs/heads/stagin does not exist in " + repo.URL + "; its branches are main, staging"},
		{Remote{URL: good, CABundle: ca, Branch: "v1"}, "v1 is a tag"},
		{Remote{URL: with("deploy:s3cret%2F%40", empty.URL), CABundle: ca}, "is empty"},
		{Remote{URL: good + "x", CABundle: ca}, "was not found"},
		{Remote{URL: with("deploy:s3cret", repo.URL), CABundle: ca}, "refused the credentials"},
		{Remote{URL: repo.URL, CABundle: ca}, "needs credentials"},
		{Remote{URL: good}, "set caBundle"},
		{Remote{URL: good, CABundle: []byte("junk")}, "no PEM certificate"},
		{Remote{URL: strings.Replace(testenv.GitServer(t).URL, "http", "https", 1)}, "does not speak TLS"},
		{Remote{URL: with("deploy:s3cret/x", repo.URL)}, "malformed"},
		{Remote{URL: with("127.0.0.1:1/s3cret", repo.URL)}, "malformed"},
		{Remote{URL: repo.URL + "?token=s3cret"}, "malformed"},
		{Remote{URL: "ssh://git:s3cret@127.0.0.1/r"}, "takes no password"},
		{Remote{URL: "file://" + repo.BareDir}, "must start with https://"},
		{Remote{URL: repo.BareDir}, "must start with https://"},
	} {
		_, _, err := tryTip(t, g, c.remote)
		wantError(t, err, c.want)
		var unavailable *UnavailableError
		if strings.Contains(err.Error(), "s3cret") || errors.As(err, &unavailable) {
			t.Errorf("%q leaks the password or passes for an outage", err)
		}
	}

	stranger := Remote{URL: repo.URL, CABundle: ca}
	err := g.Read(t.Context(), stranger, Tip{"refs/heads/main", commit, commit}, func(Checkout) error { return nil })
	wantError(t, err, "needs credentials")
}

func TestOutagesAreTyped(t *testing.T) {
	server := testenv.GitServer(t)
	repo := server.Repo(t, "shop")
	repo.Commit(nil)
	busy := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "90")
		http.Error(w, "slow down, s3cret", http.StatusTooManyRequests)
	}
	for _, c := range []struct {
		intercept testenv.Interceptor
		want      string
		wait      time.Duration
	}{
		{busy, "slow down, ***", 90 * time.Second},
		{testenv.Refuse(http.StatusServiceUnavailable), "503", 0},
		{testenv.Disconnect(), "unavailable", 0},
		{testenv.Hang(), "timed out after 500ms", 0},
	} {
		for _, intercept := range []testenv.Interceptor{c.intercept, onDownload(c.intercept)} {
			server.Intercept(intercept)
			g := newGit(t, GitOptions{ListTimeout: 500 * time.Millisecond, FetchTimeout: 500 * time.Millisecond})
			_, _, err := tryTip(t, g, Remote{URL: repo.URL, Username: "deploy", Password: "s3cret"})
			wantError(t, err, c.want)
			var unavailable *UnavailableError
			if !errors.As(err, &unavailable) || unavailable.Host != Host(repo.URL) || unavailable.RetryAfter != c.wait {
				t.Errorf("%s: got %#v", c.want, unavailable)
			}
		}
	}
}

func TestRedirectIsFollowedWithoutCredentials(t *testing.T) {
	old, moved := testenv.GitServer(t), testenv.GitServer(t)
	commit := moved.Repo(t, "shop").Commit(nil)
	old.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, moved.URL+r.URL.RequestURI(), http.StatusMovedPermanently)
	})
	moved.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the credentials went to another server")
		}
		next.ServeHTTP(w, r)
	})
	wantTip(t, newGit(t, GitOptions{}), Remote{URL: old.URL + "/shop.git", Username: "u", Password: "p"}, commit, nil)
}

func TestSignInPageIsNotAnEmptyRepository(t *testing.T) {
	server := testenv.GitServer(t)
	server.Intercept(testenv.Refuse(http.StatusOK))
	_, _, err := tryTip(t, newGit(t, GitOptions{}), Remote{URL: server.URL + "/shop.git"})
	wantError(t, err, "did not answer as a git repository")
}

func TestHost(t *testing.T) {
	for url, want := range map[string]string{
		"https://u:p@Git.Example.com/o/r": "git.example.com:443",
		"http://[::1]:3000/r":             "[::1]:3000",
		"ssh://git@example.com/r":         "example.com:22",
		"git@example.com:o/r":             "example.com:22",
		"https://token/x@example.com/r":   "",
		"/srv/r":                          "",
	} {
		if got := Host(url); got != want {
			t.Errorf("Host(%q) = %q, want %q", url, got, want)
		}
	}
}

func TestServerThatFailsOnHaveLinesIsAskedPlainly(t *testing.T) {
	server := testenv.GitServer(t)
	repo, g := server.Repo(t, "shop"), newGit(t, GitOptions{})
	wantTip(t, g, Remote{URL: repo.URL}, repo.Commit(nil), nil)
	withHaves := func(r *http.Request) bool {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		return bytes.Contains(body, []byte("have "))
	}
	for name, fault := range map[string]testenv.Interceptor{
		"500": testenv.Refuse(http.StatusInternalServerError), "502": testenv.Refuse(http.StatusBadGateway),
		"400": testenv.Refuse(http.StatusBadRequest), "no answer": testenv.Disconnect(),
	} {
		server.Intercept(testenv.When(withHaves, fault))
		files := map[string]string{"file": name}
		wantTip(t, g, Remote{URL: repo.URL}, repo.Commit(files), files)
	}

	// A server that is overloaded is not asked for more.
	repo.Commit(map[string]string{"file": "later"})
	for status, retryAfter := range map[int]string{http.StatusTooManyRequests: "", http.StatusServiceUnavailable: "", http.StatusInternalServerError: "60", http.StatusForbidden: "60"} {
		server.Intercept(testenv.When(withHaves, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Retry-After", retryAfter)
			w.WriteHeader(status)
		}))
		if _, _, err := tryTip(t, g, Remote{URL: repo.URL}); !unavailable(err) {
			t.Errorf("%d: got %v, want an outage", status, err)
		}
	}
}
