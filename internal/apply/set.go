package apply

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/manifest"
)

// Set is everything that a bundle wants in a cluster.
type Set struct {
	// Objects must have their namespaces. CRDs are those of a chart's crds/ folder.
	Objects, CRDs []manifest.Object
	// Copies are Secrets and ConfigMaps that come from the configuration, and are no part of a release.
	Copies []manifest.Object
	// Spared are the hooks of a bundle that is no chart. Git still has one that was an ordinary object, so it is not pruned.
	Spared []manifest.Object
	Dir    string
	// Helm means that the objects form the Helm release Adoption.Release.
	Helm     bool
	Adoption Adoption
	Policy   Policy
	// Force replaces an object whose immutable fields have changed.
	Force bool
	// CorrectDrift tells a forecast that drift would be repaired.
	CorrectDrift bool
	// AllowUnknownFields lets the server ignore fields that it does not know, as it always does for a chart.
	AllowUnknownFields bool
	// AppliedBefore means that these very objects have been deployed before, so a Job
	// that has deleted itself since is not started again.
	AppliedBefore bool
	// Returning means that this is an earlier version, which leaves alone what a sibling has adopted since.
	Returning bool
	// Unchanged means that the record already holds this set, so that the job only looks it over.
	Unchanged bool
	// Tolerance names the fields and objects that are written only when git changes them.
	Tolerance health.Tolerance
	// Previous holds the objects of the Helm revision that runs. They tell what git has changed or dropped since.
	Previous []manifest.Object
	// ReadPrevious, if set, is asked for Previous once a first install meets objects that Fleet has left.
	ReadPrevious func() ([]manifest.Object, error)
	// FirstInstall describes how the release began. It is set if there are CRDs.
	FirstInstall func() Install
	// PendingSibling, if set, names a sibling that has yet to apply its change, or returns "".
	PendingSibling func(context.Context) (string, error)

	// looked holds the objects as Look has read them.
	looked listing
}

func (s Set) release() *Release {
	if !s.Helm {
		return nil
	}
	return new(s.Adoption.Release)
}

func (s Set) validation() string {
	if s.Helm || s.AllowUnknownFields {
		return metav1.FieldValidationWarn
	}
	return metav1.FieldValidationStrict
}

// Adoption says which existing objects a bundle may take.
type Adoption struct {
	// Release is the name and namespace under which Helm or Fleet would have installed the bundle.
	Release Release
	// AgentNamespace is where the cluster's Fleet agent ran, if not in one of the usual places.
	AgentNamespace string
	// TakeOwnership admits objects that no bundle owns, or whose owner is orphaned.
	TakeOwnership bool
}
