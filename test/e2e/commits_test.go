package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/testenv"
)

// twoClusters is an installation where "shop" has deployed the bundles web and db to the Clusters eu and us.
func twoClusters(t *testing.T) (d developer, eu, us *cluster) {
	t.Helper()
	e := newEnv(t)
	eu, us = e.AddCluster("eu", nil), e.AddCluster("us", nil)
	e.SetGitRepo("shop", "paths: [apps/*]", everyCluster)
	first := e.Repo.Commit(merged(app("web", "1"), app("db", "1")))
	e.Start()
	e.AwaitReady("shop", first)
	return e.developer(), eu, us
}

// commitAs is CommitLocally with a subject.
func (e *env) commitAs(subject string, f files) string {
	e.t.Helper()
	e.Repo.CommitLocally(f)
	e.Repo.Git("commit", "--quiet", "--amend", "--allow-empty", "--message", subject)
	return e.Repo.Head()
}

// pushHead pushes and announces what has been committed.
func (e *env) pushHead() string {
	e.t.Helper()
	e.Repo.Push()
	e.Announce(e.Repo.Head())
	return e.Repo.Head()
}

// reads waits until a command that succeeds prints every part.
func (d developer) reads(command string, parts ...string) (out string) {
	d.t.Helper()
	d.Eventually(func() error {
		out = d.says(command, 0)
		if i := slices.IndexFunc(parts, func(part string) bool { return !strings.Contains(out, part) }); i >= 0 {
			return fmt.Errorf("%q is missing from: %s", parts[i], out)
		}
		return nil
	})
	return out
}

// awaitHistory waits until the newest timeline is a commit's, and has an outcome.
func (e *env) awaitHistory(commit, outcome string) {
	e.t.Helper()
	e.Eventually(func() error {
		history, err := api[page[timeline]](e.Receiver, repoPath("shop")+"/history")
		if err != nil || len(history.Items) == 0 || history.Items[0].Commit != commit || history.Items[0].Outcome != outcome {
			return fmt.Errorf("want %s to be %s, have %+v (%w)", commit, outcome, history.Items, err)
		}
		return nil
	})
}

func TestACommitIsLiveAsPartOfTheTipThatContainsIt(t *testing.T) {
	e := newEnv(t)
	e.AddCluster("local", nil)
	const paths, polling = "paths: [apps/*]", "pollingInterval: 300ms"
	e.SetGitRepo("shop", paths, polling)
	ancient := e.commitAs("Before Pushboat came", app("web", "0"))
	first := e.Repo.Commit(app("web", "1"))
	e.Start()
	d := e.developer()
	d.hears(ancient, "succeeded (live)", "as part of "+first[:12], "Before Pushboat came")

	// A poll finds two commits.
	earlier := e.commitAs("The earlier one", app("web", "2"))
	waiting := d.start("wait", "shop", "--commit", earlier[:8])
	polled := e.Repo.Commit(app("web", "3"))
	d.ends(waiting, 0, "Live on 1 of 1 cluster, as part of "+polled[:12])

	// A branch is merged, while git refuses history: the push does not wait for it, and the answer says what is not known.
	e.Repo.Git("switch", "--quiet", "--create", "topic")
	topic := e.commitAs("Work on a branch", app("db", "1"))
	e.Repo.Commit(app("db", "2"))
	e.Deliver(pushHook(e.Repo.URL, "refs/heads/topic", topic))
	d.hears(topic, "skipped (untracked)")
	e.Git.Intercept(testenv.When(asksForHistory, testenv.Refuse(http.StatusServiceUnavailable)))
	e.Repo.Git("switch", "--quiet", "main")
	e.Repo.Git("merge", "--quiet", "--no-ff", "--message", "Merge topic", "topic")
	merge := e.pushHead()
	e.AwaitReady("shop", merge)
	d.reads("why "+topic[:7], "pending (not-seen)", "whether "+merge[:12]+" contains it", "503")
	e.Git.Intercept(nil)
	d.hears(topic, "succeeded (live)", "as part of "+merge[:12], "Work on a branch")
	answer, err := api[struct{ Commit, PartOf string }](e.Receiver, repoPath("shop")+"/commits/"+topic[:7])
	must(t, err)
	wantSame(t, "the commit, and what it is part of", answer.Commit+" "+answer.PartOf, topic+" "+merge)

	// A rollback and a force push each take it away.
	e.SetGitRepo("shop", paths, polling, "pin: {commit: '"+polled+"'}")
	d.hears(topic, "pending (pinned)", "rolled back", "part of "+merge[:12])
	d.hears(earlier, "succeeded (live)", "as part of "+polled[:12])
	e.SetGitRepo("shop", paths, polling)
	d.hears(topic, "succeeded (live)")
	e.Repo.ForcePush(polled)
	e.AwaitReady("shop", polled)
	d.reads("why "+topic, "skipped (superseded)", "was live", polled[:12]+" does not contain it")
	d.says("wait shop --commit "+merge, 3, "Was live")

	e.SetGitRepo("shop", paths, polling, "branch: topic")
	d.hears(topic, "succeeded (live)")
	e.loseRedis()
	d.hears(ancient, "succeeded (live)")
	d.reads("why "+merge+" shop", "pending (not-seen)", "does not contain it")
}

