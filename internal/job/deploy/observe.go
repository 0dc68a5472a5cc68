package deploy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/converge"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
)

// observe returns what is stored about a deployment after a run. What the run did not find out stays as it was.
func observe(o outcome) model.Observed {
	old := o.stored.Observed
	next := carryOver(old, o.stored.Desired)
	next.Takeover = o.takeover(next.Takeover)
	next = o.withWork(next)
	next = o.withRecord(next)
	next.InFlight = o.inFlight()
	next.PruneWait = o.pruneWait()
	next.Seen = o.seen()
	next.WindowClosed = o.closed
	next.AwaitedSibling = o.ending.sibling

	if o.ending.kind == waiting {
		next.Health = model.Condition{State: model.Waiting, Message: o.ending.message}
	}
	next.Health.Message = model.Clip(o.redact(next.Health.Message))
	if next.Unready == nil {
		next.Recheck = nil
	}
	next.At = o.now
	if next.Health.State != old.Health.State || next.Unfinished != old.Unfinished || next.Generation != old.Generation {
		next.HealthSince = o.now
	}
	return o.withEnding(next)
}

// carryOver drops what was only true of an earlier generation. A failure stays, but its backoff starts again.
func carryOver(old model.Observed, desired model.Desired) model.Observed {
	next := old
	next.Underway = nil
	if old.Generation != desired.Generation {
		next.Generation = desired.Generation
		next.Failure, next.Shelved = old.Failure.Afresh(), nil
		next.Digest, next.Removed, next.Leftover = "", false, nil
		next.Health, next.Unready = model.Condition{}, nil
		next.Takeover = model.Takeover{}
	}
	return next
}

func (o outcome) withWork(next model.Observed) model.Observed {
	w, desired := o.result.work, o.stored.Desired
	if w.action != "" {
		next.Outgoing = nil
		next.Withheld = w.assessment != nil && w.assessment.withheld
	}
	switch {
	case o.result.stillUnready != nil:
		a := o.result.stillUnready
		next.Health, next.Unready, next.Recheck = a.overdue(next, o.now), a.unready, a.recheck
	case w.assessment != nil:
		next = o.withAssessment(next, *w.assessment)
	case w.action == converge.Remove:
		next = withoutHealth(next)
		next.Removed = next.Removed || w.completed
	case w.action == converge.Observe, w.action == converge.LetGo:
		next = withoutHealth(next)
		next.Digest, next.Commit = o.record.digest, o.record.commit
		next.Removed = !o.record.exists && desired.Action != model.Deploy
		switch {
		case desired.Hold != nil:
		case o.untrusted:
			next.Health = model.Condition{State: model.Waiting, Message: "a change is held until a commit with a trusted signature has been read"}
		case o.closed && !o.paused: // the plan says which Schedule holds it
		default:
			next.Health = model.Condition{State: model.Paused, Message: "a change is held"}
		}
		if w.outgoing != nil {
			next = o.withOutgoing(next, *w.outgoing)
		} else if w.outgoingUnread {
			next.Outgoing = cmp.Or(o.stored.Observed.Outgoing, &model.Outgoing{})
		}
	}
	next.Leftover = cmp.Or(o.result.leftover, next.Leftover)
	return next
}

func withoutHealth(o model.Observed) model.Observed {
	o.Health, o.Unready, o.Outgoing, o.Fingerprint = model.Condition{}, nil, nil, ""
	return o
}

func (o outcome) withOutgoing(next model.Observed, found outgoing) model.Observed {
	next.Outgoing = &model.Outgoing{Condition: found.health, Since: o.now}
	next.Outgoing.Message = model.Clip(o.redact(found.health.Message))
	if was := o.stored.Observed.Outgoing; was != nil && was.State == found.health.State {
		next.Outgoing.Since = was.Since
	}
	next.ReadAt, next.Fingerprint = o.now, found.fingerprint
	return next
}

func (o outcome) withAssessment(was model.Observed, a assessment) model.Observed {
	next, desired := was, o.stored.Desired
	next.Health, next.Unready, next.Recheck = a.overdue(was, o.now), a.unready, a.recheck
	if next.Health.State != model.Failed && a.failedJobExpired(was) {
		next.Health, next.Unready, next.Recheck = was.Health, was.Unready, was.Recheck
	}
	next.Unfinished = a.drift != "" && next.Health.State == model.Progressing
	if a.drift != "" && next.Health.State != model.Failed {
		next.Health, next.Unready = drifted(a.drift, next.Health), nil
	}
	if a.skipped != nil {
		next.Health, next.Unready = *a.skipped, nil
	} else {
		warnings := a.warnings
		if was.Takeover.Warning != "" {
			warnings = slices.Concat([]string{was.Takeover.Warning}, warnings)
		}
		next.Warnings = job.Abridge(warnings, o.redact, "warnings")
	}

	if was.Digest != desired.Digest {
		next.AppliedAt = o.now
	}
	next.Digest, next.Commit = desired.Digest, desired.Commit
	next.ReadAt, next.Fingerprint, next.Copies = o.now, a.fingerprint, a.copies
	return next
}

// drifted is the condition of a deployment that has drift. That hides a wait for readiness, but not its cause, which the edit may be.
func drifted(drift string, health model.Condition) model.Condition {
	if health.Problem.Reason != "" {
		drift += "; " + health.Message
	}
	return model.Condition{State: model.Drifted, Message: drift, Problem: health.Problem}
}

