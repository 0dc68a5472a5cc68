package e2e

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

// freeze stops the newest worker, and returns what wakes it. That returns once
// the worker has found its lease gone, and whatever this set off has ended.
func (e *env) freeze() (wake func()) {
	w := e.Worker
	w.Signal(syscall.SIGSTOP)
	return func() {
		e.t.Helper()
		before := len(w.Log())
		w.Signal(syscall.SIGCONT)
		e.Eventually(func() error {
			if !strings.Contains(w.Log()[before:], "lease has expired") {
				return errors.New("the woken worker has not given up its job")
			}
			return nil
		})
		e.awaitNoJobs()
	}
}

// webWithExtras is apps/web with two more objects. The ServiceAccount is applied before the ConfigMaps.
func webWithExtras(value string) files {
	return merged(app("web", value), files{
		"apps/web/extras.yaml": "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: early}\n" + configMap("extra", value),
	})
}

func (c *cluster) wantWebWithoutExtras(value string) {
	c.e.t.Helper()
	c.WantValue("web", value)
	c.WantValue("extra", absent)
	if c.liveObject("ServiceAccount", "early") != nil {
		c.e.t.Error("the ServiceAccount of the overtaken commit is still there")
	}
}

// awaitPruned waits for what webWithExtras added to go, which follows Ready.
func (c *cluster) awaitPruned() {
	c.e.t.Helper()
	c.e.Eventually(func() error {
		if c.liveObject("ServiceAccount", "early") != nil {
			return errors.New("the ServiceAccount has not been pruned")
		}
		return c.checkValue("extra", absent)
	})
}

func TestKilledWorkersJobIsTakenOver(t *testing.T) {
	e, local := newShop(t, "--lease", "3s")
	writes := newGate(local.Proxy, notGET)
	commit := e.Push(app("web", "2"))
	e.Await(writes.Reached, "the apply")
	e.Worker.Kill()
	writes.Open()

	e.StartWorker("--lease", "3s")
	e.AwaitReady("shop", commit)
	local.WantValue("web", "2")
}

func TestWorkerKilledOrFrozenMidwayIsOvertaken(t *testing.T) {
	t.Parallel()
	points := map[string]func(*env, *cluster) gate{
		"during a fetch":      func(e *env, _ *cluster) gate { return newGate(e.Git, notGET) },
		"between two objects": func(_ *env, c *cluster) gate { return newGate(c.Proxy, writeOf("/configmaps/web")) },
	}
	faults := map[string]func(*env) (wake func()){
		"killed": func(e *env) func() { e.Worker.Kill(); return func() {} },
		"frozen": (*env).freeze,
	}
	for point, hold := range points {
		for fault, strike := range faults {
			t.Run(fault+" "+point, func(t *testing.T) {
				e, local := newShop(t, "--lease", "2s")
				untouched, uid := local.Untouched("db"), local.ConfigMap("web").UID
				held := hold(e, local)
				e.Push(webWithExtras("A"))
				e.Await(held.Reached, "the worker to get there")
				wake := strike(e)
				held.Open()

				e.Repo.Git("rm", "-q", "apps/web/extras.yaml")
				b := e.Push(app("web", "B"))
				e.StartWorker()
				e.AwaitReady("shop", b)
				local.awaitPruned()
				wake()
				e.AwaitReady("shop", b)
				local.wantWebWithoutExtras("B")
				wantSame(t, "the UID", local.ConfigMap("web").UID, uid)
				untouched()
			})
		}
	}
}

// delayWrites takes in the next write to each ConfigMap, and returns what lets
// them reach the cluster, whether or not their sender still waits.
func (c *cluster) delayWrites(names ...string) (taken <-chan struct{}, land func()) {
	var mu sync.Mutex
	all, late := make(chan struct{}), map[string]func(){}
	c.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !slices.ContainsFunc(names, func(name string) bool { return writeOf("/configmaps/" + name)(r) }) {
			next.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body) // a short one would be refused, which the test would notice
		detached := r.Clone(context.WithoutCancel(r.Context()))
		detached.Body = io.NopCloser(bytes.NewReader(body))
		mu.Lock()
		repeated := late[r.URL.Path] != nil
		late[r.URL.Path] = func() { next.ServeHTTP(httptest.NewRecorder(), detached) }
		if !repeated && len(late) == len(names) {
			close(all)
		}
		mu.Unlock()
		testenv.Hang()(w, r, next)
	})
	return all, func() {
		mu.Lock()
		defer mu.Unlock()
		for _, send := range late {
			send()
		}
	}
}