func TestPushesOfOneCommitCostGitNoRequestForHistory(t *testing.T) {
	e, _ := newShop(t)
	first, downloads := e.Repo.Head(), e.Git.Downloads(e.Repo.Name)
	const pushes = 3
	for i := range pushes {
		e.AwaitReady("shop", e.Push(app("web", fmt.Sprint("v", i))))
	}
	e.developer().reads("why "+first, "live as part of "+e.Repo.Head()[:12])
	e.Eventually(func() error {
		if stored := e.Redis.Client().Get(t.Context(), storedPrefix+"ancestry:default/shop").Val(); !strings.Contains(stored, e.Repo.Head()) {
			return fmt.Errorf("the ancestry job has yet to store the tip: %q", stored)
		}
		return nil
	})
	wantSame(t, "downloads", e.Git.Downloads(e.Repo.Name)-downloads, pushes)
}

func TestACommitStillRunsWhileTheNextCannotTakeItsPlace(t *testing.T) {
	d, _, us := twoClusters(t)
	e := d.env
	rider := e.Repo.CommitLocally(app("db", "2"))
	good := e.Push(app("web", "2"))
	e.AwaitReady("shop", good)

	carried := e.Repo.CommitLocally(files{"README.md": "Hello"})
	unreadable := e.Push(files{"apps/web/fleet.yaml": "helm: [\n"})
	d.hears(unreadable, "failed (unreadable)")
	d.hears(good, "succeeded (still-running)", "Still running on 2 of 2 clusters, because "+unreadable[:12]+" failed", "fleet.yaml")
	d.says("wait shop --commit "+good, 0)
	d.hears(rider, "succeeded (still-running)", "part of "+good[:12])
	d.says("wait shop --commit "+carried, 1, "part of "+unreadable[:12], "fleet.yaml")

	isWrite := func(r *http.Request) bool { return r.Method != http.MethodGet }
	us.Proxy.Intercept(testenv.When(isWrite, testenv.Refuse(http.StatusForbidden)))
	refused := e.Push(merged(app("web", "3"), files{"apps/web/fleet.yaml": "{}"}))
	d.reads("why "+good, "succeeded (still-running)", "Still running on 1 of 2 clusters, because "+refused[:12]+" failed")
	us.Proxy.Intercept(nil)
	d.reads("why "+good, "succeeded (replaced)")
	d.hears(carried, "succeeded (live)", "as part of "+refused[:12])
}