// overdue returns the worst condition, but turns a wait for readiness into a failure once the timeout has passed.
func (a assessment) overdue(was model.Observed, now time.Time) model.Condition {
	if a.worst.State != model.Progressing || a.timeout <= 0 {
		return a.worst
	}
	waitedTooLong := was.Health.State == model.Progressing && now.Sub(was.HealthSince) > a.timeout
	if waitedTooLong || was.Health.State == model.Failed {
		message := fmt.Sprintf("not ready within %s: %s", a.timeout, a.worst.Message)
		return model.Condition{State: model.Failed, Message: message, Problem: a.worst.Problem}
	}
	return a.worst
}

// failedJobExpired reports whether the deployment failed by a Job that has since deleted itself, which is no success.
func (a assessment) failedJobExpired(was model.Observed) bool {
	if was.Unready == nil || was.Health.State != model.Failed {
		return false
	}
	// A Job that was merely overdue has another message, and may have completed.
	return strings.HasPrefix(was.Health.Message, was.Unready.String()) && slices.Contains(a.expired, *was.Unready)
}

func (o outcome) withRecord(next model.Observed) model.Observed {
	if o.result.recordAccepted {
		next.Newer = 0
	}
	// An apply that goes through has met no object of a change that the plan does not know of.
	if o.result.generationIsKnown || o.result.work.completed {
		next.Known = max(next.Known, o.result.generation)
	}
	if o.wrote && o.ending.kind != clusterIsNewer {
		next.Known = max(next.Known, o.stored.Desired.Generation)
	}
	if r := o.record; r != nil {
		next.RecordRead = true
		next.Recorded = r.exists && !next.Removed
		next.UnfinishedRecord = cmp.Or(o.result.trialVersion, r.unfinished)
		next.Dir, next.Dropped, next.Needs = r.dir, r.dropped, r.needs
		next.RemovalHeld, next.Tried, next.Chart = r.removalHeld, r.tried, r.chart
	}
	return next
}

// seen is what the cluster's watch compares with. Only a run that has read all objects, and succeeded, gives a new one.
func (o outcome) seen() model.Seen {
	switch w := o.result.work; {
	case o.ending.kind != succeeded:
		return model.Seen{}
	case o.result.stillUnready != nil:
		return o.stored.Observed.Seen
	case w.assessment != nil:
		return w.assessment.seen
	case w.outgoing != nil:
		return w.outgoing.seen
	}
	return model.Seen{}
}

// pruneWait keeps its start for as long as the obstacle stays the same.
func (o outcome) pruneWait() model.PruneWait {
	message := o.result.work.pruning.obstacle.Message
	if message == "" {
		return model.PruneWait{}
	}
	message = model.Clip(o.redact(message))
	if was := o.stored.Observed.PruneWait; was.Message == message {
		return was
	}
	return model.PruneWait{Message: message, Since: o.now}
}

// withEnding sets the failure. One that is there stays through a wait, until a success replaces it.
func (o outcome) withEnding(next model.Observed) model.Observed {
	earlier := cmp.Or(next.Shelved, next.Failure)
	next.Shelved = nil
	switch end := o.ending; {
	case end.kind == clusterIsNewer:
		// What was observed belongs to a plan that may be an old one.
		next = withoutHealth(next)
		next.Digest, next.Failure = "", nil
		next.Newer = max(end.generation, o.stored.Observed.Newer)
	case end.kind == unreachable:
		if o.failedWhileOpen(earlier) {
			next.Shelved = deferred(*earlier)
		}
		next.Failure = o.nextFailure(next.Failure, model.Condition{State: model.Unreachable, Message: end.message})
	case end.kind == failed:
		next.Failure = o.nextFailure(next.Failure, model.Condition{State: model.Failed, Message: end.message, Problem: end.problem})
		next.Failure.Cause = end.cause
	case end.kind == succeeded && next.Health.State == model.Failed:
		next.Failure = o.nextFailure(next.Failure, next.Health)
	case end.kind == succeeded && o.holdsChange() && o.failedWhileOpen(earlier):
		// The error stays on show, or a failure at night would look like a mere wait in the morning.
		next.Failure = deferred(*earlier)
	case end.kind == succeeded:
		next.Failure = nil
	}
	return next
}

// holdsChange reports whether a closed window has kept the run from applying something.
func (o outcome) holdsChange() bool {
	w := o.result.work
	return o.closed && (w.action == converge.Observe || (w.assessment != nil && w.assessment.withheld))
}

// failedWhileOpen reports whether f, which may be nil, is that of a try to apply the present change.
func (o outcome) failedWhileOpen(f *model.Failure) bool {
	was := o.stored.Observed
	if f == nil || f.State != model.Failed || f.Tries == 0 || f.Condition == was.Health {
		return false
	}
	return f.Deferred || !was.WindowClosed
}

func deferred(f model.Failure) *model.Failure {
	f.Deferred, f.Retry = true, time.Time{}
	return &f
}

func (o outcome) nextFailure(previous *model.Failure, c model.Condition) *model.Failure {
	if previous != nil && previous.State == model.Unreachable && c.State != model.Unreachable {
		previous = previous.Afresh() // the tries so far said nothing about the change
	}
	c.Message = o.redact(c.Message)
	return previous.Again(c, o.now, o.retryMax)
}

// failedNow tells a failure of this run from an earlier one that stays.
func failedNow(o outcome, next model.Observed) bool {
	return next.Failure != nil && !next.Failure.AwaitsWindow() && o.ending.kind != waiting && o.ending.kind != superseded
}
