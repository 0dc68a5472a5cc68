package apply

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

const (
	// OwnerAnnotation holds an object's model.Owner.
	OwnerAnnotation = "pushboat.dev/owner"
	// released is the owner of an object that was kept when its bundle let go of it.
	released = "none"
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

func isNamespace(ref model.Ref) bool { return ref.Is("", "Namespace") }
func isCRD(ref model.Ref) bool       { return ref.Is("apiextensions.k8s.io", "CustomResourceDefinition") }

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

// otherSharers reports whether another bundle has a mark on a Namespace, under a key that is not among except.
func otherSharers(owner model.Owner, namespace *unstructured.Unstructured, except []string) bool {
	for key, value := range namespace.GetAnnotations() {
		if strings.HasPrefix(key, sharerPrefix) && value != owner.String() && !slices.Contains(except, key) {
			return true
		}
	}
	return false
}

// OwnedError means that something a bundle wants belongs to another.
type OwnedError struct {
	What string
	// Owner has it, and Claimant wants it.
	Owner, Claimant model.Owner
	// Orphaned means that the owner's GitRepo or Cluster is no longer configured.
	Orphaned bool
}

func (e *OwnedError) Error() string {
	message := e.What + " belongs to " + e.Owner.DescribeTo(e.Claimant)
	if e.Orphaned && e.Owner.SameTenant(e.Claimant) {
		message += ", which is no longer configured: set helm.takeOwnership in fleet.yaml to take it over"
	}
	return message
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

// Yields returns nil if the owner named by mark has let go of what, as judged
// by wants on its record, and an OwnedError or a RenamedError if it has not.
func (s *Session) Yields(ctx context.Context, a Adoption, what, mark string, wants func(*Record) bool) error {
	other, ok := model.ParseOwner(mark)
	if !ok || other == s.Owner {
		return nil
	}
	if err := s.checkRenamed(ctx, other); err != nil || s.IsOwner(mark) {
		return err
	}
	refusal := &OwnedError{What: what, Owner: other, Claimant: s.Owner, Orphaned: s.orphaned(other)}
	switch {
	case refusal.Orphaned && a.TakeOwnership:
	case other.Installation != s.Owner.Installation || other.ClusterName() != s.Owner.ClusterName():
		return refusal // its record may be anywhere
	default:
		record, err := s.recordOf(ctx, other, wants)
		if err != nil {
			return err
		}
		if wants(record) {
			return refusal
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.yielded == nil {
		s.yielded = map[model.Owner]bool{}
	}
	s.yielded[other] = true
	return nil
}

// Yielded lists the owners that have let this bundle have something.
func (s *Session) Yielded() []model.Owner { return slices.Collect(maps.Keys(s.yielded)) }

func (s *Session) orphaned(owner model.Owner) bool {
	return s.Orphaned != nil && owner.Installation == s.Owner.Installation && s.Orphaned(owner.Deployment)
}

// recordOf reads another bundle's record. A copy that refuses may be reused;
// one that yields may be out of date, and would let an object be stolen.
func (s *Session) recordOf(ctx context.Context, other model.Owner, wants func(*Record) bool) (*Record, error) {
	s.mu.Lock()
	record := s.others[other]
	s.mu.Unlock()
	if record != nil && wants(record) {
		return record, nil
	}
	record, err := readRecord(ctx, s.Client, other)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.others == nil {
		s.others = map[model.Owner]*Record{}
	}
	s.others[other] = record
	return record, nil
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

// inherited reports whether Helm or Fleet marked live as this bundle's. Ids are
// compared whole: what follows a bundle's name may be the rest of another's.
func (s *Session) inherited(a Adoption, live *unstructured.Unstructured) bool {
	if release := releaseOf(live); release.Name != "" && release == a.Release {
		return true
	}
	if ref := manifest.RefOf(live); (ref.Is("", "Secret") || ref.Is("", "ConfigMap")) && live.GetLabels()[fleetCopyLabel] == s.Owner.Bundle {
		return true
	}
	id := live.GetAnnotations()[fleetIDAnnotation]
	return id != "" && slices.ContainsFunc([]string{"", a.AgentNamespace, "cattle-fleet-system", "cattle-fleet-local-system"},
		func(namespace string) bool { return id == fleetID(s.Owner.Bundle, namespace) })
}

// heldElsewhere reports whether live is part of a release, or a Fleet bundle, other than this one.
func (s *Session) heldElsewhere(a Adoption, live *unstructured.Unstructured) bool {
	annotations := live.GetAnnotations()
	return annotations[OwnerAnnotation] == "" && annotations[helmNameAnnotation]+annotations[fleetIDAnnotation] != "" && !s.inherited(a, live)
}

// mayWrite returns nil if the bundle owns the live object, or may adopt it.
func (s *Session) mayWrite(ctx context.Context, a Adoption, o *object) error {
	if o.live == nil {
		return nil
	}
	annotations := o.live.GetAnnotations()
	if isNamespace(o.ref) {
		return s.checkSharersRenamed(ctx, annotations)
	}
	if _, ok := o.live.GetLabels()[recordLabel]; ok {
		return fmt.Errorf("%s is one of Pushboat's records", o.ref)
	}
	if marked(s.Owner, o.live) && s.changes(o) {
		return s.Plan.MayReplace(annotations)
	}
	if mark := annotations[OwnerAnnotation]; mark != "" {
		return s.Yields(ctx, a, o.ref.String(), mark, func(r *Record) bool { return r.Wants(manifest.RefOf(o.live)) })
	}
	if s.inherited(a, o.live) || a.TakeOwnership || s.Record.Installed || o.shared {
		return nil
	}
	holder := "Pushboat did not create it"
	if release := releaseOf(o.live); release.Name != "" {
		holder = fmt.Sprintf("belongs to the Helm release %s/%s", release.Namespace, release.Name)
	}
	return fmt.Errorf("%s already exists and %s: set helm.takeOwnership in fleet.yaml to adopt it", o.ref, holder)
}
