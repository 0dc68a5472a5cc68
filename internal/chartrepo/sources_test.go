package chartrepo

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestGiteaServesChartsByIndexOCIAndSSH(t *testing.T) {
	t.Parallel()
	gitea, d := testenv.Gitea(t), downloader(t, Options{})
	public, private := gitea.Charts("open", false), gitea.Charts("closed", true)
	public.Publish(web("1.4.2"), web("1.5.0+build.1"))
	private.Publish(web("2.0.0"))
	plain := Access{BasicHTTP: true}
	for _, repo := range []string{public.IndexURL, public.OCIURL + "/web"} {
		for constraint, version := range map[string]string{"": "1.5.0+build.1", "1.5.0": "1.5.0+build.1", "~1.4": "1.4.2", "v1.4.2": "1.4.2"} {
			wantVersion(t, d, fromRepo(repo, constraint, "a").as(plain), version)
		}
		wantError(t, d, fromRepo(repo, "9.9.9", "a").as(plain), "chart web has no version 9.9.9 (newest: 1.5.0+build.1)")
	}
	wantVersion(t, d, fromAddress(public.OCIURL+"/web:1.4.2").as(plain), "1.4.2")
	wantError(t, d, fromRepo(public.OCIURL+"/web", "", "a"), "basicHTTP")
	for _, repo := range []string{private.IndexURL, private.OCIURL + "/web"} {
		login := Access{Username: gitea.Username, Password: gitea.Password, BasicHTTP: true, URLRegex: regexp.QuoteMeta(repo) + "$"}
		wrong, elsewhere := login, login
		wrong.Password, elsewhere.URLRegex = password, "https://elsewhere"
		req := fromRepo(repo, "2.0.0", "a")
		wantVersion(t, d, req.as(login), "2.0.0")
		wantError(t, d, req.as(plain), "needs a login", "helmSecretName")
		wantError(t, d, req.as(wrong), "refused the credentials")
		wantError(t, d, req.as(elsewhere), "withheld", "helmRepoURLRegex does not match "+repo)
	}

	repo := gitea.PrivateRepo(t, "team/charts")
	repo.Commit(web("3.0.0").Files("web"))
	key := Access{SSHKey: gitea.SSHKey, KnownHosts: gitea.KnownHosts}
	wantError(t, d, fromAddress(gitea.SSHURL(repo)+"//web").as(key), "withheld")
	key.URLRegex = "ssh://git@" + gitea.SSHAddr
	wantVersion(t, d, fromAddress(gitea.SSHURL(repo)+"//web").as(key), "3.0.0")
}

func TestChartsInGitFollowTheirRef(t *testing.T) {
	t.Parallel()
	server, d := testenv.GitServer(t), downloader(t, Options{})
	repo := server.Repo(t, "team/charts")
	first := repo.Commit(web("1.0.0").Files("charts/web"))
	repo.Git("tag", "v1")
	repo.Git("push", "origin", "v1")
	repo.Write(testenv.Chart{Name: "lib", Version: "0.1.0"}.Files("lib"))
	repo.Commit(testenv.Chart{Name: "web", Version: "2.0.0", Dependencies: "[{name: lib, repository: 'file://../../lib'}]"}.Files("charts/web"))
	address := "git::" + repo.URL + "//charts/web"
	wantVersion(t, d, fromAddress(address+"?ref=v1&depth=1"), "1.0.0")
	wantVersion(t, d, fromAddress(address+"?ref="+first), "1.0.0")
	if chart := wantVersion(t, d, fromAddress(address+"?ref=main"), "2.0.0"); chart.Files["charts/lib-0.1.0/Chart.yaml"] == nil {
		t.Error("the file:// dependency is missing")
	}
	wantError(t, d, fromAddress(address+"?ref=nope"), "nope")
	wantError(t, d, fromAddress(address+"x"), "there is no charts/webx/Chart.yaml")
	server.Intercept(testenv.Refuse(http.StatusBadGateway))
	if chart := wantVersion(t, d, fromAddress(address+"?ref=main"), "2.0.0"); len(chart.Warnings) != 1 {
		t.Errorf("warnings = %q, want one", chart.Warnings)
	}
}

