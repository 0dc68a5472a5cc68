package source

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/testenv"
)

// githubStandIn adds a stand-in for GitHub's token endpoint to a real git
// server. It knows app 7 and installation 42, and only its newest token is good.
type githubStandIn struct {
	*testenv.GitHost
	app      App
	minted   atomic.Int64
	lifetime atomic.Int64
	endpoint atomic.Value
}

func newAppKey(t *testing.T) (*rsa.PublicKey, []byte) {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	return &key.PublicKey, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
}

func newGitHubStandIn(t *testing.T, cert *testenv.Cert) *githubStandIn {
	t.Helper()
	public, private := newAppKey(t)
	s := &githubStandIn{
		GitHost: testenv.GitServerWith(t, testenv.GitOptions{Password: "none yet", TLS: cert}),
		app:     App{ID: 7, InstallationID: 42, PrivateKey: private},
	}
	s.lifetime.Store(int64(time.Hour))
	s.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case !strings.HasSuffix(r.URL.Path, "/access_tokens"):
			next.ServeHTTP(w, r)
		case !validJWT(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), public):
			http.Error(w, `{"message": "bad JWT"}`, http.StatusUnauthorized)
		case r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/app/installations/42/access_tokens"):
			http.NotFound(w, r)
		default:
			s.endpoint.Store(r.Host + r.URL.Path)
			token := fmt.Sprint("ghs_", s.minted.Add(1))
			s.SetCredentials("x-access-token", token)
			w.WriteHeader(http.StatusCreated)
			_, _ = fmt.Fprintf(w, `{"token": %q, "expires_at": %q}`, token, time.Now().Add(time.Duration(s.lifetime.Load())).Format(time.RFC3339))
		}
	})
	return s
}

func validJWT(jwt string, key *rsa.PublicKey) bool {
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		return false
	}
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	sum, now := sha256.Sum256([]byte(parts[0]+"."+parts[1])), time.Now().Unix()
	var claims struct {
		Iss      string
		Iat, Exp int64
	}
	return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum[:], signature) == nil && json.Unmarshal(payload, &claims) == nil &&
		claims.Iss == "7" && claims.Iat <= now && now < claims.Exp && claims.Exp <= now+600
}

func TestAppTokenIsKeptUntilItExpiresOrIsRevoked(t *testing.T) {
	cert := testenv.Certificate(t)
	github := newGitHubStandIn(t, cert)
	shop, other := github.Repo(t, "team/shop"), github.Repo(t, "team/other")
	g := newGit(t, GitOptions{})
	read := func(repo *testenv.Repo, minted int64) {
		t.Helper()
		wantTip(t, g, Remote{URL: repo.URL, App: github.app, CABundle: cert.CAPEM}, repo.Commit(nil), nil)
		if got := github.minted.Load(); got != minted {
			t.Fatalf("%d tokens were made, want %d", got, minted)
		}
	}
	read(shop, 1)
	read(other, 1)

	github.SetCredentials("revoked", "")
	_, _, err := tryTip(t, g, Remote{URL: shop.URL, App: github.app, CABundle: cert.CAPEM})
	wantLasting(t, err, "refused the GitHub App's token")
	github.lifetime.Store(int64(time.Second))
	read(shop, 3) // one for the listing, and one for the download
}

func TestAppTokensComeFromEachKindOfGitHub(t *testing.T) {
	github := newGitHubStandIn(t, testenv.Certificate(t))
	commit := github.Repo(t, "team/shop").Commit(nil)
	addr := strings.TrimPrefix(github.URL, "https://")
	for host, api := range map[string]string{"github.com": "api.github.com", "acme.ghe.com": "api.acme.ghe.com", "git.test": "git.test/api/v3"} {
		apiHost, _, _ := strings.Cut(api, "/")
		g := newGit(t, GitOptions{Network: outbound.Network{Dial: dialOnly(map[string]string{host + ":443": addr, apiHost + ":443": addr}), Proxy: noProxy}})
		wantTip(t, g, Remote{URL: "https://" + host + "/team/shop.git", App: github.app, InsecureSkipTLSVerify: true}, commit, nil)
		if got := github.endpoint.Load(); got != api+"/app/installations/42/access_tokens" {
			t.Errorf("the token for %s came from %s", host, got)
		}
	}
}

func TestAppFaultsAreNamed(t *testing.T) {
	github := newGitHubStandIn(t, nil)
	repo := github.Repo(t, "team/shop")
	g, commit := newGit(t, GitOptions{}), repo.Commit(nil)
	wantTip(t, g, Remote{URL: repo.URL, App: github.app}, commit, nil)
	_, otherKey := newAppKey(t)
	for want, app := range map[string]App{
		"check the app id, its private key": {ID: 7, InstallationID: 42, PrivateKey: otherKey},
		"bad JWT":                           {ID: 8, InstallationID: 42, PrivateKey: github.app.PrivateKey},
		"check the installation id":         {ID: 7, InstallationID: 43, PrivateKey: github.app.PrivateKey},
		"not an RSA key":                    {ID: 7, InstallationID: 42, PrivateKey: []byte("junk")},
		"needs an app id":                   {PrivateKey: otherKey},
	} {
		// The commit is in the cache, but not for these.
		wantLasting(t, g.Read(t.Context(), Remote{URL: repo.URL, App: app}, Tip{Commit: commit}, func(Checkout) error { return nil }), want)
	}
}
