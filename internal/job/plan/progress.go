package plan

import (
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

// These keep a commit that fails or waits again and again from filling the history.
// An event that ends a failure or a wait is always recorded, so that neither stays on show.
const (
	maxFailures = 6
	maxWaits    = 10
	maxPartials = 12
)

// journal is what the history says of a commit, with the events that one plan adds.
type journal struct {
	model.Recorded
	steps []model.Step
	added []model.Event
}

// progress decides which events a commit's history still lacks, and whether it counts as ready there.
func progress(summary model.Plan, readiness status.Readiness, standing status.Standing) (j journal, ready bool) {
	j = journal{Recorded: summary.Recorded, steps: slices.Clone(summary.Steps)}
	stop, stopped := stopOf(summary.Rollouts)
	failed := readiness.Failure != "" || stopped
	ready = readiness.State == model.Ready && !failed

	if !ready {
		j.endWait(standing)
		if !failed {
			j.endFailure(standing)
		}
	}
	if readiness.Applied && j.count(model.Applied) == 0 {
		j.add(model.Event{Step: model.Applied})
	}
	if failed {
		j.fail(readiness.Failure, stop, standing)
	}
	switch {
	case j.last() == model.BecameReady: // Once it is live, only a failure is news.
	case ready:
		j.add(model.Event{Step: model.BecameReady})
		j.Recorded = model.Recorded{}
	case !standing.Applying && (failed || len(standing.Waits) > 0):
		j.notePartial(standing)
		j.beginWait(standing)
	}
	return j, ready
}

func (j *journal) add(e model.Event) {
	j.steps = append(j.steps, e.Step)
	j.added = append(j.added, e)
}

func (j *journal) last() model.Step {
	if len(j.steps) == 0 {
		return ""
	}
	return j.steps[len(j.steps)-1]
}

func (j *journal) count(steps ...model.Step) (n int) {
	for _, step := range j.steps {
		if slices.Contains(steps, step) {
			n++
		}
	}
	return n
}

// openFailure returns the steps of a failure that has not ended.
func (j *journal) openFailure() (open []model.Step) {
	for _, step := range j.steps {
		switch step {
		case model.HasFailed, model.HasHalted, model.Reverted:
			open = append(open, step)
		case model.Recovered, model.BecameReady:
			open = nil
		}
	}
	return open
}

// fail records a failure and a rollout's stop, each once until it ends. Either may be missing.
func (j *journal) fail(failure string, stop model.Event, standing status.Standing) {
	if len(standing.Arrivals) > 0 && standing.Arrivals[0].State == model.Failed {
		j.FailedOn = standing.Arrivals[0].Cluster
	}
	open := j.openFailure()
	if slices.Contains(open, stop.Step) || (len(open) == 0 && j.count(model.BecameReady, model.Recovered) >= maxFailures) {
		return
	}
	// One that failed to apply may go on to fail in another way.
	if failure != "" && (!slices.Contains(open, model.HasFailed) || j.last() == model.Applied) {
		j.add(model.Event{Step: model.HasFailed, Message: failure})
	}
	if stop.Step != "" {
		j.add(stop)
	}
}

// endFailure records a recovery. A cluster that has stopped answering, or has yet to be tried again, has shown none.
func (j *journal) endFailure(standing status.Standing) {
	unproven := slices.ContainsFunc(standing.Arrivals, func(a status.Arrival) bool {
		return a.Cluster == j.FailedOn && (a.State == model.Unreachable || a.State == model.Pending)
	})
	if len(j.openFailure()) > 0 && !unproven {
		j.add(model.Event{Step: model.Recovered})
		j.FailedOn = ""
	}
}

func (j *journal) endWait(standing status.Standing) {
	lasts := slices.ContainsFunc(standing.Waits, func(w status.Wait) bool { return w.Wait == j.Wait })
	if j.Wait.Reason != "" && !lasts {
		j.add(model.Event{Step: model.Continued, Reason: j.Wait.Reason, Cluster: j.Wait.Cluster})
		j.Wait = model.Wait{}
	}
}

func (j *journal) beginWait(standing status.Standing) {
	if len(standing.Waits) == 0 || j.count(model.WasHeld, model.BeganWaiting) >= maxWaits {
		return
	}
	w := standing.Waits[0]
	// A wait for a bundle that is becoming healthy, or has failed, is part of that.
	secondary := w.Reason == string(status.AwaitsDependency) && (standing.Settling || len(j.openFailure()) > 0)
	if w.Wait != j.Wait && !secondary {
		j.add(model.Event{Step: w.Step(), Reason: w.Reason, Cluster: w.Cluster, Message: w.Message})
		j.Wait = w.Wait
	}
}

// notePartial records the times of the clusters that have the commit, while others cannot get it.
func (j *journal) notePartial(standing status.Standing) {
	total := len(standing.Arrivals)
	note := func(step model.Step, recorded *int, timeOf func(status.Arrival) time.Time) {
		var n int
		var last time.Time
		for _, a := range standing.Arrivals {
			if at := timeOf(a); !at.IsZero() {
				n++
				last = model.Later(last, at)
			}
		}
		if n == *recorded || n == total || j.count(model.PartlyApplied, model.PartlyReady) >= maxPartials {
			return
		}
		if n < *recorded {
			last = time.Time{} // a cluster has dropped out just now
		}
		j.add(model.Event{Time: last, Step: step, Message: "on " + model.Share(n, total, "cluster")})
		*recorded = n
	}
	if j.count(model.Applied) == 0 {
		note(model.PartlyApplied, &j.AppliedOn, func(a status.Arrival) time.Time { return a.AppliedAt })
	}
	if !standing.Settling {
		note(model.PartlyReady, &j.ReadyOn, func(a status.Arrival) time.Time { return a.ReadyAt })
	}
}

// stopOf returns the event for a rollout that was rolled back, or else for one that is halted.
func stopOf(rollouts []model.Rollout) (stop model.Event, stopped bool) {
	for _, r := range slices.Backward(rollouts) {
		message := "bundle " + r.Bundle + ": " + r.Message
		if slices.ContainsFunc(r.Stages, func(s model.Stage) bool { return s.Phase == model.RolledBack }) {
			return model.Event{Step: model.Reverted, Message: message}, true
		}
		if r.Halted {
			stop, stopped = model.Event{Step: model.HasHalted, Message: message}, true
		}
	}
	return stop, stopped
}
