package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

// chartLogin is the part of a GitRepo that sends the Secret "charts" to addresses.
func chartLogin(addresses ...string) string {
	for i, address := range addresses {
		addresses[i] = regexp.QuoteMeta(address)
	}
	return fmt.Sprintf("{helmSecretName: charts, helmRepoURLRegex: '%s'}", strings.Join(addresses, "|"))
}

func TestChartsDeployFromEverySource(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	gitea, team := testenv.SharedGitea(t)
	charts := gitea.Charts(team, true)
	charts.Publish(publishedWeb("1.0.0"), publishedWeb("1.1.0"))
	inGit := e.Git.Repo(t, "team/charts")
	inGit.Commit(publishedWeb("3.0.0").Files("charts/web"))

	e.SetSecret("charts", map[string]string{"username": gitea.Username, "password": gitea.Password, "basicHTTP": "true"})
	e.SetGitRepo("shop", "paths: [apps/*]", chartLogin(charts.IndexURL, charts.OCIURL))
	e.Repo.Write(remoteChartApp("index", "repo: %q, chart: web, version: ^1", charts.IndexURL))
	e.Repo.Write(remoteChartApp("oci", "repo: %q, version: 1.0.0", charts.OCIURL+"/web"))
	e.Repo.Write(remoteChartApp("archive", "chart: %q", charts.IndexURL+"/web-1.1.0.tgz"))
	commit := e.Repo.Commit(remoteChartApp("git", "chart: %q", "git::"+inGit.URL+"//charts/web?ref=main"))
	e.Start()

	e.AwaitReady("shop", commit)
	for name, version := range map[string]string{"index": "1.1.0", "oci": "1.0.0", "archive": "1.1.0", "git": "3.0.0"} {
		local.WantValue(name+"-web", version)
	}
}

func TestLocalChartGetsADependencyBehindALogin(t *testing.T) {
	e := newEnv(t)
	local, charts := e.AddCluster("local", nil), testenv.ChartServer(t, nil)
	charts.Publish(publishedWeb("1.0.0"))
	charts.Intercept(testenv.RequireLogin("reader", "chart-password"))
	e.SetSecret("charts", map[string]string{"username": "reader", "password": "chart-password"})
	e.SetGitRepo("shop", "paths: [apps/*]", "helmSecretName: charts")
	e.Repo.Write(files{"apps/store/fleet.yaml": "helm: {releaseName: store}\n"})
	parent := testenv.Chart{Name: "parent", Version: "0.1.0", Dependencies: fmt.Sprintf("[{name: web, version: ^1, repository: %q}]", charts.URL)}
	commit := e.Repo.Commit(parent.Files("apps/store"))
	e.Start()
	e.AwaitFailed("shop", "dependency web", "withheld", "helmRepoURLRegex")

	e.SetGitRepo("shop", "paths: [apps/*]", chartLogin(charts.URL+"/"))
	e.AwaitReady("shop", commit)
	local.WantValue("store-parent", "0.1.0")
	local.WantValue("store-web", "1.0.0")
}

func TestChartRegistryThatIsDownDisturbsNothing(t *testing.T) {
	e := newEnv(t)
	local, charts := e.AddCluster("local", nil), testenv.ChartServer(t, nil)
	charts.Publish(publishedWeb("1.0.0"))
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Write(remoteChartApp("exact", "repo: %q, chart: web, version: 1.0.0", charts.URL))
	commit := e.Repo.Commit(remoteChartApp("range", "repo: %q, chart: web, version: ^1", charts.URL))
	e.Start()
	e.AwaitReady("shop", commit)
	untouched := local.Untouched("exact-web", "range-web")

	charts.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	e.AwaitReady("shop", e.Push(app("db", "1")))
	local.WantValue("db", "1")
	untouched()

	// A new worker has an empty cache.
	must(t, e.Worker.Stop())
	e.StartWorker()
	e.AwaitReady("shop", e.Push(app("db", "2")))
	local.WantValue("db", "2")
	untouched()
	for _, release := range local.HelmReleases() {
		if release.Revision != "1" {
			t.Errorf("a release was upgraded: %+v", release)
		}
	}
}

func TestS3BadCommitStaysFailedUntilItIsFixed(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	gitea, team := testenv.SharedGitea(t)
	charts := gitea.Charts(team, true)
	charts.Publish(publishedWeb("1.4.2"))
	setPassword := func(password string) {
		e.SetSecret("charts", map[string]string{"username": gitea.Username, "password": password, "basicHTTP": "true"})
	}
	setSpec := func(spec string) { e.SetGitRepo("shop", "paths: [apps/*]", chartLogin(charts.OCIURL), spec) }
	atVersion := func(version string) files {
		return remoteChartApp("store", "repo: %q, version: %s", charts.OCIURL+"/web", version)
	}
	setPassword(gitea.Password)
	setSpec("{}")
	commit := e.Repo.Commit(atVersion("1.4.2"))
	e.Start()
	e.AwaitReady("shop", commit)
	untouched := local.Untouched("store-web")

	for _, fault := range []struct {
		cause        string
		commit, mend func()
	}{
		{"chart web has no version 9.9.9 (newest: 1.4.2)", func() { e.Push(atVersion("9.9.9")) }, func() { commit = e.Push(atVersion("1.4.2")) }},
		{"no-such-path", func() { setSpec("paths: [no-such-path]") }, func() { setSpec("{}") }},
		{"no-such-branch", func() { setSpec("branch: no-such-branch") }, func() { setSpec("{}") }},
		// A push could overtake the Secret's reload; a change to the GitRepo cannot.
		{"refused the credentials", func() { setPassword("not-the-password"); setSpec("forceSyncGeneration: 1") }, func() { setPassword(gitea.Password) }},
	} {
		t.Logf("fault: %s", fault.cause)
		fault.commit()
		if status := e.StaysFailed("shop", fault.cause); strings.Contains(status.Message, "not-the-password") {
			t.Errorf("the message shows the password: %s", status.Message)
		}
		untouched()
		fault.mend()
		e.AwaitReady("shop", commit)
		untouched()
	}
}
