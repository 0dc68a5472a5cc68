package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// jobsRun counts the jobs of a kind that a worker has run.
func (e *env) jobsRun(w *worker, kind string) int {
	e.t.Helper()
	_, metrics, err := get(w.URL + "/metrics")
	must(e.t, err)
	found := regexp.MustCompile(`pushboat_job_duration_seconds_count\{\w+="` + kind + `"\} (\d+)`).FindStringSubmatch(metrics)
	if found == nil {
		return 0
	}
	n, _ := strconv.Atoi(found[1])
	return n
}

// awaitFailures waits until each of the n deployments on the Cluster "down" has missed it so often, and has its next retry ahead.
func (e *env) awaitFailures(n, failures int) {
	e.t.Helper()
	type retrying struct {
		Cluster, State string
		Failures       int
		NextRetry      time.Time
	}
	e.Eventually(func() error {
		asked := time.Now()
		list, err := api[page[retrying]](e.Receiver, repoPath("shop")+"/deployments")
		found := 0
		for _, d := range list.Items {
			if d.Cluster == "down" && d.State == "Unreachable" && d.Failures >= failures && d.NextRetry.After(asked) {
				found++
			}
		}
		if err == nil && found != n {
			return fmt.Errorf("want %d failures of each deployment, have %+v", failures, list.Items)
		}
		return err
	})
}

func TestDeploymentsOfAnOfflineClusterWaitForItsProbe(t *testing.T) {
	const bundles = 12 // with two clusters, a large rollout
	e, down, up := newTwoClusterShop(t, bundles)
	down.Proxy.Intercept(testenv.Disconnect())
	e.Start("--drift-interval", "1h")
	up.awaitManyApps(bundles, "1")
	e.awaitFailures(bundles, 2)
	e.awaitNoJobs()

	before := e.jobsRun(e.Worker, "deploy")
	e.awaitFailures(bundles, 5)
	// A watch may yet queue a few jobs on the other cluster.
	if n := e.jobsRun(e.Worker, "deploy") - before; before == 0 || n >= bundles {
		t.Errorf("%d deploy jobs ran during the outage, after %d", n, before)
	}

	t.Log("Redis is lost, and a commit arrives")
	e.loseRedis()
	commit := e.Push(manyApps(bundles, "2"))
	up.awaitManyApps(bundles, "2")
	e.awaitFailures(bundles, 1)
	down.Proxy.Intercept(nil)
	e.AwaitReady("shop", commit)
	down.awaitManyApps(bundles, "2")
}

func TestDeploymentsCatchUpOnAClusterThatReturnsAndStillFailsItsCheck(t *testing.T) {
	e, down, _ := newTwoClusterShop(t, 2)
	down.Proxy.Intercept(testenv.Disconnect())
	e.Start("--drift-interval", "1h")
	e.awaitFailures(2, 2)

	listsRecords := func(r *http.Request) bool {
		return strings.Contains(r.URL.Query().Get("labelSelector"), "pushboat.dev/record")
	}
	down.Proxy.Intercept(testenv.When(listsRecords, testenv.Refuse(http.StatusForbidden)))
	down.awaitManyApps(2, "1")
}
