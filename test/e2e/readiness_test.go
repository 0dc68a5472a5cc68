package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

// wantNotLive checks that the status, the commit's own answer and the history all deny that a commit is ready.
func (e *env) wantNotLive(commit, lastReady string) {
	e.t.Helper()
	if s := e.Status("shop"); s.State == "Ready" || s.ReadyCommit != lastReady {
		e.t.Errorf("the status is %+v", s)
	}
	answer, err := api[struct {
		Outcome string
		Events  []struct{ Step string }
	}](e.Receiver, repoPath("shop")+"/commits/"+commit)
	must(e.t, err)
	if answer.Outcome != "pending" || strings.Contains(fmt.Sprint(answer.Events), "{ready}") {
		e.t.Errorf("the commit is %+v", answer)
	}
}

func TestCommitIsNotReadyWhileItsLastStageSoaks(t *testing.T) {
	e, local := newShop(t)
	first := e.Repo.Head()
	commit := e.Push(merged(app("web", "2"), files{"apps/web/fleet.yaml": "rolloutStrategy: {autoRollback: true, soak: 1h}"}))
	local.AwaitValue("web", "2")
	e.Eventually(func() error {
		if _, body, err := get(e.Receiver.APIURL + "/api/v1" + repoPath("shop")); !strings.Contains(body, "soaks until") {
			return fmt.Errorf("have %s (%w)", body, err)
		}
		return nil
	})
	e.wantNotLive(commit, first)
	wantText(t, e.Status("shop").Message, "shop-apps-web", "soaks until")
}

func TestNewValuesWaitForTheVersionRangeToResolve(t *testing.T) {
	e := newEnv(t)
	local, charts := e.AddCluster("local", nil), testenv.ChartServer(t, nil)
	charts.Publish(publishedWeb("1.0.0"))
	e.SetGitRepo("shop", "paths: [apps/*]")
	first := e.Repo.Commit(merged(
		remoteChartApp("a", "repo: %s, chart: web, version: ^1", charts.URL), remoteChartApp("b", "repo: %s, chart: web, version: ^1", charts.URL)))
	e.Start()
	e.AwaitReady("shop", first)
	e.awaitNoJobs()

	charts.Publish(publishedWeb("1.1.0"))
	slow := newGate(charts, anyRequest)
	local.Proxy.Reset()
	for _, change := range []files{{"README.md": "only the range can change anything"}, remoteChartApp("a", "repo: %s, chart: web, version: ^1, values: {new: true}", charts.URL)} {
		commit := e.Push(change)
		s := e.AwaitStatus("shop", "an answer about the chart", func(s repoStatus) bool {
			return s.Commit == commit && (s.State == "Ready" || strings.Contains(s.Message, "chart"))
		})
		wantSame(t, "the state", s.State, "Pending")
		e.wantNotLive(commit, first)
	}
	local.WantNoWrites()
	slow.Open()
	e.AwaitReady("shop", e.Repo.Head())
	local.WantValue("a-web", "1.1.0")
	local.wantReleases("a 2 deployed", "b 2 deployed")
}

func TestApprovalDoesNotPassACanaryThatBrokeMeanwhile(t *testing.T) {
	e := newEnv(t)
	canary, prod := e.AddCluster("canary", nil), e.AddCluster("prod", nil)
	e.SetGitRepo("shop", "paths: [apps/*]", everyCluster, "rolloutStrategy: {partitions: [{name: canary, clusterName: canary}, {clusterName: prod, requireApproval: true}]}")
	commit := e.Repo.Commit(merged(app("web", "1"), files{"apps/web/deployment.yaml": workload("web", "web:1", 3)}))
	e.Start("--watch-clusters=false") // so that only the approval can find out
	canary.awaitLive("Deployment", "web")
	canary.reportStatus("Deployment", "web", threePods(3, 3, "NewReplicaSetAvailable"))
	e.awaitMessage("Waiting", commit, "waits for approval")
	e.awaitNoJobs()

	canary.reportStatus("Deployment", "web", threePods(3, 0, "NewReplicaSetAvailable"))
	if output, err := e.answering("", "approve", "shop"); err != nil {
		t.Fatal(err, output)
	}
	e.Eventually(func() error {
		if prod.Value("web") != absent {
			t.Fatal("production got a change whose canary is broken")
		}
		if d := e.Deployments("shop")["shop-apps-web on prod"]; !strings.Contains(d.Message, "waits for canary") {
			return fmt.Errorf("production is %+v", d)
		}
		return nil
	})
	canary.reportStatus("Deployment", "web", threePods(3, 3, "NewReplicaSetAvailable"))
	prod.AwaitValue("web", "1")
}

func TestPinOnEitherSideOfADependencyDeploys(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("infra", "paths: [infra/*]")
	e.SetGitRepo("shop", "paths: [apps/*]")
	first := e.Repo.Commit(merged(app("web", "1"), files{"infra/db/db.yaml": configMap("db", "1"), "apps/web/fleet.yaml": "dependsOn: [{name: infra-infra-db}]"}))
	e.Start()
	e.AwaitReady("shop", first)
	second := e.Push(app("web", "2"))
	e.AwaitReady("shop", second)

	e.SetGitRepo("shop", "paths: [apps/*]", "pin: {commit: "+first+"}")
	e.AwaitReady("shop", first)
	local.WantValue("web", "1")

	e.SetGitRepo("infra", "paths: [infra/*]", "pin: {commit: "+first+"}")
	e.AwaitReady("infra", first)
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.AwaitReady("shop", second)
	local.WantValue("web", "2")
}

func TestPushThatNoWorkerTakesIsPending(t *testing.T) {
	e, local := newShop(t)
	must(t, e.Worker.Stop())
	commit := e.Push(app("web", "2"))
	s := e.Status("shop")
	wantSame(t, "the state", s.State, "Pending")
	wantText(t, s.Message, commit[:12], "no worker is running")
	e.StartWorker()
	e.AwaitReady("shop", commit)
	local.WantValue("web", "2")
}

func TestReapplyOfAPausedDeploymentWaitsForTheResume(t *testing.T) {
	e, local := newShop(t, "--drift-interval", "300ms")
	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]", "paused: true") })
	// This is what a worker leaves that lost its lease while writing: a request, and perhaps a late write.
	must(t, e.Redis.Client().SAdd(t.Context(), storedPrefix+"redo:default/shop/local/shop-apps-web", `{"id":"late"}`).Err())
	local.setByHand("web", "late")
	local.awaitVerdict("web", "Paused", "is held")
	local.WantValue("web", "late")
	e.SetGitRepo("shop", "paths: [apps/*]")
	local.AwaitValue("web", "1")
	e.AwaitReady("shop", e.Repo.Head())
}
