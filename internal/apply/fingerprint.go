package apply

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// Fingerprint changes when the record does, or the content or health of one of
// its objects. It holds nothing from which a Secret could be guessed.
func (r *Record) Fingerprint(live Live) string {
	found := summaries{}
	for _, object := range live {
		found.add(object)
	}
	return found.fingerprint(r)
}

// summaries holds, by ID, the little that fingerprints and the search for strays need of live objects.
type summaries map[model.Ref]summary

type summary struct {
	// owners holds the object's owner mark, or the marks of all who share a Namespace.
	owners  []string
	version string
	// recordable is false for what no record would list: hooks, controllers' objects, and what is on its way out.
	recordable bool
}

func (s summaries) add(object *unstructured.Unstructured) {
	s[manifest.RefOf(object).ID()] = summarize(object)
}

func summarize(object *unstructured.Unstructured) summary {
	ref, annotations := manifest.RefOf(object), object.GetAnnotations()
	owners := []string{annotations[OwnerAnnotation]}
	if isNamespace(ref) {
		owners = sharersOf(annotations)
	}
	isHook, controlled := annotations[manifest.HookAnnotation] != "", len(object.GetOwnerReferences()) > 0
	return summary{
		owners: owners, version: string(object.GetUID()) + versionOf(ref, object),
		recordable: !isHook && !controlled && !terminating(object) && !isNamespace(ref),
	}
}

// sharersOf returns the owners' marks among a Namespace's annotations.
func sharersOf(annotations map[string]string) (owners []string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if strings.HasPrefix(key, sharerPrefix) {
			owners = append(owners, annotations[key])
		}
	}
	return owners
}

// versionOf changes with an object's content and its health. The resourceVersion would
// also change with the rest of its status, which an autoscaler writes several times a minute.
func versionOf(ref model.Ref, object *unstructured.Unstructured) string {
	if isSecretOrConfigMap(ref) { // they have no status, and only their metadata is listed
		return object.GetResourceVersion()
	}
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	// The first version of an autoscaler has no fields for these parts of its status.
	delete(annotations, "autoscaling.alpha.kubernetes.io/current-metrics")
	delete(annotations, "autoscaling.alpha.kubernetes.io/conditions")
	if generation := object.GetGeneration(); generation > 0 {
		return model.Hash(generation, labels, annotations, health.Stamp(object))
	}
	content := maps.Clone(object.Object)
	delete(content, "metadata")
	delete(content, "status")
	if isNamespace(ref) { // another bundle that comes to share it is no change
		maps.DeleteFunc(annotations, func(key, _ string) bool { return isMark(key) })
	}
	return model.Hash(content, labels, annotations, health.Stamp(object))
}

func (s summaries) fingerprint(r *Record) string {
	versions := []string{r.resourceVersion}
	for _, e := range r.Objects {
		if found := s[e.ID()]; slices.Contains(found.owners, r.Owner) {
			versions = append(versions, found.version)
		} else {
			versions = append(versions, "")
		}
	}
	return model.Hash(versions)[:16]
}