func TestAFailureClearsWhileAnotherClusterIsOffline(t *testing.T) {
	d, eu, us := twoClusters(t)
	us.Proxy.Intercept(testenv.Disconnect())
	eu.Proxy.Intercept(testenv.Refuse(http.StatusForbidden))
	commit := d.Push(app("web", "2"))
	d.awaitHistory(commit, "failed")
	eu.Proxy.Intercept(nil)
	d.awaitHistory(commit, "waiting")
	d.reads("why "+commit, "pending (cluster-unreachable)", "Live on 1 of 2 clusters", "recovered", "retrying after a failure")
	d.reads("history shop", "live on 1 of 2 clusters")

	// Nor is the failure held against it afterwards.
	d.Repo.ForcePush(d.Repo.Git("rev-parse", "HEAD^"))
	d.Announce(d.Repo.Head())
	d.hears(commit, "skipped (superseded)")
	d.says("wait shop --commit "+commit, 3, "will not be deployed")
	us.Proxy.Intercept(nil)
	d.says("wait shop --follow --commit "+commit, 0, "at "+d.Repo.Head()[:12])
}

func TestTheTimelineNamesTheWaitForAnOfflineCluster(t *testing.T) {
	d, _, us := twoClusters(t)
	us.Proxy.Intercept(testenv.Disconnect())
	commit := d.Push(app("web", "2"))
	d.awaitHistory(commit, "waiting")
	d.reads("why "+commit, "partly-applied", "partly-ready", "on 1 of 2 clusters", "cluster us is unreachable")
	answer, err := api[struct {
		Arrivals []struct{ Cluster, AppliedAt, ReadyAt string }
	}](d.Receiver, repoPath("shop")+"/commits/"+commit)
	must(t, err)
	if a := answer.Arrivals; len(a) != 2 || a[0].Cluster != "us" || a[0].AppliedAt != "" || a[1].AppliedAt == "" || a[1].ReadyAt == "" {
		t.Errorf("the clusters' times are %+v", a)
	}

	us.Proxy.Intercept(nil)
	d.awaitHistory(commit, "ready")
	_, afterWait, _ := strings.Cut(d.says("why "+commit, 0), "cluster us is unreachable")
	if !strings.Contains(afterWait, "waiting for an unreachable cluster") || strings.Contains(afterWait, "rendering and applying") {
		t.Errorf("the wait is booked as: %s", afterWait)
	}
}

func TestACommitThatWaitsForAnOfflineClusterIsNotPolledFor(t *testing.T) {
	e, down, _ := newTwoClusterShop(t, 1)
	e.Start("--drift-interval", "1s")
	e.AwaitReady("shop", e.Repo.Head())
	down.Proxy.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	e.AwaitState("shop", "Unreachable", e.Repo.Head())

	// It changes nothing there, so no deploy job will tell of the cluster's return.
	commit := e.Push(files{"README.md": "Hello"})
	e.awaitHistory(commit, "waiting")
	e.Eventually(func() error {
		due, err := e.Redis.Client().ZRangeWithScores(t.Context(), storedPrefix+"queue:due", 0, -1).Result()
		soon := float64(time.Now().Add(time.Minute).UnixMilli())
		isPlan := func(z redis.Z) bool { return strings.HasSuffix(fmt.Sprint(z.Member), "plan:default/shop") }
		if i := slices.IndexFunc(due, isPlan); i < 0 || due[i].Score < soon {
			return fmt.Errorf("want the next plan to be minutes away, have %v (%w)", due, err)
		}
		return nil
	})
	down.Proxy.Intercept(nil)
	e.awaitHistory(commit, "ready")
}

