package plan

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// earlierParts returns the parts of earlier commits' digests that a plan's rollouts still name.
func earlierParts(out plan.Output) []string {
	parts := map[string]bool{}
	for _, d := range out.Desired {
		if d.Staging == nil {
			continue
		}
		for _, hash := range []string{d.Spec, d.Context, d.Staging.Given.Spec, d.Staging.Given.Context, d.Staging.Good.Spec, d.Staging.Good.Context} {
			if hash != "" && out.Specs[hash] == nil {
				parts[hash] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(parts))
}

// retain notes the files that the earlier versions in a plan need, and returns the parts that Redis has lost.
func (p *planning) retain(ctx context.Context, out plan.Output) (lost map[string]bool, err error) {
	hashes := earlierParts(out)
	if p.next.Retained = nil; len(hashes) == 0 {
		return nil, nil
	}
	// A cluster's context reads as a Spec with no files.
	specs, contents, err := state.Specs[plan.Spec](ctx, p.Store, p.name, hashes)
	lost = map[string]bool{}
	for _, hash := range hashes {
		spec, found := specs[hash]
		files := slices.DeleteFunc([]string{spec.Content, spec.Chart}, func(hash string) bool { return hash == "" })
		if !found || slices.ContainsFunc(files, func(hash string) bool { return !contents[hash] }) {
			lost[hash] = true
		} else {
			p.next.Retained = append(p.next.Retained, files...)
		}
	}
	slices.Sort(p.next.Retained)
	p.next.Retained = slices.Compact(p.next.Retained)
	return lost, err
}

const (
	maxRollouts = 50
	// maxStages bounds a rollout with a partition for each of thousands of clusters.
	maxStages = 30
	// lookTime is about how long a look at a deployment takes.
	lookTime = 250 * time.Millisecond
)

// followRollouts stores their progress, and sets the times that they wait for.
func (p *planning) followRollouts(out plan.Output) {
	halted := func(r model.Rollout) bool { return r.Halted }
	going := slices.DeleteFunc(slices.Clone(out.Rollouts), halted)
	all := append(slices.DeleteFunc(out.Rollouts, func(r model.Rollout) bool { return !halted(r) }), going...)
	p.next.Rollouts = all[:min(len(all), maxRollouts)]
	for i, r := range p.next.Rollouts {
		current := max(slices.IndexFunc(r.Stages, func(s model.Stage) bool { return s.Phase != model.Done }), 0)
		from := max(min(current-1, len(r.Stages)-maxStages), 0)
		p.next.Rollouts[i].Stages = r.Stages[from:min(from+maxStages, len(r.Stages))]
	}

	var last time.Duration
	for slot, at := range out.Looks {
		delay := max(time.Until(at), 0)
		if delay == 0 {
			p.Tx.Add(queue.Bulk, state.DeployKey(p.deployment(slot)))
		} else {
			p.Tx.AddWithin(queue.Bulk, state.DeployKey(p.deployment(slot)), delay)
		}
		last = max(last, delay+lookTime)
	}
	if last > 0 {
		p.Tx.AddWithin(queue.Changes, p.Job.Key, last)
	}
	if !out.Wake.IsZero() {
		p.Tx.AddWithin(queue.Changes, p.Job.Key, max(time.Until(out.Wake), 0))
	}
}