func TestGitSpellings(t *testing.T) {
	for written, want := range map[string]string{
		"git::https://git.invalid/r.git//a/b?ref=v1+x": "https://git.invalid/r.git a/b v1+x",
		"git::ssh://git@git.invalid:2222/o/r//a":       "ssh://git@git.invalid:2222/o/r a ",
		"git@git.invalid:org/r//sub?ref=main":          "git@git.invalid:org/r sub main",
		"github.com/org/r/charts/web?ref=v2":           "https://github.com/org/r.git charts/web v2",
		"gitlab.com/group/sub/r.git//web":              "https://gitlab.com/group/sub/r.git web ",
		"bitbucket.org/org/r":                          "https://bitbucket.org/org/r.git . ",
	} {
		g, err := parseGitAddress(written)
		if got := g.url + " " + g.dir + " " + g.ref; err != nil || got != want || !isGit(written) {
			t.Errorf("%s: got %q, %v; want %q", written, got, err, want)
		}
	}
}

func TestPinned(t *testing.T) {
	const repo = "https://charts.invalid"
	for ref, want := range map[bundle.ChartRef]bool{
		{Repo: repo, Chart: "web", Version: "1.2.3"}:                true,
		{Repo: repo, Chart: "web", Version: "1.2"}:                  false,
		{Repo: "oci://charts.invalid/web:1.2.3"}:                    true,
		{Repo: "oci://charts.invalid/web", Version: "latest"}:       false,
		{Chart: repo + "/web.tgz", Version: "1.2.3"}:                false,
		{Chart: repo + "/web.tgz?checksum=sha256:" + hashOf(nil)}:   true,
		{Chart: "git::" + repo + "?ref=" + strings.Repeat("a", 40)}: false,
	} {
		if Pinned(ref) != want {
			t.Errorf("Pinned(%+v) is not %v", ref, want)
		}
	}
}

func TestArchiveURLs(t *testing.T) {
	server, d := serve(t, web("1.0.0")), downloader(t, Options{})
	address := server.URL + "/web-1.0.0.tgz"
	wantVersion(t, d, fromAddress(address+"?checksum=sha256:"+hashOf(web("1.0.0").Archive(t))), "1.0.0")
	wantError(t, d, fromAddress(address+"?checksum="+hashOf(nil)), "has the checksum")
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	for name, content := range web("2.0.0").Files("repo-main/web") {
		file, err := archive.Create(name)
		must(t, err)
		_, err = file.Write([]byte(content))
		must(t, err)
	}
	must(t, archive.Close())
	server.Put("/download", zipped.Bytes())
	wantVersion(t, d, fromAddress(server.URL+"/download//*/web?archive=zip"), "2.0.0")
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	server, d := serve(t, web("1.0.0")), downloader(t, Options{})
	headers := func(count int, header tar.Header) []byte {
		var packed bytes.Buffer
		archive := tar.NewWriter(&packed)
		for range count {
			must(t, archive.WriteHeader(&header))
		}
		return packed.Bytes()
	}
	for i, c := range []struct {
		cause   string
		archive []byte
	}{
		{"leaves the chart", headers(1, tar.Header{Name: "web/../../x"})},
		{"leaves the chart", headers(1, tar.Header{Name: "/x"})},
		{"is a link", headers(1, tar.Header{Name: "web/x", Typeflag: tar.TypeSymlink, Linkname: "y"})},
		{"is a link", headers(1, tar.Header{Name: "web/x", Typeflag: tar.TypeLink, Linkname: "y"})},
		{"limit of 100 MiB", headers(1, tar.Header{Name: "web/x", Size: MaxExpandedSize + 1})},
		{"limit of 20000 files", headers(MaxFiles+1, tar.Header{Name: "web/x"})},
		{"limit of 32 MiB", make([]byte, MaxArchiveSize+1)},
		{"damaged", web("1.0.0").Archive(t)[:100]},
		{"sign-in page", []byte("<html>")},
	} {
		server.Put("/"+strconv.Itoa(i), c.archive)
		wantError(t, d, fromAddress(server.URL+"/"+strconv.Itoa(i)), c.cause)
	}
	local := "file://" + t.TempDir()
	server.Put("/local/index.yaml", fmt.Appendf(nil, "entries: {web: [{version: 1.0.0, urls: [%q]}]}", local))
	for _, req := range []Request{fromAddress(local), fromAddress("git::" + local), fromRepo(local, "", ""), fromRepo(server.URL+"/local", "", "")} {
		wantError(t, d, req, "local files")
	}
	wantError(t, d, fromRepo(server.URL, "newest", ""), "neither a version nor a range")
	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Length", strconv.Itoa(MaxIndexSize+1))
	})
	wantError(t, d, fromRepo(server.URL, "", ""), "limit of 128 MiB")
}

