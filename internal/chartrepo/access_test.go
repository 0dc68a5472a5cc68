package chartrepo

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestCredentialsGoOnlyWhereTheRegexAdmits(t *testing.T) {
	home, other, d := serve(t), serve(t, web("1.0.0")), downloader(t, Options{})
	other.Intercept(testenv.RequireLogin("reader", password))
	home.Put("/entry/index.yaml", fmt.Appendf(nil, "entries: {web: [{version: 1.0.0, urls: [%q]}]}", other.URL+"/web-1.0.0.tgz"))
	// A stand-in for a registry whose token service is on another server.
	other.Put("/token", []byte(`{"token": "granted"}`))
	archive := web("1.0.0").Archive(t)
	home.Put("/v2/web/blobs/sha256:"+hashOf(archive), archive)
	home.Put("/v2/web/manifests/1.0.0", chartManifest(hashOf(archive), len(archive)))
	home.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if rest, ok := strings.CutPrefix(r.URL.Path, "/moved"); ok {
			http.Redirect(w, r, other.URL+rest, http.StatusFound)
		} else if strings.HasPrefix(r.URL.Path, "/v2/") && r.Header.Get("Authorization") != "Bearer granted" {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf("Bearer realm=%q", other.URL+"/token"))
			w.WriteHeader(http.StatusUnauthorized)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	for _, repo := range []string{home.URL + "/entry", home.URL + "/moved", strings.Replace(home.URL, "http", "oci", 1) + "/web"} {
		access := Access{Username: "reader", Password: password, BasicHTTP: true, URLRegex: regexp.QuoteMeta(repo)}
		both := access
		both.URLRegex += "|" + regexp.QuoteMeta(other.URL+"/")
		wantVersion(t, d, fromRepo(repo, "1.0.0", "a").as(both), "1.0.0")
		wantError(t, d, fromRepo(repo, "1.0.0", "a").as(access), "withheld, because helmRepoURLRegex does not match "+other.URL)
	}
	inURL := strings.Replace(other.URL, "://", "://reader:"+password+"@", 1)
	wantVersion(t, d, fromRepo(inURL, "", "a"), "1.0.0")
	wantError(t, d, fromAddress(inURL+"/missing.tgz?key="+password), "was not found")
	wantError(t, d, fromRepo(other.URL, "", "a").as(Access{Username: "reader", Password: password}), "sets no helmRepoURLRegex")
}

func TestPrivateCA(t *testing.T) {
	cert, d := testenv.Certificate(t), downloader(t, Options{})
	server := testenv.ChartServer(t, cert)
	server.Publish(web("1.0.0"))
	req := fromRepo(server.URL, "1.0.0", "a")
	wantVersion(t, d, req.as(Access{CABundle: cert.CAPEM}), "1.0.0")
	wantVersion(t, d, req.as(Access{InsecureSkipTLSVerify: true}), "1.0.0")
	wantError(t, d, req, "not trusted", "cacerts")
}

func TestAccessForChoosesTheSecret(t *testing.T) {
	snapshot := config.NewSnapshot(config.Objects{Secrets: []*corev1.Secret{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "charts"},
		Data: map[string][]byte{
			"username": []byte("whole\n"), "bearerToken": []byte("whole\n"), "basicHTTP": []byte("true"),
			pathsKey: []byte("apps/*: {username: glob, bearerToken: glob}\napps/w*: {username: later}\napps/web: {username: exact, bearerToken: exact}\n"),
		},
	}}}, time.Time{}, nil)
	repo := &config.Repo{GitRepo: &v1alpha1.GitRepo{ObjectMeta: metav1.ObjectMeta{Namespace: "team"}}}
	repo.Spec.HelmSecretName = "charts"
	if access, err := AccessFor(snapshot, repo, "."); err != nil || access.Username != "whole" || access.BearerToken != "whole" || !access.BasicHTTP {
		t.Errorf("got %+v, %v", access, err)
	}
	repo.Spec.HelmSecretNameForPaths = "charts"
	for dir, want := range map[string]string{"apps/web": "exact", "apps/worker": "glob", "other": ""} {
		if access, err := AccessFor(snapshot, repo, dir); err != nil || access.Username != want || access.BearerToken != want {
			t.Errorf("%s: got %q, %v; want %q", dir, access.Username, err, want)
		}
	}
	repo.Spec.HelmSecretNameForPaths = "absent"
	if _, err := AccessFor(snapshot, repo, "."); err == nil || !strings.Contains(err.Error(), "team/absent") {
		t.Errorf("got %v", err)
	}
}
