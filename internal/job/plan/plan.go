// Package plan is the plan job. It reads the planner's input from Redis, and
// stores and queues its output. The planner itself is internal/plan.
package plan

import (
	"context"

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
	clusters     *kube.Pool
	safety       plan.Safety
	widenTargets bool
	memories     *lru.Cache[model.Name, plan.Memory]
}

// New returns a Handler. widenTargets lets overrideTargets reach clusters that the GitRepo does not.
// memoryBytes bounds what it remembers from one plan to the next.
func New(clusters *kube.Pool, safety plan.Safety, widenTargets bool, memoryBytes int64) *Handler {
	return &Handler{clusters: clusters, safety: safety, widenTargets: widenTargets, memories: lru.New[model.Name, plan.Memory](int(memoryBytes))}
}

// planning is one run of the job, for the GitRepo of that name.
type planning struct {
	*job.Run
	handler *Handler
	name    model.Name
	// partial is set from when entries are about to change until the first batch is stored.
	partial *model.Plan
}

// Run plans one GitRepo.
func (h *Handler) Run(ctx context.Context, run *job.Run, name model.Name) error {
	p := &planning{Run: run, handler: h, name: name}
	if err := p.plan(ctx); err != nil {
		return err
	}
	return run.Finish(ctx)
}

// plan lists the job's steps.
func (p *planning) plan(ctx context.Context) error {
	stored, checks, err := p.readState(ctx)
	if err != nil {
		return err
	}
	repo := p.Config.Repo(p.name)
	if repo != nil && !hasScanFor(repo, stored.Fetched) {
		p.awaitScan(stored.Fetched)
		return p.withdrawTrust(ctx, repo, stored)
	}
	in := p.input(stored, checks)
	var made result
	err = p.Guard(func() (err error) {
		made, err = p.make(ctx, in)
		return err
	})
	if stop := p.Interrupted(ctx, err); stop != nil {
		return stop
	}
	if err != nil {
		p.keepOldPlan(stored, checks, err)
		return nil
	}

	changed := changedEntries(stored.Desired, made.Output)
	if err := p.storeChanges(ctx, stored, made.Output, changed); err != nil {
		return err
	}
	work := findWork(stored, made.Desired, p.isConfigured)
	revivedAt, err := p.queueWork(ctx, work, made.Desired, stored.Plan.RevivedAt)
	if err != nil {
		return err
	}
	err = inBatches(ctx, p, nextJobs(p.name, stored.Head, made.Output, work, p.Clock.Now()), func(next job.Next) { p.Schedule(next) })
	if err != nil {
		return err
	}
	if err := p.dropUnused(ctx, stored, made); err != nil {
		return err
	}

	if err := p.startAheadOfSummary(ctx, stored, work); err != nil {
		return err
	}
	if repo != nil && replacesUnreadyCommit(stored.Fetched) {
		// The last results of that commit may have come in just ahead of the new one.
		stored.Plan = p.recordProgress(stored.Plan, stored.Source, stored.Deployments, checks)
	}
	all := stored.With(changed)
	if repo == nil && all.Desired.Len() == 0 {
		state.DeletePlan(&p.Tx, p.name)
		return nil
	}
	summary := p.summarize(stored, in, made, all.Desired.Len(), revivedAt)
	if changesNothing(stored, summary, made.Desired) {
		summary.Steps = append(summary.Steps, model.Unchanged)
		p.recordEvent(summary.Commit, model.Event{Step: model.Unchanged})
	}
	p.storeSummary(summary, stored.Source, all, checks)
	return nil
}

// result is the planner's output, with the hashes of the earlier commits' parts and files that its rollouts still need.
type result struct {
	plan.Output
	earlierParts, earlierFiles []string
}

// make reads what the planner says that it needs, and then runs it.
func (p *planning) make(ctx context.Context, in plan.Input) (made result, err error) {
	in.Memory, _ = p.handler.memories.Get(p.name)
	draft := plan.NewDraft(in)
	reads := draft.Reads()
	extras := plan.Extras{PeersRead: reads.Peers}
	if reads.Peers {
		if extras.Peers, extras.UnknownPeer, err = p.readPeers(ctx, in); err != nil {
			return result{}, err
		}
	}
	if extras.Dependants, err = p.readDependants(ctx, in, reads.Pruning); err != nil {
		return result{}, err
	}
	parts, err := p.readEarlierParts(ctx, reads.Parts)
	if err != nil {
		return result{}, err
	}
	extras.Lost = parts.lost
	out := draft.Make(extras)
	p.handler.memories.Put(p.name, out.Memory, out.Memory.Size)
	earlier := out.EarlierParts()
	return result{Output: out, earlierParts: earlier, earlierFiles: parts.filesOf(earlier)}, nil
}

// awaitScan plans nothing, and has the GitRepo read from git.
func (p *planning) awaitScan(stored state.Fetched) {
	if stored.Scan == nil && stored.HasScan {
		state.DeleteScan(&p.Tx, p.name) // it is damaged, which a worker that has a copy would not notice
	}
	// A fetch that fails has its own retries, and the sweep queues the first one.
	if stored.Source.Failure == nil && stored.Source.SourceHash != "" {
		p.Tx.Add(queue.Changes, state.FetchKey(p.name))
	}
	p.Tx.AddWithin(queue.Background, p.Job.Key, replanBusy)
}

func (p *planning) deployment(slot model.Slot) model.Deployment {
	return model.Deployment{Repo: p.name, Slot: slot}
}

func (p *planning) isConfigured(slot model.Slot) bool {
	return p.Config.Cluster(p.deployment(slot).ClusterName()) != nil
}
