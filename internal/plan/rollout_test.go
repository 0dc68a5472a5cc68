package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

// fleet replays a rollout of the bundle "web", with a stand-in for clusters that outlive Redis.
type fleet struct {
	*world
	strategy string
	names    []string
	records  map[string]record
	// bad holds the digests that fail, and where.
	bad map[string]func(cluster string) bool
}

type record struct {
	digest string
	tried  model.Trial
}

// newFleet has n Clusters, in three tiers, that are ready on a commit with no strategy.
func newFleet(t *testing.T, n int) *fleet {
	f := &fleet{world: newWorld(t), records: map[string]record{}, bad: map[string]func(string) bool{}}
	f.objects.Clusters = nil
	for i := range n {
		f.names = append(f.names, fmt.Sprintf("c%03d", i))
		f.setCluster(f.names[i], fmt.Sprintf("{env: prod, tier: t%d}", i%3))
	}
	f.push()
	f.finish()
	return f
}

func web(cluster string) model.Slot { return model.Slot{Cluster: cluster, Bundle: "web"} }

// push changes the bundle, and returns its digest.
func (f *fleet) push() string {
	f.commit(func() { f.setBundle("web", "rolloutStrategy: {"+f.strategy+"}") })
	return f.wanted()
}

func (f *fleet) wanted() string {
	d := f.Desired[web(f.names[0])]
	if d.Behind() {
		return d.Staging.Next
	}
	return d.Digest
}

// work does what a deploy job would. A bad change is refused, and leaves the old one running.
func (f *fleet) work(cluster string) {
	d, o, r := f.Desired[web(cluster)], f.Observed[web(cluster)], f.records[cluster]
	was := o
	o = model.Observed{Generation: d.Generation, Digest: r.digest, ReadAt: f.Now, HealthSince: was.HealthSince}
	switch fails := f.bad[d.Digest]; {
	case d.Hold != nil && r.digest != d.Digest:
	case d.Hold == nil && fails != nil && fails(cluster):
		o.Digest, r.tried = "", model.Trial{Digest: d.Digest}
		o.Failure = &model.Failure{Condition: model.Condition{State: model.Failed, Message: "refused"}, Tries: TriesToFail}
	default:
		if r.digest, o.Digest, o.Health.State = d.Digest, d.Digest, model.Ready; d.Hold == nil {
			r.tried = stagingOf(d).Rejected
		}
	}
	if was.Generation != o.Generation || was.Health != o.Health {
		o.HealthSince = f.Now
	}
	o.Recorded, o.Tried = r.digest != "", r.tried
	f.Observed[web(cluster)], f.records[cluster] = o, r
}

// round runs every job, and plans a minute later.
func (f *fleet) round() {
	for _, name := range f.names {
		f.work(name)
	}
	f.wait(time.Minute)
}

// finish goes on until nothing more happens.
func (f *fleet) finish() {
	for quiet := 0; quiet < 4; quiet++ {
		before := maps.Clone(f.records)
		if f.round(); !maps.Equal(before, f.records) {
			quiet = -1
		}
	}
}

func (f *fleet) approve() {
	f.Approved = map[model.Slot]int64{}
	for slot, d := range f.Desired {
		if stagingOf(d).Asks {
			f.Approved[slot] = d.Staging.NextGeneration
		}
	}
	f.plan()
}

// given lists the clusters that may apply the wanted digest.
func (f *fleet) given() []string {
	return slices.DeleteFunc(slices.Clone(f.names), func(name string) bool {
		d := f.Desired[web(name)]
		return d.Behind() || d.Hold != nil
	})
}

func (f *fleet) running(digest string) int {
	return len(slices.DeleteFunc(slices.Clone(f.names), func(name string) bool { return f.records[name].digest != digest }))
}

func (f *fleet) loseRedis() {
	f.Desired, f.Observed = nil, map[model.Slot]model.Observed{}
	f.plan()
}

func (f *fleet) wantMessage(part string) {
	f.t.Helper()
	if r := f.out.Rollouts; len(r) != 1 || !strings.Contains(r[0].Message, part) {
		f.t.Errorf("want a rollout that says %q, have %+v", part, r)
	}
}

const tiers = "partitions: [{name: first, clusterSelector: {matchLabels: {tier: t0}}%s}, {name: second, clusterSelector: {matchLabels: {tier: t1}}%s}]"

