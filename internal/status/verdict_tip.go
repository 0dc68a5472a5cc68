package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
)

const maxCulprits = 5

// judgeTip answers for the commit that is being deployed.
func (v View) judgeTip(out *Verdict, repo *config.Repo, past career) {
	source, plan := v.State.Source, v.State.Plan
	behind, readiness := v.behind(repo), v.Readiness()
	if behind == "" {
		v.findCulprits(out)
		out.ChangedNothing = past.unchanged
	}
	// A poll that fails after the commit was read in full says nothing about it.
	unread := source.Failure != nil && source.Spec == repo.SourceHash && (behind != "" || plan.Incomplete)
	switch {
	case unread && source.Failure.State == model.Unreachable && (behind != "" || !plan.Incomplete):
		out.say(Pending, GitUnreachable, "The git server does not answer: %s", source.Failure.Message)
	case unread && source.Failure.State == model.Unreachable && past.last.Step == model.HasFailed:
		out.say(Failed, Unreadable, "Failed to read or render: %s", past.last.Message)
	case unread:
		out.say(Failed, Unreadable, "Failed to read or render: %s", source.Failure.Message)
	case behind != "":
		out.say(Pending, Deploying, "Seen, and %s", behind)
	case readiness.Obstacle == Unplanned && strings.HasPrefix(plan.Failure.Message, model.NoClusterMatches):
		out.say(Failed, NoCluster, "%s%s", strings.ToUpper(plan.Failure.Message[:1]), plan.Failure.Message[1:])
	case readiness.Obstacle == Unplanned:
		out.say(Failed, DeployFailed, "Cannot be planned: %s", plan.Failure.Message)
	case readiness.Obstacle == Unready && len(out.Culprits) > 0:
		out.blame()
	case readiness.Obstacle == NothingDeployed:
		out.say(Skipped, NoCluster, "No cluster matches: none is to have any bundle of this commit")
	case readiness.Obstacle == Soaking:
		out.say(Pending, AwaitsStage, "%s: %s", headlines[AwaitsStage], readiness.Message)
	case readiness.Obstacle != NoObstacle:
		out.say(Pending, Deploying, "%s: %s", headlines[Deploying], readiness.Message)
	case out.ChangedNothing:
		out.say(Succeeded, Unchanged, "Changed nothing: %s", out.Clusters)
	default:
		out.say(Succeeded, Live, "Live on %d of %s", out.Clusters.Ready, model.Plural(out.Clusters.Total, "cluster"))
	}
	if out.ChangedNothing && out.Outcome != Succeeded {
		out.Message = "Changed nothing, and the GitRepo is still not ready. " + out.Message
	}
}

// findCulprits counts the clusters, and keeps the worst of the deployments that are not ready.
func (v View) findCulprits(out *Verdict) {
	rank := map[Reason]int{}
	for i, reason := range Reasons() {
		rank[reason] = i
	}
	ready := map[string]bool{}
	for _, d := range v.Deployments() {
		if d.Action == model.Orphan {
			continue
		}
		fine := d.State == model.Ready
		if was, known := ready[d.Cluster]; was || !known {
			ready[d.Cluster] = fine
		}
		if fine {
			continue
		}
		c := v.culprit(model.Slot{Cluster: d.Cluster, Bundle: d.Bundle})
		at, _ := slices.BinarySearchFunc(out.Culprits, rank[c.Reason]+1, func(c Culprit, after int) int { return rank[c.Reason] - after })
		if out.Culprits = slices.Insert(out.Culprits, at, c); len(out.Culprits) > maxCulprits {
			out.Culprits, out.MoreCulprits = out.Culprits[:maxCulprits], out.MoreCulprits+1
		}
	}
	for _, fine := range ready {
		if out.Clusters.Total++; fine {
			out.Clusters.Ready++
		}
	}
}

