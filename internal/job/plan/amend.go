package plan

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// A commit that updates a few bundles has those planned first, by themselves, so
// that its latency does not grow with the GitRepo. The full plan follows, with
// the first result or after fullPlanWithin.
const (
	maxAmendedDeployments = 2000
	fullPlanWithin        = time.Second
)

// amend reports whether it has planned the updated bundles, and so done this run's work.
func (p *planning) amend(ctx context.Context) (bool, error) {
	stored, err := p.Store.Fetched(ctx, p.name)
	if err != nil {
		return false, err
	}
	repo := p.Config.Repo(p.name)
	if repo == nil || !hasScanFor(repo, stored) || !onlyBundlesChanged(repo, stored.Head) {
		return false, nil
	}
	in := p.baseInput(stored)
	updated := stored.Source.Update.Bundles
	if stored.Plan.Endpoints != model.Hash(in.Endpoints) || len(updated)*len(in.Namespace.Clusters) > maxAmendedDeployments {
		return false, nil
	}
	for _, name := range updated {
		if b := stored.Scan.Find(name); b != nil {
			in.Scan.Bundles = append(in.Scan.Bundles, *b)
		}
	}
	if in.Desired, in.Observed, err = p.readDeployments(ctx, updated, in.Namespace.Clusters); err != nil {
		return false, err
	}

	var out plan.Output
	var plain bool
	err = p.Guard(func() error {
		out, plain = plan.Amend(in)
		return nil
	})
	if err != nil || !plain {
		return false, nil // the full plan will meet the same panic, and report it
	}
	p.storeAmendment(stored, in.Desired, out)
	return true, nil
}

// onlyBundlesChanged reports whether the stored plan is whole and left everything ready, and only the bundles in Source.Update have changed since.
func onlyBundlesChanged(repo *config.Repo, stored state.Head) bool {
	previous, update := stored.Plan, stored.Source.Update
	followsPlan := len(update.Bundles) > 0 && update.From == previous.Scan
	whole := previous.Entries == stored.Entries
	return previous.AtRest && whole && followsPlan && previous.Config == repo.PlanHash
}

// readDeployments reads the deployments of some bundles on every one of the Clusters.
func (p *planning) readDeployments(ctx context.Context, bundles []string, clusters []*config.Cluster) (map[model.Slot]model.Desired, map[model.Slot]model.Observed, error) {
	var ids []model.Deployment
	for _, name := range bundles {
		for _, cluster := range clusters {
			ids = append(ids, p.deployment(model.Slot{Cluster: cluster.Name, Bundle: name}))
		}
	}
	stored, err := p.Store.Deployments(ctx, ids...)
	desired, observed := map[model.Slot]model.Desired{}, map[model.Slot]model.Observed{}
	for i, s := range stored {
		if s.Planned {
			desired[ids[i].Slot] = s.Desired
		}
		if s.Seen {
			observed[ids[i].Slot] = s.Observed
		}
	}
	return desired, observed, err
}

// storeAmendment stores and starts the entries that have changed, and queues the full plan.
func (p *planning) storeAmendment(stored state.Fetched, old map[model.Slot]model.Desired, out plan.Output) {
	for hash, part := range out.Parts {
		state.PutPart(&p.Tx, p.name, hash, part)
	}
	var changed []model.Slot
	for slot, d := range out.Desired {
		if d != old[slot] {
			state.PutDesired(&p.Tx, p.deployment(slot), d)
			changed = append(changed, slot)
		}
	}
	revivedAt := p.start(changed, stored.Plan.RevivedAt)
	p.Tx.AddWithin(queue.Background, p.Job.Key, fullPlanWithin)

	summary := stored.Plan
	summary.Commit = stored.Scan.Commit
	summary.Scan = stored.Source.Scan
	summary.Generation = out.Generation
	summary.Resolving = stored.Scan.Resolving()
	summary.AtRest = false
	summary.RevivedAt = revivedAt
	if summary.Commit != stored.Plan.Commit {
		summary.Steps, summary.Recorded = nil, model.Recorded{}
	}
	state.PutPlan(&p.Tx, p.name, summary)
}
