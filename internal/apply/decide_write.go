package apply

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// claimant is what the decisions know of the bundle that wants to write.
type claimant struct {
	owner  model.Owner
	plan   Plan
	record *Record
	set    Set
}

// ownership is what an object's marks say about a bundle's right to write it.
type ownership int

const (
	mayNotWrite     ownership = iota
	mayWrite                  // it is absent, the bundle's own, or free to adopt
	sharedNamespace           // any number of bundles may write it
	askOwner                  // it has another bundle's mark: see decideAdoption
)

// decideOwnership says whether a bundle may write an object. The error goes with mayNotWrite.
func decideOwnership(c claimant, o *object) (ownership, error) {
	if o.live == nil {
		return mayWrite, nil
	}
	_, isRecord := o.live.GetLabels()[recordLabel]
	switch {
	case isNamespace(o.ref):
		return sharedNamespace, nil
	case isRecord:
		return mayNotWrite, fmt.Errorf("%s is one of Pushboat's records", o.ref)
	case c.isCurrent(o):
		return mayWrite, nil
	case marked(c.owner, o.live):
		if err := c.plan.MayReplace(o.live.GetAnnotations()); err != nil {
			return mayNotWrite, err
		}
		return mayWrite, nil
	case ownerMark(o.live) == disowned:
		return mayWrite, nil
	case ownerMark(o.live) != "":
		return askOwner, nil
	case c.inherited(o.live), c.set.Adoption.TakeOwnership, c.record.Installed, o.inCRDsFolder:
		return mayWrite, nil
	}
	holder := "Pushboat did not create it"
	if release := releaseOf(o.live); release.Name != "" {
		holder = fmt.Sprintf("belongs to the Helm release %s/%s", release.Namespace, release.Name)
	}
	return mayNotWrite, fmt.Errorf("%s already exists and %s: set helm.takeOwnership in fleet.yaml to adopt it", o.ref, holder)
}

// adoptionVerdict says when a bundle may take what has another bundle's mark.
type adoptionVerdict int

const (
	neverAdopt     adoptionVerdict = iota // the owner's record may be anywhere, so nothing can show that it has let go
	adoptIfDropped                        // the owner's record decides
	adoptNow
)

func decideAdoption(conflict OwnedError, a Adoption) adoptionVerdict {
	switch {
	case conflict.Orphaned && a.TakeOwnership:
		return adoptNow
	case sameCluster(conflict.Owner, conflict.Claimant):
		return adoptIfDropped
	}
	return neverAdopt
}

// decideBorrowing reports whether a bundle uses someone else's object as it is, instead
// of writing it or failing. It takes the result of the ownership check, which may be nil.
func decideBorrowing(c claimant, o *object, refusal error) bool {
	if c.installedByOthers(o) {
		return true
	}
	owned, byBundle := errors.AsType[*OwnedError](refusal)
	bySibling := byBundle && sameCluster(owned.Owner, c.owner) && owned.Owner.Repo == c.owner.Repo
	return (byBundle && o.inCRDsFolder) || (bySibling && c.set.Returning)
}

// Mode says which objects are written.
type Mode int

const (
	// Outdated writes only objects that were last applied from other content,
	// and leaves drift as it is.
	Outdated Mode = iota
	// Differing also writes those that are missing or differ from git.
	Differing
)

// decideWrite reports whether an object that the bundle may write needs writing.
func decideWrite(c claimant, o *object, mode Mode) bool {
	switch {
	case o.borrowed:
		return false
	case mode == Differing:
		return c.differs(o)
	}
	return c.outdated(o)
}

// outdated reports whether the object exists, and was last applied from other content.
func (c claimant) outdated(o *object) bool {
	switch {
	case o.live == nil:
		return false
	case !marked(c.owner, o.live):
		// Another bundle's mark got past the ownership check only if that bundle has let go.
		_, adopting := model.ParseOwner(ownerMark(o.live))
		return adopting || o.inCRDsFolder
	}
	_, hashKey := markKeys(c.owner, o.ref)
	return !c.sameHash(o) && !setByKubectl(o.live, hashKey)
}

