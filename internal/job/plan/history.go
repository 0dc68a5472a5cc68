package plan

import (
	"slices"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

// maxSteps keeps a commit that fails and recovers again and again from filling the history.
const maxSteps = 12

// replacesUnreadyCommit reports whether a new commit is about to be planned, and the one before was never seen to be ready.
func replacesUnreadyCommit(stored state.Fetched) bool {
	return stored.Scan.Commit != stored.Plan.Commit && stored.Plan.ReadyCommit != stored.Plan.Commit
}

// recordProgress adds to the history how far a summary's commit has got, and returns the summary with that noted.
func (p *planning) recordProgress(summary model.Plan, source model.Source, all state.Deployments, checks map[model.Name]model.Check) model.Plan {
	if summary.Commit == "" || summary.Entries != len(all.Desired) {
		return summary
	}
	view := status.View{Name: p.name, Checks: checks}
	view.State.Source, view.State.Plan = source, summary
	view.State.Desired, view.State.Observed = all.Desired, all.Observed

	events, ready := progress(summary, view.Readiness())
	for _, event := range events {
		summary.Steps = append(summary.Steps, event.Step)
		p.recordEvent(summary.Commit, event)
	}
	if !ready {
		return summary
	}
	firstTime := summary.ReadyCommit != summary.Commit
	if firstTime && source.Commit == summary.Commit && !source.SeenAt.IsZero() {
		p.Metrics.Ready(p.Clock.Since(source.SeenAt))
	}
	summary.ReadyCommit = summary.Commit
	summary.AtRest = len(summary.Rollouts) == 0
	return summary
}

func (p *planning) recordEvent(commit string, event model.Event) {
	event.Time = p.Clock.Now()
	event.Commit = commit
	event.Message = p.Secrets.Text(event.Message)
	state.PutEvent(&p.Tx, p.name, event)
}

// progress decides which events a commit's history still lacks, and whether it counts as ready there.
func progress(summary model.Plan, readiness status.Readiness) (events []model.Event, ready bool) {
	steps := slices.Clone(summary.Steps)
	add := func(step model.Step, message string) {
		repeats := len(steps) > 0 && steps[len(steps)-1] == step
		if len(steps) < maxSteps && !repeats {
			steps = append(steps, step)
			events = append(events, model.Event{Step: step, Message: message})
		}
	}
	if readiness.Applied && !slices.Contains(steps, model.Applied) {
		add(model.Applied, "")
	}
	stop, stopped := stopOf(summary.Rollouts)
	if stopped && slices.Contains(steps, stop.Step) {
		return events, false
	}
	if readiness.Failure != "" {
		add(model.HasFailed, readiness.Failure)
	}
	if stopped {
		add(stop.Step, stop.Message)
	}
	ready = readiness.State == model.Ready && readiness.Failure == "" && !stopped
	if ready {
		add(model.BecameReady, "")
	}
	return events, ready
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

// changesNothing reports whether a plan is the first of a new commit, and asks nothing new of any cluster.
func changesNothing(stored state.Planning, summary model.Plan, desired map[model.Slot]model.Desired) bool {
	newCommit := stored.Plan.Commit != "" && summary.Commit != "" && summary.Commit != stored.Plan.Commit
	if !newCommit || !summary.FullyRead() || len(desired) == 0 {
		return false
	}
	for slot, d := range desired {
		if old := stored.Desired[slot]; d.Generation != old.Generation || d.Next() != old.Next() {
			return false
		}
	}
	return true
}
