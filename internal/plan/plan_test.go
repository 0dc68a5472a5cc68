package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
)

// world replays plans, with a stand-in for the deploy jobs.
type world struct {
	t testing.TB
	Input
	Extras
	// Desired and Observed stand for those of Input, in a form that tests can edit.
	Desired     map[model.Slot]model.Desired
	Observed    map[model.Slot]model.Observed
	objects     config.Objects
	reads       Reads
	out         Output
	commits     int
	turns       *rand.Rand
	otherMemory Memory
}

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// newWorld has the Clusters eu and us, both labelled env=prod, which the GitRepo targets.
func newWorld(t testing.TB, bundles ...string) *world {
	w := &world{t: t, turns: rand.New(rand.NewPCG(1, 1)), Observed: map[model.Slot]model.Observed{}, Input: Input{
		Now:    time.Unix(1_800_000_000, 0),
		Safety: Safety{Delay: 10 * time.Second, MassCount: 5, MassPercent: 50},
	}}
	w.setCluster("eu", "env: prod")
	w.setCluster("us", "env: prod")
	w.setRepo("targets: [{clusterSelector: {matchLabels: {env: prod}}}]")
	w.commit(func() {
		for _, name := range bundles {
			w.setBundle(name, "")
		}
	})
	w.settle()
	return w
}

func (w *world) setRepo(spec string) {
	w.objects.Repos = []*v1alpha1.GitRepo{{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "shop"}, Spec: parse[v1alpha1.GitRepoSpec](w.t, spec)}}
}

func (w *world) dropCluster(name string) {
	w.objects.Clusters = slices.DeleteFunc(w.objects.Clusters, func(c *config.Cluster) bool { return c.Name == name })
}

func (w *world) setCluster(name, labels string) {
	w.dropCluster(name)
	meta := metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: parse[map[string]string](w.t, labels)}
	w.objects.Clusters = append(w.objects.Clusters, &config.Cluster{Cluster: &v1alpha1.Cluster{ObjectMeta: meta}})
}

func (w *world) dropBundle(name string) {
	w.Scan.Bundles = slices.DeleteFunc(w.Scan.Bundles, func(b bundle.Bundle) bool { return b.Name == name })
}

// setBundle adds a bundle, or changes its files.
func (w *world) setBundle(name, fleetYAML string, errors ...bundle.Problem) {
	w.dropBundle(name)
	w.Scan.Bundles = append(w.Scan.Bundles, bundle.Bundle{
		Name: name, Dir: name, Content: name + w.Commit, Config: parse[bundle.Config](w.t, fleetYAML), Errors: errors,
		Text: fmt.Sprint(name, w.Commit, fleetYAML, errors),
	})
	slices.SortFunc(w.Scan.Bundles, func(a, b bundle.Bundle) int { return strings.Compare(a.Name, b.Name) })
}

func (w *world) commit(change func()) {
	w.commits++
	w.Commit = fmt.Sprint("c", w.commits)
	change()
	w.plan()
}

// input has tables that share all that is unchanged with those of the plan before, as the stored ones do.
func (w *world) input() Input {
	w.Input.Desired, w.Input.Observed = updated(w.Input.Desired, w.Desired), updated(w.Input.Observed, w.Observed)
	return w.Input
}

func updated[V any](t model.Table[V], values map[model.Slot]V) model.Table[V] {
	changes := map[model.Slot]*V{}
	for slot := range t.Slots() {
		if _, kept := values[slot]; !kept {
			changes[slot] = nil
		}
	}
	for slot, value := range values {
		if !t.Has(slot) || !reflect.DeepEqual(t.At(slot), value) {
			changes[slot] = new(value)
		}
	}
	return t.With(changes)
}

func (w *world) plan() {
	s := config.NewSnapshot(w.objects, w.Now, nil)
	w.Repo, w.Namespace = s.Repo(model.Name{Namespace: "ns", Name: "shop"}), s.Namespace("ns")
	in := w.input()
	draft := NewDraft(in)
	w.reads = draft.Reads()
	w.PeersRead = w.reads.Peers
	w.out = draft.Make(w.Extras)
	w.checkRest(in)
	w.checkReads()
	// Two workers take turns now and then, each with the memory of its own last plan.
	w.Memory = w.out.Memory
	if w.turns.IntN(3) == 0 {
		w.Memory, w.otherMemory = w.otherMemory, w.Memory
	}
	w.Desired, w.Approved, w.Previous = entries(w.Desired, w.out), nil, model.Plan{Rules: model.PlanRules, Commit: w.Commit, Generation: w.out.Generation, Rollouts: w.out.Rollouts}
	if w.Repo != nil {
		w.Previous.Config = w.Repo.PlanHash
	}
	maps.DeleteFunc(w.Observed, func(slot model.Slot, _ model.Observed) bool { _, kept := w.Desired[slot]; return !kept })
}

