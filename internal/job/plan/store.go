package plan

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// storeChanges stores the entries that have changed, after the parts that they name and the index of what they need.
func (p *planning) storeChanges(ctx context.Context, stored state.Planning, out plan.Output, changed map[model.Slot]*model.Desired) error {
	if len(changed) > 0 {
		p.partial = partialSummary(stored.Head, p.Config.Repo(p.name))
	}
	var missing []string
	for hash := range out.Parts {
		if !stored.Parts.Has(hash) {
			missing = append(missing, hash)
		}
	}
	if err := inBatches(ctx, p, missing, func(hash string) { state.PutPart(&p.Tx, p.name, hash, out.Parts[hash]) }); err != nil {
		return err
	}
	p.putNeeds(out)
	state.DeleteUnreadable(&p.Tx, p.name, stored.Deployments)
	return p.storeEntries(ctx, changed)
}

// putNeeds keeps the index by which other GitRepos find this one as a dependant.
func (p *planning) putNeeds(out plan.Output) {
	for needs := range out.Needs {
		state.PutNeeds(&p.Tx, p.name, needs)
	}
}

// dropUnused deletes the parts and the needs that no entry names any more, and the approvals that the plan has taken in.
func (p *planning) dropUnused(ctx context.Context, stored state.Planning, out result) error {
	retained := sets.New(slices.Concat(out.earlierParts, out.UnwantedParts())...)
	var unused []string
	for hash := range stored.Parts {
		if out.Parts[hash] == nil && !retained.Has(hash) {
			unused = append(unused, hash)
		}
	}
	if err := inBatches(ctx, p, unused, func(hash string) { state.DeletePart(&p.Tx, p.name, hash) }); err != nil {
		return err
	}

	former := sets.New[model.Bundles]()
	for _, slot := range slices.AppendSeq(slices.Clone(out.Forgotten), maps.Keys(out.Desired)) {
		former.Insert(stored.Desired.At(slot).Needs, stored.Observed.At(slot).Needs)
	}
	former = former.Difference(out.Needs).Delete("")
	for needs := range former {
		state.DeleteNeeds(&p.Tx, p.name, needs)
	}
	if len(former) > 0 {
		p.putNeeds(out.Output) // two sets may share a bundle
	}

	return inBatches(ctx, p, slices.Collect(maps.Keys(stored.Approved)), func(slot model.Slot) { state.DeleteApproval(&p.Tx, p.deployment(slot)) })
}

// summarize builds the summary of a plan that has that many entries.
func (p *planning) summarize(stored state.Planning, in plan.Input, made result, entries int, revivedAt time.Time) model.Plan {
	summary := model.Plan{
		Rules:       model.PlanRules,
		Endpoints:   model.Hash(in.Endpoints),
		Entries:     entries,
		Unobserved:  max(entries-stored.Observed.Len(), 0),
		Generation:  made.Generation,
		Unconfirmed: made.Unconfirmed,
		RevivedAt:   revivedAt,
		Rollouts:    abridgeRollouts(made.Rollouts),
		Retained:    made.earlierFiles,
		ReadyCommit: stored.Plan.ReadyCommit,
		Failure:     p.failure(stored.Plan.Failure, made.Errors),
		Warnings:    p.Warnings(made.Warnings),
	}
	if in.Repo == nil {
		return summary
	}
	summary.Commit = in.Commit
	summary.Scan = stored.Source.Scan
	summary.Config = in.Repo.PlanHash
	summary.Resolving = stored.Scan.Resolving()
	summary.AwaitsDownload = made.AwaitsDownload
	summary.Incomplete = stored.Scan.Fault() != nil
	if in.Commit == stored.Plan.Commit {
		summary.Steps, summary.Recorded = stored.Plan.Steps, stored.Plan.Recorded
	}
	return summary
}

// keepOldPlan leaves the entries alone when no plan could be made, and says why.
func (p *planning) keepOldPlan(stored state.Planning, checks map[model.Name]model.Check, err error) {
	summary := stored.Plan
	summary.Warnings = nil
	summary.Failure = p.failure(stored.Plan.Failure, []string{err.Error()})
	p.storeSummary(summary, stored.Source, stored.Deployments, checks)
}

// failure returns nil if there are no errors. Plans are made for many
// reasons, so the same error counts as another failure only once its retry is due.
func (p *planning) failure(old *model.Failure, errors []string) *model.Failure {
	if len(errors) == 0 {
		return nil
	}
	message := strings.Join(errors, "; ")
	if old != nil && old.Message == message && p.Clock.Now().Before(old.Retry) {
		return old
	}
	return p.Failure(old, model.Failed, message)
}

// storeSummary stores a summary with the commit's progress, and queues the retry of its failure.
func (p *planning) storeSummary(summary model.Plan, source model.Source, all state.Deployments, checks map[model.Name]model.Check) {
	if summary.Failure != nil {
		p.Tx.AddWithin(queue.Background, p.Job.Key, summary.Failure.Retry.Sub(p.Clock.Now()))
	}
	state.PutPlan(&p.Tx, p.name, p.recordProgress(summary, source, all, checks))
}

const (
	maxRollouts = 50
	// maxStages bounds a rollout with a partition for each of thousands of clusters.
	maxStages = 30
)

// abridgeRollouts keeps the first few rollouts, halted ones first, and of each the stages around the current one.
func abridgeRollouts(all []model.Rollout) []model.Rollout {
	var halted, going []model.Rollout
	for _, r := range all {
		current := max(slices.IndexFunc(r.Stages, func(s model.Stage) bool { return s.Phase != model.Done }), 0)
		from := max(min(current-1, len(r.Stages)-maxStages), 0)
		r.Stages = r.Stages[from:min(from+maxStages, len(r.Stages))]
		if r.Halted {
			halted = append(halted, r)
		} else {
			going = append(going, r)
		}
	}
	return slices.Concat(halted, going)[:min(len(all), maxRollouts)]
}
