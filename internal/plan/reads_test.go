package plan

import (
	"slices"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
)

// checkReads runs with every plan of every test: Make must use nothing that Reads did not ask for.
func (w *world) checkReads() {
	w.t.Helper()
	if w.out.UsesPeers && !w.reads.Peers {
		w.t.Fatal("the plan used other GitRepos, and did not ask for them")
	}
	for _, hash := range w.out.EarlierParts() {
		if !slices.Contains(w.reads.Parts, hash) {
			w.t.Fatalf("the plan names the earlier part %s, and asked only for %v", hash, w.reads.Parts)
		}
	}
}

func TestOtherGitReposAreReadOnlyForAChangeThatMayDependOnThem(t *testing.T) {
	for options, want := range map[string]bool{
		"":                               false,
		"dependsOn: [{name: db}]":        false,
		"dependsOn: [{name: elsewhere}]": true,
		"dependsOn: [{name: db}, {name: elsewhere}]":           true,
		"dependsOn: [{selector: {matchLabels: {tier: data}}}]": true,
		"{paused: true, dependsOn: [{name: elsewhere}]}":       false,
	} {
		w := newWorld(t, "db")
		w.commit(func() { w.setBundle("web", options) })
		if w.reads.Peers != want {
			t.Errorf("%s: reading other GitRepos is %t, want %t", options, w.reads.Peers, want)
		}
	}
}

func TestOtherGitReposAreNotReadOnceTheChangeHasStarted(t *testing.T) {
	w := newWorld(t, "db")
	w.commit(func() {
		w.setBundle("db", "labels: {tier: data}")
		w.setBundle("web", "dependsOn: [{selector: {matchLabels: {tier: data}}}]")
	})
	w.settle()
	w.want("eu/web", "deploy")
	w.commit(func() { w.setBundle("other", "") })
	if w.reads.Peers {
		t.Error("a change of another bundle has them read")
	}
	w.Previous.Rules = 0
	w.plan()
	if !w.reads.Peers {
		t.Error("entries of the first release do not have them read, so what their selectors match stays unknown")
	}
}

func TestChangeWaitsWhileOtherGitReposAreUnread(t *testing.T) {
	w := newWorld(t)
	w.commit(func() { w.setBundle("web", "dependsOn: [{name: elsewhere}]") })
	w.Desired = entries(w.Desired, Make(w.input()))
	w.want("eu/web", "deploy Waiting", "other GitRepos have been read")
}

func TestEarlierVersionsAreReadOnlyDuringARollout(t *testing.T) {
	f := newFleet(t, 3)
	f.push()
	if len(f.reads.Parts) > 0 {
		t.Errorf("a change with no strategy reads %v", f.reads.Parts)
	}
	f.finish()

	earlier := f.Desired[web("c001")].Definition
	f.strategy = "maxUnavailable: 0"
	f.push()
	if !slices.Equal(f.reads.Parts, []string{earlier}) {
		t.Errorf("a rollout reads %v, want %s", f.reads.Parts, earlier)
	}
	f.Lost = map[string]bool{earlier: true}
	f.plan()
	if d := f.Desired[web("c001")]; d.Definition == earlier || d.Hold == nil || d.Staging.Good != (model.Version{}) {
		t.Errorf("a cluster that waits is kept on a version that is lost: %+v", d)
	}
	f.finish()
	if len(f.reads.Parts) > 0 {
		t.Errorf("a finished rollout reads %v", f.reads.Parts)
	}
}
