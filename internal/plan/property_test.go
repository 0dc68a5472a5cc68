package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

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
	for seed := range uint64(60) {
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
