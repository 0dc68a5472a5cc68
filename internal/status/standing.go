package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// Arrival is how far the planned commit has got on one cluster.
type Arrival struct {
	Cluster string `json:"cluster"`
	// State is that of its worst deployment. Bundle and Reason are too, unless it is Ready.
	State  model.State `json:"state"`
	Bundle string      `json:"bundle,omitempty"`
	Reason Reason      `json:"reason,omitempty"`
	// AppliedAt is set once the cluster has all of the commit, and ReadyAt while all of it is ready.
	// They are earlier than the commit if it changed nothing there.
	AppliedAt time.Time `json:"appliedAt,omitzero"`
	ReadyAt   time.Time `json:"readyAt,omitzero"`
}

// Standing is where the planned commit is cluster by cluster, and what it waits for.
type Standing struct {
	// Arrivals are worst first.
	Arrivals []Arrival
	// Waits are those that Pushboat cannot end by working, the one that explains most first.
	Waits []Wait
	// Applying means that a deployment has yet to be tried, and Settling that one has yet to become healthy.
	Applying, Settling bool
}

// Wait is something that a commit waits for.
type Wait struct {
	model.Wait
	Message string
}

// Step is the one that begins the wait.
func (w Wait) Step() model.Step {
	if reason := Reason(w.Reason); reason == Paused || reason == AwaitsApproval {
		return model.WasHeld
	}
	return model.BeganWaiting
}

// Standing looks at every deployment, so it is for a commit that is being asked about or is not ready.
func (v View) Standing() Standing {
	var out Standing
	arrivals, first := v.arrivals(), map[Reason]Culprit{}
	for _, slot := range v.tally().unready {
		c := v.culprit(slot)
		first[c.Reason] = cmp.Or(first[c.Reason], c)
		out.Applying = out.Applying || c.State == model.Pending
		out.Settling = out.Settling || c.State == model.Progressing
		if a := arrivals[slot.Cluster]; c.State.Worse(a.State) {
			a.State, a.Bundle, a.Reason, a.ReadyAt = c.State, c.Bundle, c.Reason, time.Time{}
			arrivals[slot.Cluster] = a
		}
	}
	out.Arrivals = slices.SortedFunc(maps.Values(arrivals), worstArrivalFirst)
	out.Waits = v.waits(first)
	return out
}

// arrivals returns the times of each cluster that has deployments, as if all of those were ready.
func (v View) arrivals() map[string]Arrival {
	arrivals, unapplied := map[string]Arrival{}, map[string]bool{}
	for slot, d := range v.State.Desired.All() {
		o := v.State.Observed.At(slot)
		if d.Action == model.Orphan || model.Gone(d, o) {
			continue
		}
		a := arrivals[slot.Cluster]
		a.Cluster, a.State = slot.Cluster, model.Ready
		a.AppliedAt, a.ReadyAt = model.Later(a.AppliedAt, o.AppliedAt), model.Later(a.ReadyAt, o.HealthSince)
		if unapplied[slot.Cluster] || !o.Current(d) {
			unapplied[slot.Cluster] = true
			a.AppliedAt = time.Time{}
		}
		arrivals[slot.Cluster] = a
	}
	return arrivals
}

// worstArrivalFirst orders clusters by their state, and those that are ready from the last to the first.
func worstArrivalFirst(a, b Arrival) int {
	switch {
	case a.State.Worse(b.State):
		return -1
	case b.State.Worse(a.State):
		return 1
	}
	return cmp.Or(b.ReadyAt.Compare(a.ReadyAt), cmp.Compare(a.Cluster, b.Cluster))
}

// waits words the waits, given the first culprit for each reason.
func (v View) waits(first map[Reason]Culprit) (waits []Wait) {
	add := func(reason Reason, cluster, message string) {
		waits = append(waits, Wait{model.Wait{Reason: string(reason), Cluster: cluster}, message})
	}
	if c, ok := first[Paused]; ok {
		switch what := model.WhatIsPaused(c.Message); what {
		case model.ClusterIsPaused:
			add(Paused, c.Cluster, "Cluster "+c.Cluster+" is paused")
		case model.BundleIsPaused:
			add(Paused, "", "bundle "+c.Bundle+" is paused in its fleet.yaml")
		case model.GitRepoIsPaused, model.HelmOpIsPaused:
			add(Paused, "", what)
		}
	}
	if c, ok := first[AwaitsApproval]; ok {
		add(AwaitsApproval, "", "bundle "+c.Bundle+": "+c.Message)
	}
	if offline := v.Offline(); offline != nil {
		add(ClusterUnreachable, "", offlineText(*offline))
	}
	for _, r := range v.State.Plan.Rollouts {
		if slices.ContainsFunc(r.Stages, func(s model.Stage) bool { return s.Phase == model.Soaking }) {
			add(AwaitsStage, "", "bundle "+r.Bundle+": "+r.Message)
			break
		}
	}
	if c, ok := first[AwaitsWindow]; ok {
		add(AwaitsWindow, "", "cluster "+c.Cluster+" is "+c.Message)
	}
	if c, ok := first[AwaitsDependency]; ok {
		add(AwaitsDependency, "", "bundle "+c.Bundle+": "+c.Message)
	}
	return waits
}

func offlineText(o Offline) string {
	longest := o.Clusters[0]
	text := "cluster " + longest.Name + " is unreachable" + sinceText(longest.UnreachableSince)
	if others := o.Count() - 1; others > 0 {
		text += ", along with " + model.Plural(others, "other")
	}
	return text
}

// sinceText starts with a space, and is empty if the time is not known.
func sinceText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return " since " + t.UTC().Format(time.RFC3339)
}