func TestLateWritesOfAFrozenWorkerAreUndone(t *testing.T) {
	e, local := newShop(t, "--lease", "2s")
	taken, land := local.delayWrites("web", "extra")
	e.Push(webWithExtras("A"))
	e.Await(taken, "the writes of A")
	wake := e.freeze()
	local.Proxy.Intercept(nil)

	e.Repo.Git("rm", "-q", "apps/web/extras.yaml")
	b := e.Push(app("web", "B"))
	e.StartWorker()
	e.AwaitReady("shop", b)
	local.awaitPruned()
	e.awaitNoJobs()

	land()
	local.WantValue("web", "B") // the write was on condition that nothing had changed
	local.WantValue("extra", "A")
	wake()
	local.awaitPruned()
	e.AwaitReady("shop", b)
	local.wantWebWithoutExtras("B")
}

func TestWorkerFrozenInAHelmUpgradeLeavesTheNextOneAlone(t *testing.T) {
	e, local := newEmptyShop(t, "--lease", "2s")
	e.AwaitReady("shop", e.Push(releaseOfWeb("values: {value: first}")))
	taken, land := local.delayWrites("web")
	e.Push(releaseOfWeb("values: {value: A}"))
	e.Await(taken, "the upgrade")
	wake := e.freeze()
	local.Proxy.Intercept(nil)
	local.wantReleases("web 2 pending-upgrade")

	b := e.Push(releaseOfWeb("values: {value: B}"))
	e.StartWorker()
	e.AwaitReady("shop", b)
	history, untouched := local.helmCLI("history", "web"), local.Untouched("web")
	wantText(t, history, "deployed")
	land()
	wake()
	e.AwaitReady("shop", b)
	local.WantValue("web", "B")
	wantSame(t, "the history", local.helmCLI("history", "web"), history)
	untouched()
}

func TestWorkerFrozenInAHookDoesNotRunItAgain(t *testing.T) {
	e, local := newEmptyShop(t, "--lease", "2s")
	e.AwaitReady("shop", e.Push(releaseOfWeb("values: {value: first}")))
	commit := e.Push(merged(releaseOfWeb("values: {value: second}"), files{
		"apps/web/templates/hook.yaml": jobYAML("migrate", "job:1", "helm.sh/hook: pre-upgrade, "+heldByKubelet),
	}))
	local.awaitLive("Job", "migrate")
	job := local.liveUID("Job", "migrate")
	wake := e.freeze()

	local.mergePatch("Job", "migrate", "person", letKubeletGo)
	e.StartWorker()
	e.AwaitReady("shop", commit)
	untouched := local.Untouched("web")
	wake()
	e.AwaitReady("shop", commit)
	local.WantValue("web", "second")
	wantSame(t, "the hook's Job", local.liveUID("Job", "migrate"), job)
	local.wantHistory("web", "[{1 superseded} {2 deployed}]")
	untouched()
}

// startShopWithARelease deploys the bundles db, old and web, and a chart. It
// returns a check that db and the chart have been left alone, by processes that still run.
func (e *env) startShopWithARelease(flags ...string) (local *cluster, undisturbed func()) {
	e.t.Helper()
	local = e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	commit := e.Repo.Commit(merged(app("db", "1"), app("old", "1"), app("web", "1"), chart("apps/chart"),
		files{"apps/chart/fleet.yaml": "helm: {releaseName: greeter}"}))
	e.StartReceiver(flags...)
	e.StartWorker(flags...)
	e.AwaitReady("shop", commit)
	untouched := local.Untouched("db", "greeter")
	local.Proxy.Reset()
	return local, func() {
		e.t.Helper()
		untouched()
		local.wantReleases("greeter 1 deployed")
		for _, r := range local.Proxy.Writes() {
			if r.Method == http.MethodDelete && !strings.Contains(r.Path, "old") {
				e.t.Errorf("unwanted deletion: %v", r)
			}
		}
		must(e.t, testenv.GetOK(e.Worker.URL+"/readyz"))
	}
}

// redeliver announces a commit as a provider that retries would. Until it is stored, the answer must be 503.
func (e *env) redeliver(commit string) {
	e.t.Helper()
	e.Eventually(func() error {
		r := e.Deliver(pushHook(e.Repo.URL, mainRef, commit))
		if r.Status == http.StatusServiceUnavailable {
			return errors.New(r.Reason)
		}
		if r.Result != "queued" && r.Result != "duplicate" {
			e.t.Fatalf("the push was answered %+v", r)
		}
		return nil
	})
}

func (e *env) wantNotStored(commit, cause string) {
	e.t.Helper()
	r := e.Deliver(pushHook(e.Repo.URL, mainRef, commit))
	wantSame(e.t, "the webhook's status", r.Status, http.StatusServiceUnavailable)
	wantText(e.t, r.Reason, cause)
}

