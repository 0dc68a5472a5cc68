package deploy

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/pushboat/pushboat/internal/converge"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/sandbox"
	"github.com/pushboat/pushboat/internal/state"
)

// finish stores a run's result. It returns an error only if nothing could be stored.
func (d *deploying) finish(ctx context.Context, r result, failure error) error {
	if err := d.Interrupted(ctx, failure); err != nil {
		return err
	}
	d.passOn(r)
	if mustWait(ctx, failure) {
		d.putOff(memory.ClaimOf(ctx).RetryDelay())
		return d.Finish(ctx)
	}

	end, err := d.explain(ctx, failure)
	if err != nil {
		return err
	}
	o := outcome{
		id: d.id, stored: d.stored, result: r, ending: end, interruption: d.interruption,
		wrote: d.wrote.Load(), paused: d.paused, untrusted: d.untrusted, closed: d.closed, urgent: d.Job.Lane == queue.Changes && !state.WasQueuedByWatch(d.Job),
		began: d.began, now: d.Clock.Now(), lease: d.handler.Lease, retryMax: d.RetryMax, redact: d.redact,
	}
	if session := d.deployment.Session; session != nil {
		o.record = stateOf(session.Record)
	}
	next := observe(o)
	d.report(o, next)
	state.PutObserved(&d.Tx, d.id, next)
	d.Schedule(nextJobs(o, next)...)
	if d.waits.observed.Underway != nil {
		// The history may have taken the deployment for unready meanwhile, though its result is as before.
		d.Tx.AddWithin(queue.Changes, state.PlanKey(d.id.Repo), planDelay(o))
	}
	return d.Finish(ctx)
}

// mustWait reports whether a failure says nothing about the deployment.
func mustWait(ctx context.Context, failure error) bool {
	if failure != nil && memory.ClaimOf(ctx).Refused() {
		return true
	}
	return errors.Is(failure, errPartLost) || errors.Is(failure, errStillLoading) || errors.Is(failure, sandbox.ErrBusy)
}

// putOff has the job run again, with no result.
func (d *deploying) putOff(delay time.Duration) {
	d.Tx.AddWithin(queue.Bulk, d.Job.Key, delay)
	observed := d.waits.observed
	if state.WasQueuedByWatch(d.Job) && observed.Recheck != nil {
		observed.Recheck = nil // the watch's hint ends with this run, and the next must still read all objects
		state.PutObserved(&d.Tx, d.id, observed)
	}
	dropUnderway(&d.Tx, d.id, observed)
}

// passOn stores what a run has done that concerns more than the deployment's own state.
func (d *deploying) passOn(r result) {
	session := d.deployment.Session
	if session == nil {
		return
	}
	if r.work.action == converge.Deploy && r.work.completed {
		for _, redo := range d.stored.Redos {
			state.DeleteRedo(&d.Tx, d.id, redo)
		}
		// No plan tells a bundle of another GitRepo that its objects have been adopted.
		for _, owner := range session.Yielded() {
			if owner.Repo != d.id.Repo {
				d.Tx.Add(queue.Changes, state.DeployKey(owner.Deployment))
			}
		}
	}
	for _, note := range session.Kept {
		d.Log.Warn("kept an object", "deployment", d.id.String(), "note", note)
		state.NoteKept(&d.Tx, d.id.Repo, fmt.Sprintf("bundle %s on cluster %s: %s", d.id.Bundle, d.id.Cluster, note))
	}
}

// report logs and counts what is news in a run's outcome.
func (d *deploying) report(o outcome, next model.Observed) {
	old := d.stored.Observed
	if !next.AppliedAt.Equal(old.AppliedAt) {
		d.Log.Info("applied", "deployment", d.id.String(), "commit", next.Commit)
	}
	if o.ending.kind == clusterIsNewer {
		d.Log.Warn("the cluster is ahead of Redis; asking git before anything changes", "deployment", d.id.String())
	}
	switch {
	case o.ending.kind == unreachable && !o.ending.newOutage: // the cluster's check has logged it
		d.Metrics.Failure(state.DeployJob)
	case failedNow(o, next):
		d.Report(old.Failure, next.Failure)
	}
}

func (d *deploying) redact(text string) string {
	if text == "" {
		return ""
	}
	return d.Secrets.With(d.secrets.All()).Text(text)
}

// askToReapply follows a result that could not be stored. A write of this run may
// have landed after another worker's, so everything is applied once more.
func (d *deploying) askToReapply(ctx context.Context) {
	if !d.wrote.Load() {
		return
	}
	redo := state.Redo{ID: rand.Text()}
	for _, entry := range d.deployment.Session.Record.Objects {
		redo.Objects = append(redo.Objects, entry.Ref)
	}
	var tx queue.Tx
	state.PutRedo(&tx, d.id, redo)
	tx.Add(queue.Changes, d.Job.Key)
	// A request that was cut off may land later still, which the check would notice.
	tx.AddWithin(queue.Background, state.CheckKey(d.id.ClusterName()), time.Minute)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := d.Queue.Commit(ctx, &tx); err != nil {
		d.Log.Warn("could not ask for a full re-apply; the next check of the cluster stands in for it", "job", d.Job.Key, "error", err)
	}
}
