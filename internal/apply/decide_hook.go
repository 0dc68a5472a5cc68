package apply

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// hookVerdict is what becomes of the object that has a hook's name, before or after the hook runs.
type hookVerdict int

const (
	refuseHook       hookVerdict = iota // it is not the hook's to delete, so the hook fails
	leaveHook                           // it stays, without a word
	hookIsGoing                         // it is being deleted already
	keepHook                            // it stays, and stands in for the hook
	keepHookIfFree                      // likewise, but the hook fails if another bundle holds or wants it
	deleteHookIfFree                    // it is deleted, unless another bundle holds or wants it
)

// deletableAsHook is false for the kinds whose deletion takes other objects along.
func deletableAsHook(ref model.Ref) bool { return !isNamespace(ref) && !isCRD(ref) }

// decideHookDeletion also gives the reason for which the object is refused or kept.
func decideHookDeletion(c claimant, live *unstructured.Unstructured) (hookVerdict, string) {
	ref, annotations := manifest.RefOf(live), live.GetAnnotations()
	reason := keepReason(c.record.Policy, live)
	// As in Helm, a resource policy does not keep a hook from running again.
	kept := reason != "" && (isOrdinary(live) || annotations[manifest.PruneAnnotation] == "false")
	// The record may have forgotten an object that has become a hook. Controllers copy marks to what they own.
	forgotten := !c.record.Wants(ref) && len(live.GetOwnerReferences()) == 0
	becomesHook := marked(c.owner, live) && (c.record.dropped(ref) || forgotten)
	switch {
	case terminating(live):
		return hookIsGoing, ""
	case isClaim(ref) && reason != "":
		return leaveHook, ""
	case kept && ownerMark(live) == disowned: // it was kept when it became a hook
		return keepHook, reason
	case annotations[manifest.HookAnnotation] == "" && !becomesHook:
		return refuseHook, "already exists and is not a hook, so it is not replaced"
	case ownerMark(live) == disowned:
		return refuseHook, "was kept when its bundle let go of it, so it is not replaced: delete it to let the hook run"
	case c.heldElsewhere(live) && !c.set.Adoption.TakeOwnership:
		return refuseHook, "belongs to another Helm release or Fleet bundle, so it is not replaced"
	case kept:
		return keepHookIfFree, reason
	}
	return deleteHookIfFree, ""
}

// holdsAgainstHook reports whether the bundle whose mark is on an object keeps another's hook from replacing it.
// An ordinary object is free once its bundle has dropped it, and a hook once its bundle has no release.
func holdsAgainstHook(owner *Record, live *unstructured.Unstructured) bool {
	ref := manifest.RefOf(live)
	switch {
	case isOrdinary(live) && owner.dropped(ref):
		return false
	case isOrdinary(live) && !owner.Installed: // the record may have been lost
		return true
	}
	return owner.Release != nil || owner.Wants(ref)
}

// isOrdinary reports whether a bundle wrote the object as an ordinary one. It may
// look like a hook even so: the output of `helm template` keeps the annotation.
func isOrdinary(live *unstructured.Unstructured) bool {
	return ownerMark(live) != "" && live.GetAnnotations()[runAnnotation] == ""
}
