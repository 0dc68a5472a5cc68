// Package plan is the plan job. It reads the planner's input from Redis, and
// stores and queues its output. The planner itself is internal/plan.
package plan

import (
	"context"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/lru"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// Handler runs plan jobs.
type Handler struct {
	Clusters *kube.Pool
	Safety   plan.Safety
	// WidenTargets lets overrideTargets reach clusters that the GitRepo does not.
	WidenTargets bool

	plans *lru.Cache[model.Name, plan.Memory]
}

// New returns a Handler with an empty cache.
func New(clusters *kube.Pool, safety plan.Safety, widenTargets bool) *Handler {
	return &Handler{Clusters: clusters, Safety: safety, WidenTargets: widenTargets, plans: lru.New[model.Name, plan.Memory](32 << 20)}
}

// planning is a plan job: compare the stored bundles with the configuration and
// with what has been observed, and queue the deployments that have work to do.
type planning struct {
	*job.Run
	handler *Handler
	name    model.Name
	stored  state.Planning
	checks  map[model.Name]model.Check
	next    model.Plan
}

// Run runs the job of one GitRepo.
func (h *Handler) Run(ctx context.Context, t *job.Run, name model.Name) error {
	if amended, err := h.amend(ctx, t, name); err != nil {
		return err
	} else if amended {
		return t.Finish(ctx)
	}
	return h.planInFull(ctx, t, name)
}

func (h *Handler) planInFull(ctx context.Context, t *job.Run, name model.Name) error {
	stored, err := t.Store.Planning(ctx, name)
	if err != nil {
		return err
	}
	checks, err := t.Store.Checks(ctx)
	if err != nil {
		return err
	}
	in := h.planInput(t, name)
	in.Previous, in.Desired, in.Observed, in.Approved, in.SyncAt = stored.Plan, stored.Desired, stored.Observed, stored.Approved, stored.SyncAt
	in.RewoundAt = stored.RewoundAt
	for _, cluster := range in.Namespace.Clusters {
		if check, ok := checks[cluster.Key()]; !ok || check.Endpoint != in.Endpoints[cluster.Name] {
			in.Unchecked = cluster.Name
		}
	}
	p := &planning{Run: t, handler: h, name: name, stored: stored, checks: checks}
	// The last results of the plan before may have come in just ahead of a new commit.
	if stored.Scan != nil && stored.Scan.Commit != stored.Plan.Commit && stored.Plan.ReadyCommit != stored.Plan.Commit && in.Repo != nil && stored.Scan.Spec == in.Repo.SourceHash {
		p.chronicle(&stored.Plan, stored.Deployments)
	}
	p.next = model.Plan{Rules: model.PlanRules, Endpoints: model.Hash(in.Endpoints), ReadyCommit: stored.Plan.ReadyCommit, RevivedAt: stored.Plan.RevivedAt}
	if in.Repo != nil {
		// Bundles read for another branch or other paths must not meet the new targets.
		if stored.Scan == nil || stored.Scan.Spec != in.Repo.SourceHash {
			if stored.Scan == nil && stored.HasScan {
				state.DeleteScan(&t.Tx, name) // it is damaged, which a worker that has a copy would not notice
			}
			if stored.Source.Failure == nil && stored.Source.Spec != "" {
				t.Tx.Add(queue.Changes, state.FetchKey(name))
			}
			t.Tx.AddWithin(queue.Background, t.Job.Key, replanBusy)
			return t.Finish(ctx)
		}
		in.Commit, in.Scan, in.Charts, in.Confirmed = stored.Scan.Commit, stored.Scan.Scan, stored.Scan.Charts, stored.Source.Confirmed
		p.next.Resolving = stored.Scan.Resolving()
		p.next.Commit, p.next.Scan, p.next.Config = in.Commit, stored.Source.Scan, in.Repo.PlanHash
		if p.next.Incomplete = stored.Scan.Fault() != nil; in.Commit == stored.Plan.Commit {
			p.next.Steps = stored.Plan.Steps
		}
	}

	var out plan.Output
	err = t.Guard(func() (err error) {
		out, err = p.make(ctx, in)
		return err
	})
	if stop := t.Interrupted(ctx, err); stop != nil {
		return stop
	}
	if err != nil {
		p.next = stored.Plan
		p.next.AtRest = false
		p.conclude(plan.Output{Errors: []string{err.Error()}})
		return t.Finish(ctx)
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
		state.DeletePlan(&t.Tx, name)
		return t.Finish(ctx)
	}
	p.conclude(out)
	return t.Finish(ctx)
}

// planInput is what a plan takes from the configuration and the settings.
func (h *Handler) planInput(t *job.Run, name model.Name) plan.Input {
	return plan.Input{
		Now: time.Now(), Repo: t.Config.Repo(name), Namespace: t.Config.Namespace(name.Namespace),
		Endpoints: h.Clusters.Endpoints(t.Config, name.Namespace), Safety: h.Safety, WidenTargets: h.WidenTargets, UnknownPeer: "any",
	}
}

// make reads other GitRepos, and earlier commits, only if the plan turns out to need them.
func (p *planning) make(ctx context.Context, in plan.Input) (out plan.Output, err error) {
	if in.Dependants, err = p.readDependants(ctx, in); err != nil {
		return out, err
	}
	in.Memory, _ = p.handler.plans.Get(p.name)
	out = plan.Make(in)
	p.handler.plans.Put(p.name, out.Memory, out.Memory.Size)
	if in.Memory = out.Memory; out.UsesPeers {
		if err := readPeers(ctx, p.Run, &in); err != nil {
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
			state.DeleteSpec(&p.Tx, p.name, hash)
		}
	}
	for hash, spec := range missing {
		state.PutSpec(&p.Tx, p.name, hash, spec)
	}
}

func (p *planning) storeDesired(desired map[model.Slot]model.Desired) {
	damaged := p.stored.Entries != len(p.stored.Desired)
	if damaged {
		state.ResetDesired(&p.Tx, p.name)
	}
	for slot, d := range desired {
		if old := p.stored.Desired[slot]; damaged || (d != old && !reflect.DeepEqual(d, old)) {
			state.PutDesired(&p.Tx, p.deployment(slot), d)
		}
	}
	for _, slots := range []iter.Seq[model.Slot]{maps.Keys(p.stored.Desired), maps.Keys(p.stored.Observed)} {
		for slot := range slots {
			if _, kept := desired[slot]; !kept {
				state.DeleteDeployment(&p.Tx, p.deployment(slot))
			}
		}
	}
	for slot := range p.stored.Approved {
		state.DeleteApproval(&p.Tx, p.deployment(slot))
	}
	p.next.Entries = len(desired)
}

func (p *planning) conclude(out plan.Output) {
	p.next.Warnings, p.next.Failure = p.Warnings(out.Warnings), nil
	if len(out.Errors) > 0 {
		old, message := p.stored.Plan.Failure, strings.Join(out.Errors, "; ")
		// Plans are made for many reasons, and only a retry counts as another failure.
		if p.next.Failure = old; old == nil || old.Message != message || !time.Now().Before(old.Retry) {
			p.next.Failure = p.Failure(old, model.Failed, message)
		}
		p.Tx.AddWithin(queue.Background, p.Job.Key, time.Until(p.next.Failure.Retry))
	}
	p.chronicle(&p.next, p.stored.Deployments)
	state.PutPlan(&p.Tx, p.name, p.next)
}
