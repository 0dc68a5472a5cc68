package plan

import (
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

// maxSteps keeps a commit that fails and recovers again and again from filling the history.
const maxSteps = 12

// chronicle adds to the history how far a plan's commit has got, and notes that in the plan.
func (p *planning) chronicle(plan *model.Plan, all state.Deployments) {
	if plan.Commit == "" || plan.Entries != len(all.Desired) {
		return
	}
	note := func(step model.Step, message string) {
		if len(plan.Steps) < maxSteps && (len(plan.Steps) == 0 || plan.Steps[len(plan.Steps)-1] != step) {
			plan.Steps = append(plan.Steps, step)
			state.PutEvent(&p.Tx, p.name, model.Event{Time: p.Clock.Now(), Commit: plan.Commit, Step: step, Message: message})
		}
	}
	// The deployments are copied without what has been derived from them, since the plan has just replaced their entries.
	view := status.View{Name: p.name, Checks: p.checks, State: state.Repo{
		Head: state.Head{Source: p.stored.Source, Plan: *plan}, Deployments: state.Deployments{Desired: all.Desired, Observed: all.Observed},
	}}
	readiness := view.Readiness()
	failure := readiness.Failure
	if readiness.Applied && !slices.Contains(plan.Steps, model.Applied) {
		note(model.Applied, "")
	}
	stopped := stopOf(plan.Rollouts)
	switch {
	case stopped.Step != "" && slices.Contains(plan.Steps, stopped.Step):
	case stopped.Step != "":
		if failure != "" {
			note(model.HasFailed, p.Secrets.Text(failure))
		}
		note(stopped.Step, stopped.Message)
	case failure != "":
		note(model.HasFailed, p.Secrets.Text(failure))
	case readiness.State == model.Ready:
		if source := p.stored.Source; plan.ReadyCommit != plan.Commit && source.Commit == plan.Commit && !source.SeenAt.IsZero() {
			p.Metrics.Ready(time.Since(source.SeenAt))
		}
		plan.ReadyCommit, plan.AtRest = plan.Commit, len(plan.Rollouts) == 0
		note(model.BecameReady, "")
	}
}

// stopOf returns the step and message of a rollout that has stopped, if one has.
func stopOf(rollouts []model.Rollout) (stop model.Event) {
	for _, r := range slices.Backward(rollouts) {
		if slices.ContainsFunc(r.Stages, func(s model.Stage) bool { return s.Phase == model.RolledBack }) {
			return model.Event{Step: model.Reverted, Message: "bundle " + r.Bundle + ": " + r.Message}
		} else if r.Halted {
			stop = model.Event{Step: model.HasHalted, Message: "bundle " + r.Bundle + ": " + r.Message}
		}
	}
	return stop
}

// noteUnchanged adds to the history that a new commit asks for nothing new.
func (p *planning) noteUnchanged(desired map[model.Slot]model.Desired) {
	old := p.stored.Plan
	if old.Commit == "" || old.Commit == p.next.Commit || p.next.Commit == "" || p.next.Incomplete || p.next.Resolving != "" || len(desired) == 0 {
		return
	}
	for slot, d := range desired {
		was := p.stored.Desired[slot]
		if d.Generation != was.Generation || d.Behind() != was.Behind() || (d.Behind() && d.Staging.Next != was.Staging.Next) {
			return
		}
	}
	p.next.Steps = append(p.next.Steps, model.Unchanged)
	state.PutEvent(&p.Tx, p.name, model.Event{Time: p.Clock.Now(), Commit: p.next.Commit, Step: model.Unchanged})
}
