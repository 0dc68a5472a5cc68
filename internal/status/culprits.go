package status

import (
	"slices"
	"sort"

	"github.com/pushboat/pushboat/internal/model"
)

const maxCulprits = 5

// findCulprits counts the clusters, and keeps the worst of the deployments that are not ready.
func (v View) findCulprits(out *Verdict) {
	rank := map[Reason]int{}
	for i, reason := range Reasons() {
		rank[reason] = i
	}
	goesBefore := func(a, b Culprit) bool {
		if a.Reason == b.Reason {
			return sicker(a.ailment, b.ailment)
		}
		return rank[a.Reason] < rank[b.Reason]
	}
	t, unready := v.tally(), map[string]bool{}
	for _, slot := range t.unready {
		unready[slot.Cluster] = true
		c := v.culpritWithAilment(slot)
		at := sort.Search(len(out.Culprits), func(i int) bool { return goesBefore(c, out.Culprits[i]) })
		out.Culprits = slices.Insert(out.Culprits, at, c)
		if len(out.Culprits) > maxCulprits {
			out.Culprits = out.Culprits[:maxCulprits]
			out.MoreCulprits++
		}
	}
	out.Clusters.Total = len(t.clusters)
	out.Clusters.Ready = out.Clusters.Total - len(unready)
}

// ownResults leaves out how an earlier version has fared. Its error stays on show elsewhere, but is not the newest commit's.
func ownResults(d model.Desired, o model.Observed) model.Observed {
	if f := o.Failure; f != nil && f.State == model.Failed {
		triedNewest := o.FailedAt(d) && !d.Behind()
		if !triedNewest {
			o.Failure = nil
		}
	}
	if d.Behind() && d.Hold == nil {
		o.Health = model.Condition{State: model.Ready}
	}
	return o
}

// culpritWithAilment adds to a wait what is wrong with the version that runs meanwhile. That is not the commit's fault, so the reason stays.
func (v View) culpritWithAilment(slot model.Slot) Culprit {
	c := v.culprit(slot)
	if ailment := v.State.Observed.At(slot).Ailment(v.State.Desired.At(slot)); hides(c.State, ailment) {
		c.Message, c.ailment = withAilment(c.Message, ailment), ailment.State
	}
	return c
}

// culprit says why a deployment is not ready on the newest commit.
func (v View) culprit(slot model.Slot) Culprit {
	d := v.State.Desired.At(slot)
	o := ownResults(d, v.State.Observed.At(slot))
	c, _, fromCheck := v.condition(slot, d, o)
	out := Culprit{Bundle: slot.Bundle, Cluster: slot.Cluster, State: c.State, Message: c.Message}
	waitsForDeletion := o.PruneWait.Message != "" && o.PruneWait.Message == c.Message
	switch s := d.Staging; {
	case o.Unconfirmed(d) && !fromCheck, waitsForDeletion, v.isUnderway(c, o):
		out.Reason = Deploying
	case c.State == model.Failed && s != nil && c == s.Note:
		out.Reason = Halted
	case c.State == model.Failed && fromCheck:
		out.Reason = DeployFailed
	case c.State == model.Failed:
		out.Reason = whyFailed(d, o)
	case c.AwaitsWindow():
		out.Reason = AwaitsWindow
	case d.Behind() && c.State == model.Waiting && s.Asks:
		out.Reason = AwaitsApproval
	case waitsForTurn(d, c):
		out.Reason = AwaitsStage
		out.Message = v.withRollout(c.Message, slot.Bundle)
	case c.State == model.Unreachable:
		out.Reason = ClusterUnreachable
		outage := v.Outage(slot)
		out.Since, out.LastContact = outage.Since, outage.LastContact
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
