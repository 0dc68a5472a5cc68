package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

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

func TestVersionWhoseLastResultComesWithTheNextCommitIsTheOneToReturnTo(t *testing.T) {
	f := newFleet(t, 2)
	f.strategy = "autoRollback: true"
	good := f.push()
	for _, name := range f.names {
		f.work(name)
	}
	f.bad[f.push()] = func(string) bool { return true }
	f.finish()
	for _, name := range f.names {
		if d := f.Desired[web(name)]; !d.Returned() || d.Digest != good {
			t.Errorf("%s has %s, want it returned to %s", name, d.Digest, good)
		}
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

// halted has three clusters, of which the canary, c000, has refused a change.
func halted(t *testing.T, strategy string) (f *fleet, good, bad string) {
	f = newFleet(t, 3)
	good = f.wanted()
	f.setRepo("{targets: [{clusterSelector: {}}], rolloutStrategy: {maxUnavailable: 0, " + strategy + fmt.Sprintf(tiers, "", "") + "}}")
	bad = f.push()
	f.bad[bad] = on("c000")
	f.finish()
	return f, good, bad
}

func TestHalfWrittenConfigurationLiftsNoHalt(t *testing.T) {
	for name, damage := range map[string]func(*fleet){
		"no canary":   func(f *fleet) { f.dropCluster("c000") },
		"no label":    func(f *fleet) { f.setCluster("c000", "env: prod") },
		"no strategy": func(f *fleet) { f.setRepo("targets: [{clusterSelector: {}}]") },
	} {
		f, _, _ := halted(t, "")
		repos := f.objects.Repos
		damage(f)
		for range 3 {
			if f.wait(time.Second); slices.Contains(f.given(), "c001") {
				t.Errorf("%s: the change got past the canary", name)
			}
		}
		f.objects.Repos = repos
		f.setCluster("c000", "{env: prod, tier: t0}")
		f.finish()
		f.wantMessage("halted by c000")
	}

	f, _, bad := halted(t, "")
	f.setRepo("targets: [{clusterSelector: {}}]")
	f.finish()
	f.wantRunning(bad, "c001", "c002")
}

func TestCanaryThatFailedAndWentSilentIsNotSkipped(t *testing.T) {
	f, _, bad := halted(t, "skipUnreachable: true, ")
	f.down["c000"] = true
	f.finish()
	f.wantRunning(bad)
	f.wantMessage("halted by c000 (Unreachable)")
}

func TestSkippedClusterDoesNotStandInForASoak(t *testing.T) {
	f := newFleet(t, 6)
	f.down["c000"] = true
	f.finish()
	f.strategy = "maxUnavailable: 1, soak: 24h, skipUnreachable: true, " + fmt.Sprintf(tiers, "", "")
	digest := f.push()
	f.finish()
	f.wantRunning(digest, "c003")
}

func TestUnreadRecordMayHoldARollback(t *testing.T) {
	f := newFleet(t, 6)
	f.strategy = "autoRollback: true, " + fmt.Sprintf(tiers, "", "")
	bad := f.push()
	f.bad[bad] = on("c004")
	f.finish()
	f.down["c004"] = true
	f.loseRedis()
	f.finish()
	f.wantRunning(bad, "c000", "c003")
	f.wantMessage("halted by c004 (Unreachable)")
}

func TestWaitingClusterKeepsItsVersionThroughAnyHold(t *testing.T) {
	f, good, _ := halted(t, "")
	bundles := slices.Clone(f.Scan.Bundles)
	f.pause("c001", true)
	f.finish()
	f.pause("c001", false)
	f.commit(func() { f.setBundle("web", "", bundle.Problem{Message: "unreadable"}) })
	f.finish()
	f.commit(func() { f.Scan.Bundles = bundles })
	f.finish()
	for _, name := range []string{"c001", "c002"} {
		if d := f.Desired[web(name)]; d.Digest != good || d.Hold != nil || !d.Behind() {
			t.Errorf("%s has %+v", name, d)
		}
	}
}

func TestPausedClusterReturnsWithItsStageWhenResumed(t *testing.T) {
	f := newFleet(t, 6)
	good := f.wanted()
	f.strategy = "autoRollback: true, " + fmt.Sprintf(tiers, "", "")
	f.bad[f.push()] = on("c003")
	f.work("c000")
	f.pause("c000", true)
	f.finish()
	f.pause("c000", false)
	f.finish()
	f.wantRunning(good, f.names...)
}

func TestPausedClusterHoldsNeitherTheGoodVersionNorAPin(t *testing.T) {
	f := newFleet(t, 6)
	f.strategy = "autoRollback: true, " + fmt.Sprintf(tiers, "", "")
	f.pause("c005", true)
	newest := f.push()
	f.finish()
	f.bad[f.push()] = on("c003")
	f.finish()
	f.wantRunning(newest, f.names[:5]...)

	f.pause("c000", true)
	f.setRepo("{targets: [{clusterSelector: {}}], pin: {commit: abc}}")
	pinned := f.push()
	f.finish()
	f.wantRunning(pinned, f.names[1:5]...)
}

func TestFailuresThatFillTheOverallLimitAreRolledBack(t *testing.T) {
	f := newFleet(t, 12)
	good := f.wanted()
	f.strategy = "autoRollback: true, maxUnavailable: 2, " + fmt.Sprintf(tiers, "", "")
	f.bad[f.push()] = on("c000", "c001")
	f.finish()
	f.wantRunning(good, f.names...)
}

func TestPhaseOfAStageFollowsItsClusters(t *testing.T) {
	for name, c := range map[string]struct {
		first, second string
		then          func(f *fleet, digest string)
		want          string
	}{
		"just started":    {"", "", func(*fleet, string) {}, "updating queued"},
		"half ready":      {"", "", func(f *fleet, _ string) { f.work("c000"); f.plan() }, "updating queued"},
		"soaking":         {", soak: 24h", "", func(f *fleet, _ string) { f.finish() }, "soaking queued"},
		"asking":          {"", ", requireApproval: true", func(f *fleet, _ string) { f.finish() }, "done awaiting approval"},
		"failed":          {"", "", func(f *fleet, digest string) { f.bad[digest] = on("c003"); f.finish() }, "halted queued"},
		"a later failure": {"", "", func(f *fleet, digest string) { f.bad[digest] = on("c001"); f.finish() }, "done halted"},
	} {
		f := newFleet(t, 6)
		f.strategy = "maxUnavailable: 0, " + fmt.Sprintf(tiers, c.first, c.second)
		c.then(f, f.push())
		stages := f.out.Rollouts[0].Stages
		if got := fmt.Sprint(stages[0].Phase, " ", stages[1].Phase); got != c.want {
			t.Errorf("%s: the stages are %q, want %q", name, got, c.want)
		}
	}
}
