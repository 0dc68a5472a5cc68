package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

var someCommit = strings.Repeat("a1", 20)

// No worker runs here, so nothing ever contacts these hosts.
func TestWebhookMatchesEverySpellingOfAURL(t *testing.T) {
	e := newEnv(t)
	cases := []struct {
		payload string
		specs   []string
	}{
		{"https://host.invalid/o/r", []string{
			"repo: ssh://deploy@host.invalid:2222/o/r.git", "repo: git@host.invalid:o/r", "repo: https://host.invalid/o/r/", "repo: https://HOST.invalid/O/R.git",
			"{repo: 'https://mirror.invalid/r', webhookAliases: ['https://host.invalid/o/r.git']}",
		}},
		{"https://host.invalid/o/r2", []string{"repo: https://host.invalid/o/r2.git"}},
		{"https://github.com/o/r.git", []string{"repo: ssh://git@ssh.github.com:443/o/r.git"}},
		{"https://gitlab.com/o/r.git", []string{"repo: ssh://git@altssh.gitlab.com:443/o/r.git"}},
		{"https://dev.azure.com/org/project/_git/r", []string{"repo: git@ssh.dev.azure.com:v3/org/project/r"}},
		{"https://bitbucket.invalid/scm/key/r.git", []string{"repo: ssh://git@bitbucket.invalid:7999/key/r.git"}},
	}
	names := make([][]string, len(cases))
	for i, c := range cases {
		for j, spec := range c.specs {
			names[i] = append(names[i], fmt.Sprintf("repo-%d-%d", i, j))
			e.SetGitRepo(names[i][j], spec)
		}
	}
	e.StartReceiver()
	for i, c := range cases {
		e.WantQueued(e.Deliver(pushHook(c.payload, mainRef, someCommit)), names[i]...)
	}
}

func TestEachRefOfOnePayloadDeploys(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	branches := []string{"dev", "staging", "prod"}
	first := map[string]string{}
	for _, branch := range branches {
		e.Repo.Git("switch", "--quiet", "--create", branch)
		first[branch] = e.Repo.Commit(app(branch, "1"))
		e.SetGitRepo(branch, "branch: "+branch, "paths: [apps/"+branch+"]")
	}
	e.Start()
	second := map[string]string{}
	var changes []string
	for _, branch := range branches {
		e.AwaitReady(branch, first[branch])
		e.Repo.Git("switch", "--quiet", branch)
		second[branch] = e.Repo.Commit(app(branch, "2"))
		changes = append(changes, fmt.Sprintf(`{"refId":"refs/heads/%s","toHash":%q,"type":"UPDATE"}`, branch, second[branch]))
	}

	body := fmt.Sprintf(`{"repository":{"links":{"clone":[{"name":"http","href":%q}]}},"changes":[%s]}`, e.Repo.URL, strings.Join(changes, ","))
	e.WantQueued(e.Deliver(hook{http.Header{"X-Event-Key": {"repo:refs_changed"}, "X-Hub-Signature": {signature(body, hookSecret)}}, body}), branches...)
	for _, branch := range branches {
		e.AwaitReady(branch, second[branch])
		local.WantValue(branch, "2")
	}
}

func TestVerifiedPushThatMatchesNothingSaysWhy(t *testing.T) {
	e := newEnv(t)
	e.SetGitRepo("shop")
	e.StartReceiver("--webhook-secret", "global-secret")
	for cause, h := range map[string]hook{
		"no GitRepo uses https://host.invalid/o/r": githubHook(pushPayload("https://host.invalid/o/r", mainRef, someCommit), "global-secret"),
		"no GitRepo tracks refs/heads/other":       pushHook(e.Repo.URL, "refs/heads/other", someCommit),
	} {
		r := e.Deliver(h)
		if r.Status != http.StatusOK || r.Result != "ignored" || len(r.Repos) > 0 {
			t.Errorf("got %+v", r)
		}
		wantText(t, r.Reason, cause)
		e.AwaitLog(e.Receiver, cause)
	}
}

func TestSecretIsRotatedWithoutARestart(t *testing.T) {
	e := newEnv(t)
	e.SetGitRepo("shop")
	e.StartReceiver()
	awaitAccepted := func(secret string, want bool) {
		t.Helper()
		e.Eventually(func() error {
			if r := e.Deliver(githubHook(pushPayload(e.Repo.URL, mainRef, someCommit), secret)); (len(r.Repos) == 1) != want {
				return fmt.Errorf("secret %s: %+v", secret, r)
			}
			return nil
		})
	}
	e.SetSecret(hookSecretName, map[string]string{"token": "next-secret", "previous-token": hookSecret})
	awaitAccepted("next-secret", true)
	awaitAccepted(hookSecret, true)
	e.SetSecret(hookSecretName, map[string]string{"token": "next-secret"})
	awaitAccepted(hookSecret, false)
}

func TestPushDeploysWithPollingDisabled(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "disablePolling: true", "pollingInterval: null")
	first := e.Repo.Commit(app("web", "1"))
	e.Start()
	e.AwaitReady("shop", first)
	e.AwaitReady("shop", e.Push(app("web", "2")))
	local.WantValue("web", "2")
}

func TestPollFindsAPushThatNoWebhookAnnounced(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "pollingInterval: 1s", "branch: null")
	first := e.Repo.Commit(app("web", "1"))
	e.Start()
	e.AwaitReady("shop", first)
	e.AwaitReady("shop", e.Repo.Commit(app("web", "2")))
	local.WantValue("web", "2")
}

// Only the first GitRepo has a cluster: the others show what a push costs before
// deployments begin.
func TestOnePushToManyGitReposIsOneDownloadPerWorker(t *testing.T) {
	const count, workers = 1500, 2
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	names := make([]string, count)
	var config strings.Builder
	for i := range names {
		names[i] = fmt.Sprintf("shop-%d", i)
		target := "elsewhere"
		if i == 0 {
			target = "local"
		}
		config.WriteString(e.GitRepo(names[i], "targets: [{clusterName: "+target+"}]"))
	}
	e.WriteConfig("gitrepos.yaml", config.String())
	awaitSeen := func(commit string) {
		t.Helper()
		for _, name := range names {
			e.AwaitStatus(name, "commit "+commit, func(s repoStatus) bool { return s.Commit == commit })
		}
	}
	first := e.Repo.Commit(app("web", "1"))
	e.StartReceiver()
	for range workers {
		e.StartWorker("--retry-max", "1m")
	}
	awaitSeen(first)

	// The reply comes while git answers nothing, so it cannot have waited for git.
	downloads := e.Git.Downloads(e.Repo.Name)
	git := newGate(e.Git, anyRequest)
	second := e.Repo.Commit(app("web", "2"))
	e.WantQueued(e.Announce(second), names...)
	git.Open()

	awaitSeen(second)
	local.AwaitValue("web", "2")
	if n := e.Git.Downloads(e.Repo.Name) - downloads; n > workers {
		t.Errorf("%d downloads by %d workers", n, workers)
	}
}
