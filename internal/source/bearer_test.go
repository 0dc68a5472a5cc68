package source

import (
	"io/fs"
	"net/http"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

const bearerToken = "BBDC-s3cret+/="

// requireBearer is a stand-in for a server that takes a token only as Bearer, and that echoes what it refuses.
func requireBearer(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if got := r.Header.Get("Authorization"); got != "Bearer "+bearerToken {
		http.Error(w, "refused "+got, http.StatusUnauthorized)
		return
	}
	next.ServeHTTP(w, r)
}

func TestBearerTokenOpensARepositoryForItsHolderAlone(t *testing.T) {
	server := testenv.GitServer(t)
	server.Intercept(requireBearer)
	repo, files := server.Repo(t, "shop"), map[string]string{"file": "1"}
	commit := repo.Commit(files)
	g := newGit(t, GitOptions{})
	wantTip(t, g, Remote{URL: repo.URL, BearerToken: bearerToken}, commit, files)
	// Azure DevOps puts the organisation's name in its clone URLs.
	wantTip(t, g, Remote{URL: strings.Replace(repo.URL, "://", "://org@", 1), Username: "deploy", BearerToken: bearerToken}, commit, files)

	for token, want := range map[string]string{
		"":                      "needs credentials",
		"old-s3cret":            `refused the bearerToken`,
		"Bearer " + bearerToken: "must be the token alone",
		"s3cret\nmore":          "must be the token alone",
	} {
		// The commit is in the cache, but not for this token.
		err := g.Read(t.Context(), Remote{URL: repo.URL, BearerToken: token}, Tip{Ref: "refs/heads/main", Commit: commit}, func(Checkout) error { return nil })
		wantLasting(t, err, want)
		if strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q shows the token", err)
		}
	}

	server.Intercept(testenv.Refuse(http.StatusNonAuthoritativeInfo)) // Azure DevOps's sign-in page
	_, _, err := tryTip(t, g, Remote{URL: repo.URL, BearerToken: bearerToken})
	wantLasting(t, err, "refused the bearerToken")
}

func TestBearerTokenStaysOnItsServer(t *testing.T) {
	home, other := testenv.GitServer(t), testenv.GitServer(t)
	other.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token went to another server")
		}
		next.ServeHTTP(w, r)
	})
	shop, near, far := home.Repo(t, "shop"), home.Repo(t, "near"), other.Repo(t, "far")
	addSubmodule(shop, "near", "../near.git", near.Commit(map[string]string{"file": "near"}))
	addSubmodule(shop, "far", far.URL, far.Commit(map[string]string{"file": "far"}))
	home.Intercept(requireBearer)
	g, r := newGit(t, GitOptions{}), Remote{URL: shop.URL, BearerToken: bearerToken}
	check(t, readWith(t, g, r, func(fsys fs.FS) error {
		_, err := readAll(fsys)
		return err
	}))
	wantDownloads(t, home, near, 1)
	wantDownloads(t, other, far, 1)

	home.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, other.URL+r.URL.RequestURI(), http.StatusFound)
	})
	wantTip(t, g, Remote{URL: home.URL + "/far.git", BearerToken: bearerToken}, far.Head(), map[string]string{"file": "far"})
}
