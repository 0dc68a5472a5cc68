package apply

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

const (
	// OwnerAnnotation holds an object's model.Owner.
	OwnerAnnotation = "pushboat.dev/owner"
	// disowned is the owner of an object that was kept when its bundle let go of it.
	disowned = "none"
	// hashAnnotation holds a hash of the object as it was rendered.
	hashAnnotation = "pushboat.dev/hash"
	// reclaimedAnnotation is written only to give an object a new resourceVersion.
	reclaimedAnnotation = "pushboat.dev/reclaimed"
	// sharerPrefix starts the annotation that each bundle declaring a Namespace leaves on it.
	sharerPrefix = "pushboat.dev/user-"

	helmNameAnnotation      = "meta.helm.sh/release-name"
	helmNamespaceAnnotation = "meta.helm.sh/release-namespace"
	helmManagedLabel        = "app.kubernetes.io/managed-by"

	fleetIDAnnotation = "objectset.rio.cattle.io/id"
	fleetCopyLabel    = "fleet.cattle.io/bundledeployment"
)

func clusterHash(installation string, cluster model.Name) string {
	return model.Hash(installation, cluster.String())[:16]
}

// clusterLabel is on all objects of one Cluster, so that one list per kind finds
// them. The hash is in the key because several Clusters may share a Namespace.
func clusterLabel(installation string, cluster model.Name) string {
	return "pushboat.dev/cluster-" + clusterHash(installation, cluster)
}

func ownerHash(owner model.Owner) string { return model.Hash(owner.String())[:12] }

// markKeys returns the annotations that hold the owner and the hash of an object.
func markKeys(owner model.Owner, ref model.Ref) (ownerKey, hashKey string) {
	if isNamespace(ref) {
		return sharerPrefix + ownerHash(owner), hashAnnotation + "-" + ownerHash(owner)
	}
	return OwnerAnnotation, hashAnnotation
}

// managerOf gives each bundle its own fields in a Namespace, since those are shared.
func managerOf(owner model.Owner, ref model.Ref) string {
	if isNamespace(ref) {
		return fieldManager + "-" + ownerHash(owner)
	}
	return fieldManager
}

// marked reports whether live carries the owner's mark.
func marked(owner model.Owner, live *unstructured.Unstructured) bool {
	if live == nil {
		return false
	}
	key, _ := markKeys(owner, manifest.RefOf(live))
	return live.GetAnnotations()[key] == owner.String()
}

// ownerMark returns an object's OwnerAnnotation: a model.Owner, disowned, or "" if no bundle has had it.
func ownerMark(live *unstructured.Unstructured) string { return live.GetAnnotations()[OwnerAnnotation] }

// isMark reports whether a label or an annotation is one by which Pushboat or Helm tracks objects.
func isMark(key string) bool {
	return strings.HasPrefix(key, "pushboat.dev/") || strings.HasPrefix(key, "meta.helm.sh/") || key == helmManagedLabel
}

func releaseOf(live *unstructured.Unstructured) Release {
	annotations := live.GetAnnotations()
	return Release{Name: annotations[helmNameAnnotation], Namespace: annotations[helmNamespaceAnnotation]}
}

// fleetID is the id that Fleet's agent puts on a bundle's objects.
func fleetID(bundle, agentNamespace string) string {
	const limit = 63
	id := strings.TrimSuffix("default-"+bundle+"-"+agentNamespace, "-")
	if len(id) <= limit {
		return id
	}
	sum, keep := sha256.Sum256([]byte(id)), 57
	if c := id[keep-1]; (c < 'a' || c > 'z') && (c < '0' || c > '9') {
		keep--
	}
	return (id[:keep] + "-" + hex.EncodeToString(sum[:]))[:limit]
}
