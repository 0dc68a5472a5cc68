package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// stagedWeb is the bundle apps/web: a ConfigMap with the value, and a workload that the stand-in kubelet treats as the annotation says.
func stagedWeb(value, annotation string) files {
	return merged(app("web", value), files{"apps/web/deployment.yaml": annotatedWorkload("web", "web:"+value, annotation)})
}

// newStagedShop has the Cluster "canary", labelled so, and the others named. All have controllers.
func newStagedShop(t *testing.T, others ...string) (*env, []*cluster) {
	e := newEnv(t)
	all := []*cluster{e.AddControlledCluster("canary", labels{"stage": "canary"})}
	for _, name := range others {
		all = append(all, e.AddControlledCluster(name, nil))
	}
	e.SetGitRepo("shop", "paths: [apps/*]", everyCluster)
	return e, all
}

func (e *env) awaitMessage(state, commit string, parts ...string) repoStatus {
	e.t.Helper()
	return e.AwaitStatus("shop", fmt.Sprintf("%s at %s with %q", state, commit, parts), func(s repoStatus) bool {
		return s.State == state && s.Commit == commit && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(s.Message, part) })
	})
}

func TestCanaryExampleOfTheDocsHaltsAndAFixReplacesIt(t *testing.T) {
	e, all := newStagedShop(t, "prod-1", "prod-2")
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "rollouts.md"))
	must(t, err)
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	first := e.Repo.Commit(merged(stagedWeb("a", ""), files{"apps/web/fleet.yaml": example}))
	e.Start()
	e.AwaitReady("shop", first)
	canary, production := all[0], all[1:]
	held := func() {
		t.Helper()
		for _, c := range production {
			c.WantNoWrites()
			if d := e.awaitDeployment("shop", "shop-apps-web on "+c.Name, "Waiting"); d.Commit != first {
				t.Errorf("a cluster that is held at %s shows %+v", first, d)
			}
		}
	}
	for _, c := range production {
		c.Proxy.Reset()
	}

	// Every stage is healthy on the first commit, which must not count for this one.
	slow := e.Push(stagedWeb("b", heldByKubelet))
	e.awaitDeployment("shop", "shop-apps-web on canary", "Progressing")
	e.awaitMessage("Waiting", slow, "stage production has not started", "waits for canary")
	canary.WantValue("web", "b")
	held()

	bad := e.Push(stagedWeb("c", failedByKubelet))
	e.awaitMessage("Failed", bad, "stage canary is halted by canary (Failed)")
	held()
	e.loseRedis()
	e.awaitMessage("Failed", bad, "stage canary is halted by canary (Failed)")
	e.StaysFailed("shop", "halted")
	held()

	// One at a time: while the first production cluster is stopped, the second is left alone.
	stopped := newGate(production[0].Proxy, notGET)
	fix := e.Push(stagedWeb("d", ""))
	e.Await(stopped.Reached, "the turn of prod-1")
	e.awaitMessage("Waiting", fix, "prod-2", "waiting for its turn", "waits for prod-1")
	production[1].WantNoWrites()
	stopped.Open()
	e.AwaitReady("shop", fix)
	for _, c := range all {
		c.WantValue("web", "d")
	}

	untouched := canary.Untouched("web")
	e.Push(merged(stagedWeb("e", ""), files{"apps/web/fleet.yaml": "rolloutStrategy:\n  maxUnavailable: few"}))
	e.AwaitFailed("shop", "apps/web/fleet.yaml:2", `"few" must be a whole number`)
	untouched()
}

func TestClusterThatReturnsCatchesUpToTheNewestReleasedCommit(t *testing.T) {
	e, all := newStagedShop(t, "edge", "prod")
	e.SetGitRepo("shop", "paths: [apps/*]", everyCluster, "rolloutStrategy: {maxUnavailable: 0, skipUnreachable: true, partitions: [{clusterName: canary}]}")
	first := e.Repo.Commit(app("web", "0"))
	e.Start("--cluster-timeout", "3s")
	e.AwaitReady("shop", first)
	edge, prod := all[1], all[2]

	edge.Proxy.Intercept(testenv.Hang())
	for i := 1; i <= 40; i++ {
		e.Push(app("web", fmt.Sprint(i)))
	}
	prod.AwaitValue("web", "40")
	wantText(t, e.awaitDeployment("shop", "shop-apps-web on edge", "Unreachable").Message, "last contact")

	// The API server refuses this one, so only the record's note says that the canary was given it.
	bad := e.Push(merged(app("web", "41"), files{"apps/web/bad.yaml": strings.Replace(configMap("bad", "1"), "value:", "'not a key':", 1)}))
	e.awaitMessage("Failed", bad, "halted by canary")
	edge.Proxy.Reset() // no request has reached the server since it began to hang
	edge.Proxy.Intercept(nil)
	edge.AwaitValue("web", "40")
	e.awaitDeployment("shop", "shop-apps-web on edge", "Waiting")
	if writes := slices.DeleteFunc(edge.Proxy.Writes(), func(r testenv.Request) bool { return !strings.Contains(r.String(), "/configmaps/web") }); len(writes) != 1 {
		t.Errorf("want one catch-up, have %v", writes)
	}

	e.loseRedis()
	e.awaitMessage("Failed", bad, "halted by canary")
	e.StaysFailed("shop", "halted by canary")
	edge.WantValue("web", "40")
	prod.WantValue("web", "40")
}

