package apply

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// pruneFacts is what the decisions know of a bundle that prunes, and of the others on its Cluster.
type pruneFacts struct {
	Pruning
	owner           model.Owner
	record          *Record
	recordNamespace string
	// records are the Cluster's readable records, and unreadable names the others.
	records    []*Record
	unreadable []string
	// possibleAdopters are the records of the bundles that may yet adopt something.
	possibleAdopters []*Record
	// leaving holds the keys of the marks that other bundles are about to take off Namespaces, in a forecast.
	leaving map[model.Ref][]string
}

// pruneVerdict is what becomes of a dropped object that exists.
type pruneVerdict int

const (
	postpone          pruneVerdict = iota // it stays on the record, for another bundle or until pruning is allowed
	forget                                // it is another's by now, or wanted after all
	leaveToSharer                         // it loses the mark, as another bundle has it too
	keepUnmarked                          // it has no mark to lose
	keepAndDisown                         // it loses the mark
	deleteUnlessInUse                     // other objects may go with it: see inUse
	deleteNow
)

// decidePrune says what becomes of a dropped object, with the reason to report if it is kept.
func decidePrune(f pruneFacts, live *unstructured.Unstructured) (pruneVerdict, string) {
	ref := manifest.RefOf(live) // the record's entry may have a namespace that the object has not
	_, wantedByOther := adopterAmong(f.possibleAdopters, wanting(ref))
	// Another bundle shares a Namespace, and may only borrow a CRD, so it would never come to adopt one.
	shareable := isNamespace(ref) || isCRD(ref)
	switch {
	case f.record.Wants(ref):
		return forget, ""
	case !shareable && ownerMark(live) == "":
		return keepUnmarked, "it does not carry this bundle's mark"
	case !shareable && ownerMark(live) == disowned: // by a run that ended before it saved the record
		return keepUnmarked, ""
	case !marked(f.owner, live):
		return forget, ""
	case f.OnlyForget && shareable && wantedByOther:
		return leaveToSharer, ""
	case f.OnlyForget, wantedByOther && !shareable:
		return postpone, ""
	case f.KeepAll:
		return keepAndDisown, "keepResources is set"
	case terminating(live):
		return deleteNow, ""
	}
	if reason := keepReason(f.record.Policy, live); reason != "" {
		return keepAndDisown, reason
	}
	if shareable || ref.Is("", "PersistentVolume") {
		return deleteUnlessInUse, ""
	}
	return deleteNow, ""
}

// keepReason says why an object must outlive its place in git, or returns "".
func keepReason(policy Policy, live *unstructured.Unstructured) string {
	const optIn = "the annotation " + manifest.PruneAnnotation + `: "true"`
	ref, annotations := manifest.RefOf(live), live.GetAnnotations()
	optedIn := annotations[manifest.PruneAnnotation] == "true"
	switch {
	case annotations[manifest.PruneAnnotation] == "false":
		return "it has the annotation " + manifest.PruneAnnotation + `: "false"`
	case isCRD(ref) && optedIn: // before the resource policy, which rendering adds to CRDs
		return ""
	case isCRD(ref) && !policy.DeleteCRDs:
		return "a CRD is deleted only with deleteCRDResources or " + optIn
	case annotations[manifest.ResourcePolicyAnnotation] == "keep":
		return "it has the annotation " + manifest.ResourcePolicyAnnotation + ": keep"
	case optedIn:
		return ""
	case isNamespace(ref) && !policy.DeleteNamespaces:
		return "a Namespace is deleted only with deleteNamespace or " + optIn
	case isClaim(ref):
		return "a PersistentVolumeClaim is deleted only with " + optIn
	}
	return ""
}

// decideInUse says why marks and records keep a Namespace or a CRD in use, given what this
// pruning has spared so far. If it returns "", an object that is in no record may still need it.
func decideInUse(f pruneFacts, live *unstructured.Unstructured, spared []model.Ref) string {
	ref := manifest.RefOf(live)
	switch {
	case isNamespace(ref) && f.hasOtherSharers(live):
		return "another bundle declares it"
	case isNamespace(ref) && ref.Name == f.recordNamespace:
		return "it holds Pushboat's records"
	case len(f.unreadable) > 0:
		return fmt.Sprintf("the record %s/%s cannot be read, and its bundle may need it", f.recordNamespace, f.unreadable[0])
	}
	staying := append(f.listed(), spared...)
	if i := slices.IndexFunc(staying, goesWith(live)); i >= 0 {
		return staying[i].String() + " needs it"
	}
	return ""
}