func TestRedisThatIsFullRestartedOrEmptiedDisturbsNothing(t *testing.T) {
	e := newEnv(t)
	local, undisturbed := e.startShopWithARelease()
	rdb, ctx := e.Redis.Client(), t.Context()

	// It fills up in the middle of an apply, whose result cannot be stored.
	writes := newGate(local.Proxy, writeOf("/configmaps/web"))
	e.Push(app("web", "filling"))
	e.Await(writes.Reached, "the apply")
	must(t, rdb.ConfigSet(ctx, "maxmemory", "1").Err())
	writes.Open()
	commit := e.Repo.Commit(app("web", "full"))
	e.wantNotStored(commit, "maxmemory")
	e.AwaitLog(e.Worker, "maxmemory")
	must(t, rdb.ConfigSet(ctx, "maxmemory", "0").Err())
	e.redeliver(commit)
	e.AwaitReady("shop", commit)
	local.WantValue("web", "full")

	// With no data and no webhook, only the record in the cluster says that the bundle was ever there.
	e.Redis.Stop()
	commit = e.Repo.Remove("apps/old")
	e.wantNotStored(commit, e.Redis.Addr)
	e.Redis.Start()
	local.AwaitValue("old", absent)
	e.AwaitReady("shop", commit)

	writes = newGate(local.Proxy, writeOf("/configmaps/web"))
	commit = e.Push(app("web", "emptied"))
	e.Await(writes.Reached, "the apply")
	e.loseRedis()
	writes.Open()
	e.AwaitReady("shop", commit)
	local.WantValue("web", "emptied")
	undisturbed()
}

func TestSentinelFailoverDisturbsNothing(t *testing.T) {
	e := newEnv(t)
	group := testenv.Sentinel(t)
	local, undisturbed := e.startShopWithARelease("--redis-url", "redis://"+group.Addrs[0]+"?master_name="+group.MasterName)

	writes := newGate(local.Proxy, writeOf("/configmaps/web"))
	commit := e.Push(app("web", "during"))
	e.Await(writes.Reached, "the apply")
	group.Failover()
	writes.Open()
	e.AwaitReady("shop", commit)
	local.WantValue("web", "during")

	commit = e.Repo.Commit(app("web", "after"))
	e.redeliver(commit)
	e.AwaitReady("shop", commit)
	local.WantValue("web", "after")
	local.WantValue("old", "1")
	undisturbed()
}

func TestEachRedisKeyDeletedAloneHeals(t *testing.T) {
	e := newEnv(t)
	local, undisturbed := e.startShopWithARelease()
	rdb, ctx := e.Redis.Client(), t.Context()
	commit := e.Push(app("web", "announced"))
	e.AwaitReady("shop", commit)
	keys, err := rdb.Keys(ctx, "*").Result()
	must(t, err)
	slices.Sort(keys)
	wantText(t, strings.Join(keys, " "), ":desired:", ":observed:", ":contents:", ":queue:due")

	for _, key := range keys {
		t.Log("deleting", key)
		e.awaitNoJobs()
		must(t, rdb.Del(ctx, key).Err())
		e.AwaitReady("shop", commit)
		e.Eventually(func() error {
			return rdb.ZScore(ctx, storedPrefix+"queue:due", "background fetch:default/shop").Err()
		})
		commit = e.Push(app("web", key))
		e.AwaitReady("shop", commit)
		local.WantValue("web", key)
	}
	local.WantValue("old", "1")
	undisturbed()
}

// startOnCopiedConfig deploys apps/web, but not apps/db, with a worker that later edits of the configuration do not reach. It returns the copy.
func (e *env) startOnCopiedConfig(workerFlags ...string) (dir string) {
	e.t.Helper()
	e.SetGitRepo("shop", "paths: [apps/web]")
	commit := e.Repo.Commit(merged(app("web", "1"), app("db", "1")))
	dir = e.t.TempDir()
	must(e.t, os.CopyFS(dir, os.DirFS(e.ConfigDir)))
	e.Start(append(workerFlags, "--config", dir)...)
	e.AwaitReady("shop", commit)
	return dir
}

func TestWorkerWithOlderConfigurationUndoesNothing(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	older := e.startOnCopiedConfig()
	behind, commit := e.Worker, e.Repo.Head()

	e.SetGitRepo("shop", "paths: [apps/*]")
	ahead := e.StartWorker()
	local.AwaitValue("db", "1")
	e.AwaitReady("shop", commit)
	untouched := local.Untouched("db")
	e.AwaitLog(behind, "newer configuration")
	status, body, err := get(behind.URL + "/readyz")
	must(t, err)
	wantSame(t, "readiness", status, http.StatusServiceUnavailable)
	wantText(t, body, "newer configuration")

	logged := len(behind.Log())
	e.AwaitReady("shop", e.Push(app("web", "2")))
	e.loseRedis()
	e.AwaitReady("shop", e.Push(app("web", "3")))
	if since := behind.Log()[logged:]; strings.Contains(since, "fetched") || strings.Contains(since, "applied") {
		t.Errorf("the worker that is behind took jobs:\n%s", since)
	}

	// Once it has the same files it works again, without a restart.
	must(t, ahead.Stop())
	must(t, os.WriteFile(older+"/gitrepo-shop.yaml", []byte(e.GitRepo("shop", "paths: [apps/*]")), 0o600))
	e.AwaitReady("shop", e.Push(app("web", "4")))
	local.WantValue("web", "4")
	untouched()
}
