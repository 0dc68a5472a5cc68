package plan

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/job"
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
func (h *Handler) amend(ctx context.Context, t *job.Run, name model.Name) (bool, error) {
	repo := t.Config.Repo(name)
	stored, err := t.Store.Fetched(ctx, name)
	if err != nil || repo == nil || stored.Scan == nil || stored.Scan.Spec != repo.SourceHash {
		return false, err
	}
	previous, update := stored.Plan, stored.Source.Update
	if !previous.AtRest || len(update.Bundles) == 0 || update.From != previous.Scan || previous.Config != repo.PlanHash || previous.Entries != stored.Entries {
		return false, nil
	}
	in := h.planInput(t, name)
	if previous.Endpoints != model.Hash(in.Endpoints) || len(update.Bundles)*len(in.Namespace.Clusters) > maxAmendedDeployments {
		return false, nil
	}
	in.Previous, in.Commit, in.Charts, in.Confirmed = previous, stored.Scan.Commit, stored.Scan.Charts, stored.Source.Confirmed
	if err := h.narrow(ctx, t, &in, stored.Scan.Scan, update.Bundles); err != nil {
		return false, err
	}
	var out plan.Output
	var ok bool
	// A fault is left for the full plan to meet, and to report.
	if t.Guard(func() error { out, ok = plan.Amend(in); return nil }) != nil || !ok {
		return false, nil
	}

	p := &planning{Run: t, handler: h, name: name, next: previous}
	p.next.Scan, p.next.Generation, p.next.AtRest = stored.Source.Scan, out.Generation, false
	p.next.Resolving = stored.Scan.Resolving()
	if in.Commit != previous.Commit {
		p.next.Commit, p.next.Steps = in.Commit, nil
	}
	for hash, spec := range out.Specs {
		state.PutSpec(&t.Tx, name, hash, spec)
	}
	var fresh []model.Slot
	for slot, d := range out.Desired {
		if d != in.Desired[slot] {
			state.PutDesired(&t.Tx, p.deployment(slot), d)
			fresh = append(fresh, slot)
		}
	}
	p.start(fresh)
	t.Tx.AddWithin(queue.Background, t.Job.Key, fullPlanWithin)
	state.PutPlan(&t.Tx, name, p.next)
	return true, nil
}

// narrow gives a plan's input the named bundles, and their deployments on every Cluster.
func (h *Handler) narrow(ctx context.Context, t *job.Run, in *plan.Input, all bundle.Scan, names []string) error {
	var ids []model.Deployment
	for _, name := range names {
		if b := all.Find(name); b != nil {
			in.Scan.Bundles = append(in.Scan.Bundles, *b)
		}
		for _, cluster := range in.Namespace.Clusters {
			ids = append(ids, model.Deployment{Repo: in.Repo.Key(), Slot: model.Slot{Cluster: cluster.Name, Bundle: name}})
		}
	}
	stored, err := t.Store.Deployments(ctx, ids...)
	in.Desired, in.Observed = map[model.Slot]model.Desired{}, map[model.Slot]model.Observed{}
	for i, s := range stored {
		if s.Planned {
			in.Desired[ids[i].Slot] = s.Desired
		}
		if s.Seen {
			in.Observed[ids[i].Slot] = s.Observed
		}
	}
	return err
}
