package pipeline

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

// Redis may be old as well as empty: a restored backup, or a replica that lagged. Its plan
// would then move clusters back. So a job changes nothing where it finds the trace of a
// generation that its plan does not know of. It reports that, the plan has git asked, and
// the entry that the plan makes afterwards does know of it.

// checkRecordIsKnown returns an apply.NewerError if the record is ahead of the plan, and
// otherwise has the session check objects and Helm revisions likewise.
func (d *deploying) checkRecordIsKnown() error {
	record := d.session.Record
	plan := apply.Plan{
		Stamp: apply.Stamp{Generation: d.desired.Generation, Needs: d.desired.Needs},
		Known: max(d.desired.Replaces, d.next.Known),
	}
	generation := generationOf(record, d.desired, d.stored.Observed, time.Now())
	asPlanned := d.desired.Action == model.Deploy && record.Digest == d.desired.Digest && record.Leftovers() == 0
	if !asPlanned && !plan.Knows(generation) {
		return &apply.NewerError{Generation: generation}
	}
	d.next.Known, d.next.Newer = max(d.next.Known, generation), 0
	plan.Known = max(plan.Known, generation)
	d.session.Plan = plan
	return nil
}

// generationOf dates the last change of a record. One that is missing, or was written by the
// first release, has no date: if it is not as it was last seen, it is as new as its discovery.
func generationOf(record *apply.Record, desired model.Desired, was model.Observed, now time.Time) int64 {
	vanished := !record.Exists() && was.Recorded && desired.Action == model.Deploy
	changedUndated := record.Generation == 0 && record.Digest != "" && record.Digest != was.Digest && was.Known == 0 && was.Failure == nil
	switch {
	case vanished, changedUndated:
		return cmp.Or(was.Newer, now.UnixMilli())
	case !record.Exists() && desired.Action == model.Deploy:
		return was.Newer // it vanished, as an earlier run has found
	}
	return record.Generation
}

// A commit that was reverted before it reached a cluster leaves no trace there. So once Redis
// is known to have gone back, no change is made until git has been asked. A worker that has just
// started cannot know, and takes the same care over what cannot be undone: deleting.

// errAwaitsGit is worded for the status.
var errAwaitsGit = errors.New("the plan in Redis may be an old one, so this waits until git has been asked")

// checkConfirmedSince returns errAwaitsGit unless the job's entry was planned from what git has said since a time.
func (d *deploying) checkConfirmedSince(ctx context.Context, since time.Time) error {
	if since.IsZero() || d.Config.Repo(d.id.Repo) == nil || d.desired.PassesPause {
		return nil
	}
	heads, err := d.Store.Heads(ctx, []model.Name{d.id.Repo})
	if err != nil {
		return err
	}
	source := heads[0].Source
	if source.Confirmed < since.UnixMilli() && source.Failure == nil { // a fetch that fails has its own retries
		d.Tx.Add(queue.Changes, state.FetchKey(d.id.Repo))
	}
	if source.Confirmed < since.UnixMilli() || heads[0].Plan.Scan != source.Scan {
		return errAwaitsGit
	}
	// The entry is read again, as that plan may have been stored after the job began.
	now, err := d.Store.Deployment(ctx, d.id)
	switch {
	case err != nil:
		return err
	case now.Desired.Generation != d.desired.Generation:
		return errSuperseded
	case source.Confirmed < now.RewoundAt.UnixMilli():
		return errAwaitsGit
	case now.Desired.StagedBefore(now.RewoundAt):
		d.Tx.Add(queue.Changes, state.PlanKey(d.id.Repo))
		return errAwaitsGit
	}
	return nil
}
