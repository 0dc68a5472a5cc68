package pipeline

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// A commit that updates a few bundles has those planned first, by themselves, so
// that its latency does not grow with the GitRepo. The full plan follows, with
// the first result or after fullPlanWithin.
const (
	maxAmendedBundles     = 20
	maxAmendedDeployments = 2000
	fullPlanWithin        = time.Second
)

// updatedBundles names the bundles in which two scans differ. It returns nil if
// they are many, or the scans differ in anything else.
func updatedBundles(old, next *state.Scan) []string {
	if old == nil || old.Spec != next.Spec || len(old.Bundles) != len(next.Bundles) || len(old.Charts) != len(next.Charts) || faultOf(next) != nil {
		return nil
	}
	updated := map[string]bool{}
	for i := range next.Bundles {
		was, is := &old.Bundles[i], &next.Bundles[i]
		if was.Name != is.Name {
			return nil
		}
		if is.Text == "" || was.Text != is.Text {
			updated[is.Name] = true
		}
	}
	for key, is := range next.Charts {
		if was, had := old.Charts[key]; !had || was.Content != is.Content {
			updated[plan.BundleOf(key)] = true
		}
	}
	if len(updated) > maxAmendedBundles {
		return nil
	}
	return slices.Sorted(maps.Keys(updated))
}

// amend reports whether it has planned the updated bundles, and so done this run's work.
func (t *task) amend(ctx context.Context, name model.Name) (bool, error) {
	repo := t.config.Repo(name)
	stored, err := t.Store.Fetched(ctx, name)
	if err != nil || repo == nil || stored.Scan == nil || stored.Scan.Spec != repo.SourceHash {
		return false, err
	}
	previous, update := stored.Plan, stored.Source.Update
	if !previous.AtRest || len(update.Bundles) == 0 || update.From != previous.Scan || previous.Config != repo.PlanHash || previous.Entries != stored.Entries {
		return false, nil
	}
	in := t.planInput(name)
	if previous.Endpoints != model.Hash(in.Endpoints) || len(update.Bundles)*len(in.Namespace.Clusters) > maxAmendedDeployments {
		return false, nil
	}
	in.Previous, in.Commit, in.Charts, in.Confirmed = previous, stored.Scan.Commit, stored.Scan.Charts, stored.Source.Confirmed
	if err := t.narrow(ctx, &in, stored.Scan.Scan, update.Bundles); err != nil {
		return false, err
	}
	var out plan.Output
	var ok bool
	// A fault is left for the full plan to meet, and to report.
	if t.guard(func() error { out, ok = plan.Amend(in); return nil }) != nil || !ok {
		return false, nil
	}

	p := &planning{task: t, name: name, next: previous}
	p.next.Scan, p.next.Generation, p.next.AtRest = stored.Source.Scan, out.Generation, false
	p.next.Resolving = resolvingOf(stored.Scan)
	if in.Commit != previous.Commit {
		p.next.Commit, p.next.Steps = in.Commit, nil
	}
	for hash, spec := range out.Specs {
		state.PutSpec(&t.tx, name, hash, spec)
	}
	var fresh []model.Slot
	for slot, d := range out.Desired {
		if d != in.Desired[slot] {
			state.PutDesired(&t.tx, p.deployment(slot), d)
			fresh = append(fresh, slot)
		}
	}
	p.start(fresh)
	t.tx.AddWithin(queue.Background, t.job.Key, fullPlanWithin)
	state.PutPlan(&t.tx, name, p.next)
	return true, nil
}

// narrow gives a plan's input the named bundles, and their deployments on every Cluster.
func (t *task) narrow(ctx context.Context, in *plan.Input, all bundle.Scan, names []string) error {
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
