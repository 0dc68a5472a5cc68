package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/testenv"
)

// backUpRedis saves every key, and returns what puts Redis back to that state.
func (e *env) backUpRedis() (restore func()) {
	e.t.Helper()
	e.awaitNoJobs()
	const dump = `local all = {}
for _, key in ipairs(redis.call('KEYS', '*')) do all[#all + 1] = key; all[#all + 1] = redis.call('DUMP', key) end
return all`
	rdb, ctx := e.Redis.Client(), e.t.Context()
	saved, err := rdb.Eval(ctx, dump, nil).StringSlice()
	must(e.t, err)
	// Like any real backup, this one is to be older than the worker's last pulse.
	const pulse = `return redis.call('GET', redis.call('KEYS', '*:pulse:*')[1] or '') or 0`
	before, err := rdb.Eval(ctx, pulse, nil).Int()
	must(e.t, err)
	e.Eventually(func() error {
		if now, err := rdb.Eval(ctx, pulse, nil).Int(); now < before+2 {
			return fmt.Errorf("the pulse is at %d (%w)", now, err)
		}
		return nil
	})
	return func() {
		e.t.Helper()
		_, err := rdb.TxPipelined(ctx, func(p redis.Pipeliner) error {
			p.FlushAll(ctx)
			for i := 0; i < len(saved); i += 2 {
				p.Restore(ctx, saved[i], 0, saved[i+1])
			}
			return nil
		})
		must(e.t, err)
	}
}

// awaitDoubt waits until a deployment says that it waits for git, and fails at once if it writes instead.
func (c *cluster) awaitDoubt(bundle string) {
	c.e.t.Helper()
	c.e.Eventually(func() error {
		if writes := c.Proxy.Writes(); len(writes) > 0 {
			c.e.t.Fatalf("an old plan was carried out on cluster %s: %v", c.Name, writes)
		}
		if d := c.e.Deployments("shop")["shop-apps-"+bundle+" on "+c.Name]; !strings.Contains(d.Message, "until git has been asked") {
			return errors.New(bundle + " is " + d.State + ": " + d.Message)
		}
		return nil
	})
}

func TestRestoredRedisMovesNothingBackWhileGitIsDown(t *testing.T) {
	e, local := newWatchedShop(t, func(*cluster) files {
		return merged(app("web", "1"), app("gone", "1"), app("half", "1"), chart("apps/chart"), files{"apps/half/other.yaml": configMap("other", "1")})
	})
	e.AwaitReady("shop", e.Repo.Head())
	restore := e.backUpRedis()

	// The bundle "half" is applied only in part, which leaves no trace in its record.
	refused := strings.Replace(configMap("other", "2"), "value:", "'not a key':", 1)
	e.Repo.Git("rm", "--quiet", "-r", "apps/gone")
	tip := e.Push(merged(app("web", "2"), app("db", "2"), app("half", "2"), files{
		"apps/web/added.yaml": configMap("added", "2"), "apps/half/other.yaml": refused, "apps/chart/values.yaml": "value: two",
	}))
	for name, value := range map[string]string{"web": "2", "added": "2", "db": "2", "half": "2", "shop-apps-chart": "two"} {
		local.AwaitValue(name, value)
	}
	e.AwaitFailed("shop", "not a key")
	e.Push(files{"apps/half/other.yaml": refused + "# the same\n"})
	for _, bundle := range []string{"web", "db", "chart"} {
		local.awaitVerdict(bundle, "Ready", "")
	}
	local.AwaitValue("gone", "1") // a broken sibling delays pruning
	e.Worker.Kill()

	e.Git.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	restore()
	untouched := local.Untouched("web", "added", "db", "half", "shop-apps-chart")
	local.Proxy.Reset()
	e.StartWorker("--drift-interval", "300ms")
	for _, bundle := range []string{"web", "db", "half", "chart", "gone"} {
		local.awaitDoubt(bundle)
	}
	local.nextChecks(3)
	local.WantNoWrites()

	e.Repo.Commit(files{"apps/half/other.yaml": configMap("other", "2")})
	e.Git.Intercept(nil)
	e.AwaitReady("shop", e.Repo.Head())
	untouched()
	local.WantValue("gone", absent)
	local.wantReleases("shop-apps-chart 2 deployed")

	// Git may still move a cluster back.
	e.Repo.ForcePush(e.Repo.Git("rev-parse", tip+"~1"))
	e.Announce(e.Repo.Head())
	e.AwaitReady("shop", e.Repo.Head())
	local.WantValue("web", "1")
	local.WantValue("db", absent)
}

func TestRestoredRedisIsNoticedAtOnceAndLaterStagesKeepWhatTheyRun(t *testing.T) {
	e := newEnv(t)
	canary, prod := e.AddCluster("canary", nil), e.AddCluster("prod", nil)
	e.SetGitRepo("shop", "paths: [apps/*]", everyCluster, "rolloutStrategy: {partitions: [{clusterName: canary}, {clusterName: prod, requireApproval: true}]}")
	approve := func(commit string) {
		t.Helper()
		e.awaitMessage("Waiting", commit, "waits for approval")
		if output, err := e.answering("", "approve", "shop"); err != nil {
			t.Fatal(err, output)
		}
		e.AwaitReady("shop", commit)
	}
	e.Repo.Commit(merged(app("web", "1")))
	e.Start()
	approve(e.Repo.Head())
	restore := e.backUpRedis()
	tip := e.Push(app("web", "2"))
	approve(tip)
	e.awaitNoJobs()

	// No poll and no check is due for minutes.
	untouched := []func(){canary.Untouched("web"), prod.Untouched("web")}
	restore()
	e.AwaitReady("shop", tip)
	for _, check := range untouched {
		check()
	}
}

