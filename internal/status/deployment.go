package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// Deployment is the status of one bundle on one cluster.
type Deployment struct {
	Bundle  string      `json:"bundle"`
	Cluster string      `json:"cluster"`
	State   model.State `json:"state"`
	// Commit is the newest commit whose bundle the cluster runs.
	Commit string `json:"commit"`
	// OwnVersion is that of the chart, if a HelmOp's target names its own.
	OwnVersion string       `json:"ownVersion,omitempty"`
	Message    string       `json:"message"`
	Action     model.Action `json:"action"`
	Path       string       `json:"path,omitempty"`
	Stage      string       `json:"stage,omitempty"`
	Failures   int          `json:"failures"`
	NextRetry  time.Time    `json:"nextRetry,omitzero"`
	AppliedAt  time.Time    `json:"appliedAt,omitzero"`
	Warnings   []string     `json:"warnings,omitempty"`
	// UnreachableSince and LastContact date its cluster's outage, if it is Unreachable.
	UnreachableSince time.Time `json:"unreachableSince,omitzero"`
	LastContact      time.Time `json:"lastContact,omitzero"`
	// Problem is the cause that Message names, if a workload's pods or events have given one.
	Problem model.Problem `json:"problem,omitzero"`
	// Window is set while a Schedule holds something for it.
	Window model.WindowWait `json:"window,omitzero"`
	// Hook is the hook that is running, if one is.
	Hook *model.Hook `json:"hook,omitempty"`
	// Detail is Message without the words that say which deployment it is, and what its job is doing since when.
	Detail string `json:"-"`
	// meanwhile is the end of Message, if that adds to an error or a hold what the job is doing.
	meanwhile string
	// ailment is the state of its workloads, if they are not healthy. A wait may outrank that in State.
	ailment model.State
}

// Runs is Commit for people.
func (d Deployment) Runs() string {
	if d.OwnVersion != "" {
		return d.Commit + " (chart " + d.OwnVersion + ")"
	}
	return model.Short(d.Commit)
}

// Deployments lists a GitRepo's deployments by bundle and cluster, orphans included. Readers share the list.
func (v View) Deployments() []Deployment { return v.tally().all() }

// lastCheck is the last check of the Cluster that a slot names.
func (v View) lastCheck(slot model.Slot) model.Check {
	return v.Checks[model.Name{Namespace: v.Name.Namespace, Name: slot.Cluster}]
}

// condition is what a deployment shows, with the failure behind it, if any. If its cluster has failed
// a check since the deployment was last seen, it shows that failure, and fromCheck is true.
func (v View) condition(slot model.Slot, d model.Desired, o model.Observed) (c model.Condition, failure *model.Failure, fromCheck bool) {
	c = v.withUnderway(model.ConditionOf(d, o), o)
	check := v.lastCheck(slot)
	if check.Failure != nil && check.At.After(o.At) && check.Failure.State.Worse(c.State) {
		return check.Failure.Condition, check.Failure, true
	}
	return c, check.FailureOf(o), false
}

func (v View) deployment(slot model.Slot, d model.Desired, o model.Observed) Deployment {
	c, failure, _ := v.condition(slot, d, o)
	if failure == nil && c.State == model.Failed {
		failure = v.State.Source.Failure // a bundle that cannot be read is retried by reading git again
	}
	out := Deployment{
		Bundle: slot.Bundle, Cluster: slot.Cluster, State: c.State, Message: c.Message,
		Commit: o.Commit, Action: d.Action, Path: d.Dir, AppliedAt: o.AppliedAt, Warnings: o.Warnings, Problem: c.Problem, Window: c.Window,
	}
	if d.Staging != nil {
		out.Stage = d.Staging.Stage
	}
	if o.Chart.Own {
		out.OwnVersion = o.Chart.Version
	}
	if o.Current(d) && v.State.Plan.Unconfirmed == 0 {
		out.Commit = cmp.Or(v.State.Plan.Commit, o.Commit)
	}
	if failure != nil {
		out.Failures, out.NextRetry = failure.Count, failure.Retry
	}
	if c.State == model.Unreachable {
		outage := v.Outage(slot)
		out.UnreachableSince, out.LastContact = outage.Since, outage.LastContact
	}
	commit := v.State.Plan.Commit
	if d.Behind() && c != d.Staging.Note {
		commit = d.Commit // the condition is that of the earlier version which it runs
	} else if waitsForTurn(d, c) {
		out.Message = v.withRollout(out.Message, slot.Bundle)
	}
	ailment := o.Ailment(d)
	out.ailment = ailment.State
	if hides(c.State, ailment) {
		out.Message, out.Problem = withAilment(out.Message, ailment), ailment.Problem
	}
	out.Detail = out.Message
	if c.State == model.Failed || c.State == model.Unreachable {
		out.Message = fmt.Sprintf("bundle %s on cluster %s at %s: %s", slot.Bundle, slot.Cluster, model.CommitTitle(commit), c.Message)
	}
	if u := v.underway(o); u != nil {
		out.Hook = u.Hook
		switch {
		case v.isUnderway(c, o):
			out.Message = u.String()
		case !u.Between:
			out.meanwhile = "; now " + u.String()
			out.Message += out.meanwhile
		}
	}
	return out
}

// hides reports whether a state says nothing of an ailment. A wait may last for days, and must not hide that a workload breaks meanwhile.
func hides(state model.State, ailment model.Condition) bool {
	return state.IsWait() && ailment.State != ""
}

func withAilment(wait string, ailment model.Condition) string {
	return ailment.Message + "; meanwhile " + wait
}

// sicker reports whether the first of two ailments is the worse. Either may be empty.
func sicker(a, b model.State) bool { return cmp.Or(a, model.Ready).Worse(cmp.Or(b, model.Ready)) }

// waitsForTurn reports whether a deployment's condition is a wait for other clusters of its rollout.
func waitsForTurn(d model.Desired, c model.Condition) bool {
	return d.Behind() && c.State == model.Waiting && c == d.Staging.Note && !d.Staging.Asks && !c.AwaitsWindow()
}

// withRollout adds to a message what the bundle's rollout is waiting for.
func (v View) withRollout(message, bundle string) string {
	if r := v.rollout(bundle); r.Message != "" {
		return message + ": " + r.Message
	}
	return message
}

// rollout returns the bundle's rollout, which is zero unless one is under way.
func (v View) rollout(bundle string) model.Rollout {
	if i := slices.IndexFunc(v.State.Plan.Rollouts, func(r model.Rollout) bool { return r.Bundle == bundle }); i >= 0 {
		return v.State.Plan.Rollouts[i]
	}
	return model.Rollout{}
}
