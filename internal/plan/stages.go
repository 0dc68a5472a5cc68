package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
)

// Fleet's defaults.
const (
	defaultThreshold = 200
	defaultMaxNew    = 50
)

var defaultPartitionSize = intstr.FromString("25%")

// stage is a partition, with its limits as numbers.
type stage struct {
	name    string
	members []*member
	// A healthy member starts only while fewer than pace are unavailable. The
	// stage is blocked while more than tolerance are outdated or unready.
	pace, tolerance int
	soak            time.Duration
	approval        bool
}

func (s *stage) unread() bool {
	return slices.ContainsFunc(s.members, func(m *member) bool { return m.unread })
}

// rollout is a strategy, applied to the clusters that are to have one bundle.
type rollout struct {
	*planner
	bundle string
	// warnings are about the strategy.
	warnings []string
	stages   []*stage
	members  []*member // of all stages, in their order
	// pace is as a stage's, for all stages together.
	pace int
	// maxBlocked is how many blocked stages still let the next start, and maxNew how many first installs may run at once.
	maxBlocked, maxNew            int
	deadline                      time.Duration
	autoRollback, skipUnreachable bool
	// strict means that a stage needs at least one ready cluster, and dependent that the bundle has dependsOn.
	strict, dependent bool
}

// scale turns a count or a percentage of total into a count. The value has passed RolloutStrategy.Check.
func scale(value *intstr.IntOrString, total, unset int) int {
	if value == nil {
		return unset
	}
	n, _ := v1alpha1.Scale(*value, total)
	return n
}

func duration(text string) time.Duration {
	d, _ := time.ParseDuration(text) // it has been checked, and may be empty
	return d
}

func orDefault(value *int, unset int) int { return *cmp.Or(value, &unset) }

// strategyOf returns a bundle's own strategy, or else its GitRepo's, which may be empty.
func strategyOf(repo *config.Repo, b *bundle.Bundle) *v1alpha1.RolloutStrategy {
	if b.Config.RolloutStrategy.Empty() && repo.Spec.RolloutStrategy != nil {
		return repo.Spec.RolloutStrategy
	}
	return &b.Config.RolloutStrategy
}

// newRollout divides the candidates, which are sorted by cluster, into stages.
func (p *planner) newRollout(b *bundle.Bundle, candidates []candidate) *rollout {
	members := make([]*member, len(candidates))
	for i, c := range candidates {
		members[i] = &member{slot: c.slot, want: c.desired(), old: p.Desired.At(c.slot), seen: p.Observed.At(c.slot)}
	}
	s := strategyOf(p.Repo, b)
	// A pin skips soaks, approvals and automatic rollback: whoever set it is in a hurry, and has chosen the version.
	pinned := p.Repo.Spec.Pin != nil
	r := &rollout{
		planner:         p,
		bundle:          b.Name,
		pace:            max(scale(s.MaxUnavailable, len(members), len(members)), 1),
		maxNew:          orDefault(s.MaxNew, defaultMaxNew),
		deadline:        duration(s.ProgressDeadline),
		autoRollback:    s.AutoRollback && !pinned,
		skipUnreachable: s.SkipUnreachable,
		dependent:       len(b.Config.DependsOn) > 0,
	}
	// Fleet's limits let a stage pass with no cluster ready, which would make a soak or a deadline pointless.
	r.strict = s.Soak != "" || s.ProgressDeadline != "" || s.AutoRollback ||
		slices.ContainsFunc(s.Partitions, func(p v1alpha1.Partition) bool { return p.Soak != "" || p.RequireApproval })
	add := func(partition v1alpha1.Partition, members []*member) {
		limit, n := cmp.Or(partition.MaxUnavailable, s.MaxUnavailable), len(members)
		st := &stage{name: partition.Name, members: members, tolerance: scale(limit, n, n)}
		st.pace = max(st.tolerance, 1)
		if r.strict {
			st.tolerance = min(scale(limit, n, 0), n-1)
		}
		if !pinned {
			st.soak, st.approval = duration(cmp.Or(partition.Soak, s.Soak)), partition.RequireApproval
		}
		r.stages = append(r.stages, st)
		r.members = append(r.members, members...)
	}
	if len(s.Partitions) > 0 {
		r.divide(s.Partitions, members, add)
	} else {
		chunk(s, members, add)
	}
	r.maxBlocked = scale(s.MaxUnavailablePartitions, len(r.stages), 0)
	first := r.stages[0]
	neverBlocks := first.tolerance >= len(first.members) && r.pace > len(first.members)
	if len(s.Partitions) > 0 && len(r.stages) > 1 && neverBlocks {
		r.warnOf(first.name, "holds back no later one, as all its clusters may be unavailable: give it maxUnavailable: 0")
	}
	return r
}

func (r *rollout) warnOf(partition, fault string) {
	r.warnings = append(r.warnings, fmt.Sprintf("bundle %s: partition %s %s", r.bundle, partition, fault))
}

func named(name string) v1alpha1.Partition {
	return v1alpha1.Partition{Target: v1alpha1.Target{Name: name}}
}

// divide puts each member in the first partition that matches it.
func (r *rollout) divide(partitions []v1alpha1.Partition, rest []*member, add func(v1alpha1.Partition, []*member)) {
	for i, partition := range partitions {
		partition.Name = cmp.Or(partition.Name, fmt.Sprint("partition-", i+1))
		var in, out []*member
		for _, m := range rest {
			if r.targeting.Matches(partition.Target, r.clusters[m.slot.Cluster].Cluster) {
				in = append(in, m)
			} else {
				out = append(out, m)
			}
		}
		rest = out
		if len(in) > 0 {
			add(partition, in)
		} else {
			r.warnOf(describe(partition.Target), "has no cluster")
		}
	}
	if len(rest) > 0 {
		add(named("unpartitioned"), rest)
	}
}

// chunk makes the partitions of a strategy that names none.
func chunk(s *v1alpha1.RolloutStrategy, members []*member, add func(v1alpha1.Partition, []*member)) {
	threshold := orDefault(s.AutoPartitionThreshold, defaultThreshold)
	size := scale(cmp.Or(s.AutoPartitionSize, &defaultPartitionSize), len(members), 0)
	if threshold <= 0 || size <= 0 || len(members) < threshold {
		add(named("all"), members)
		return
	}
	for i, part := range slices.Collect(slices.Chunk(members, size)) {
		add(named(fmt.Sprint("auto-", i+1)), part)
	}
}
