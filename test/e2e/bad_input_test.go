package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestRefusedWebhooksChangeNothing(t *testing.T) {
	e, local := newShop(t)
	first, untouched := e.Repo.Head(), local.Untouched("web", "db")
	listings := e.Git.Listings(e.Repo.Name)
	commit := e.Repo.Commit(app("web", "2"))
	payload := pushPayload(e.Repo.URL, mainRef, commit)
	// The receiver hangs up on a body that it has refused, which can fail the write before the reply is read.
	huge := githubHook(payload+strings.Repeat(" ", 25<<20), hookSecret)
	huge.Header.Set("Expect", "100-continue")
	for _, c := range []struct {
		hook   hook
		status int
		cause  string
	}{
		{githubHook(payload, "wrong"), 401, "signature"},
		{hook{http.Header{"X-Github-Event": {"push"}}, payload}, 401, "has no X-Hub-Signature-256"},
		{githubHook(payload[:len(payload)-1], hookSecret), 400, "invalid JSON"},
		{hook{http.Header{}, payload}, 400, "unknown provider"},
		{huge, 413, "25 MB"},
	} {
		if r := e.Deliver(c.hook); r.Status != c.status || !strings.Contains(r.Reason, c.cause) || len(r.Repos) > 0 {
			t.Errorf("got %+v, want %d naming %q", r, c.status, c.cause)
		}
	}
	if status := e.Status("shop"); status.Commit != first || e.Git.Listings(e.Repo.Name) != listings {
		t.Errorf("a refused delivery led to a look at git: %+v", status)
	}
	untouched()
	// Had one of them been stored, this would be a duplicate.
	e.WantQueued(e.Announce(commit), "shop")
}

func TestBadCommitStaysFailedUntilItIsFixed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		files  files
		causes []string
	}{
		"invalid YAML":       {files{"apps/web/web.yaml": configMap("web", "2") + "  broken: [\n"}, []string{"web.yaml"}},
		"invalid fleet.yaml": {files{"apps/web/fleet.yaml": "helm: [\n"}, []string{"fleet.yaml"}},
		"misspelt field":     {files{"apps/web/deployment.yaml": webDeployment + "  replicaz: 2\n"}, []string{"replicaz"}},
	} {
		t.Run(name, func(t *testing.T) {
			e, local := newShop(t)
			good, untouched := e.Repo.Head(), local.Untouched("web")
			e.Repo.Write(app("db", "2"))
			bad := e.Push(c.files)

			if s := e.StaysFailed("shop", append(c.causes, "shop-apps-web")...); s.Commit != bad || s.ReadyCommit != good {
				t.Errorf("want commit %s and readyCommit %s in %+v", bad, good, s)
			}
			local.AwaitValue("db", "2")
			untouched()

			e.Repo.Git("revert", "--no-commit", bad)
			e.AwaitReady("shop", e.Push(app("web", "fixed")))
			local.WantValue("web", "fixed")
		})
	}
}

func TestWrongPathOrBranchStaysFailedAndDeletesNothing(t *testing.T) {
	t.Parallel()
	for typo, spec := range map[string]string{"aps/*": "paths: [aps/*]", "mian": "{paths: [apps/*], branch: mian}"} {
		t.Run(strings.Trim(typo, "/*"), func(t *testing.T) {
			e, local := newShop(t)
			untouched := local.Untouched("web", "db")
			e.SetGitRepo("shop", spec)
			e.StaysFailed("shop", typo)
			untouched()

			e.SetGitRepo("shop", "paths: [apps/*]")
			e.AwaitReady("shop", e.Repo.Head())
			untouched()
		})
	}
}

func TestBadConfigurationFileIsReportedAndTheLastGoodOneStays(t *testing.T) {
	const file = "gitrepo-shop.yaml"
	e, local := newShop(t)
	untouched := local.Untouched("db")
	awaitWarning := func(want bool) {
		t.Helper()
		e.Eventually(func() error {
			list, err := api[page[repoStatus]](e.Receiver, "/repos")
			if err == nil && strings.Contains(strings.Join(list.Warnings, "\n"), file) != want {
				err = fmt.Errorf("warnings are %q", list.Warnings)
			}
			return err
		})
	}

	e.WriteConfig(file, "apiVersion: pushboat.dev/v1alpha1\nkind: GitRepo\nmetadata: {name: sh")
	awaitWarning(true)
	e.AwaitLog(e.Worker, file)
	e.AwaitReady("shop", e.Push(app("web", "2")))
	local.WantValue("web", "2")

	for program, flags := range map[string][]string{
		e.Bin.Receiver: {"--listen", testenv.FreeAddr(t), "--api-listen", testenv.FreeAddr(t)},
		e.Bin.Worker:   {"--listen", testenv.FreeAddr(t), "--cache-dir", t.TempDir()},
	} {
		if output, err := e.Run(program, append(e.commonFlags(), flags...)...); err == nil || !strings.Contains(output, file) {
			t.Errorf("%s, started on a bad file, ended with %v: %s", program, err, output)
		}
	}

	e.SetGitRepo("shop", "paths: [apps/*]")
	awaitWarning(false)
	untouched()
}

func TestVanishedGitRepoLeavesItsWorkloads(t *testing.T) {
	e, local := newShop(t)
	untouched := local.Untouched("web", "db")
	e.RemoveConfig("gitrepo-shop.yaml")
	// Once a GitRepo written afterwards has been retried, the removal delay is long past.
	e.SetGitRepo("clock", "branch: missing")
	e.StaysFailed("clock", "missing")
	untouched()
}

func TestUnreachableRedisIsReportedAndItsLossTouchesNothing(t *testing.T) {
	e, local := newShop(t)
	untouched := local.Untouched("db")
	oldReceiver, oldWorker := e.Receiver, e.Worker
	e.Redis.Stop()
	commit := e.Repo.Commit(app("web", "2"))

	r := e.Deliver(pushHook(e.Repo.URL, mainRef, commit))
	if r.Status != http.StatusServiceUnavailable {
		t.Errorf("got %+v", r)
	}
	wantText(t, r.Reason, e.Redis.Addr)

	e.Start()
	urls := []string{oldReceiver.WebhookURL, oldReceiver.APIURL, oldWorker.URL, e.Receiver.APIURL, e.Worker.URL}
	for _, url := range urls {
		must(t, testenv.GetOK(url+"/healthz"))
		if status, body, err := get(url + "/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(strings.ToLower(body), "redis") {
			t.Errorf("%s/readyz: %d %s (%v)", url, status, body, err)
		}
	}
	local.WantValue("web", "1")

	// Only the processes that lived through the outage are left to recover from it.
	e.Receiver.Kill()
	e.Worker.Kill()
	e.Receiver, e.Worker = oldReceiver, oldWorker
	e.Redis.Start()
	e.AwaitReady("shop", commit)
	must(t, testenv.GetOK(e.Worker.URL+"/readyz"))
	local.WantValue("web", "2")
	untouched()
}
