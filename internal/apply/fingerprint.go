package apply

import (
	"maps"
	"slices"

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
	// owners holds the object's owner mark or, for a Namespace, all of its annotations' values.
	owners  []string
	version string
	// recordable is false for what no record would list: hooks, controllers' objects, and what is on its way out.
	recordable bool
}

func (s summaries) add(object *unstructured.Unstructured) {
	ref, annotations := manifest.RefOf(object), object.GetAnnotations()
	// Kinds with a generation change their resourceVersion with every status update.
	version := object.GetResourceVersion()
	if object.GetGeneration() > 0 && ref.Kind != "Secret" && ref.Kind != "ConfigMap" {
		version = model.Hash(object.GetGeneration(), object.GetLabels(), annotations, health.Stamp(object))
	}
	owners := []string{annotations[OwnerAnnotation]}
	if isNamespace(ref) {
		owners = slices.Collect(maps.Values(annotations))
	}
	isHook, controlled := annotations[manifest.HookAnnotation] != "", len(object.GetOwnerReferences()) > 0
	s[ref.ID()] = summary{
		owners: owners, version: string(object.GetUID()) + version,
		recordable: !isHook && !controlled && !terminating(object) && !isNamespace(ref),
	}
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
