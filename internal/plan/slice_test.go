package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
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

// checkRest runs with every plan of every test: planning a slice, and leaving out the entries at rest, must change nothing.
func (w *world) checkRest(in Input) {
	w.t.Helper()
	in.Previous.Generation = max(in.Previous.Generation, NewDraft(in).p.restGeneration) // a memory outlives Redis, which does no harm
	in.Memory = Memory{}
	draft := NewDraft(in)
	draft.p.atRest = func(_, _ model.Desired, _ model.Observed) bool { return false }
	reads := draft.Reads()
	whole := draft.Make(w.Extras)
	if !reflect.DeepEqual(w.reads, reads) {
		w.t.Fatalf("the plan reads %+v, but with no entry left out %+v", w.reads, reads)
	}
	if got := entries(w.Desired, w.out); !reflect.DeepEqual(got, whole.Desired) {
		w.t.Fatalf("the plan is\n%+v\nbut with no entry left out it is\n%+v", got, whole.Desired)
	}
	rest := func(out Output) []any {
		parts := slices.Concat(out.EarlierParts(), out.UnwantedParts())
		out.Desired, out.Memory = nil, Memory{}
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

// missCluster is a run of the deployment's job that gets no answer.
func (w *world) missCluster(s model.Slot) {
	o := w.Observed[s]
	o.Generation, o.Failure = w.Desired[s].Generation, &model.Failure{Condition: model.Condition{State: model.Unreachable}}
	w.Observed[s] = o
}

func TestAChangeThatAwaitsItsClusterIsAtRestAndStillHoldsBackPruning(t *testing.T) {
	w := newWorld(t, "db", "web")
	w.settle()
	w.commit(func() {
		w.setBundle("db", "")
		w.setBundle("web", "")
	})
	for _, s := range []string{"eu/db", "us/db", "us/web"} {
		w.run(slot(s))
	}
	w.missCluster(slot("eu/web"))
	w.plan()
	w.wantInPlay("[]")

	o := w.Observed[slot("eu/db")]
	o.Dropped = 1
	w.Observed[slot("eu/db")] = o
	w.plan()
	w.wantInPlay("[eu/db]")
	if got := w.Desired[slot("eu/db")].Prune; got != (model.Prune{After: "web"}) {
		t.Errorf("got %+v", got)
	}
}

func TestABundleAtRestComesToNeedOneThatItsSelectorMatches(t *testing.T) {
	w := newWorld(t)
	w.commit(func() {
		w.setBundle("db", "labels: {tier: data}")
		w.setBundle("web", "dependsOn: [{selector: {matchLabels: {tier: data}}}]")
	})
	w.settle()
	w.settle()
	w.commit(func() { w.setBundle("cache", "labels: {tier: data}") })
	if got := w.Desired[slot("eu/web")].Needs; got != "cache db" {
		t.Errorf("it needs %q", got)
	}
}

// checkRest does the checking here: it compares each plan with one that leaves nothing out.
func TestSlicesOfRandomHistories(t *testing.T) {
	options := []string{
		"", "", "", "defaultNamespace: other", "paused: true", "dependsOn: [{name: a}]", "dependsOn: [{selector: {matchLabels: {tier: data}}}]", "labels: {tier: data}",
		"rolloutStrategy: {maxUnavailable: 1}", "rolloutStrategy: {autoRollback: true, soak: 30s, partitions: [{clusterName: eu}, {clusterName: none}]}",
		"targetCustomizations: [{clusterName: eu, doNotDeploy: true}]", "overrideTargets: [{clusterName: us}]",
		"helm: {repo: 'https://charts.example.com', chart: web}", "helm: {values: {name: '${ .ClusterName }'}}",
	}
	const targets = "targets: [{clusterSelector: {matchLabels: {env: prod}}}]"
	bundles, clusters := []string{"a", "b", "c", "d"}, []string{"eu", "us", "asia"}
	random, leftOut := rand.New(rand.NewPCG(1, 1)), 0
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 60 {
		w := newWorld(t, bundles...)
		for range 60 {
			s := model.Slot{Cluster: pick(clusters...), Bundle: pick(bundles...)}
			o := w.Observed[s]
			switch random.IntN(27) {
			case 0, 1, 2:
				w.commit(func() { w.setBundle(s.Bundle, pick(options...)) })
			case 3:
				w.commit(func() { w.dropBundle(s.Bundle) })
			case 4:
				w.setCluster(s.Cluster, pick("env: prod", "env: prod", "env: test"))
			case 5:
				w.setRepo("{" + targets + pick("}", "}", ", paused: true}", ", rolloutStrategy: {maxUnavailable: 1}}"))
			case 6:
				o.Dropped = 1 - o.Dropped
				w.Observed[s] = o
			case 7:
				o.Health.State = model.Failed
				w.Observed[s] = o
			case 8:
				delete(w.Observed, s)
			case 9:
				delete(w.Desired, s)
			case 10:
				o.Newer, w.Confirmed = w.Now.UnixMilli(), w.Now.UnixMilli()-random.Int64N(2)
				w.Observed[s] = o
			case 11:
				w.RewoundAt = w.Now
			case 12:
				w.Confirmed = w.Now.UnixMilli()
			case 13, 14:
				w.Charts = map[string]model.Chart{}
				for key := range Downloads(w.Repo, w.Namespace, w.Scan.Bundles, false) {
					w.Charts[key] = model.Chart{Content: pick("v1", "v1", "v2"), Resolving: random.IntN(4) == 0, StandIn: random.IntN(4) == 0}
				}
			case 18, 19, 20:
				w.missCluster(s)
			case 15, 16, 17:
				w.settle()
			default:
				if _, planned := w.Desired[s]; planned {
					w.run(s)
				}
			}
			w.wait(time.Duration(1+random.IntN(8)) * time.Second)
			leftOut += len(w.Desired) - len(w.out.Desired)
		}
	}
	if leftOut < 3000 {
		t.Errorf("only %d entries were left out, which shows too little", leftOut)
	}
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
			w.plan()
			w.Memory = w.out.Memory
			w.Now, w.Commit = w.Now.Add(time.Minute), "next"
			w.setBundle("b", "")
			in := w.input()
			for b.Loop() {
				draft := NewDraft(in)
				draft.Reads()
				draft.Make(Extras{})
			}
		})
	}
}