func (w *world) wait(d time.Duration) {
	w.Now = w.Now.Add(d)
	w.plan()
}

func slot(s string) model.Slot { parsed, _ := model.ParseSlot(s); return parsed }

// run does what a deploy job would, if all went well.
func (w *world) run(s model.Slot) {
	d, o := w.Desired[s], w.Observed[s]
	o.Generation, o.WindowClosed = d.Generation, d.Closed != nil
	if o.Failure.Unreachable() {
		o.Failure = nil
	}
	switch {
	case d.Hold != nil || d.Closed != nil:
		o.Removed = !o.Recorded && d.Action != model.Deploy
	case d.Action == model.Remove:
		o.Removed, o.Recorded = true, false
	default:
		o.Digest, o.Recorded, o.Removed, o.Health = d.Digest, true, false, model.Condition{State: model.Ready}
	}
	w.Observed[s] = o
}

func (w *world) settle() {
	for range 5 {
		for s := range w.Desired {
			w.run(s)
		}
		w.plan()
	}
}

// want checks a deployment's action, and its hold if it has one: "deploy", "remove Waiting".
func (w *world) want(s, want string, inMessage ...string) {
	w.t.Helper()
	d := w.Desired[slot(s)]
	got, message := string(d.Action), ""
	if d.Hold != nil {
		got, message = got+" "+string(d.Hold.State), d.Hold.Message
	}
	if got != want || slices.ContainsFunc(inMessage, func(part string) bool { return !strings.Contains(message, part) }) {
		w.t.Errorf("%s is %q (%s), want %q %q", s, got, message, want, inMessage)
	}
}

func TestTargetsMatchAsInFleet(t *testing.T) {
	group := func(name, labels, selector string) *v1alpha1.ClusterGroup {
		return &v1alpha1.ClusterGroup{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: parse[map[string]string](t, labels)},
			Spec:       parse[v1alpha1.ClusterGroupSpec](t, selector),
		}
	}
	m := NewMatcher([]*v1alpha1.ClusterGroup{
		group("prod", "tier: gold", "selector: {matchLabels: {env: prod}}"),
		group("europe", "tier: silver", "selector: {matchLabels: {region: eu}}"),
		group("empty", "", ""),
	})
	grouped := &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "c-1", Labels: map[string]string{"env": "prod", "region": "eu", displayNameLabel: "paris"}}}
	loner := &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "c-2"}}
	for target, want := range map[string][2]bool{
		"name: nothing":       {false, false},
		"clusterSelector: {}": {true, true},
		"clusterName: c-2":    {false, true},
		"clusterName: paris":  {true, false},
		"{clusterName: c-2, clusterSelector: {matchLabels: {env: prod}}}": {false, false},
		"clusterGroup: prod":       {true, false},
		"clusterGroup: empty":      {false, false},
		"clusterGroup: missing":    {false, false},
		"clusterGroupSelector: {}": {true, true},
		"{clusterGroup: prod, clusterGroupSelector: {matchLabels: {tier: gold}}}":   {true, false},
		"{clusterGroup: prod, clusterGroupSelector: {matchLabels: {tier: silver}}}": {false, false},
	} {
		parsed := parse[v1alpha1.Target](t, target)
		if got := [2]bool{m.Matches(parsed, grouped), m.Matches(parsed, loner)}; got != want {
			t.Errorf("%s matches %v, want %v", target, got, want)
		}
	}
}

func TestOnlyWhatChangedGetsANewGeneration(t *testing.T) {
	w := newWorld(t, "a", "b")
	before := w.Desired
	w.commit(func() { w.setBundle("a", "") })
	w.setCluster("eu", "{env: prod, other: label}")
	w.plan()
	for s, d := range w.Desired {
		if changed := d.Generation != before[s].Generation; changed != (s.Bundle == "a") {
			t.Errorf("%s: changed is %v", s, changed)
		}
	}
}

func TestACommitRemovesAtOnceAndConfigurationAfterADelay(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.commit(func() { w.dropBundle("b") })
	w.want("eu/b", "remove")

	w.setCluster("us", "env: dev")
	w.plan()
	w.want("us/a", "keep Pending")
	w.setCluster("us", "env: prod") // the file had been half-written
	w.wait(5 * time.Second)
	w.want("us/a", "deploy")

	w.setCluster("us", "env: dev")
	w.plan()
	w.wait(9 * time.Second)
	w.want("us/a", "keep Pending")
	w.wait(time.Second)
	w.want("us/a", "remove")
}

