package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

type outageTimes struct {
	UnreachableSince, LastContact time.Time
}

func TestOutageKeepsItsStartThroughPushesRetriesAndARestart(t *testing.T) {
	e, down, up := newTwoClusterShop(t, 2)
	e.Start("--drift-interval", "1s")
	e.AwaitReady("shop", e.Repo.Head())
	type clusterStatus struct {
		outageTimes
		Failures     int
		FailingSince time.Time
	}
	awaitFailures := func(n int) (c clusterStatus) {
		e.Eventually(func() (err error) {
			if c, err = api[clusterStatus](e.Receiver, "/clusters/default/down"); err == nil && (c.Failures < n || c.UnreachableSince.IsZero()) {
				err = fmt.Errorf("want %d failures, have %+v", n, c)
			}
			return err
		})
		return c
	}

	down.Proxy.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	first := awaitFailures(1)
	if first.LastContact.IsZero() || !first.LastContact.Before(first.UnreachableSince) {
		t.Fatalf("the outage is %+v", first)
	}
	must(t, e.Worker.Stop())
	e.StartWorker("--drift-interval", "1s")
	commit := e.Push(manyApps(2, "2"))
	up.awaitManyApps(2, "2")
	e.Eventually(func() error {
		q, err := api[struct{ Retrying []struct{ Job string } }](e.Receiver, "/queue")
		if err == nil && len(q.Retrying) < 3 {
			err = fmt.Errorf("want the check and both deploy jobs to have failed, have %v", q)
		}
		return err
	})
	later := awaitFailures(awaitFailures(1).Failures + 1)

	verdict, err := api[struct {
		Culprits []struct{ Since, LastContact time.Time }
	}](e.Receiver, repoPath("shop")+"/commits/"+commit)
	must(t, err)
	repo, err := api[struct {
		Offline struct{ Clusters []outageTimes }
	}](e.Receiver, repoPath("shop"))
	must(t, err)
	own, err := api[page[outageTimes]](e.Receiver, repoPath("shop")+"/deployments?cluster=down")
	must(t, err)
	hosted, err := api[page[outageTimes]](e.Receiver, "/clusters/default/down/deployments")
	must(t, err)
	for where, got := range map[string]outageTimes{
		"the Cluster": later.outageTimes, "its failures": {later.FailingSince, later.LastContact}, "its deployment": hosted.Items[1],
		"the GitRepo": repo.Offline.Clusters[0], "the GitRepo's deployment": own.Items[0], "the commit": {verdict.Culprits[0].Since, verdict.Culprits[0].LastContact},
	} {
		wantSame(t, "the outage of "+where, got, first.outageTimes)
	}

	down.Proxy.Intercept(nil)
	e.AwaitReady("shop", commit)
	e.Eventually(func() error {
		c, err := api[clusterStatus](e.Receiver, "/clusters/default/down")
		if err == nil && !c.UnreachableSince.IsZero() {
			err = fmt.Errorf("the outage goes on: %+v", c)
		}
		return err
	})
}
