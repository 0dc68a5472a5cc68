package e2e

import (
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestDependentWaitsWithoutFailingForTheSameCommit(t *testing.T) {
	e := newEnv(t)
	local := e.AddControlledCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	commit := e.Repo.Commit(merged(app("web", "1"), files{
		"apps/web/fleet.yaml": "dependsOn: [{name: shop-apps-db}]",
		"apps/db/db.yaml":     annotatedWorkload("db", "db:1", heldByKubelet),
	}))
	e.Start()

	waits := func(was string) {
		t.Helper()
		e.awaitDeployment("shop", "shop-apps-db on local", "Progressing")
		s := e.AwaitState("shop", "Waiting", commit)
		if wantText(t, s.Message, "shop-apps-web", "shop-apps-db"); s.Failures != 0 {
			t.Errorf("waiting counts as failing: %+v", s)
		}
		local.WantValue("web", was)
		local.letPodGo()
		e.AwaitReady("shop", commit)
	}
	waits(absent)
	local.WantValue("web", "1")

	commit = e.Push(merged(app("web", "2"), files{"apps/db/db.yaml": annotatedWorkload("db", "db:2", heldByKubelet)}))
	waits("1")
	local.WantValue("web", "2")
}

func TestDependentWaitsForAJobOfAnotherGitRepoToComplete(t *testing.T) {
	e := newEnv(t)
	local := e.AddControlledCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.SetGitRepo("setup", "paths: [setup]")
	job := func(annotations string) files {
		return files{"setup/job.yaml": `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {` + annotations + `}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: migrate}]}}}}`}
	}
	commit := e.Repo.Commit(merged(app("web", "1"), job(testenv.KubeletAnnotation+": unready"), files{
		"apps/web/fleet.yaml": "dependsOn: [{selector: {matchLabels: {step: migrate}}}]",
		"setup/fleet.yaml":    "labels: {step: migrate}",
	}))
	e.Start()

	wantText(t, e.AwaitState("setup", "Progressing", commit).Message, "Job", "0 of 1 completed")
	e.AwaitStatus("shop", "a wait for the Job", func(s repoStatus) bool {
		return s.State == "Waiting" && strings.Contains(s.Message, "setup-setup, which is Progressing")
	})
	local.WantValue("web", absent)

	e.AwaitReady("shop", e.Push(job("")))
	local.WantValue("web", "1")
}

func TestDependencyCycleIsListedUntilItIsBroken(t *testing.T) {
	e, local := newShop(t)
	e.Push(merged(app("web", "2"), app("other", "1"), files{
		"apps/web/fleet.yaml": "dependsOn: [{name: shop-apps-db}]",
		"apps/db/fleet.yaml":  "dependsOn: [{name: shop-apps-web}]",
	}))
	e.StaysFailed("shop", "cycle", "shop-apps-db -> shop-apps-web -> shop-apps-db")
	local.AwaitValue("other", "1")
	local.WantValue("web", "1")

	e.AwaitReady("shop", e.Push(files{"apps/db/fleet.yaml": ""}))
	local.WantValue("web", "2")
}

func TestObjectMovesFromADependentToItsDependency(t *testing.T) {
	e, local := newShop(t)
	e.AwaitReady("shop", e.Push(files{"apps/web/fleet.yaml": "dependsOn: [{name: shop-apps-db}]", "apps/web/shared.yaml": configMap("shared", "1")}))
	uid := local.ConfigMap("shared").UID

	commit := e.Repo.Move("apps/web/shared.yaml", "apps/db/shared.yaml")
	e.Announce(commit)
	e.AwaitReady("shop", commit)
	if got := local.ConfigMap("shared").UID; got != uid {
		t.Errorf("the ConfigMap was replaced: %s became %s", uid, got)
	}
}