func TestPruningAfterAChangeOfConfigurationIsDelayed(t *testing.T) {
	w, s := newWorld(t, "a"), slot("eu/a")
	dropOne := func() {
		w.run(s)
		o := w.Observed[s]
		o.Dropped = 1
		w.Observed[s] = o
	}
	wantAllowed := func(after time.Duration, want bool) {
		t.Helper()
		if w.wait(after); w.Desired[s].Prune.Allowed != want {
			t.Errorf("pruning allowed: want %v, have %+v", want, w.Desired[s])
		}
	}
	w.commit(func() { w.setBundle("a", "") })
	dropOne()
	wantAllowed(0, true)

	w.setRepo("{targetNamespace: other, targets: [{clusterSelector: {matchLabels: {env: prod}}}]}")
	w.plan()
	dropOne()
	wantAllowed(5*time.Second, false)
	w.commit(func() { w.setBundle("a", "") })
	dropOne()
	wantAllowed(4*time.Second, false)
	wantAllowed(time.Second, true)
}

func TestNothingIsRemovedWithoutEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*world)
		want   string
	}{
		"a path matches nothing": {func(w *world) { w.dropBundle("a"); w.Scan.Errors = []bundle.Problem{{Message: "typo"}} }, "keep Waiting"},
		"the scan is empty":      {func(w *world) { w.Scan.Bundles = nil }, "keep Waiting"},
		"the bundle is broken":   {func(w *world) { w.setBundle("a", "", bundle.Problem{Message: "bad"}) }, "deploy Failed"},
		"so it has lost its name": {func(w *world) {
			w.dropBundle("a")
			w.setBundle("unnamed", "", bundle.Problem{Message: "bad"})
			w.Scan.Bundles[1].Dir = "a"
		}, "keep Waiting"},
		"a selector has a typo": {func(w *world) { w.setRepo("targets: [{clusterSelector: {matchLabels: {env: prd}}}]") }, "keep Waiting"},
		"one target of two has": {func(w *world) { w.setRepo("targets: [{clusterName: us}, {clusterName: ue}]") }, "keep Waiting"},
		"an override has":       {func(w *world) { w.setBundle("a", "overrideTargets: [{clusterName: ue}]") }, "keep Waiting"},
		"the GitRepo vanishes":  {func(w *world) { w.objects.Repos, w.Scan = nil, bundle.Scan{} }, "orphan Waiting"},
		"the Cluster vanishes":  {func(w *world) { w.dropCluster("eu") }, "orphan Waiting"},
		"records are unread":    {func(w *world) { w.dropBundle("a"); w.Unchecked = "us" }, "keep Pending"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a", "b")
			w.commit(func() { c.change(w) })
			w.settle()
			w.wait(time.Hour)
			w.want("eu/a", c.want)
		})
	}
}

func TestDoNotDeployAndOverrideTargetsRemove(t *testing.T) {
	w := newWorld(t, "a", "b", "c")
	w.setCluster("dev", "env: dev")
	w.plan()
	w.commit(func() {
		w.setBundle("a", "targetCustomizations: [{clusterName: eu, doNotDeploy: true}]")
		w.setBundle("b", "overrideTargets: [{clusterName: us}, {clusterName: dev}]")
	})
	for s, want := range map[string]string{"eu/a": "remove", "us/a": "deploy", "eu/b": "remove", "us/b": "deploy", "dev/b": ""} {
		w.want(s, want)
	}
	if got := strings.Join(w.out.Warnings, "\n"); !strings.Contains(got, "--allow-override-targets") {
		t.Errorf("warnings: %s", got)
	}
	w.WidenTargets = true
	w.plan()
	w.want("dev/b", "deploy")
	w.settle()
	w.WidenTargets = false // as when a worker restarts without its flag
	w.plan()
	w.wait(time.Hour)
	w.want("dev/b", "keep Waiting")
}

func TestMassRemovalWaitsForApproval(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d", "e")
	w.commit(func() { w.dropBundle("a"); w.dropBundle("b"); w.dropBundle("c") })
	w.settle()
	w.want("eu/a", "remove Waiting", "6 of 10", "pushboat approve ns/shop")

	w.commit(func() { w.setBundle("c", "") })
	w.want("eu/c", "deploy")
	w.want("eu/a", "remove Waiting") // what was held stays held, though it is now under the threshold

	w.Approved = map[model.Slot]int64{slot("eu/a"): w.Desired[slot("eu/a")].Generation, slot("eu/b"): 1, slot("eu/c"): w.Desired[slot("eu/c")].Generation}
	w.plan()
	w.plan()
	w.want("eu/a", "remove")
	w.want("eu/b", "remove Waiting") // approved for another generation
	w.want("eu/c", "deploy")
}

