package health

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

// Tolerance is a bundle's diff.comparePatches: the fields that may differ from git, and the objects that may be absent.
type Tolerance []bundle.ComparePatch

func appliesTo(p bundle.ComparePatch, ref model.Ref) bool {
	apiVersion := schema.GroupVersion{Group: ref.Group, Version: ref.Version}.String()
	return (p.APIVersion == "" || p.APIVersion == apiVersion) && (p.Kind == "" || p.Kind == ref.Kind) &&
		(p.Namespace == "" || p.Namespace == ref.Namespace)
}

// MayBeAbsent reports whether an "ignore" operation covers the object.
func (t Tolerance) MayBeAbsent(ref model.Ref) bool {
	return slices.ContainsFunc(t, func(p bundle.ComparePatch) bool {
		named, err := regexp.MatchString(p.Name, ref.Name)
		return err == nil && named && appliesTo(p, ref) &&
			slices.ContainsFunc(p.Operations, func(o bundle.Operation) bool { return o.Op == "ignore" })
	})
}

// DeclaredAnnotation notes on an object what git declared for its tolerated fields.
const DeclaredAnnotation = "pushboat.dev/declared"

// Pointers returns the JSON pointers of an object's fields that may differ.
func (t Tolerance) Pointers(ref model.Ref) []string {
	var pointers []string
	for _, p := range t {
		if appliesTo(p, ref) && (p.Name == "" || p.Name == ref.Name) {
			pointers = append(pointers, p.JSONPointers...)
			for _, o := range p.Operations {
				// An operation edits both sides of a comparison alike, so any edit hides its field.
				if o.Op != "ignore" && o.Op != "test" {
					pointers = append(pointers, o.Path)
				}
			}
		}
	}
	for i, pointer := range pointers {
		pointers[i] = "/" + strings.TrimPrefix(pointer, "/")
	}
	return pointers
}

// Fields names the fields in which live differs from want.
func (t Tolerance) Fields(ref model.Ref, live, want *unstructured.Unstructured, how Comparison) []string {
	pointers := append([]string{
		"/status", "/metadata/managedFields", "/metadata/resourceVersion", "/metadata/generation", Below("/metadata/annotations", DeclaredAnnotation),
	}, t.Pointers(ref)...)
	a, b := any(live.DeepCopy().Object), any(want.DeepCopy().Object)
	for _, pointer := range pointers {
		a, b = without(a, Steps(pointer)), without(b, Steps(pointer))
	}
	return differences("", a, b, how)
}
