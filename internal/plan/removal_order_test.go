package plan

import (
	"testing"

	"github.com/pushboat/pushboat/internal/model"
)

// drop has deployments report that they have acted on their entries, and have an object to prune.
func (w *world) drop(slots ...string) {
	for _, s := range slots {
		d := w.Desired[slot(s)]
		w.Observed[slot(s)] = model.Observed{Generation: d.Generation, Digest: d.Digest, Recorded: true, Dropped: 1, Health: model.Condition{State: model.Ready}}
	}
	w.plan()
}

func (w *world) wantPrune(s string, want model.Prune) {
	w.t.Helper()
	if got := w.Desired[slot(s)].Prune; got != want {
		w.t.Errorf("%s has %+v, want %+v", s, got, want)
	}
}

func TestPruningFollowsDependenciesThatTheSameCommitDrops(t *testing.T) {
	w := newWorld(t, "operator", "anchor")
	w.commit(func() { w.setBundle("db", "dependsOn: [{name: operator}]") })
	w.settle()
	w.commit(func() { w.setBundle("db", ""); w.dropBundle("operator") })
	w.drop("eu/db", "eu/operator")
	w.wantPrune("eu/db", model.Prune{Allowed: true})
	w.wantPrune("eu/operator", model.Prune{Dependant: "db"})

	w.Observed[slot("eu/db")] = model.Observed{}
	w.run(slot("eu/db"))
	w.plan()
	w.wantPrune("eu/operator", model.Prune{Allowed: true})
}

func TestBundlesThatHaveDependedOnEachOtherDoNotWaitForEachOther(t *testing.T) {
	w := newWorld(t, "a")
	w.commit(func() { w.setBundle("b", "dependsOn: [{name: a}]") })
	w.settle()
	w.commit(func() { w.setBundle("b", ""); w.setBundle("a", "dependsOn: [{name: b}]") })
	w.drop("eu/b")
	w.drop("eu/a")
	w.wantPrune("eu/a", model.Prune{Allowed: true})
	w.wantPrune("eu/b", model.Prune{Allowed: true})
}

func TestPruningWaitsForAnOlderChangeThatIsStillOnItsWay(t *testing.T) {
	w := newWorld(t, "old")
	w.commit(func() { w.setBundle("adopter", "") })
	w.commit(func() { w.setBundle("old", "") })
	w.drop("eu/old")
	w.wantPrune("eu/old", model.Prune{After: "adopter"})

	// One that has failed may stay so for good. Its record says what it wants, if it got that far.
	w.Observed[slot("eu/adopter")] = model.Observed{
		Generation: w.Desired[slot("eu/adopter")].Generation, Failure: &model.Failure{Condition: model.Condition{State: model.Failed}},
	}
	w.plan()
	w.wantPrune("eu/old", model.Prune{Allowed: true})
}
