package apply

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/manifest"
)

// Install is what a release's history says of its first install.
type Install struct {
	At time.Time
	// CRDs are those of its chart's crds/ folder, if the first revision is still stored.
	CRDs []manifest.Object
}

// installTime is how long before a release's first revision Helm may have created its crds/.
const installTime = 2 * time.Minute

// created reports whether the install made an object of crds/. Helm and Fleet put no
// mark on those, so it goes by who wrote the object, when, and with what content.
func (i Install) created(live *unstructured.Unstructured) bool {
	atInstall := slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		if !isPredecessor(entry) || entry.Time == nil {
			return false
		}
		earlierBy := i.At.Sub(entry.Time.Time)
		return earlierBy >= -time.Second && earlierBy <= installTime
	})
	_, theirs := holdingsOf(live, fieldManager)
	replacedSince := theirs.field("spec").field("versions").holds()
	ref := manifest.RefOf(live)
	otherCopy := slices.ContainsFunc(i.CRDs, func(o manifest.Object) bool {
		if other := manifest.RefOf(o.Unstructured); !other.Is(ref.Group, ref.Kind) || other.Name != ref.Name {
			return false
		}
		want := o.DeepCopy()
		tidy(want, ref)
		delete(want.Object, "metadata")
		return len(health.Tolerance(nil).Fields(ref, live, want, health.Lenient)) > 0
	})
	return atInstall && !replacedSince && !otherCopy
}

// installedByOthers reports whether an object of crds/ exists, has no bundle's mark, and is to be left alone.
func (c claimant) installedByOthers(o *object) bool {
	if !o.inCRDsFolder || o.live == nil || ownerMark(o.live) != "" {
		return false
	}
	takeOwnership := c.set.Adoption.TakeOwnership
	switch {
	case takeOwnership && !c.set.Unchanged:
		return false
	case c.heldElsewhere(o.live):
		return true
	case takeOwnership, isNamespace(o.ref), c.inherited(o.live):
		return false
	}
	install := c.set.FirstInstall()
	if c.record.Installed && len(install.CRDs) == 0 {
		return true // it was not taken for the bundle's own while more could be known
	}
	return !install.created(o.live)
}