func TestPartitionsAndLimitsAreFleets(t *testing.T) {
	for _, c := range []struct {
		clusters      int
		strategy      string
		stages, first string
	}{
		{230, "maxUnavailable: 10%", "auto-1:57 auto-2:57 auto-3:57 auto-4:57 auto-5:2", "5"},
		{199, "maxUnavailable: 0%", "all:199", "1"},
		{9, "maxUnavailable: '4', autoPartitionThreshold: 0", "all:9", "4"},
		{9, "maxUnavailable: 0, autoPartitionThreshold: 2, autoPartitionSize: 4", "auto-1:4 auto-2:4 auto-3:1", "1"},
		{9, fmt.Sprintf(tiers, "", ""), "first:3 second:3 unpartitioned:3", "9"},
		{9, fmt.Sprintf(tiers, ", maxUnavailable: 2", ""), "first:3 second:3 unpartitioned:3", "2"},
		{9, "maxUnavailablePartitions: 1, " + fmt.Sprintf(tiers, ", maxUnavailable: 0", ", maxUnavailable: 0"), "first:3 second:3 unpartitioned:3", "2"},
		{9, fmt.Sprintf(tiers, ", soak: 1m", ""), "first:3 second:3 unpartitioned:3", "3"},
	} {
		f := newFleet(t, c.clusters)
		f.strategy = c.strategy
		f.push()
		var stages []string
		for _, s := range f.out.Rollouts[0].Stages {
			stages = append(stages, fmt.Sprintf("%s:%d", s.Name, s.Clusters))
		}
		if got, first := strings.Join(stages, " "), fmt.Sprint(len(f.given())); got != c.stages || first != c.first {
			t.Errorf("%s on %d clusters: stages %s with %s started, want %s with %s", c.strategy, c.clusters, got, first, c.stages, c.first)
		}
	}
}

func TestFixIsNotHeldBackByWhatItFixes(t *testing.T) {
	f := newFleet(t, 6)
	f.strategy = "maxUnavailable: 0, " + fmt.Sprintf(tiers, "", "")
	bad := f.push()
	f.bad[bad] = func(cluster string) bool { return cluster == "c001" }
	f.finish()
	f.wantMessage("stage second is halted by c001 (Failed)")
	fix := f.push()
	if given := f.given(); !slices.Equal(given, []string{"c000"}) {
		t.Errorf("the fix went to %v, want the first canary", given)
	}
	if f.finish(); f.running(fix) != 6 || len(f.out.Rollouts) > 0 {
		t.Errorf("the fix did not finish: %v, %+v", f.records, f.out.Rollouts)
	}
}

func TestRollbackTakesTheWholeStageAndOutlivesRedis(t *testing.T) {
	f := newFleet(t, 6)
	good := f.wanted()
	f.strategy = "autoRollback: true, " + fmt.Sprintf(tiers, "", "")
	bad := f.push()
	f.bad[bad] = func(cluster string) bool { return cluster == "c004" }
	for range 2 {
		f.finish()
		f.wantMessage("stage second was rolled back because of c004 (Failed)")
		if f.running(bad) != 2 || f.running(good) != 4 {
			t.Errorf("want only the first stage on the change, have %v", f.records)
		}
		f.loseRedis()
	}
	f.SyncAt, f.bad = f.Now, nil
	if f.finish(); f.running(bad) != 6 {
		t.Errorf("a sync did not try again: %v", f.records)
	}
}

func TestPinSkipsSoakAndApproval(t *testing.T) {
	f := newFleet(t, 3)
	f.strategy = "soak: 24h, " + fmt.Sprintf(tiers, "", ", requireApproval: true")
	digest := f.push()
	f.finish()
	f.wantMessage("stage first soaks until")
	f.setRepo("{targets: [{clusterSelector: {}}], pin: {commit: abc}}")
	if f.finish(); f.running(digest) != 3 {
		t.Errorf("the pin waits: %+v", f.out.Rollouts)
	}
}

func TestBrokenCommitDoesNotForgetTheGoodVersion(t *testing.T) {
	f := newFleet(t, 3)
	f.strategy = "autoRollback: true"
	good := f.push()
	f.finish()
	f.commit(func() { f.setBundle("web", "", bundle.Problem{Message: "unreadable"}) })
	f.finish()
	f.bad[f.push()] = func(cluster string) bool { return cluster == "c001" }
	if f.finish(); f.running(good) != 3 {
		t.Errorf("want all back on the good version, have %v", f.records)
	}
}

func TestPruningWaitsForASiblingWhoseTurnHasNotCome(t *testing.T) {
	w := newWorld(t, "from", "to")
	w.commit(func() {
		w.setBundle("from", "rolloutStrategy: {maxUnavailable: 0}")
		w.setBundle("to", "rolloutStrategy: {partitions: [{clusterSelector: {}, requireApproval: true}]}")
	})
	w.Now = w.Now.Add(time.Hour)
	w.settle()
	o := w.Observed[slot("us/from")]
	o.Dropped = 1
	w.Observed[slot("us/from")] = o
	if w.plan(); w.Desired[slot("us/from")].Prune != (model.Prune{After: "to"}) {
		t.Errorf("the pruning is %+v", w.Desired[slot("us/from")].Prune)
	}
}

