package manifest

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// MapsAt returns the maps in the list at a path. It does not copy them.
func MapsAt(fields map[string]any, path ...string) (found []map[string]any) {
	field, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	list, _ := field.([]any)
	for _, item := range list {
		if entry, ok := item.(map[string]any); ok {
			found = append(found, entry)
		}
	}
	return found
}

// DropServerFields removes the status, and the metadata that the API server sets.
func DropServerFields(u *unstructured.Unstructured) {
	delete(u.Object, "status")
	for _, field := range []string{"creationTimestamp", "resourceVersion", "uid", "generation", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(u.Object, "metadata", field)
	}
}

// WithoutMarks returns a copy of u, less the labels and annotations that match, and less either map if it is then empty.
func WithoutMarks(u *unstructured.Unstructured, isMark func(key string, value any) bool) *unstructured.Unstructured {
	u = u.DeepCopy()
	metadata, _ := u.Object["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		entries, _ := metadata[field].(map[string]any)
		maps.DeleteFunc(entries, isMark)
		if len(entries) == 0 {
			delete(metadata, field)
		}
	}
	return u
}
