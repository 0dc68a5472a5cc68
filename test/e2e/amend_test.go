package e2e

import "testing"

func TestUpdateThatIsPlannedAheadOfTheRestStillPrunesAndReportsItsCommit(t *testing.T) {
	e, local := newShop(t)
	e.AwaitReady("shop", e.Push(files{"apps/web/extra.yaml": configMap("extra", "1")}))
	awaitConcluded := func(commit string) {
		t.Helper()
		e.AwaitStatus("shop", "the commit to be the ready one", func(s repoStatus) bool { return s.ReadyCommit == commit })
	}
	awaitConcluded(e.Repo.Head())

	untouched := local.Untouched("web")
	awaitConcluded(e.Push(files{"apps/web/extra.yaml": configMap("renamed", "2")}))
	local.WantValue("renamed", "2")
	local.WantValue("extra", absent)
	untouched()
}
