package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// stagedOn pushes a change of some bundles to the Clusters c1 to c4, one at a time. Each bundle starts on the cluster
// that is given for it, since it is failing there. With canaries, that cluster is also its first stage.
func stagedOn(t *testing.T, canaries bool, turns []string) *world {
	w := newWorld(t)
	w.objects.Clusters = nil
	for i := 1; i <= 4; i++ {
		w.setCluster(fmt.Sprint("c", i), "{env: prod}")
	}
	w.commit(func() {
		for _, turn := range turns {
			w.setBundle(slot(turn).Bundle, "{}")
		}
	})
	w.settle()
	w.commit(func() {
		for _, turn := range turns {
			s, partitions := slot(turn), ""
			o := w.Observed[s]
			o.Health.State = model.Failed
			w.Observed[s] = o
			if canaries {
				partitions = "{clusterName: " + s.Cluster + "}"
			}
			w.setBundle(s.Bundle, "rolloutStrategy: {maxUnavailable: 0, partitions: ["+partitions+"]}")
		}
	})
	return w
}

// await does what a deploy job would that needs a sibling's object.
func (w *world) await(s, sibling string) {
	o := w.Observed[slot(s)]
	o.Generation, o.Digest, o.Health.State, o.AwaitedSibling = w.Desired[slot(s)].Generation, "", model.Waiting, sibling
	w.Observed[slot(s)] = o
}

func (w *world) started() string {
	var started []string
	for s, d := range w.Desired {
		if !d.Behind() {
			started = append(started, s.String())
		}
	}
	slices.Sort(started)
	return strings.Join(started, " ")
}

func TestATurnIsLentOnlyToBreakACircleOfWaits(t *testing.T) {
	for name, c := range map[string]struct {
		canaries bool
		// waits holds, for each deployment that has its turn, the bundle that it waits for.
		waits map[string]string
		want  string
	}{
		"a swap":              {waits: map[string]string{"c2/a": "b", "c3/b": "a"}, want: "c2/a c2/b c3/b"},
		"a circle of three":   {waits: map[string]string{"c1/a": "b", "c2/b": "c", "c3/c": "a"}, want: "c1/a c1/b c2/b c2/c c3/c"},
		"a move":              {waits: map[string]string{"c2/a": "b", "c3/b": ""}, want: "c2/a c3/b"},
		"a chain":             {waits: map[string]string{"c1/a": "b", "c2/b": "c", "c3/c": ""}, want: "c1/a c2/b c3/c"},
		"a wait for a circle": {waits: map[string]string{"c2/a": "b", "c3/b": "a", "c4/c": "a"}, want: "c2/a c2/b c3/b c4/c"},
		"different canaries":  {canaries: true, waits: map[string]string{"c2/a": "b", "c3/b": "a"}, want: "c2/a c3/b"},
	} {
		t.Run(name, func(t *testing.T) {
			w := stagedOn(t, c.canaries, slices.Collect(maps.Keys(c.waits)))
			for turn, sibling := range c.waits {
				w.await(turn, sibling)
			}
			for range 3 {
				w.plan()
				if got := w.started(); got != c.want {
					t.Fatalf("started are %s, want %s", got, c.want)
				}
			}
		})
	}
}

// report runs a deployment's job, with the health that it is to find, and plans.
func (w *world) report(s string, health model.State) {
	w.run(slot(s))
	o := w.Observed[slot(s)]
	o.Health.State, o.ReadAt = health, w.Now.Add(time.Hour) // later than any stage falls due
	w.Observed[slot(s)] = o
	w.plan()
}

func (w *world) reportAllReadyBut(broken ...string) {
	for range 5 {
		for _, s := range slices.SortedFunc(maps.Keys(w.Desired), model.Slot.Compare) {
			if !slices.Contains(broken, s.String()) || w.Desired[s].Behind() {
				w.report(s.String(), model.Ready)
			}
		}
	}
}

func TestATurnIsLentToAnEarlierStageWhateverItsName(t *testing.T) {
	w := stagedOn(t, false, []string{"c1/a", "c1/b"})
	push := func() {
		for _, name := range []string{"a", "b"} {
			w.setBundle(name, "rolloutStrategy: {maxUnavailable: 0, partitions: [{clusterName: c4}]}")
		}
	}
	w.commit(push)
	w.reportAllReadyBut()
	good := slices.Clone(w.Scan.Bundles)

	// A swap passes the canary, breaks on the next cluster, and is reverted.
	w.commit(push)
	w.reportAllReadyBut("c1/b")
	w.report("c1/b", model.Failed)
	w.commit(func() { w.Scan.Bundles = good })
	w.reportAllReadyBut("c1/b", "c4/a")
	if got := w.started(); got != "c1/b c2/b c3/b c4/a" {
		t.Fatalf("the revert has started on %s", got)
	}
	w.await("c1/b", "a")
	w.await("c4/a", "b")
	if w.plan(); w.started() != "c1/b c2/b c3/b c4/a c4/b" {
		t.Errorf("started are %s", w.started())
	}
}

func TestATurnIsLentByABundleThatWaitsForItsDependency(t *testing.T) {
	w := stagedOn(t, false, []string{"c1/a", "c1/b"})
	w.reportAllReadyBut()
	w.report("c3/b", model.Failed)
	w.commit(func() {
		w.setBundle("a", "rolloutStrategy: {maxUnavailable: 0}")
		w.setBundle("b", "{rolloutStrategy: {maxUnavailable: 0}, dependsOn: [{name: a}]}")
	})
	w.want("c3/b", "deploy Waiting", "a")
	if w.plan(); w.started() != "c1/a c3/b" {
		t.Fatalf("with no circle, started are %s", w.started())
	}
	w.await("c1/a", "b")
	if w.plan(); w.started() != "c1/a c1/b c3/b" {
		t.Errorf("started are %s", w.started())
	}
}