func TestDependenciesFollowTheLockAndNest(t *testing.T) {
	server, d := serve(t, testenv.Chart{Name: "lib", Version: "0.1.0"}, web("1.1.0")), downloader(t, Options{})
	needs := func(name, version string) string {
		return fmt.Sprintf("[{name: %s, version: %q, repository: %q}]", name, version, server.URL)
	}
	server.Publish(testenv.Chart{Name: "web", Version: "1.0.0", Dependencies: needs("lib", "*")})
	local := func(dependencies string, extra map[string]string) Request {
		req := Request{Ref: bundle.ChartRef{Chart: "app", Local: true}, Files: bundle.Files{}}
		files := testenv.Chart{Name: "app", Version: "0.0.1", Dependencies: dependencies}.Files("app")
		maps.Copy(files, extra)
		for name, content := range files {
			req.Files[name] = []byte(content)
		}
		return req
	}
	for want, extra := range map[string]map[string]string{
		"charts/web-1.1.0/Chart.yaml":                  nil,
		"charts/web-1.0.0/charts/lib-0.1.0/Chart.yaml": {"app/Chart.lock": "dependencies: " + needs("web", "1.0.0")},
	} {
		if chart := wantVersion(t, d, local(needs("web", "^1"), extra), "0.0.1"); chart.Files[want] == nil {
			t.Errorf("%s is missing", want)
		}
	}
	vendored := local(needs("web", "^1"), map[string]string{"app/charts/x.tgz": string(web("1.0.5").Archive(t))})
	if chart := wantVersion(t, d, vendored, "0.0.1"); len(chart.Files) != 3 {
		t.Errorf("a vendored dependency was downloaded too: %d files", len(chart.Files))
	}
	wantError(t, d, local(needs("web", "^2"), nil), "dependency web of app", "no version that matches ^2")
	wantError(t, d, local("[{name: app, repository: 'file://.'}]", nil), "limit of 10 levels")
}

func TestStaleIndexDigestIsAWarningButAWrittenChecksumBinds(t *testing.T) {
	server, dir := serve(t, web("1.0.0"), web("2.0.0")), t.TempDir()
	indexed := hashOf(web("1.0.0").Archive(t))
	repacked := testenv.Chart{Name: "web", Version: "1.0.0", Dependencies: "[]"}.Archive(t)
	server.Put("/web-1.0.0.tgz", repacked)
	// Each request has a new process, so all but the first are served from the cache.
	for _, req := range []Request{fromRepo(server.URL, "1.0.0", "a"), fromRepo(server.URL, "1.0.0", "b"), fromRepo(server.URL, "^1", "c"), fromRepo(server.URL, "^1", "c")} {
		warnings := wantVersion(t, downloader(t, Options{Dir: dir}), req, "1.0.0").Warnings
		if len(warnings) != 1 || !strings.Contains(warnings[0], hashOf(repacked)) || !strings.Contains(warnings[0], indexed[:12]) {
			t.Errorf("%+v: warnings = %q", req.Ref, warnings)
		}
	}
	d := downloader(t, Options{Dir: dir})
	if warnings := wantVersion(t, d, fromRepo(server.URL, "2.0.0", "a"), "2.0.0").Warnings; len(warnings) != 0 {
		t.Errorf("a sound version has the warnings %q", warnings)
	}
	wantError(t, d, fromAddress(server.URL+"/web-1.0.0.tgz?checksum=sha256:"+indexed), "has the checksum")
}

func TestChartInGitTakesABearerTokenWhereTheRegexAdmits(t *testing.T) {
	server, d := testenv.GitServer(t), downloader(t, Options{})
	repo := server.Repo(t, "team/charts")
	repo.Commit(web("1.0.0").Files("web"))
	server.Intercept(testenv.When(func(r *http.Request) bool { return r.Header.Get("Authorization") != "Bearer "+password }, testenv.Refuse(http.StatusUnauthorized)))
	req, here := fromAddress(repo.URL+"//web"), regexp.QuoteMeta(server.URL+"/")
	req.Epoch = "a"
	wantVersion(t, d, req.as(Access{BearerToken: password, URLRegex: here}), "1.0.0")
	wantError(t, d, req.as(Access{BearerToken: "other", URLRegex: here}), "refused the bearerToken")
	wantError(t, d, req.as(Access{BearerToken: password, URLRegex: "https://elsewhere/"}), "withheld")
}