func TestRestoredRedisDoesNotBringBackARemovedBundle(t *testing.T) {
	e, local := newShop(t, "--drift-interval", "300ms")
	restore := e.backUpRedis()
	e.dropFromGit("apps/db")
	e.awaitNoJobs()
	e.Git.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	local.Proxy.Reset()
	restore()
	local.awaitDoubt("db")
	e.Git.Intercept(nil)
	e.AwaitReady("shop", e.Repo.Head())
	local.WantNoWrites()
}

// A commit that was reverted before it reached a cluster leaves no newer record there.
func TestRestoredRedisDoesNotCarryOutWhatGitHasRevertedSince(t *testing.T) {
	e, local := newShop(t)
	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]", "paused: true") })
	e.Repo.Git("rm", "--quiet", "-r", "apps/db")
	e.Push(app("web", "2"))
	local.awaitVerdict("db", "Paused", "")
	restore := e.backUpRedis()
	e.Repo.Git("revert", "--no-edit", "HEAD")
	tip := e.Push(nil)
	e.AwaitReady("shop", tip)
	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]") })
	e.AwaitReady("shop", tip)
	e.awaitNoJobs()

	// A worker that saw Redis go back changes nothing, and one that has just started deletes nothing.
	e.Git.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	untouched := local.Untouched("web")
	restore()
	local.awaitVerdict("web", "Waiting", "until git has been asked")
	untouched()
	e.Worker.Kill()
	restore()
	e.StartWorker()
	local.awaitVerdict("db", "Pending", "until git has been asked")
	e.Git.Intercept(nil)
	e.AwaitReady("shop", tip)
	local.WantValue("web", "1")
	local.wantNoDeletes()
}

func TestRestoredRedisDoesNotInstallTheVersionThatALaterStageWasOnceGiven(t *testing.T) {
	e := newEnv(t)
	_, prod := e.AddCluster("canary", nil), e.AddCluster("prod", nil)
	e.SetGitRepo("shop", "paths: [apps/*]", everyCluster)
	staged := func(value string) files {
		return merged(app("web", value), files{"apps/web/fleet.yaml": "rolloutStrategy: {partitions: [{clusterName: canary}, {clusterName: prod, requireApproval: true}]}"})
	}
	e.Repo.Commit(app("anchor", "1"))
	e.Start()
	e.awaitMessage("Waiting", e.Push(staged("1")), "waits for approval")
	prod.Proxy.Intercept(testenv.When(notGET, testenv.Refuse(http.StatusForbidden)))
	if output, err := e.answering("", "approve", "shop"); err != nil {
		t.Fatal(err, output)
	}
	e.awaitDeployment("shop", "shop-apps-web on prod", "Failed")
	restore := e.backUpRedis()

	prod.Proxy.Intercept(nil)
	prod.AwaitValue("web", "1")
	e.dropFromGit("apps/web")
	tip := e.Push(staged("3"))
	e.awaitMessage("Waiting", tip, "waits for approval")
	prod.Proxy.Reset()
	restore()
	e.awaitMessage("Waiting", tip, "waits for approval")
	e.awaitNoJobs()
	prod.WantNoWrites()
}

// A staged change that fails halfway dates the record, which still names the version before.
func TestRestoredRedisDoesNotUndoAStagedChangeThatFailedHalfway(t *testing.T) {
	e, local := newWatchedShop(t, func(*cluster) files {
		return merged(app("half", "1"), files{"apps/half/other.yaml": configMap("other", "1"), "apps/half/fleet.yaml": "rolloutStrategy: {maxUnavailable: 0}"})
	})
	e.AwaitReady("shop", e.Repo.Head())
	restore := e.backUpRedis()
	refused := strings.Replace(configMap("other", "2"), "value:", "'not a key':", 1)
	e.Push(merged(app("half", "2"), files{"apps/half/other.yaml": refused}))
	local.AwaitValue("half", "2")
	e.AwaitFailed("shop", "not a key")
	e.Worker.Kill()

	e.Git.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	restore()
	untouched := local.Untouched("half")
	local.Proxy.Reset()
	e.StartWorker("--drift-interval", "300ms")
	local.awaitDoubt("half")
	local.nextChecks(3)
	local.WantNoWrites()

	e.Repo.Commit(files{"apps/half/other.yaml": configMap("other", "2")})
	e.Git.Intercept(nil)
	e.AwaitReady("shop", e.Repo.Head())
	untouched()
}

// The revert has the very files that the backup saw ready, but the cluster has moved on since.
func TestRestoredRedisDoesNotCallARevertReadyBeforeItHasReadTheCluster(t *testing.T) {
	e, local := newShop(t, "--watch-clusters=false")
	restore := e.backUpRedis()
	e.AwaitReady("shop", e.Push(app("web", "2")))
	e.awaitNoJobs()
	revert := e.Repo.Commit(app("web", "1"))

	stopped := newGate(local.Proxy, func(*http.Request) bool { return true })
	restore()
	status := e.AwaitStatus("shop", "a plan for the revert", func(s repoStatus) bool {
		return s.Commit == revert && (s.State == "Ready" || strings.Contains(s.Message, "bundle shop-apps-"))
	})
	if web := e.Deployments("shop")["shop-apps-web on local"]; status.State == "Ready" || web.State == "Ready" {
		t.Errorf("the cluster has %s, and the status is %+v with %+v", local.Value("web"), status, web)
	}
	stopped.Open()
	e.AwaitReady("shop", revert)
	local.WantValue("web", "1")
}