// ownResults leaves out how an earlier version has fared. Its error stays on show elsewhere, but is not the newest commit's.
func ownResults(d model.Desired, o model.Observed) model.Observed {
	if f := o.Failure; f != nil && f.State == model.Failed && (o.Generation != d.Generation || f.Tries == 0 || d.Behind()) {
		o.Failure = nil
	}
	if d.Behind() && d.Hold == nil {
		o.Health = model.Condition{State: model.Ready}
	}
	return o
}

// culprit says why a deployment is not ready on the newest commit.
func (v View) culprit(slot model.Slot) Culprit {
	d := v.State.Desired[slot]
	o := ownResults(d, v.State.Observed[slot])
	c, failure, checked := v.condition(slot, d, o)
	out := Culprit{Bundle: slot.Bundle, Cluster: slot.Cluster, State: c.State, Message: c.Message}
	switch s := d.Staging; {
	case o.Unconfirmed(d) && !checked, o.PruneWait.Message != "" && o.PruneWait.Message == c.Message:
		out.Reason = Deploying
	case c.State == model.Failed && s != nil && c == s.Note:
		out.Reason = Halted
	case c.State == model.Failed && checked:
		out.Reason = DeployFailed
	case c.State == model.Failed:
		out.Reason = whyFailed(d, o)
	case d.Behind() && c.State == model.Waiting && s.Asks:
		out.Reason = AwaitsApproval
	case d.Behind() && c.State == model.Waiting && c == s.Note:
		if out.Reason = AwaitsStage; v.rollout(slot.Bundle).Message != "" {
			out.Message += ": " + v.rollout(slot.Bundle).Message
		}
	case c.State == model.Unreachable:
		out.Reason = ClusterUnreachable
		if failure != nil {
			out.Since = slices.MaxFunc([]time.Time{failure.Since, v.lastCheck(slot).ContactAt}, time.Time.Compare)
		}
	default:
		out.Reason = whyPending(d, c.State)
	}
	return out
}

func whyFailed(d model.Desired, o model.Observed) Reason {
	switch {
	case d.Hold != nil && d.Hold.State == model.Failed:
		return Unreadable
	case o.Applied(d) && o.Health.State == model.Failed:
		return Unhealthy
	case o.Failure != nil && o.Failure.Cause == model.CauseRender:
		return Unreadable
	case o.Failure != nil && o.Failure.Cause == model.CauseRefused:
		return Refused
	}
	return DeployFailed
}

func whyPending(d model.Desired, state model.State) Reason {
	switch {
	case state == model.Drifted:
		return Drifted
	case state == model.Paused:
		return Paused
	case state == model.Progressing:
		return Progressing
	case state != model.Waiting:
		return Deploying
	case d.Action == model.Remove && d.Hold != nil:
		return AwaitsApproval
	case d.Action != model.Deploy && d.Hold != nil:
		return Deploying
	}
	return AwaitsDependency
}

var headlines = map[Reason]string{
	Unreadable:       "Failed to read or render",
	Refused:          "Refused by the API server",
	Unhealthy:        "Applied, but unhealthy",
	DeployFailed:     "Failed to deploy",
	Halted:           "The rollout has halted",
	Drifted:          "Applied, but changed in the cluster since",
	AwaitsApproval:   "Waiting for approval",
	Paused:           "Paused",
	Progressing:      "Applied, but not healthy yet",
	Deploying:        "Deploying",
	AwaitsDependency: "Waiting for a dependency",
	AwaitsStage:      "Waiting for a stage",
}

// blame speaks for the worst culprit.
func (out *Verdict) blame() {
	c, outcome := out.Culprits[0], Pending
	if c.State == model.Failed {
		outcome = Failed
	}
	what := fmt.Sprintf("%s: bundle %s on cluster %s", headlines[c.Reason], c.Bundle, c.Cluster)
	if c.Reason == ClusterUnreachable {
		if what = "Cluster " + c.Cluster + " is unreachable"; !c.Since.IsZero() {
			what += " since " + c.Since.UTC().Format(time.RFC3339)
		}
	}
	out.say(outcome, c.Reason, "%s: %s", what, c.Message)
}
