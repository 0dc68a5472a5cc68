package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
)

// Cause is what the deployments have in common that are shown as one.
type Cause struct {
	State model.State
	// Bundle and Reason are set for a problem of a workload, whose details may differ between clusters. Detail is set otherwise.
	Bundle, Reason string
	Detail         string
}

// Cause says with which other deployments this one is grouped.
func (d Deployment) Cause() Cause {
	if d.Problem.Reason != "" {
		return Cause{State: d.State, Bundle: d.Bundle, Reason: d.Problem.Reason}
	}
	return Cause{State: d.State, Detail: d.Detail}
}

// ProblemCount says on how many clusters a bundle's workloads or hooks have one problem.
type ProblemCount struct {
	Bundle   string      `json:"bundle"`
	State    model.State `json:"state"`
	Reason   string      `json:"reason"`
	Clusters int         `json:"clusters"`
	// Cluster is the first of them, and Message what it shows.
	Cluster string `json:"cluster"`
	Message string `json:"message"`
}

// Headline reads "ImagePullBackOff on 37 clusters".
func (p ProblemCount) Headline() string {
	return fmt.Sprintf("%s on %s", p.Reason, model.Plural(p.Clusters, "cluster"))
}

const maxProblems = 20

// countProblems returns the first few, worst and then most widespread first.
func countProblems(deployments []Deployment) []ProblemCount {
	counts := map[Cause]ProblemCount{}
	for i := range deployments {
		d := &deployments[i]
		if d.Problem.Reason == "" {
			continue
		}
		count, known := counts[d.Cause()]
		if !known {
			count = ProblemCount{Bundle: d.Bundle, State: d.State, Reason: d.Problem.Reason, Cluster: d.Cluster, Message: d.Detail}
		}
		count.Clusters++
		counts[d.Cause()] = count
	}
	states := model.States()
	all := slices.SortedFunc(maps.Values(counts), func(a, b ProblemCount) int {
		return cmp.Or(slices.Index(states, a.State)-slices.Index(states, b.State), b.Clusters-a.Clusters, cmp.Compare(a.Bundle, b.Bundle), cmp.Compare(a.Reason, b.Reason))
	})
	return all[:min(len(all), maxProblems)]
}

// saysMore reports whether d is a better choice than worst for the GitRepo's message: it is worse,
// or waits like it with workloads that are worse off, or is as bad and knows its cause.
func saysMore(d, worst Deployment) bool {
	switch {
	case d.State != worst.State:
		return d.State.Worse(worst.State)
	case d.State.IsWait() && d.ailment != worst.ailment:
		return sicker(d.ailment, worst.ailment)
	}
	return d.Problem.Reason != "" && worst.Problem.Reason == ""
}

// withSpread adds to a deployment's message how many clusters share its problem.
func withSpread(message string, d Deployment, counts []ProblemCount) string {
	for _, count := range counts {
		if count.Clusters > 1 && d.Cause() == (Cause{State: count.State, Bundle: count.Bundle, Reason: count.Reason}) {
			return message + " (" + count.Headline() + ")"
		}
	}
	return message
}
