package status

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// tally is what a GitRepo's deployments add up to. Readers share it.
type tally struct {
	// unready lists, by bundle and cluster, the deployments that are not Ready, orphans aside. all lists every one, when it is asked.
	unready []model.Slot
	all     func() []Deployment
	// clusters holds those that have a deployment, orphans aside.
	clusters  map[string]bool
	counts    Counts
	worst     model.Condition
	blamed    model.Condition // the State and Detail of the worst
	retry     time.Time       // of the worst
	failures  int
	warnings  []string
	offline   *Offline
	problems  []ProblemCount
	workloads Workloads
	// expires is when the first of what jobs say they wait for is no longer to be believed; zero if none does.
	expires time.Time
	// unapplied counts the deployments that do not run the newest change, and failure is the first error of that change.
	unapplied int
	failure   string
}

// tally is worked out once for each state, so that looking at an idle GitRepo costs the same whatever its size.
func (v View) tally() *tally {
	basis := model.Hash(v.State.Plan.Commit, v.State.Plan.Unconfirmed, v.State.Plan.Rollouts, v.State.Source.Failure, v.failedChecks())
	t := state.Derive(v.State.Deployments, basis, v.count)
	if !t.expires.IsZero() && v.Now.After(t.expires) {
		return v.count() // a worker has died in mid-run, and no other has stored anything since
	}
	return t
}

var checkSeed = maphash.MakeSeed()

// failedChecks is a checksum of what deployments show of their clusters' checks. There may be thousands of those.
func (v View) failedChecks() (sum uint64) {
	type shown struct {
		cluster       string
		at, contactAt time.Time
		failure       model.Failure
	}
	for name, check := range v.Checks {
		if check.Failure != nil && name.Namespace == v.Name.Namespace {
			sum += maphash.Comparable(checkSeed, shown{name.Name, check.At, check.ContactAt, *check.Failure})
		}
	}
	return sum
}

func (v View) count() *tally {
	t := &tally{
		counts: Counts{States: map[model.State]int{}}, worst: model.Condition{State: model.Ready},
		workloads: Workloads{Healthy: true}, clusters: map[string]bool{},
	}
	t.all = sync.OnceValue(v.list)
	slots := v.countSimplyReady(t)
	var troubled []Deployment
	warned := map[string]bool{}
	worst := Deployment{State: model.Ready}
	for _, slot := range slots {
		desired, observed := v.State.Desired.At(slot), v.State.Observed.At(slot)
		d := v.deployment(slot, desired, observed)
		t.counts.add(d.Action, d.State)
		if u := v.underway(observed); u != nil && (t.expires.IsZero() || u.Until.Before(t.expires)) {
			t.expires = u.Until
		}
		if d.Action == model.Orphan {
			continue
		}
		t.clusters[slot.Cluster] = true
		if d.State != model.Ready {
			t.unready = append(t.unready, slot)
		}
		if d.State == model.Unreachable || d.Problem.Reason != "" {
			troubled = append(troubled, d)
		}
		removalAwaitsWindow := d.Action != model.Deploy && desired.Closed != nil
		if removalAwaitsWindow || (d.Action == model.Deploy && !observed.Current(desired)) {
			t.unapplied++
		}
		own := model.ConditionOf(desired, ownResults(desired, observed))
		if t.failure == "" && own.State == model.Failed && !desired.Behind() {
			t.failure = fmt.Sprintf("bundle %s on cluster %s: %s", slot.Bundle, slot.Cluster, own.Message)
		}
		t.failures = max(t.failures, d.Failures)
		t.workloads = v.addWorkloads(t.workloads, d, observed.RunsHealthy(desired))
		if saysMore(d, worst) {
			worst = d
		}
		for _, text := range d.Warnings {
			warning := "bundle " + d.Bundle + ": " + text
			if !warned[warning] && len(t.warnings) < maxWarnings {
				warned[warning] = true
				t.warnings = append(t.warnings, warning)
			}
		}
	}
	t.offline, t.problems = offlineOf(troubled), countProblems(troubled)
	if worst.State != model.Ready {
		t.worst = model.Condition{State: worst.State, Message: withSpread(v.repoMessage(worst), worst, t.problems)}
		t.retry = worst.NextRetry
		t.blamed = model.Condition{State: worst.State, Message: worst.Detail}
	}
	return t
}

// countSimplyReady adds those deployments to a tally, and returns the others in order.
func (v View) countSimplyReady(t *tally) (notable []model.Slot) {
	for slot, d := range v.State.Desired.All() {
		switch o := v.State.Observed.At(slot); {
		case model.Gone(d, o):
		case v.isSimplyReady(slot, d, o):
			t.counts.add(model.Deploy, model.Ready)
			t.clusters[slot.Cluster] = true
		default:
			notable = append(notable, slot)
		}
	}
	slices.SortFunc(notable, model.Slot.Compare)
	return notable
}

// isSimplyReady reports whether a deployment adds nothing to a tally but its count.
func (v View) isSimplyReady(slot model.Slot, d model.Desired, o model.Observed) bool {
	if !o.Current(d) || len(o.Warnings) > 0 || o.Underway != nil {
		return false
	}
	c, _, _ := v.condition(slot, d, o)
	return c.State == model.Ready
}

// list returns every deployment, by bundle and cluster.
func (v View) list() []Deployment {
	all := make([]Deployment, 0, v.State.Desired.Len())
	for _, slot := range slices.SortedFunc(v.State.Desired.Slots(), model.Slot.Compare) {
		if d, exists := v.Deployment(slot); exists {
			all = append(all, d)
		}
	}
	return all
}

// repoMessage words a deployment's message as its GitRepo's. That goes into alerts and Events, so an error stays the same through its retries.
func (v View) repoMessage(d Deployment) string {
	d.Message = strings.TrimSuffix(d.Message, d.meanwhile)
	if d.State != model.Failed && d.State != model.Unreachable {
		return fmt.Sprintf("bundle %s on cluster %s: %s", d.Bundle, d.Cluster, d.Message)
	}
	if r := v.rollout(d.Bundle); r.Halted {
		return d.Message + " (" + r.Message + ")"
	}
	return d.Message
}

func (c *Counts) add(action model.Action, s model.State) {
	switch action {
	case model.Deploy:
		c.Desired++
		c.States[s]++
		c.Ready = c.States[model.Ready]
	case model.Orphan:
		c.Orphaned++
	default:
		c.Removing++
	}
}
