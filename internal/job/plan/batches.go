package plan

import (
	"context"
	"maps"
	"slices"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// A small plan is stored in one transaction, when the run finishes. A large one would hold up Redis, so
// it is stored in batches: first its parts, then its entries, then its jobs, and last of all its summary.
//
// A cluster's entries are never split. Pruning tells by their generation which siblings have changed together,
// and the plan that follows an interruption would give the remaining ones a later one.

// batchSteps is the size from which a transaction is stored without waiting for the rest.
const batchSteps = 600

// endBatch stores the run's writes so far, if they are many. The first batch also stores p.partial, if that is set.
func (p *planning) endBatch(ctx context.Context) error {
	if p.Tx.Len() < batchSteps {
		return nil
	}
	return p.storeBatch(ctx)
}

// slowToSumUp is the number of deployments from which their summary may take as long as a deploy.
const slowToSumUp = 500

// startAheadOfSummary stores what a large GitRepo's plan has so far, so that its jobs need not wait for the summary.
func (p *planning) startAheadOfSummary(ctx context.Context, stored state.Planning, w work) error {
	if len(w.starting) == 0 || stored.Desired.Len() < slowToSumUp {
		return nil
	}
	return p.storeBatch(ctx)
}

func (p *planning) storeBatch(ctx context.Context) error {
	if p.partial != nil {
		state.PutPlan(&p.Tx, p.name, *p.partial)
		p.partial = nil
	}
	err := p.Job.Write(ctx, &p.Tx)
	p.Tx = queue.Tx{}
	return err
}

// inBatches calls write for each item, and lets a batch end after any of them.
func inBatches[T any](ctx context.Context, p *planning, items []T, write func(T)) error {
	for _, item := range items {
		write(item)
		if err := p.endBatch(ctx); err != nil {
			return err
		}
	}
	return nil
}

// partialSummary is what stands for a plan until its last batch is stored. repo is nil if it has vanished.
// Meanwhile the entries are of two plans, even if git or the configuration goes back to the earlier one.
func partialSummary(stored state.Head, repo *config.Repo) *model.Plan {
	summary := stored.Plan
	summary.Partial = true
	if summary.Scan != stored.Source.Scan {
		summary.Scan = ""
	}
	if repo != nil && summary.Config != repo.PlanHash {
		summary.Config = ""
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
	return inBatches(ctx, p, slices.Sorted(maps.Keys(byCluster)), func(cluster string) {
		for _, slot := range byCluster[cluster] {
			if d := changed[slot]; d != nil {
				state.PutDesired(&p.Tx, p.deployment(slot), *d)
			} else {
				state.DeleteDeployment(&p.Tx, p.deployment(slot))
			}
		}
	})
}
