package pipeline

import (
	"context"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// planning is a plan job: compare the stored bundles with the configuration and
// with what has been observed, and queue the deployments that have work to do.
type planning struct {
	*task
	name   model.Name
	stored state.Planning
	checks map[model.Name]model.Check
	next   model.Plan
}

func (t *task) plan(ctx context.Context, name model.Name) error {
	if amended, err := t.amend(ctx, name); err != nil {
		return err
	} else if amended {
		return t.finish(ctx)
	}
	return t.planInFull(ctx, name)
}

func (t *task) planInFull(ctx context.Context, name model.Name) error {
	stored, err := t.Store.Planning(ctx, name)
	if err != nil {
		return err
	}
	checks, err := t.Store.Checks(ctx)
	if err != nil {
		return err
	}
	in := t.planInput(name)
	in.Previous, in.Desired, in.Observed, in.Approved, in.SyncAt = stored.Plan, stored.Desired, stored.Observed, stored.Approved, stored.SyncAt
	in.RewoundAt = stored.RewoundAt
	for _, cluster := range in.Namespace.Clusters {
		if check, ok := checks[cluster.Key()]; !ok || check.Endpoint != in.Endpoints[cluster.Name] {
			in.Unchecked = cluster.Name
		}
	}
	p := &planning{task: t, name: name, stored: stored, checks: checks}
	// The last results of the plan before may have come in just ahead of a new commit.
	if stored.Scan != nil && stored.Scan.Commit != stored.Plan.Commit && stored.Plan.ReadyCommit != stored.Plan.Commit && in.Repo != nil && stored.Scan.Spec == in.Repo.SourceHash {
		p.chronicle(&stored.Plan, stored.Deployments)
	}
	p.next = model.Plan{Rules: model.PlanRules, Endpoints: model.Hash(in.Endpoints), ReadyCommit: stored.Plan.ReadyCommit, RevivedAt: stored.Plan.RevivedAt}
	if in.Repo != nil {
		// Bundles read for another branch or other paths must not meet the new targets.
		if stored.Scan == nil || stored.Scan.Spec != in.Repo.SourceHash {
			if stored.Scan == nil && stored.HasScan {
				state.DeleteScan(&t.tx, name) // it is damaged, which a worker that has a copy would not notice
			}
			if stored.Source.Failure == nil && stored.Source.Spec != "" {
				t.tx.Add(queue.Changes, state.FetchKey(name))
			}
			t.tx.AddWithin(queue.Background, t.job.Key, replanBusy)
			return t.finish(ctx)
		}
		in.Commit, in.Scan, in.Charts, in.Confirmed = stored.Scan.Commit, stored.Scan.Scan, stored.Scan.Charts, stored.Source.Confirmed
		p.next.Resolving = resolvingOf(stored.Scan)
		p.next.Commit, p.next.Scan, p.next.Config = in.Commit, stored.Source.Scan, in.Repo.PlanHash
		if p.next.Incomplete = faultOf(stored.Scan) != nil; in.Commit == stored.Plan.Commit {
			p.next.Steps = stored.Plan.Steps
		}
	}

	var out plan.Output
	err = t.guard(func() (err error) {
		out, err = p.make(ctx, in)
		return err
	})
	if stop := t.interrupted(ctx, err); stop != nil {
		return stop
	}
	if err != nil {
		p.next = stored.Plan
		p.next.AtRest = false
		p.conclude(plan.Output{Errors: []string{err.Error()}})
		return t.finish(ctx)
	}
	p.next.Generation, p.next.Unconfirmed = out.Generation, out.Unconfirmed
	p.noteUnchanged(out.Desired)
	p.storeSpecs(out)
	p.storeDesired(out.Desired)
	p.storeNeeds(out.Desired)
	if err := p.revive(ctx, p.queueWork(out.Desired)); err != nil {
		return err
	}
	p.followRollouts(out)
	p.askAround(out)
	if in.Repo == nil && len(out.Desired) == 0 {
		state.DeletePlan(&t.tx, name)
		return t.finish(ctx)
	}
	p.conclude(out)
	return t.finish(ctx)
}

// planInput is what a plan takes from the configuration and the settings.
func (t *task) planInput(name model.Name) plan.Input {
	return plan.Input{
		Now: time.Now(), Repo: t.config.Repo(name), Namespace: t.config.Namespace(name.Namespace),
		Endpoints: t.Clusters.Endpoints(t.config, name.Namespace), Safety: t.Safety, WidenTargets: t.WidenTargets, UnknownPeer: "any",
	}
}

// make reads other GitRepos, and earlier commits, only if the plan turns out to need them.
func (p *planning) make(ctx context.Context, in plan.Input) (out plan.Output, err error) {
	if in.Dependants, err = p.readDependants(ctx, in); err != nil {
		return out, err
	}
	in.Memory, _ = p.Memory.plans.Get(p.name)
	out = plan.Make(in)
	p.Memory.plans.Put(p.name, out.Memory, out.Memory.Size)
	if in.Memory = out.Memory; out.UsesPeers {
		if err := p.readPeers(ctx, &in); err != nil {
			return out, err
		}
		out = plan.Make(in)
	}
	if in.Lost, err = p.retain(ctx, out); len(in.Lost) > 0 && err == nil {
		out = plan.Make(in)
	}
	return out, err
}

func (p *planning) deployment(slot model.Slot) model.Deployment {
	return model.Deployment{Repo: p.name, Slot: slot}
}

func (p *planning) storeSpecs(out plan.Output) {
	missing, earlier := maps.Clone(out.Specs), earlierParts(out)
	for _, hash := range p.stored.Specs {
		_, retained := slices.BinarySearch(earlier, hash)
		if delete(missing, hash); out.Specs[hash] == nil && !retained {
			state.DeleteSpec(&p.tx, p.name, hash)
		}
	}
	for hash, spec := range missing {
		state.PutSpec(&p.tx, p.name, hash, spec)
	}
}

func (p *planning) storeDesired(desired map[model.Slot]model.Desired) {
	damaged := p.stored.Entries != len(p.stored.Desired)
	if damaged {
		state.ResetDesired(&p.tx, p.name)
	}
	for slot, d := range desired {
		if old := p.stored.Desired[slot]; damaged || (d != old && !reflect.DeepEqual(d, old)) {
			state.PutDesired(&p.tx, p.deployment(slot), d)
		}
	}
	for _, slots := range []iter.Seq[model.Slot]{maps.Keys(p.stored.Desired), maps.Keys(p.stored.Observed)} {
		for slot := range slots {
			if _, kept := desired[slot]; !kept {
				state.DeleteDeployment(&p.tx, p.deployment(slot))
			}
		}
	}
	for slot := range p.stored.Approved {
		state.DeleteApproval(&p.tx, p.deployment(slot))
	}
	p.next.Entries = len(desired)
}

func (p *planning) conclude(out plan.Output) {
	p.next.Warnings, p.next.Failure = p.warnings(out.Warnings), nil
	if len(out.Errors) > 0 {
		old, message := p.stored.Plan.Failure, strings.Join(out.Errors, "; ")
		// Plans are made for many reasons, and only a retry counts as another failure.
		if p.next.Failure = old; old == nil || old.Message != message || !time.Now().Before(old.Retry) {
			p.next.Failure = p.failure(old, model.Failed, message)
		}
		p.tx.AddWithin(queue.Background, p.job.Key, time.Until(p.next.Failure.Retry))
	}
	p.chronicle(&p.next, p.stored.Deployments)
	state.PutPlan(&p.tx, p.name, p.next)
}
