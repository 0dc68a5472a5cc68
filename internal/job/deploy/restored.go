package deploy

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// Redis may be old as well as empty: a restored backup, or a replica that lagged. Its
// plan would move clusters back. This file holds the two guards against that.

// checkRecordIsKnown is the first guard: nothing changes where the cluster holds a generation that the
// plan does not know of. The apply.NewerError has the plan job ask git, and the next plan does know of it.
// It returns the record's generation, and the plan against which objects and Helm revisions are checked likewise.
func checkRecordIsKnown(record *apply.Record, stored state.Deployment, now time.Time) (apply.Plan, int64, error) {
	desired := stored.Desired
	plan := apply.Plan{
		Stamp: apply.Stamp{Generation: desired.Generation, Needs: desired.Needs},
		Known: max(desired.Replaces, stored.Observed.Known),
	}
	generation := generationOf(record, desired, stored.Observed, now)
	switch {
	case desired.Action == model.Deploy && stored.Observed.Unconfirmed(desired):
		// The run that found an object to be newer may have dated the record itself by then.
		return apply.Plan{}, 0, &apply.NewerError{Generation: stored.Observed.Newer}
	case plan.Knows(generation):
		plan.Known = max(plan.Known, generation)
	case isAsPlanned(record, desired):
		// A later change that failed halfway dates the record, but leaves its version. Only the objects can tell.
	default:
		return apply.Plan{}, 0, &apply.NewerError{Generation: generation}
	}
	return plan, generation, nil
}

// isAsPlanned reports whether a record has the entry's version, with nothing left to prune.
func isAsPlanned(record *apply.Record, desired model.Desired) bool {
	return desired.Action == model.Deploy && record.Digest == desired.Digest && record.Leftovers() == 0
}

// generationOf dates the last change of a record. One that is missing, or was written by the
// first release, has no date: if it is not as it was last seen, it is as new as its discovery.
func generationOf(record *apply.Record, desired model.Desired, was model.Observed, now time.Time) int64 {
	missing := !record.Exists() && desired.Action == model.Deploy
	undated := record.Generation == 0 && record.Digest != "" && was.Known == 0
	changed := record.Digest != was.Digest && was.Failure == nil
	switch {
	case missing && was.Recorded, undated && changed:
		return cmp.Or(was.Newer, now.UnixMilli())
	case missing:
		return was.Newer // set if an earlier run has found that it vanished
	}
	return record.Generation
}

// errAwaitsGit is worded for the status.
var errAwaitsGit = errors.New("the plan in Redis may be an old one, so this waits until git has been asked")

// checkGitWasAsked is the second guard. A commit that was reverted before it reached a cluster leaves no
// trace there. So it returns errAwaitsGit unless the run's plan was made from what git has said since a time.
func (d *deploying) checkGitWasAsked(ctx context.Context, since time.Time) error {
	if since.IsZero() || d.Config.Repo(d.id.Repo) == nil || d.stored.Desired.PassesPause {
		return nil
	}
	heads, err := d.Store.Heads(ctx, []model.Name{d.id.Repo})
	if err != nil {
		return err
	}
	source := heads[0].Source
	asked := source.Confirmed >= since.UnixMilli()
	if !asked && source.Failure == nil { // a fetch that fails has its own retries
		d.Tx.Add(queue.Changes, state.FetchKey(d.id.Repo))
	}
	if !asked || heads[0].Plan.Scan != source.Scan {
		return errAwaitsGit
	}
	// The plan that follows from git's answer may have been stored after this run began.
	latest, err := d.Store.Deployment(ctx, d.id)
	switch {
	case err != nil:
		return err
	case latest.Desired.Generation != d.stored.Desired.Generation:
		return errSuperseded
	case source.Confirmed < latest.RewoundAt.UnixMilli():
		return errAwaitsGit
	case latest.Desired.PlannedBefore(latest.RewoundAt):
		d.Tx.Add(queue.Changes, state.PlanKey(d.id.Repo))
		return errAwaitsGit
	}
	return nil
}
