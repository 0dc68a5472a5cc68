package e2e

import (
	"fmt"
	"net/http"
	"strings"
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
		q, err := api[struct{ Retrying []struct{ Since time.Time } }](e.Receiver, "/queue")
		for _, job := range q.Retrying {
			wantSame(t, "the start of a job's failure", job.Since, first.UnreachableSince)
		}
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

func TestAClustersPageShowsItsTeamWhatRunsThereAndWhoPausedIt(t *testing.T) {
	h := newHome(t)
	h.kubectl("", "create", "namespace", "others")
	reader, operator := h.accountToken("reader", "get", "gitrepos.pushboat.dev"), h.accountToken("operator", "get,update", "gitrepos.pushboat.dev,clusters.pushboat.dev")
	commit := h.Repo.Commit(merged(app("web", "1"), app("db", "1")))
	private := strings.ReplaceAll(h.Object("Cluster", "locked", nil, map[string]any{}), "namespace: default", "namespace: others")
	h.apply(h.GitRepo("shop", "paths: [apps/web]") + h.GitRepo("infra", "paths: [apps/db]") + private)
	h.AwaitReady("shop", commit)
	h.AwaitReady("infra", commit)

	b := tab{testenv.Browser(t), h.env}
	login := func(token string) {
		b.holds(fmt.Sprintf("(document.querySelector('#token').value = %q).length > 0", token), "true")
		b.Click("#login")
		b.sees("#connection", "Live")
	}
	b.visit("/login")
	login(operator)
	b.Press("/local" + testenv.KeyEnter)
	b.sees("#deployments", "infra-apps-db of infra", "shop-apps-web of shop")
	b.confirms("#pause", "local")
	b.sees("#held", "Paused by system:serviceaccount:default:operator")

	d := h.developer()
	d.says("status --cluster local --api-token "+reader, 0, "default/infra", "shop-apps-web", "paused by system:serviceaccount:default:operator")
	d.says("status --cluster locked --api-token "+reader, 1, `there is no Cluster "locked"`)
	d.says("status --cluster others/locked --api-token "+reader, 1, "403")

	b.confirms("#resume", "local")
	b.sees("#done", "Resumed")
	b.holds("document.querySelectorAll('#held').length", "0")

	b.Click("#logout")
	login(reader)
	b.Press("/loc" + testenv.KeyEnter)
	if found := b.sees("#clusters", "local"); strings.Contains(found, "locked") {
		t.Errorf("the search finds another namespace's cluster: %s", found)
	}
	b.Click("#clusters [data-row]")
	b.sees("#facts", "2 of 2")
	b.holds(`document.querySelectorAll('a[href*="/actions/"]').length`, "0")
	b.holds("document.querySelector('#deployments [data-row]').pathname", repoPath("infra")+"/deployments/local/infra-apps-db")
	b.visit("/clusters/others/locked")
	b.sees("main", "Not allowed")
}

func TestRefusedWebhooksShowWhereAPushIsLookedFor(t *testing.T) {
	e, _ := newShop(t)
	unseen := strings.Repeat("ab", 20)
	for range 3 {
		e.Deliver(githubHook(pushPayload(e.Repo.URL, "refs/heads/main", unseen), "a wrong secret"))
	}
	const advice = "3 webhooks for the URL of default/shop were refused: `pushboat deliveries default/shop`"
	d := e.developer()
	for _, command := range []string{"status", "status shop", "why " + unseen, "why " + unseen + " shop"} {
		d.says(command, 0, advice)
	}
	d.timesOut("wait shop --timeout 1s --commit "+unseen, advice)
	wantSame(t, "the refused deliveries", strings.Count(d.says("deliveries default/shop", 0), "default/shop (unverified)"), 3)

	for _, path := range []string{repoPath("shop"), repoPath("shop") + "/commits/" + unseen, "/commits/" + unseen} {
		_, html, err := get(e.Receiver.APIURL + path)
		must(t, err)
		wantText(t, html, "3 webhooks", `href="/deliveries?repo=default%2fshop&amp;state=refused"`)
	}
	for _, query := range []string{"repo=default/shop&state=refused", "repo=default/shop", "q=default/shop"} {
		_, html, err := get(e.Receiver.APIURL + "/deliveries?" + query)
		must(t, err)
		wantSame(t, "the refused deliveries of "+query, strings.Count(html, ">unverified<"), 3)
	}
}