// differs reports whether the object is missing, or may not be as git has it.
func (c claimant) differs(o *object) bool {
	if o.live == nil {
		hasRun := c.set.AppliedBefore && o.entry().Transient
		return !hasRun && !c.staysDeleted(o)
	}
	if !c.isCurrent(o) || terminating(o.live) || heldByPredecessor(o.live) {
		return true
	}
	if c.takesOver() {
		return false // an earlier try has adopted it as it was, and an edit is still only drift
	}
	body, _ := c.body(o)
	hasValues := health.Contains(o.live.Object, body.Object) || c.isOnlyRespelt(o, body)
	return !hasValues || hasEditedList(o.live, body)
}

// takesOver reports whether the bundle's first install is that of a release which runs already.
func (c claimant) takesOver() bool {
	if c.set.Helm {
		return !c.record.Installed && c.set.AppliedBefore
	}
	return !c.record.Installed && len(c.set.Previous) > 0
}

// adoptsAsItIs reports whether Helm or Fleet deployed the object from the very content that git has. Only its
// metadata is written then, so that a takeover restarts nothing. Whatever has been edited since is drift.
func (c claimant) adoptsAsItIs(o *object) bool {
	if o.live == nil || ownerMark(o.live) != "" || isNamespace(o.ref) || o.inCRDsFolder || o.copied || !c.inherited(o.live) {
		return false
	}
	if c.set.Helm {
		return c.set.AppliedBefore
	}
	// With no revision to go by, only the fields that the bundle inherits will show what git drops later.
	return heldByPredecessor(o.live) && o.previous != nil && reflect.DeepEqual(withMetadataOf(o.previous, o.want), o.want)
}

// replaceVerdict says whether an object whose immutable fields change may be deleted and made anew.
type replaceVerdict int

const (
	mayNotReplace replaceVerdict = iota
	replaceNeedsForce
	mayReplace
)

// decideReplace also gives the reason for mayNotReplace.
func decideReplace(c claimant, o *object) (replaceVerdict, string) {
	switch {
	case !c.set.Force:
		return replaceNeedsForce, ""
	case isCRD(o.ref):
		return mayNotReplace, "that would delete every object of its kind"
	case ownerMark(o.live) == "" && !c.inherited(o.live):
		return mayNotReplace, "this bundle did not create it"
	}
	if reason := keepReason(c.record.Policy, o.live); reason != "" {
		return mayNotReplace, reason
	}
	return mayReplace, ""
}

// undoVerdict says how the write of one object is undone.
type undoVerdict int

const (
	undoNothing undoVerdict = iota
	undoByDeleting
	undoByRestoring
	cannotUndo // the write replaced the object
)

// decideUndo takes an object as it was before the write, and as it is. Either is nil if absent.
func decideUndo(c claimant, before, live *unstructured.Unstructured) undoVerdict {
	switch {
	case !marked(c.owner, live):
		return undoNothing
	case before == nil && keepReason(c.record.Policy, live) != "":
		return undoNothing
	case before == nil:
		return undoByDeleting
	case before.GetUID() != live.GetUID():
		return cannotUndo
	}
	return undoByRestoring
}

// sameHash reports whether the live object was last applied from what the bundle declares now.
func (c claimant) sameHash(o *object) bool {
	_, hashKey := markKeys(c.owner, o.ref)
	return o.live.GetAnnotations()[hashKey] == o.hash
}

// isCurrent is sameHash for an object that exists and has the bundle's mark.
func (c claimant) isCurrent(o *object) bool { return marked(c.owner, o.live) && c.sameHash(o) }

// inherited reports whether Helm or Fleet marked live as this bundle's. Fleet's ids are
// compared whole, since one bundle's name may be the start of another's.
func (c claimant) inherited(live *unstructured.Unstructured) bool {
	a := c.set.Adoption
	if release := releaseOf(live); release.Name != "" && release == a.Release {
		return true
	}
	if isSecretOrConfigMap(manifest.RefOf(live)) && live.GetLabels()[fleetCopyLabel] == c.owner.Bundle {
		return true
	}
	id := live.GetAnnotations()[fleetIDAnnotation]
	return id != "" && slices.ContainsFunc([]string{"", a.AgentNamespace, "cattle-fleet-system", "cattle-fleet-local-system"},
		func(namespace string) bool { return id == fleetID(c.owner.Bundle, namespace) })
}

// heldElsewhere reports whether live is part of a release, or a Fleet bundle, other than this one.
func (c claimant) heldElsewhere(live *unstructured.Unstructured) bool {
	annotations := live.GetAnnotations()
	tracked := annotations[helmNameAnnotation] != "" || annotations[fleetIDAnnotation] != ""
	return tracked && ownerMark(live) == "" && !c.inherited(live)
}
