package health

import (
	"regexp"
	"slices"
	"strconv"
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
	return differences("", t.Without(ref, live).Object, t.Without(ref, want).Object, how)
}

// Without returns a copy of an object, less the fields that may differ and those that only keep track of it.
func (t Tolerance) Without(ref model.Ref, u *unstructured.Unstructured) *unstructured.Unstructured {
	pointers := append([]string{
		"/status", "/metadata/managedFields", "/metadata/resourceVersion", "/metadata/generation", Below("/metadata/annotations", DeclaredAnnotation),
	}, t.Pointers(ref)...)
	u = u.DeepCopy()
	for _, pointer := range pointers {
		without(u.Object, Steps(pointer))
	}
	return u
}

var (
	escape   = strings.NewReplacer("/", "~1", "~", "~0")
	unescape = strings.NewReplacer("~1", "/", "~0", "~")
)

// Steps splits a JSON pointer into its keys.
func Steps(pointer string) []string {
	steps := strings.Split(strings.TrimPrefix(pointer, "/"), "/")
	for i, step := range steps {
		steps[i] = unescape.Replace(step)
	}
	return steps
}

// Below adds a key to a JSON pointer.
func Below(pointer, key string) string { return pointer + "/" + escape.Replace(key) }

// without removes what a JSON pointer names, if it is there.
func without(value any, path []string) any {
	key := path[0]
	switch node := value.(type) {
	case map[string]any:
		if child, ok := node[key]; ok && len(path) > 1 {
			node[key] = without(child, path[1:])
		} else {
			delete(node, key)
		}
	case []any:
		i, err := strconv.Atoi(key)
		switch {
		case err != nil || i < 0 || i >= len(node):
			return value
		case len(path) == 1:
			return slices.Delete(node, i, i+1)
		default:
			node[i] = without(node[i], path[1:])
		}
	}
	return value
}
