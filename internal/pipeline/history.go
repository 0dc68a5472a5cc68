package pipeline

import (
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// chronicle adds to the history what a look at git has shown.
func (f *fetching) chronicle(announced bool) {
	old, name := f.stored.Source, f.repo.Key()
	note := func(at time.Time, step model.Step, message string) {
		state.PutEvent(&f.tx, name, model.Event{Time: at, Commit: f.next.Commit, Step: step, Message: message})
	}
	moved := f.next.Commit != old.Commit
	switch {
	case f.next.Commit == "":
		return
	case moved && announced && f.stored.HookAt.After(old.SeenAt) && f.stored.HookAt.Before(f.job.QueuedAt):
		f.next.SeenAt = f.stored.HookAt
		note(f.next.SeenAt, model.Announced, "")
	case moved && announced:
		f.next.SeenAt = f.job.QueuedAt
		note(f.next.SeenAt, model.Announced, "")
	case moved:
		f.next.SeenAt = f.job.QueuedAt
		note(f.next.SeenAt, model.Polled, "")
	}
	if f.read != nil && (moved || f.stored.Scan == nil || f.stored.Scan.Commit != f.next.Commit) {
		note(time.Now(), model.Fetched, f.subject())
	}
	// The plan reports on a commit that could be read.
	if f.read == nil && f.next.Failure != nil && moved {
		note(time.Now(), model.HasFailed, f.next.Failure.Message)
	}
}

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
			state.PutEvent(&p.tx, p.name, model.Event{Time: time.Now(), Commit: plan.Commit, Step: step, Message: message})
		}
	}
	applied, ready, failure := progressOf(all)
	applied, ready = applied && !plan.Incomplete, ready && !plan.Incomplete && plan.Failure == nil
	if source := p.stored.Source; plan.Incomplete && source.Failure != nil && source.Commit == plan.Commit {
		failure = source.Failure.Message
	} else if plan.Failure != nil {
		failure = plan.Failure.Message
	}
	if applied && !slices.Contains(plan.Steps, model.Applied) {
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
	case ready:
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
	if old.Commit == "" || old.Commit == p.next.Commit || p.next.Commit == "" || p.next.Incomplete || len(desired) == 0 {
		return
	}
	for slot, d := range desired {
		was := p.stored.Desired[slot]
		if d.Generation != was.Generation || d.Behind() != was.Behind() || (d.Behind() && d.Staging.Next != was.Staging.Next) {
			return
		}
	}
	p.next.Steps = append(p.next.Steps, model.Unchanged)
	state.PutEvent(&p.tx, p.name, model.Event{Time: time.Now(), Commit: p.next.Commit, Step: model.Unchanged})
}

// progressOf says whether the planned commit is applied everywhere, and ready, and what its first failure is.
func progressOf(all state.Deployments) (applied, ready bool, failure string) {
	var failed model.Slot
	unapplied, unready, live := 0, 0, 0
	for slot, d := range all.Desired {
		o := all.Observed[slot]
		if d.Action == model.Deploy && !o.Current(d) {
			unapplied++
		}
		c := model.ConditionOf(d, o)
		switch {
		case d.Action == model.Orphan || model.Gone(d, o):
		case c.State == model.Ready:
			live++
		default:
			unready++
		}
		// An error from an earlier generation is not this commit's.
		if c.State == model.Failed && (o.Generation == d.Generation || o.Failure == nil) && !d.Behind() && (failure == "" || slot.Compare(failed) < 0) {
			failed, failure = slot, "bundle "+slot.Bundle+" on cluster "+slot.Cluster+": "+c.Message
		}
	}
	return unapplied == 0 && len(all.Desired) > 0, unready == 0 && live > 0, failure
}
