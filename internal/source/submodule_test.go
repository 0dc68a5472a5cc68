package source

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/testenv"
)

// addSubmodule commits and pushes a submodule, without fetching it.
func addSubmodule(repo *testenv.Repo, path, url, commit string) string {
	repo.Git("config", "--file", ".gitmodules", "submodule.the "+path+".path", path)
	repo.Git("config", "--file", ".gitmodules", "submodule.the "+path+".url", url)
	repo.Git("add", ".gitmodules")
	repo.Git("update-index", "--add", "--cacheinfo", "160000,"+commit+","+path)
	repo.Git("commit", "--message", "Add a submodule")
	repo.Push()
	return repo.Head()
}

func readWith(t *testing.T, g *Git, r Remote, use func(fs.FS) error) error {
	t.Helper()
	return g.Read(t.Context(), r, resolve(t, g, r), func(c Checkout) error { return use(c.FS) })
}

func wantFile(t *testing.T, g *Git, r Remote, name, want string) {
	t.Helper()
	var got []byte
	check(t, readWith(t, g, r, func(fsys fs.FS) (err error) {
		got, err = fs.ReadFile(fsys, name)
		return err
	}))
	if string(got) != want {
		t.Fatalf("%s holds %.20q, want %.20q", name, got, want)
	}
}

func TestSubmodulesAreFetchedWhenEntered(t *testing.T) {
	server := testenv.GitServerWith(t, testenv.GitOptions{Username: "deploy", Password: "s3cret"})
	shop, charts, common := server.Repo(t, "team/shop"), server.Repo(t, "team/charts"), server.Repo(t, "lib/common")
	pinned := common.Commit(map[string]string{"file": "pinned"})
	common.Commit(map[string]string{"file": "later"})
	charts.Commit(map[string]string{"web/Chart.yaml": "chart"})
	link(t, shop, map[string]string{"short": "vendor/charts/deps"})
	shop.Commit(map[string]string{"apps/a": "a"})
	addSubmodule(shop, "vendor/charts", "../charts.git", addSubmodule(charts, "deps/common", "../../lib/common.git", pinned))

	g, r := newGit(t, GitOptions{}), Remote{URL: strings.Replace(shop.URL, "://", "://deploy:s3cret@", 1)}
	check(t, readWith(t, g, r, func(fsys fs.FS) error {
		if _, err := fs.ReadDir(fsys, "vendor"); err != nil {
			return err
		}
		_, err := fs.Stat(fsys, "vendor/charts")
		return err
	}))
	wantDownloads(t, server, charts, 0)

	wantFile(t, g, r, "vendor/charts/web/Chart.yaml", "chart")
	wantDownloads(t, server, common, 0)
	wantFile(t, g, r, "short/common/file", "pinned")
	check(t, readWith(t, g, r, func(fsys fs.FS) error { return fstest.TestFS(fsys, "vendor/charts/deps/common/file") }))
	wantDownloads(t, server, charts, 1)
	wantDownloads(t, server, common, 1)

	sshServer := newSSHStandIn(t)
	wantFile(t, g, sshServer.remote(shop), "vendor/charts/deps/common/file", "pinned")
}

func TestUnreadableSubmoduleIsAnErrorThatNamesIt(t *testing.T) {
	server := testenv.GitServer(t)
	shop, other := server.Repo(t, "shop"), server.Repo(t, "other")
	commit := other.Commit(nil)
	shop.Commit(map[string]string{"apps/a": "a"})
	cases := []struct{ url, commit, want string }{
		{"../gone.git", commit, "was not found"},
		{other.URL, strings.Repeat("1", 40), "that it was pushed"},
		{other.BareDir, commit, "local paths"},
		{"file://" + other.BareDir, commit, "local paths"},
		{"../../../x", commit, "above the root"},
		{"ssh://127.0.0.1:1/x", commit, "needs a private key"},
	}
	for i, c := range cases {
		addSubmodule(shop, fmt.Sprint("vendor/", i), c.url, c.commit)
	}
	withFS(t, shop, func(fsys fs.FS) {
		if found, err := fs.Glob(fsys, "apps/*"); len(found) != 1 {
			t.Errorf("apps/* matches %v, %v", found, err)
		}
		for i, c := range cases {
			_, err := fs.ReadDir(fsys, fmt.Sprint("vendor/", i))
			wantRefusal(t, err, c.want)
			_, err = fs.Stat(fsys, fmt.Sprint("vendor/", i, "/fleet.yaml"))
			wantRefusal(t, err, fmt.Sprintf(`submodule "vendor/%d"`, i))
		}
	})
}

