package plan

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// entries returns the old entries with an output's changes.
func entries(old map[model.Slot]model.Desired, out Output) map[model.Slot]model.Desired {
	all := map[model.Slot]model.Desired{}
	maps.Copy(all, old)
	maps.Copy(all, out.Desired)
	for _, slot := range out.Forgotten {
		delete(all, slot)
	}
	return all
}

// checkRest runs with every plan of every test: leaving out the entries at rest must change nothing.
func (w *world) checkRest(in Input) {
	w.t.Helper()
	p := newPlanner(in)
	p.atRest = func(_, _ model.Desired, _ model.Observed) bool { return false }
	whole := p.make(in)
	if got := entries(w.Desired, w.out); !reflect.DeepEqual(got, whole.Desired) {
		w.t.Fatalf("the plan is\n%+v\nbut with no entry left out it is\n%+v", got, whole.Desired)
	}
	rest := func(out Output) []any {
		parts := slices.Concat(out.EarlierParts(), out.UnwantedParts())
		out.Desired = nil
		return []any{out, parts}
	}
	if got, want := rest(w.out), rest(whole); !reflect.DeepEqual(got, want) {
		w.t.Fatalf("the output is\n%+v\nbut with no entry left out it is\n%+v", got, want)
	}
}

func (w *world) wantInPlay(want string) {
	w.t.Helper()
	if got := fmt.Sprint(slices.SortedFunc(maps.Keys(w.out.Desired), model.Slot.Compare)); got != want {
		w.t.Errorf("in play are %s, want %s", got, want)
	}
}

func TestOnlyWhatChangesOrIsUnderWayIsInPlay(t *testing.T) {
	w := newWorld(t, "db", "other")
	w.commit(func() {
		w.setBundle("web", "dependsOn: [{name: db}]")
		w.setBundle("staged", "rolloutStrategy: {maxUnavailable: 1}")
	})
	w.settle()
	w.wantInPlay("[]")

	w.commit(func() { w.setBundle("web", "dependsOn: [{name: db}]") })
	w.want("eu/web", "deploy")
	w.wantInPlay("[eu/web us/web]")
	w.run(slot("eu/web"))
	w.plan()
	w.wantInPlay("[us/web]")
	w.settle()

	w.setCluster("asia", "env: prod")
	w.plan()
	w.wantInPlay("[asia/db asia/other asia/staged asia/web]")
}

// BenchmarkOneChange plans a commit that changes one bundle, while all others are at rest.
func BenchmarkOneChange(b *testing.B) {
	for _, size := range []struct{ bundles, clusters int }{{12_600, 1}, {50, 4000}} {
		b.Run(fmt.Sprintf("%d bundles on %d clusters", size.bundles, size.clusters), func(b *testing.B) {
			w := newWorld(b)
			w.objects.Clusters = nil
			for i := range size.clusters {
				w.setCluster(fmt.Sprint("c", i), "env: prod")
			}
			w.commit(func() {
				w.setBundle("b", "")
				for i := range size.bundles - 1 {
					copied := w.Scan.Bundles[0]
					copied.Name, copied.Text = fmt.Sprintf("b%05d", i), fmt.Sprint(i, copied.Text)
					w.Scan.Bundles = append(w.Scan.Bundles, copied)
				}
			})
			for s := range w.Desired {
				w.run(s)
			}
			w.Now, w.Commit = w.Now.Add(time.Minute), "next"
			w.setBundle("b", "")
			in := w.input()
			for b.Loop() {
				ReadsFor(in)
				Make(in)
			}
		})
	}
}