// goesWith matches the objects that are deleted along with a Namespace or a CRD.
func goesWith(live *unstructured.Unstructured) func(model.Ref) bool {
	ref := manifest.RefOf(live)
	if isNamespace(ref) {
		return func(r model.Ref) bool { return r.Namespace == ref.Name }
	}
	crd, _ := manifest.Object{Unstructured: live}.AsCRD()
	return func(r model.Ref) bool { return r.Is(crd.Group, crd.Kind) || r.ID() == ref.ID() }
}

// hasOtherSharers reports whether another bundle has a mark on a Namespace, and is to leave it there.
func (f pruneFacts) hasOtherSharers(namespace *unstructured.Unstructured) bool {
	leaving := f.leaving[manifest.RefOf(namespace).ID()]
	for key, mark := range namespace.GetAnnotations() {
		if strings.HasPrefix(key, sharerPrefix) && mark != f.owner.String() && !slices.Contains(leaving, key) {
			return true
		}
	}
	return false
}

// listed returns what any bundle wants, and what other bundles have yet to prune.
func (f pruneFacts) listed() (refs []model.Ref) {
	for _, r := range f.records {
		entries := r.Objects
		if r.Owner != f.record.Owner {
			entries = slices.Concat(r.Objects, r.Dropped)
		}
		for _, e := range entries {
			refs = append(refs, e.Ref)
		}
	}
	return refs
}

// keptEarlier returns what any bundle's earlier prunings left in place. It may be gone by now.
func (f pruneFacts) keptEarlier() []model.Ref {
	refs := slices.Clone(f.record.Kept)
	for _, r := range f.records {
		if r.Owner != f.record.Owner {
			refs = append(refs, r.Kept...)
		}
	}
	return refs
}

// isStillKept is false once a kept object is gone, or is listed in a record again.
func isStillKept(by model.Owner, live *unstructured.Unstructured) bool {
	if live == nil || terminating(live) {
		return false
	}
	// The records of other Clusters are not read, so an object adopted there stays among the kept.
	owner, owned := model.ParseOwner(ownerMark(live))
	return !owned || !sameCluster(owner, by)
}

// describeUnlisted names an object that must stay though none of the Cluster's records need list it:
// one that a bundle has kept, or that another Cluster or installation deploys. Otherwise it returns "".
func (f pruneFacts) describeUnlisted(live *unstructured.Unstructured) string {
	mark := ownerMark(live)
	owner, owned := model.ParseOwner(mark)
	switch {
	case terminating(live), len(live.GetOwnerReferences()) > 0: // controllers copy marks to what they own
		return ""
	case mark == disowned:
		return manifest.RefOf(live).String()
	case !owned, sameCluster(owner, f.owner), slices.Contains(f.record.Formerly, mark):
		return ""
	}
	return "an object of " + owner.DescribeTo(f.owner)
}

// claimNeedsNamespace reports whether a PersistentVolumeClaim keeps its Namespace from being deleted.
func claimNeedsNamespace(claim metav1.ObjectMeta) bool {
	return claim.DeletionTimestamp == nil && claim.Annotations[manifest.PruneAnnotation] != "true"
}

// claimNeedsVolume reports whether the claim that is bound to a volume stays. claim is nil if it is absent.
func (f pruneFacts) claimNeedsVolume(claim *unstructured.Unstructured, spared []model.Ref) bool {
	if claim == nil || terminating(claim) {
		return false
	}
	// Claims are pruned before volumes, so only a forecast still finds one that this pruning deletes.
	ref := manifest.RefOf(claim)
	pruned := f.record.dropped(ref) && marked(f.owner, claim) && !slices.Contains(spared, ref)
	return !pruned
}