func TestDependentWaitsForItsDependencysTurn(t *testing.T) {
	w := newWorld(t, "db", "web")
	w.commit(func() {
		w.setBundle("db", "rolloutStrategy: {partitions: [{clusterName: eu}, {clusterName: us, requireApproval: true}]}")
		w.setBundle("web", "dependsOn: [{name: db}]")
	})
	w.settle()
	w.want("eu/web", "deploy")
	w.want("us/web", "deploy Waiting", "bundle db")
}

// limits is a random strategy, worked out apart from the planner.
type limits struct {
	text         string
	overall      int
	pace, allows [3]int
	approval     bool
}

func randomLimits(random *rand.Rand, n int) limits {
	amount := func(total int) (string, int) {
		if percent := random.IntN(101); random.IntN(3) == 0 {
			return fmt.Sprint(percent, "%"), max(total*percent/100, 1)
		}
		count := random.IntN(4)
		return fmt.Sprint(count), count
	}
	text, overall := amount(n)
	l := limits{overall: max(overall, 1), approval: random.IntN(4) == 0}
	var partitions []string
	for tier := range 3 {
		own, limit := amount((n + 2 - tier) / 3)
		l.pace[tier], l.allows[tier] = max(limit, 1), limit
		partitions = append(partitions, fmt.Sprintf("{clusterSelector: {matchLabels: {tier: t%d}}, maxUnavailable: '%s', requireApproval: %t}", tier, own, l.approval && tier == 2))
	}
	l.text = fmt.Sprintf("maxUnavailable: '%s', partitions: [%s]%s", text, strings.Join(partitions, ", "), []string{"", ", soak: 90s", ", autoRollback: true"}[random.IntN(3)])
	return l
}

// check judges one plan by the clusters' own records. exempt are those that were unready before it.
func (l limits) check(f *fleet, before []string, exempt map[string]bool) error {
	var unavailable, lagging [3]int
	for i, name := range f.names {
		if f.records[name].digest != f.wanted() {
			if lagging[i%3]++; slices.Contains(f.given(), name) || f.records[name].tried == (model.Trial{Digest: f.wanted()}) {
				unavailable[i%3]++
			}
		}
	}
	for i, name := range f.names {
		r, tier := f.records[name], i%3
		if slices.Contains(before, name) || !slices.Contains(f.given(), name) || r.digest == f.wanted() || r.tried.Digest == f.wanted() {
			continue
		}
		for earlier := range tier {
			if lagging[earlier] > l.allows[earlier] {
				return fmt.Errorf("%s started while %d clusters of tier %d lag", name, lagging[earlier], earlier)
			}
		}
		if all := unavailable[0] + unavailable[1] + unavailable[2]; !exempt[name] && (unavailable[tier] > l.pace[tier] || all-len(exempt) > l.overall) {
			return fmt.Errorf("%s started, making %v unavailable", name, unavailable)
		}
	}
	return nil
}

func TestLimitsAreNeverExceededAndAHealthyRolloutEnds(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		f := newFleet(t, 3+random.IntN(10))
		l := randomLimits(random, len(f.names))
		f.strategy = l.text
		f.push()
		for step := range 120 {
			before, exempt := f.given(), map[string]bool{}
			switch n := random.IntN(40); {
			case n < 28:
				f.work(f.names[random.IntN(len(f.names))])
			case n == 28:
				f.Observed = map[model.Slot]model.Observed{}
			}
			for _, name := range f.names {
				d, o := f.Desired[web(name)], f.Observed[web(name)]
				if d.Hold == nil && o.Generation != 0 && !o.Available(d) {
					exempt[name] = true
				}
			}
			switch n := random.IntN(40); {
			case n < 2:
				before = nil
				if digest, victim := f.push(), f.names[random.IntN(len(f.names))]; n == 0 {
					f.bad[digest] = func(cluster string) bool { return cluster >= victim }
				}
			case n == 2:
				// A change that is under way on a cluster has left no trace there.
				for _, name := range before {
					f.work(name)
				}
				f.loseRedis()
			case n < 8:
				f.approve()
			default:
				f.wait(20 * time.Second)
			}
			maps.DeleteFunc(exempt, func(name string, _ bool) bool { return slices.Contains(before, name) })
			if err := l.check(f, before, exempt); err != nil {
				t.Fatalf("seed %d, step %d, %s: %v", seed, step, l.text, err)
			}
		}
		healthy := f.push()
		f.finish()
		if l.approval && f.records[f.names[2]].digest == healthy {
			t.Fatalf("seed %d: the last stage did not wait for approval", seed)
		}
		f.approve()
		if f.finish(); f.running(healthy) != len(f.names) || len(f.out.Rollouts) > 0 {
			t.Fatalf("seed %d, %s: a healthy rollout stopped: %+v", seed, l.text, f.out.Rollouts)
		}
	}
}
