package status

import (
	"slices"

	"github.com/pushboat/pushboat/internal/model"
)

// Obstacle is what keeps a planned commit from being ready.
type Obstacle int

// The obstacles.
const (
	NoObstacle Obstacle = iota
	// Unread means that some of the commit's bundles could not be read.
	Unread
	// Unplanned means that the plan has failed.
	Unplanned
	// Unready means that some deployment is not ready, or not yet gone.
	Unready
	// NothingDeployed means that no cluster is to have any bundle.
	NothingDeployed
	// Resolving means that a chart may yet turn out to have a newer version.
	Resolving
	// Unconfirmed means that Redis may hold an old plan and old observations, and git has yet to be asked.
	Unconfirmed
	// Soaking means that its last stage may yet be rolled back.
	Soaking
)

// Readiness is how far the planned commit has got.
type Readiness struct {
	// Condition is the worst that stands in the way, and Obstacle the first in the order above.
	model.Condition
	Obstacle Obstacle
	// Applied means that every cluster has been seen to run it.
	Applied bool
	// Failure is the first error that is this commit's own, if it has one.
	Failure string
}

// Readiness is the one answer to whether the planned commit is ready. The GitRepo's status,
// the commit's verdict and the history all show it, and a rollback returns to a commit that it
// found ready. For each deployment it asks model.ConditionOf.
func (v View) Readiness() Readiness {
	source, plan := v.State.Source, v.State.Plan
	t := v.tally()
	out := Readiness{Condition: model.Condition{State: model.Ready}, Failure: t.failure}
	out.Applied = plan.FullyRead() && plan.Unconfirmed == 0 && v.State.Desired.Len() > 0 && t.unapplied == 0
	note := func(obstacle Obstacle, c model.Condition) {
		out.Condition = out.Or(c)
		if out.Obstacle == NoObstacle && c.State != model.Ready {
			out.Obstacle = obstacle
		}
	}
	if plan.Failure != nil {
		out.Failure = plan.Failure.Message
	}
	if plan.Incomplete {
		c := model.Condition{State: model.Pending, Message: "some bundles of " + model.CommitTitle(plan.Commit) + " have yet to be read"}
		if source.Failure != nil && source.Commit == plan.Commit {
			c = source.Failure.Condition
			out.Failure = c.Message
		}
		note(Unread, c)
	}
	if plan.Failure != nil {
		note(Unplanned, plan.Failure.Condition)
	}
	note(Unready, t.worst)
	if t.counts.Desired == 0 {
		note(NothingDeployed, model.Condition{State: model.Pending, Message: "nothing is deployed: no cluster is to have any bundle"})
	}
	if plan.Resolving != "" {
		note(Resolving, model.Condition{State: model.Pending, Message: "bundle " + plan.Resolving + ": resolving the version of its chart or remote Kustomize resources"})
	}
	if plan.Unconfirmed > 0 {
		note(Unconfirmed, model.Condition{State: model.Pending, Message: "what Redis holds may be old, so this waits until git has been asked"})
	}
	if i := slices.IndexFunc(plan.Rollouts, soaks); i >= 0 {
		note(Soaking, model.Condition{State: model.Progressing, Message: "bundle " + plan.Rollouts[i].Bundle + ": " + plan.Rollouts[i].Message})
	}
	return out
}

// soaks reports whether a rollout may yet be rolled back. A plan that the first release stored lacks Soaks, and has only the phases.
func soaks(r model.Rollout) bool {
	return r.Soaks || slices.ContainsFunc(r.Stages, func(s model.Stage) bool { return s.Phase == model.Soaking })
}