func TestAHeldCommitSaysWhoHoldsItAndSinceWhen(t *testing.T) {
	d, _, us := twoClusters(t)
	e, first := d.env, d.Repo.Head()
	const paths = "paths: [apps/*]"
	push := func(subject string, f files) string {
		e.commitAs(subject, f)
		return e.pushHead()
	}

	d.says("pause shop", 1, "paused: true")
	e.InForce(func() { e.SetGitRepo("shop", paths, everyCluster, "paused: true") })
	paused := push("Under a pause", app("web", "2"))
	e.awaitHistory(paused, "held")
	d.reads("why "+paused, "pending (paused)", "Under a pause", "Held by local user since 20", "the GitRepo is paused")
	d.reads("history shop", "Under a pause", "by local user")
	d.hears(first, "succeeded (still-running)", "because "+paused[:12]+" is held")

	e.WriteConfig("cluster-us.yaml", e.Object("Cluster", us.Name, nil, map[string]any{"kubeConfigSecret": "kubeconfig-us", "paused": true}))
	d.reads("history shop", "found in the configuration")
	e.SetGitRepo("shop", paths, everyCluster)
	d.reads("why "+paused, "Live on 1 of 2 clusters", "Held by an edit of the configuration since 20", "Cluster us is paused")
	us.SetLabels(nil)
	e.awaitHistory(paused, "ready")
	d.reads("why "+paused, "waiting for a resume")

	d.says("rollback shop --to "+first, 1, "pin:")
	e.InForce(func() { e.SetGitRepo("shop", paths, everyCluster, "pin: {commit: '"+first+"'}") })
	e.AwaitReady("shop", first)
	rider := e.Repo.CommitLocally(app("db", "2"))
	pinned := push("Under a pin", app("web", "3"))
	d.reads("why "+pinned, "pending (pinned)", "Under a pin", "Held by local user since 20")
	d.reads("history shop", "Under a pin")
	d.hears(rider, "pending (pinned)", "part of "+pinned[:12])

	e.SetGitRepo("shop", paths, everyCluster)
	e.AwaitReady("shop", pinned)
	const stages = "rolloutStrategy: {partitions: [{name: canary, clusterName: eu}, {name: production, clusterName: us, requireApproval: true}]}"
	asking := push("Before an approval", merged(app("web", "4"), files{"apps/web/fleet.yaml": stages}))
	e.awaitHistory(asking, "held")
	d.reads("why "+asking, "pending (awaits-approval)", "Before an approval", "Held for approval since 20", "production")
	d.says("approve shop", 0)
	e.awaitHistory(asking, "ready")
	d.reads("why "+asking, "waiting for approval")
}

// asksForHistory reports whether a request to a git server is for more than one commit.
func asksForHistory(r *http.Request) bool {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte("deepen ")) && !bytes.Contains(body, []byte("deepen 1\n"))
}

func TestDashboardLeadsFromAMergedCommitToWhatHoldsItUp(t *testing.T) {
	d, _, us := twoClusters(t)
	b := tab{testenv.Browser(t), d.env}
	us.Proxy.Intercept(testenv.Disconnect())
	earlier := d.commitAs("The earlier one", app("web", "2"))
	tip := d.Push(app("web", "3"))
	d.awaitHistory(tip, "waiting")

	b.visit(repoPath("shop"))
	b.sees("#history", "Waiting", "live on 1 of 2 clusters", "cluster us is unreachable since")
	b.visit("/search?q=" + earlier[:7])
	b.sees("h1", "The earlier one")
	b.sees("#answer", "Live on 1 of 2 clusters, as part of "+tip[:7])
	b.sees("#timeline", "Applied on 1 of 2 clusters", "Ready on 1 of 2 clusters")
	b.sees("#arrivals", "eu", "after")
	b.Click(`#culprits a[href$="/deployments/us/shop-apps-web"]`)
	b.sees("h1", "shop-apps-web")
	b.visit("/search?q=" + earlier[:7])

	us.Proxy.Intercept(nil)
	b.sees("#answer", "Live, as part of "+tip[:7])
	b.sees("#timeline", "Waiting for an unreachable cluster")
}
