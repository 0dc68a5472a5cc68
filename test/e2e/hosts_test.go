package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestRollbackRefusesACommitThatOnlyAPullRequestReaches(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.Repo.Git("--git-dir", e.Repo.BareDir, "config", "uploadpack.allowAnySHA1InWant", "true")
	neverDeployed := e.Repo.Commit(app("web", "1"))
	tip := e.Repo.Commit(app("web", "2"))
	fork := e.Repo.CommitLocally(app("web", "unreviewed"))
	e.Repo.Git("push", "origin", "HEAD:refs/pull/1/head")
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Start()
	e.AwaitReady("shop", tip)

	e.controlFails("rollback shop --to "+fork, "on no branch or tag", "pull request", "nothing has changed")
	e.controlFails("rollback shop --to "+neverDeployed, "will be pinned to commit")

	// The worker now has the commit in its cache, which is no reason to trust it.
	e.Git.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	e.controlFails("rollback shop --to "+fork, "cannot ask git", "nothing has changed")
	e.Git.Intercept(nil)

	// Whoever may edit the GitRepo may name any commit, so a pin that is already there holds.
	e.SetGitRepo("shop", "paths: [apps/*]", fmt.Sprintf("pin: {commit: %q}", fork))
	e.AwaitReady("shop", fork)
	local.WantValue("web", "unreviewed")
}

func TestChartServersFaultsReachTheStatus(t *testing.T) {
	e := newEnv(t)
	local, charts := e.AddCluster("local", nil), testenv.ChartServer(t, nil)
	charts.Publish(publishedWeb("1.0.0"), publishedWeb("2.0.0"))
	charts.Put("/web-1.0.0.tgz", testenv.Chart{Name: "web", Version: "1.0.0", Dependencies: "[]"}.Archive(t))
	e.SetGitRepo("shop", "paths: [apps/*]", "disablePolling: true")
	commit := e.Repo.Commit(remoteChartApp("stale", "repo: %q, chart: web, version: 1.0.0", charts.URL))
	e.Start()
	wantDigestWarning := func(commit string) {
		t.Helper()
		e.AwaitReady("shop", commit)
		status, err := api[struct{ Warnings []string }](e.Receiver, repoPath("shop"))
		must(t, err)
		wantText(t, strings.Join(status.Warnings, "\n"), "chart web 1.0.0 has the digest", "the index of "+charts.URL)
	}
	wantDigestWarning(commit)
	local.WantValue("stale-web", "1.0.0")
	wantDigestWarning(e.Push(app("db", "1")))

	charts.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "3000")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	before := charts.Requests("/index.yaml")
	e.Push(remoteChartApp("limited", "repo: %q, chart: web, version: 2.0.0", charts.URL))
	status := e.AwaitFailed("shop", "HTTP 429", "wants no request before")
	if wait := status.NextCheck.Sub(status.LastChecked); wait < 40*time.Minute {
		t.Errorf("the retry is due %s after the failure", wait)
	}

	// Other bundles go on following git, and the server is left alone.
	e.AwaitState("shop", "Failed", e.Push(app("db", "2")))
	e.Eventually(func() error {
		if d := e.Deployments("shop")["shop-apps-db on local"]; d.State != "Ready" || d.Commit != e.Repo.Head() {
			return fmt.Errorf("the deployments are %+v", e.Deployments("shop"))
		}
		return nil
	})
	if got := charts.Requests("/index.yaml") - before; got != 1 {
		t.Errorf("the server got %d requests, want only the one that it refused", got)
	}
}

func TestRevisionThatNamesABranchDeploysOnItsWebhookWithABearerToken(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.Git.Intercept(testenv.When(func(r *http.Request) bool { return r.Header.Get("Authorization") != "Bearer project-token" }, testenv.Refuse(http.StatusUnauthorized)))
	e.SetSecret("git", map[string]string{"bearerToken": "project-token\n"})
	e.SetGitRepo("shop", "paths: [apps/*]", "revision: main", "clientSecretName: git", "disablePolling: true")
	commit := e.Repo.Commit(app("web", "1"))
	e.Start()
	e.AwaitReady("shop", commit)
	e.AwaitReady("shop", e.Push(app("web", "2")))
	local.WantValue("web", "2")
}