func TestSoakApprovalDeadlineAndAutomaticRollback(t *testing.T) {
	e, all := newStagedShop(t, "prod")
	canary, prod := all[0], all[1]
	strategy := func(deadline string) files {
		return files{"apps/web/fleet.yaml": "rolloutStrategy: {autoRollback: true, progressDeadline: " + deadline + ", partitions: [" +
			"{name: canary, clusterName: canary, soak: 2s}, {name: production, clusterName: prod, requireApproval: true}]}"}
	}
	first := e.Repo.Commit(merged(stagedWeb("a", ""), files{"apps/web/moved.yaml": configMap("moved", "1")}))
	e.Start()
	e.AwaitReady("shop", first)
	if output, err := e.answering("", "approve", "shop"); err == nil {
		t.Errorf("nothing waits, and yet: %s", output)
	}

	// The soak is timed from the write of the workload, so that fetching and planning do not count.
	write := newGate(canary.Proxy, writeOf("/deployments/web"))
	second := e.Push(merged(stagedWeb("b", ""), strategy("5m")))
	e.Await(write.Reached, "the canary's turn")
	written := time.Now()
	write.Open()
	e.awaitMessage("Waiting", second, "stage production waits for approval", "pushboat approve default/shop")
	if waited := time.Since(written); waited < 2*time.Second {
		t.Errorf("the canary soaked for only %s", waited)
	}
	for _, wrong := range [][]string{{"--stage", "canary"}, {"--commit", first}, {"--removals"}} {
		if output, err := e.answering("", append([]string{"approve", "shop"}, wrong...)...); err == nil {
			t.Errorf("approve %v: %s", wrong, output)
		}
	}
	prod.WantValue("web", "a")
	output, err := e.answering("", "approve", "shop", "--stage", "production", "--commit", second[:7])
	must(t, err)
	wantText(t, output, "stage production", second[:12])
	e.AwaitReady("shop", second)
	prod.WantValue("web", "b")

	// The files of the version to return to must outlast several commits.
	for _, value := range []string{"c", "d"} {
		e.Push(stagedWeb(value, heldByKubelet))
		canary.AwaitValue("web", value)
	}
	// This commit also moves an object to a sibling, where the return must leave it.
	moved := canary.ConfigMap("moved").UID
	e.Repo.Git("rm", "--quiet", "apps/web/moved.yaml")
	late := e.Push(merged(stagedWeb("e", heldByKubelet), strategy("3s"), files{"apps/heir/moved.yaml": configMap("moved", "1")}))
	rolledBack := func() {
		t.Helper()
		e.awaitMessage("Failed", late, "not ready within the progressDeadline of 3s", "stage canary was rolled back")
		canary.AwaitValue("web", "b")
		prod.WantValue("web", "b")
	}
	rolledBack()
	e.Eventually(func() error {
		if d := e.Deployments("shop")["shop-apps-web on canary"]; d.Commit != second {
			return fmt.Errorf("want the canary back at %s, have %+v", second, d)
		}
		return nil
	})
	wantSame(t, "the UID of the moved object", canary.ConfigMap("moved").UID, moved)
	_, history, err := get(e.Receiver.APIURL + "/api/v1" + repoPath("shop") + "/history")
	must(t, err)
	wantText(t, history, `"step":"reverted"`, `"step":"approved"`, `"by":"local user"`)

	untouched := canary.Untouched("web")
	e.loseRedis()
	rolledBack()
	untouched()

	output, err = e.answering("", "sync", "shop")
	if err != nil {
		t.Fatal(err, output)
	}
	canary.AwaitValue("web", "e")
}

func TestStagedBundlesSwapObjectsThoughTheirRolloutsAreOnDifferentClusters(t *testing.T) {
	e := newEnv(t)
	a, b := e.AddCluster("a", nil), e.AddCluster("b", nil)
	e.SetGitRepo("shop", "paths: [apps/*]", everyCluster, "rolloutStrategy: {maxUnavailable: 0}")
	holding := func(bundle, object string) files {
		return files{"apps/" + bundle + "/moving.yaml": configMap(object, "1")}
	}
	first := e.Repo.Commit(merged(holding("left", "one"), holding("right", "two")))
	e.Start()
	e.AwaitReady("shop", first)

	// A cluster that is failing gets the next change at once, so that "left" starts on b.
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/configmaps/left") {
			testenv.Refuse(http.StatusForbidden)(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	})
	e.Push(app("left", "1"))
	e.awaitDeployment("shop", "shop-apps-left on b", "Failed")
	uids := func() (all []string) {
		for _, c := range []*cluster{a, b} {
			all = append(all, string(c.ConfigMap("one").UID), string(c.ConfigMap("two").UID))
		}
		return all
	}
	before := uids()

	swap := e.Push(merged(holding("left", "two"), holding("right", "one")))
	b.Proxy.Intercept(nil)
	e.AwaitReady("shop", swap)
	wantSame(t, "the objects' UIDs", strings.Join(uids(), " "), strings.Join(before, " "))
}
