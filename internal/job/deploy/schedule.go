package deploy

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// nextJobs decides when the job runs again, and which other jobs its result concerns.
func nextJobs(o outcome, next model.Observed) []job.Next {
	var jobs []job.Next
	self, old := state.DeployKey(o.id), o.stored.Observed
	if o.ending.kind == superseded {
		jobs = append(jobs, job.Next{Lane: queue.Changes, Key: self})
	}
	if o.ending.kind == unreachable {
		jobs = append(jobs, checkAfterOutage(o, next.Failure))
	} else if delays := reasonsToReturn(o, next); len(delays) > 0 {
		jobs = append(jobs, job.Next{Lane: queue.Bulk, Key: self, Within: max(slices.Min(delays), time.Millisecond)})
	}
	if adopter := o.result.work.pruning.obstacle.Adopter; adopter != (model.Owner{}) && next.PruneWait.Message != old.PruneWait.Message {
		// It has been refused the object until now, and may be backing off.
		jobs = append(jobs, job.Next{Lane: queue.Bulk, Key: state.DeployKey(adopter.Deployment)})
	}
	// The plan says what a closed window holds, and has the job run when it opens.
	windowIsNews := next.WindowClosed && o.stored.Desired.Closed == nil
	if concernsPlan(old, next) || windowIsNews || (o.stored.Desired.Staging != nil && concernsRollout(old, next)) {
		jobs = append(jobs, job.Next{Lane: queue.Changes, Key: state.PlanKey(o.id.Repo), Within: planDelay(o)})
	}
	return jobs
}

// reasonsToReturn gives a delay for each thing that the deployment still waits for.
func reasonsToReturn(o outcome, next model.Observed) []time.Duration {
	var delays []time.Duration
	w, desired := o.result.work, o.stored.Desired
	// With drift, each look reads all objects. So it goes on only for a rollout's gate, or while a cause may yet show.
	followsDrifted := next.Unfinished && (desired.Staging != nil || o.now.Sub(next.HealthSince) < briskFor)
	awaitsHealth := o.ending.kind == succeeded && (next.Health.State == model.Progressing || followsDrifted)
	switch {
	case failedNow(o, next):
		delays = append(delays, next.Failure.Retry.Sub(o.now))
	case o.ending.agent != model.Ref{}: // a person has to stop it, which may take days
		delays = append(delays, pollDelay(o.now.Sub(next.HealthSince), o.retryMax))
	case o.ending.kind == waiting:
		delays = append(delays, pollDelay(o.now.Sub(next.HealthSince), briefPoll))
	case awaitsHealth:
		delays = append(delays, healthDelay(o.now, o.now.Sub(next.HealthSince), o.result.timeout()))
	}
	// Behind a hold too, each look reads all objects.
	if w.outgoing != nil && w.outgoing.hasSuspects && next.Outgoing != nil && o.now.Sub(next.Outgoing.Since) < briskFor {
		delays = append(delays, briefPoll)
	}
	if w.outgoingUnread {
		delays = append(delays, o.retryMax)
	}
	if next.PruneWait.Message != "" {
		delays = append(delays, pollDelay(o.now.Sub(next.PruneWait.Since), o.retryMax))
	}
	if w.pruning.lateWrites > 0 {
		delays = append(delays, w.pruning.lateWrites)
	}
	if a := w.assessment; a != nil && a.awaitsSibling {
		delay := time.Second
		if a.unchanged {
			delay += min(o.now.Sub(o.stored.Observed.AppliedAt)/4, 5*time.Minute)
		}
		delays = append(delays, delay)
	}
	if o.paused && desired.Hold == nil {
		delays = append(delays, o.retryMax) // only the configuration knows of this pause, so the plan would not see it end
	}
	return delays
}

// pollDelay is short at first, and grows with the time that nothing has changed.
func pollDelay(waited, limit time.Duration) time.Duration {
	return min(100*time.Millisecond+waited.Abs()/4, limit)
}

const (
	briefPoll = 5 * time.Second
	// briskFor is how long an unready workload is polled briskly. After that, the delay grows from slowPoll to at most slowestPoll.
	briskFor    = time.Minute
	slowPoll    = time.Minute
	slowestPoll = 5 * time.Minute
)

// healthDelay is the time until an unready workload is looked at again. The watch tells when it is ready or has
// failed, so this is for its pods, which are not watched, for its timeout, and for clusters that cannot be watched.
func healthDelay(now time.Time, waited, timeout time.Duration) time.Duration {
	delay := pollDelay(waited, briefPoll)
	if waited > briskFor {
		least := min(max(waited/2, slowPoll), slowestPoll/2)
		delay = model.OnBeat(now, least+rand.N(least)) // what got stuck together is not all polled at once
	}
	if timeout > waited {
		return min(delay, timeout-waited)
	}
	return delay
}

// planDelay is the time until a result is planned for.
func planDelay(o outcome) time.Duration {
	if o.urgent {
		return 0
	}
	return job.PlanDelay(o.stored)
}

// concernsPlan reports whether a result changes something that the planner reads.
func concernsPlan(old, next model.Observed) bool {
	progressed := old.Generation != next.Generation || old.Digest != next.Digest || old.Dropped != next.Dropped || old.Removed != next.Removed
	stateChanged := old.Health.State != next.Health.State || (old.Failure == nil) != (next.Failure == nil) || old.Withheld != next.Withheld
	return progressed || stateChanged || old.Newer != next.Newer || outgoingState(old) != outgoingState(next)
}

// outgoingState decides nothing in a plan, but the plan job passes the GitRepo's new message on.
func outgoingState(o model.Observed) model.State {
	if o.Outgoing == nil {
		return ""
	}
	return o.Outgoing.State
}

// concernsRollout reports whether a result may move a gate, though it leaves the deployment's state alone.
func concernsRollout(old, next model.Observed) bool {
	if old.Unfinished != next.Unfinished || old.Tried != next.Tried || old.AwaitedSibling != next.AwaitedSibling {
		return true
	}
	stillFailing := old.Failure != nil && next.Failure != nil
	return stillFailing && (old.Failure.State != next.Failure.State || next.Failure.Tries == plan.TriesToFail)
}
