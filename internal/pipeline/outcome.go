package pipeline

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// conclude stores the outcome, and decides when the job runs next.
func (d *deploying) conclude(ctx context.Context, err error) error {
	old, now := d.stored.Observed, time.Now()
	var owned *apply.OwnedError
	if errors.As(err, &owned) {
		busy, readErr := d.siblingBusy(ctx, owned.Owner)
		if readErr != nil {
			return readErr
		}
		if busy {
			err, d.next.Health = errSiblingBusy, model.Condition{State: model.Waiting, Message: owned.Error() + ", which may be about to let go of it"}
		}
	}
	if errors.Is(err, errAwaitsGit) {
		d.next.Health = model.Condition{State: model.Waiting, Message: err.Error()}
	}
	d.next.Health.Message = model.Clip(d.redact(d.next.Health.Message))
	if d.next.At = now; d.next.Health.State != old.Health.State || d.next.Generation != old.Generation {
		d.next.HealthSince = now
	}

	if unanswered(err) && d.wrote.Load() && d.session.Record.Unfinished() != "" {
		d.expectLateWrites()
	}
	newer, isNewer := errors.AsType[*apply.NewerError](err)
	if d.wrote.Load() && !isNewer {
		d.next.Known = max(d.next.Known, d.desired.Generation)
	}
	if d.desired.Hold == nil && d.paused() {
		d.Tx.AddWithin(queue.Bulk, d.Job.Key, d.RetryMax) // only the configuration knows of this pause, so the plan would not see it end
	}
	switch unreachable := kube.Unreachable(err); {
	case isNewer:
		d.Log.Warn("the cluster is ahead of Redis; asking git before anything changes", "deployment", d.id.String())
		d.next.Newer, d.next.Digest, d.next.Fingerprint = max(newer.Generation, old.Newer), "", ""
		d.next.Health, d.next.Failure, d.next.Unready = model.Condition{}, nil, nil
	case errors.Is(err, errSiblingBusy), errors.Is(err, errAwaitsGit):
		d.lookAgain()
	case errors.Is(err, errSuperseded):
		d.Tx.Add(queue.Changes, d.Job.Key)
	case unreachable != nil:
		check, readErr := d.Store.Check(ctx, d.id.ClusterName())
		if readErr != nil {
			return readErr
		}
		if check.Failure == nil {
			d.Tx.Add(queue.Background, state.CheckKey(d.id.ClusterName())) // it watches for the cluster's return
		}
		d.fail(model.Unreachable, job.UnreachableMessage(unreachable, model.Later(check.ContactAt, d.client.LastContact())))
	case err != nil:
		d.fail(model.Failed, err.Error())
		d.next.Failure.Cause = causeOf(err)
	default:
		d.succeed()
	}

	state.PutObserved(&d.Tx, d.id, d.next)
	if concernsPlan(old, d.next) || (d.desired.Staging != nil && concernsRollout(old, d.next)) {
		// Results of a rollout are planned for in batches.
		if d.Job.Lane == queue.Changes {
			d.Tx.Add(queue.Changes, state.PlanKey(d.id.Repo))
		} else {
			d.Tx.AddWithin(queue.Changes, state.PlanKey(d.id.Repo), planPause(d.stored))
		}
	}
	return nil
}

// planPause keeps planning to a small share of a rollout's time. It grows with
// a plan's cost, and with the backlog behind which the plan's own jobs would wait.
func planPause(s state.Deployment) time.Duration {
	cost, wait := time.Duration(s.Entries)*40*time.Microsecond, time.Duration(min(s.Entries, s.Backlog))*2*time.Millisecond
	return min(max(cost, wait, 250*time.Millisecond), replanBusy)
}

func causeOf(err error) model.Cause {
	switch {
	case errors.As(err, new(*apierrors.StatusError)):
		return model.CauseRefused
	case errors.As(err, new(manifest.Problem)):
		return model.CauseRender
	}
	return ""
}

func (d *deploying) succeed() {
	if d.next.Health.State == model.Failed {
		d.fail(model.Failed, d.next.Health.Message)
		return
	}
	d.next.Failure = nil
	if d.next.Health.State == model.Progressing || (d.next.Unfinished && d.desired.Staging != nil) {
		d.lookAgain()
	}
}

func (d *deploying) fail(s model.State, message string) {
	if f := d.next.Failure; f != nil && f.State == model.Unreachable && s != f.State {
		d.next.Failure = f.Afresh() // the tries so far said nothing about the change
	}
	d.next.Failure = d.Failure(d.next.Failure, s, d.redact(message))
	d.Tx.AddWithin(queue.Bulk, d.Job.Key, time.Until(d.next.Failure.Retry))
}

// lookAgain polls quickly at first, and more slowly the longer nothing changes.
func (d *deploying) lookAgain() {
	d.Tx.AddWithin(queue.Bulk, d.Job.Key, min(100*time.Millisecond+time.Since(d.next.HealthSince)/4, 5*time.Second))
}

func concernsPlan(old, next model.Observed) bool {
	return old.Generation != next.Generation || old.Digest != next.Digest || old.Health.State != next.Health.State ||
		old.Dropped != next.Dropped || old.Removed != next.Removed || old.Newer != next.Newer || (old.Failure == nil) != (next.Failure == nil)
}
