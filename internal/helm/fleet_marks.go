package helm

import "helm.sh/helm/v3/pkg/release"

// FleetMarks are what Fleet's agent notes in each revision that it makes.
type FleetMarks struct {
	// Bundle is empty for a revision that is not Fleet's.
	Bundle         string
	AgentNamespace string
}

// FleetMarks returns those of the newest revision.
func (r *Release) FleetMarks() FleetMarks { return fleetMarksOf(r.latest()) }

func fleetMarksOf(revision *release.Release) FleetMarks {
	return FleetMarks{Bundle: mark(revision, fleetBundleMark), AgentNamespace: mark(revision, fleetPrefix+"agent-namespace")}
}