func TestAHoldSurvivesTheLossOfState(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.commit(func() { w.dropBundle("a") })
	w.Desired, w.Observed = nil, map[model.Slot]model.Observed{slot("eu/a"): {Recorded: true, RemovalHeld: true}}
	w.plan()
	w.wait(time.Hour)
	w.want("eu/a", "remove Waiting")
}

func TestPruningWaitsForSiblingsThatChangedWithIt(t *testing.T) {
	w := newWorld(t, "a", "b", "old")
	w.commit(func() { w.setBundle("old", "", bundle.Problem{Message: "long broken"}) })
	w.commit(func() { w.setBundle("a", ""); w.setBundle("b", "") })
	dropped := func() {
		w.run(slot("eu/a"))
		o := w.Observed[slot("eu/a")]
		o.Dropped = 1
		w.Observed[slot("eu/a")] = o
		w.plan()
	}
	wantPrune := func(want model.Prune) {
		t.Helper()
		if got := w.Desired[slot("eu/a")].Prune; got != want {
			t.Errorf("prune is %+v, want %+v", got, want)
		}
	}
	dropped()
	wantPrune(model.Prune{After: "b"})
	w.commit(func() { w.setBundle("a", "") }) // b is older than this change, but not than the drop
	dropped()
	wantPrune(model.Prune{After: "b"})
	w.run(slot("eu/b"))
	w.plan()
	wantPrune(model.Prune{Allowed: true})
}

func TestDependentsWaitForThisCommitOnTheirCluster(t *testing.T) {
	w := newWorld(t, "db", "web")
	w.commit(func() {
		w.setBundle("db", "labels: {tier: data}")
		w.setBundle("web", "dependsOn: [{selector: {matchLabels: {tier: data}}}]")
	})
	w.want("eu/web", "deploy Waiting", "db", "Pending")
	w.run(slot("eu/db"))
	w.plan()
	w.want("eu/web", "deploy")
	w.want("us/web", "deploy Waiting")

	o := w.Observed[slot("eu/db")]
	o.Health.State = model.Progressing
	w.Observed[slot("eu/db")] = o
	w.commit(func() { w.setBundle("web", "dependsOn: [{name: db}]") })
	w.want("eu/web", "deploy Waiting", "Progressing")
	w.commit(func() { w.setBundle("web", "dependsOn: [{name: db, acceptedStates: [Ready, NotReady]}]") })
	w.want("eu/web", "deploy")
	w.commit(func() { w.setBundle("web", "dependsOn: [{name: bd}]") })
	w.want("eu/web", "deploy Waiting", "bd", "no GitRepo")
}

func TestACycleIsListedAndHoldsOnlyItsOwn(t *testing.T) {
	w := newWorld(t, "free")
	w.commit(func() {
		w.setBundle("a", "dependsOn: [{name: b}]")
		w.setBundle("b", "dependsOn: [{name: c}]")
		w.setBundle("c", "dependsOn: [{name: a}]")
		w.setBundle("free", "")
	})
	if want := []string{"dependency cycle: a -> b -> c -> a"}; !slices.Equal(w.out.Errors, want) {
		t.Errorf("errors are %q, want %q", w.out.Errors, want)
	}
	w.want("eu/b", "deploy Failed", "cycle")
	w.want("eu/free", "deploy")
}

// Whatever faults come and go, and however long they last, a deployment that
// the sound configuration wants is never removed.
func TestFaultsNeverRemove(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t, "a", "b", "c")
		sound, bundles := w.objects, w.Scan.Bundles
		faults := []func(){
			func() { w.dropBundle("a"); w.Scan.Errors = []bundle.Problem{{Message: "typo"}} },
			func() { w.setBundle("b", "", bundle.Problem{Message: "bad"}) },
			func() { w.Scan.Bundles = nil },
			func() { w.setRepo("targets: [{clusterGroup: gone}, {clusterName: us}]") },
			func() { w.objects.Repos = nil },
			func() { w.dropCluster("eu") },
			func() { w.Desired = nil },
			func() { w.Desired, w.Observed = nil, map[model.Slot]model.Observed{slot("us/c"): {Recorded: true}} },
			func() {
				w.objects, w.Scan = sound, bundle.Scan{Bundles: slices.Clone(bundles)}
				w.objects.Clusters = slices.Clone(sound.Clusters)
			},
		}
		faults[len(faults)-1]()
		for step := range 30 {
			fault := random.IntN(len(faults))
			if len(w.Scan.Bundles) == 0 && fault == 1 {
				continue // that would make a sound scan of one bundle
			}
			w.commit(faults[fault])
			if random.IntN(2) == 0 {
				w.settle()
			}
			w.wait(time.Duration(random.IntN(30)) * time.Second)
			for s, d := range w.Desired {
				if d.Action == model.Remove {
					t.Fatalf("seed %d, step %d: fault %d removes %s", seed, step, fault, s)
				}
			}
		}
	}
}
