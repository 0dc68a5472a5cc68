package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// newHealthyWeb has deployed a workload that is ready, and a bundle db beside it.
func newHealthyWeb(t *testing.T) (e *env, local *watches) {
	t.Helper()
	e, local = newQuietShop(t, func(*cluster) files {
		return merged(app("db", "1"), files{"apps/web/web.yaml": workload("web", "web:1", 3)})
	})
	local.awaitVerdict("web", "Progressing", "")
	local.reportStatus("Deployment", "web", threePods(3, 3, "NewReplicaSetAvailable"))
	e.AwaitReady("shop", e.Repo.Head())
	return e, local
}

func TestWorkloadThatBreaksShowsWhileItsNextChangeWaits(t *testing.T) {
	const stages = "rolloutStrategy: {partitions: [{name: production, clusterName: local, requireApproval: true}]}"
	for _, wait := range []struct {
		name         string
		push         files
		state, words string
		// failed and failure are the state and its words once the workload has failed. verdict is the held commit's.
		failed, failure, verdict string
	}{
		{"for a pause", files{"apps/web/fleet.yaml": "paused: true"}, "Paused", "paused", "Paused", "has failed", "pending (paused)"},
		{"for an approval", files{"apps/web/fleet.yaml": stages}, "Waiting", "approv", "Failed", "deadline exceeded", "pending (awaits-approval)"},
		{
			"for a dependency", files{"apps/web/fleet.yaml": "dependsOn: [{name: shop-apps-db}]", "apps/db/db.yaml": workload("db", "db:1", 1)},
			"Waiting", "shop-apps-db", "Waiting", "has failed", "pending (awaits-dependency)",
		},
	} {
		t.Run(wait.name, func(t *testing.T) {
			e, local := newHealthyWeb(t)
			held := e.Push(merged(wait.push, files{"apps/web/web.yaml": workload("web", "web:2", 3)}))
			local.awaitMessage(wait.state, wait.words)

			// The pod shows its reason only after the workload has lost it.
			local.reportStatus("Deployment", "web", threePods(3, 2, "NewReplicaSetAvailable"))
			local.awaitMessage(wait.state, "Deployment NS/web: ", wait.words)
			local.addPodOf("Deployment", "web", crashesWith(3, 5))
			d := local.awaitMessage(wait.state, "Deployment NS/web: CrashLoopBackOff", wait.words)
			wantSame(t, "the problem", d.Problem.Reason, "CrashLoopBackOff")

			local.reportStatus("Deployment", "web", threePods(3, 0, "ProgressDeadlineExceeded"))
			local.awaitMessage(wait.failed, wait.failure, "CrashLoopBackOff")
			e.AwaitStatus("shop", "the cause", func(s repoStatus) bool { return strings.Contains(s.Message, "CrashLoopBackOff") })
			e.developer().reads("why "+held, wait.verdict) // it is not that commit's fault

			local.reportStatus("Deployment", "web", threePods(3, 3, "NewReplicaSetAvailable"))
			e.Eventually(func() error {
				if d := local.awaitMessage(wait.state, wait.words); strings.Contains(d.Message, local.Namespace+"/web") {
					return fmt.Errorf("the recovered workload still shows %q", d.Message)
				}
				return nil
			})
			wantText(t, local.liveField("Deployment", "web", "spec", "template"), "web:1")
		})
	}
}

func TestChecksJudgeAHeldDeploymentAndLeaveAQuietOneAlone(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	local.applySecret("values", map[string]string{"values.yaml": "token: hunter22"})
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Commit(merged(releaseOfWeb("valuesFrom: [{secretKeyRef: {name: values}}]"), files{"apps/web/templates/web.yaml": workload("web", "web:1", 3)}))
	e.Start("--watch-clusters=false", "--drift-interval", "1s")
	local.awaitVerdict("web", "Progressing", "")
	local.reportStatus("Deployment", "web", threePods(3, 3, "NewReplicaSetAvailable"))
	e.AwaitReady("shop", e.Repo.Head())

	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]", "paused: true") })
	e.Push(files{"apps/web/templates/web.yaml": workload("web", "web:2", 3)})
	local.awaitMessage("Paused")
	local.awaitLists("/deployments", 3)
	local.awaitLists("/deployments", 3)
	wantSame(t, "reads of a held workload that has not changed", local.readsOf("/deployments/web"), 0)

	// The pod quotes a value that its source no longer has.
	local.applySecret("values", map[string]string{"values.yaml": "token: rotated"})
	local.addPodOf("Deployment", "web", waitsWith("CreateContainerError", "cannot use hunter22"))
	local.reportStatus("Deployment", "web", threePods(3, 2, "NewReplicaSetAvailable"))
	if d := local.awaitMessage("Paused", "Deployment NS/web: CreateContainerError"); strings.Contains(d.Message, "hunter22") {
		t.Errorf("a secret shows in %q", d.Message)
	}
	local.WantNoWrites()
}

// awaitLists forgets the cluster's requests so far, and waits for n more lists of a resource.
func (c *cluster) awaitLists(resource string, n int) {
	c.e.t.Helper()
	c.Proxy.Reset()
	c.e.Eventually(func() error {
		if have := c.readsOf(resource); have < n {
			return fmt.Errorf("%d lists of %s", have, resource)
		}
		return nil
	})
}
