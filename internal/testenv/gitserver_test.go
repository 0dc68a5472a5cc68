package testenv_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestGitServerServesPushesAndCountsFetches(t *testing.T) {
	cert := testenv.Certificate(t)
	server := testenv.GitServerWith(t, testenv.GitOptions{Username: "user", Password: "secret", TLS: cert})
	repo, reader := server.Repo(t, "team/shop"), server.Repo(t, "team/reader")
	url := strings.Replace(repo.URL, "://", "://user:secret@", 1)
	reader.Git("config", "http.sslCAInfo", cert.CAFile)

	first := repo.Commit(map[string]string{"a/one": "1", "two": "2"})
	repo.Move("a/one", "b/c/one")
	repo.Remove("two")
	reader.Git("fetch", url, "main")
	if files := reader.Git("ls-tree", "-r", "--name-only", "FETCH_HEAD"); files != "b/c/one" {
		t.Errorf("fetched %q", files)
	}
	repo.ForcePush(first)
	if refs := reader.Git("ls-remote", url, "HEAD"); !strings.HasPrefix(refs, first) {
		t.Errorf("after a force push to %s the server lists %q", first, refs)
	}
	if listings, downloads := server.Listings("team/shop"), server.Downloads("team/shop"); listings != 2 || downloads != 1 {
		t.Errorf("%d listings and %d downloads, want 2 and 1", listings, downloads)
	}
}

func TestGitServerRefusesOnDemand(t *testing.T) {
	server := testenv.GitServer(t)
	refs := server.Repo(t, "shop").URL + "/info/refs?service=git-upload-pack"
	server.Intercept(testenv.Refuse(http.StatusBadGateway))
	wantError(t, testenv.GetOK(refs), "502")
	server.Intercept(nil)
	check(t, testenv.GetOK(refs))
	server.SetCredentials("user", "secret")
	wantError(t, testenv.GetOK(refs), "401")
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}
