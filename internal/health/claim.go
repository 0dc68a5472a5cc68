package health

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// selectedNode is put on a claim by the scheduler, once a pod needs its volume.
const selectedNode = "volume.kubernetes.io/selected-node"

// MayAwaitConsumer reports whether an object is a PersistentVolumeClaim that could be unbound
// only because no pod uses it yet. The claim does not say so itself: see Rules.WithClaimFacts.
func MayAwaitConsumer(live *unstructured.Unstructured) bool {
	if kindOf(live) != "PersistentVolumeClaim" || live.GetDeletionTimestamp() != nil {
		return false
	}
	bindsNow := text(live, "spec", "volumeName") != "" || live.GetAnnotations()[selectedNode] != ""
	return text(live, "status", "phase") == string(corev1.ClaimPending) && !bindsNow
}

// ClaimFacts are what the cluster tells of such a claim.
type ClaimFacts struct {
	// Classes are all the cluster's StorageClasses.
	Classes []unstructured.Unstructured
	// ClassesUnknown means that they may not be listed. Events about the namespace's claims then stand in.
	ClassesUnknown bool
	Events         []unstructured.Unstructured
	// PendingPods are those of the claim's namespace.
	PendingPods []unstructured.Unstructured
}

// ofUnboundClaim judges a claim for which MayAwaitConsumer holds. It is ready if its class binds it for the first pod, and there is none.
func ofUnboundClaim(claim *unstructured.Unstructured, facts ClaimFacts) model.Condition {
	for _, pod := range facts.PendingPods {
		for _, volume := range manifest.MapsAt(pod.Object, "spec", "volumes") {
			if nested(volume, "persistentVolumeClaim", "claimName") == claim.GetName() {
				return progressing(fmt.Sprintf("is not bound, and the Pod %s waits for it", pod.GetName()))
			}
		}
	}
	if facts.ClassesUnknown {
		saysSo := func(event unstructured.Unstructured) bool {
			return text(&event, "reason") == "WaitForFirstConsumer" && text(&event, "involvedObject", "uid") == string(claim.GetUID())
		}
		if slices.ContainsFunc(facts.Events, saysSo) {
			return ready
		}
		return Of(claim, nil)
	}
	name, class := classOf(claim, facts.Classes)
	switch {
	case class == nil && name != "":
		return progressing(fmt.Sprintf("is not bound, and there is no StorageClass %s", name))
	case class != nil && text(class, "volumeBindingMode") == string(storagev1.VolumeBindingWaitForFirstConsumer):
		return ready
	}
	return Of(claim, nil)
}

// classOf returns the class that a claim names. One that leaves the field out gets the newest default class.
func classOf(claim *unstructured.Unstructured, classes []unstructured.Unstructured) (name string, class *unstructured.Unstructured) {
	name, named, _ := unstructured.NestedString(claim.Object, "spec", "storageClassName")
	name = cmp.Or(claim.GetAnnotations()[corev1.BetaStorageClassAnnotation], name)
	for i := range classes {
		c := &classes[i]
		switch {
		case c.GetName() == name:
			return name, c
		case named || name != "" || !isDefaultClass(c):
		case class == nil || c.GetCreationTimestamp().After(class.GetCreationTimestamp().Time):
			class = c
		}
	}
	return name, class
}

func isDefaultClass(class *unstructured.Unstructured) bool {
	annotations := class.GetAnnotations()
	return annotations["storageclass.kubernetes.io/is-default-class"] == "true" || annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
}
