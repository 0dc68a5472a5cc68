package plan

import (
	"context"
	"maps"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// A small plan is stored in one transaction, when the run finishes. A large one would hold up Redis, so
// it is stored in slices: first its parts, then its entries, then its jobs, and last of all its summary.
//
// A cluster's entries are never split. Pruning tells by their generation which siblings have changed together,
// and the plan that follows an interruption would give the remaining ones a later one.

// sliceSteps is the size from which a transaction is stored without waiting for the rest.
const sliceSteps = 600

// endSlice stores the run's writes so far, if they are many. The first slice also stores p.partial, if that is set.
func (p *planning) endSlice(ctx context.Context) error {
	if p.Tx.Len() < sliceSteps {
		return nil
	}
	if p.partial != nil {
		state.PutPlan(&p.Tx, p.name, *p.partial)
		p.partial = nil
	}
	err := p.Job.Write(ctx, &p.Tx)
	p.Tx = queue.Tx{}
	return err
}

// inSlices calls write for each item, and lets a slice end after any of them.
func inSlices[T any](ctx context.Context, p *planning, items []T, write func(T)) error {
	for _, item := range items {
		write(item)
		if err := p.endSlice(ctx); err != nil {
			return err
		}
	}
	return nil
}

// partialSummary is what stands for a plan until its last slice is stored.
func partialSummary(stored state.Head) *model.Plan {
	summary := stored.Plan
	summary.Partial = true
	if summary.Scan != stored.Source.Scan {
		summary.Scan = "" // the entries are of two scans, even if git goes back to the earlier one
	}
	return &summary
}

// changedEntries returns the entries that differ from the stored ones. Those of forgotten deployments are nil.
func changedEntries(stored model.Table[model.Desired], out plan.Output) map[model.Slot]*model.Desired {
	changed := map[model.Slot]*model.Desired{}
	for slot, d := range out.Desired {
		if !d.Equal(stored.At(slot)) {
			changed[slot] = new(d)
		}
	}
	for _, slot := range out.Forgotten {
		changed[slot] = nil
	}
	return changed
}

// storeEntries stores the entries that have changed, cluster by cluster.
func (p *planning) storeEntries(ctx context.Context, changed map[model.Slot]*model.Desired) error {
	byCluster := map[string][]model.Slot{}
	for slot := range changed {
		byCluster[slot.Cluster] = append(byCluster[slot.Cluster], slot)
	}
	return inSlices(ctx, p, slices.Sorted(maps.Keys(byCluster)), func(cluster string) {
		for _, slot := range byCluster[cluster] {
			if d := changed[slot]; d != nil {
				state.PutDesired(&p.Tx, p.deployment(slot), *d)
			} else {
				state.DeleteDeployment(&p.Tx, p.deployment(slot))
			}
		}
	})
}