func TestSubmoduleOnAnotherServerGetsNoCredentials(t *testing.T) {
	home, away := testenv.GitServerWith(t, testenv.GitOptions{Username: "deploy", Password: "s3cret"}), testenv.GitServer(t)
	shop, public := home.Repo(t, "shop"), away.Repo(t, "public")
	away.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") != "" {
			t.Error("another server got credentials")
		}
		next.ServeHTTP(w, r)
	})
	public.Commit(map[string]string{"file": "public"})
	addSubmodule(shop, "public", public.URL, addSubmodule(public, "back", shop.URL, shop.Commit(nil)))

	g, r := newGit(t, GitOptions{}), Remote{URL: shop.URL, Username: "deploy", Password: "s3cret"}
	wantFile(t, g, r, "public/file", "public")
	// Nor can that server's repository borrow them.
	wantError(t, readWith(t, g, r, func(fsys fs.FS) error { _, err := fs.ReadDir(fsys, "public/back"); return err }), "needs credentials")
}

func TestDamagedSubmoduleIsDownloadedAgain(t *testing.T) {
	server := testenv.GitServer(t)
	shop, charts := server.Repo(t, "shop"), server.Repo(t, "charts")
	content := noise(50_000)
	addSubmodule(shop, "charts", "../charts.git", charts.Commit(map[string]string{"file": content}))
	dir := t.TempDir()
	g, r := newGit(t, GitOptions{Dir: dir}), Remote{URL: shop.URL}
	wantFile(t, g, r, "charts/file", content)
	paths, _ := diskUse(t, dir)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		check(t, err)
		if len(data) > len(content) {
			data[len(data)/2]++
			check(t, os.WriteFile(path, data, 0o600))
		}
	}
	wantFile(t, g, r, "charts/file", content)
	wantDownloads(t, server, charts, 2)
}

func TestNestingOfSubmodulesIsLimited(t *testing.T) {
	repo := testenv.GitServer(t).Repo(t, "shop")
	commit := repo.Commit(nil)
	for range maxSubmoduleDepth + 1 {
		commit = addSubmodule(repo, "self", "./", commit)
	}
	_, _, err := tryTip(t, newGit(t, GitOptions{}), Remote{URL: repo.URL})
	wantError(t, err, "nesting of submodules is over the limit of 8")
}

func TestSubmoduleURLsAndWhoGetsCredentials(t *testing.T) {
	for _, c := range []struct {
		parent, link, want string
		trusted            bool
	}{
		{"git@h.test:o/r.git", "../s.git", "git@h.test:o/s.git", true},
		{"me@h.test:/srv/r", "../../s", "me@h.test:/s", true},
		{"ssh://h.test:2222/o/r/", "./s", "ssh://git@h.test:2222/o/r/s", true},
		{"https://u:p@h.test/a%20b/r", "../s", "https://h.test/a%20b/s", true},
		{"https://h.test/r", "git@H.test:s", "git@H.test:s", true},
		{"https://h.test/r", "http://h.test/s", "http://h.test/s", false},
		{"https://h.test/r", "http://h.test:443/s", "http://h.test:443/s", false},
		{"https://h.test/r", "https://h.test:8443/s", "https://h.test:8443/s", false},
		{"git@h.test:r", "git@other.test:s", "git@other.test:s", false},
	} {
		parent, err := parseAddress(c.parent)
		check(t, err)
		got, err := parent.follow(c.link)
		check(t, err)
		if got.String() != c.want || outbound.SameGitServer(parent.url, got.url) != c.trusted {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	for _, url := range []string{"ext::helper", `C:\repo`, "git://h.test/r", "https:/h.test/r", "git@h.test:-x", "me:s3cret@h.test:r", "ssh://h.test"} {
		if _, err := parseAddress(url); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s gave %v", url, err)
		}
	}
}
