package helm

import (
	"encoding/base64"
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// This file compares renderings of a chart. A value that differs between two
// renderings of the same inputs is random: a password, a certificate, or the time.

func sameObjects(stored, rendered []manifest.Object) bool {
	first := byID(rendered)
	return agrees(byID(stored), first, first)
}

// sameApartFromRandom reports whether stored differs from two renderings only where they differ from each other.
func sameApartFromRandom(stored, first, second []manifest.Object) bool {
	s, a, b := byID(stored), byID(first), byID(second)
	// Some charts make more objects on install than on upgrade, so either rendering may say which there are.
	return agrees(s, a, b) || agrees(s, b, a)
}

func byID(objects []manifest.Object) map[string]any {
	all := map[string]any{}
	for _, o := range objects {
		all[model.Hash(manifest.RefOf(o.Unstructured))] = withoutToolMarks(o).Object
	}
	return all
}

// withoutToolMarks returns a copy. Tools differ in whether they store their marks, and empty maps to hold them.
func withoutToolMarks(o manifest.Object) *unstructured.Unstructured {
	return manifest.WithoutMarks(o.Unstructured, func(key string, _ any) bool {
		return key == "app.kubernetes.io/managed-by" || strings.HasPrefix(key, "meta.helm.sh/release-")
	})
}

// agrees reports whether stored equals first wherever first equals second.
func agrees(stored, first, second any) bool {
	switch first := first.(type) {
	case map[string]any:
		s, ok := stored.(map[string]any)
		other, _ := second.(map[string]any)
		for key := range s {
			if _, has := first[key]; !has && s[key] != nil {
				return false
			}
		}
		for key, value := range first {
			again, has := other[key]
			if !has {
				again = value
			}
			ok = ok && agrees(s[key], value, again)
		}
		return ok
	case []any:
		s, _ := stored.([]any)
		other, _ := second.([]any)
		if len(other) != len(first) {
			other = first
		}
		ok := len(s) == len(first)
		for i := 0; ok && i < len(first); i++ {
			ok = agrees(s[i], first[i], other[i])
		}
		return ok
	default:
		return reflect.DeepEqual(stored, first) || (stored != nil && !reflect.DeepEqual(first, second))
	}
}

// AsLive returns first with the cluster's values wherever second, another
// rendering of the same chart, differs from it.
func AsLive(first, second []manifest.Object, live apply.Live) []manifest.Object {
	again := map[model.Ref]map[string]any{}
	for _, o := range second {
		again[manifest.RefOf(o.Unstructured)] = o.Object
	}
	var objects []manifest.Object
	for _, o := range first {
		ref := manifest.RefOf(o.Unstructured)
		o.Unstructured = o.DeepCopy()
		if found := live[ref.ID()]; found != nil {
			actual := maps.Clone(found.Object)
			if data, ok := actual["data"].(map[string]any); ok && ref.Is("", "Secret") {
				plain := map[string]any{}
				for key, value := range data {
					text, _ := value.(string)
					decoded, _ := base64.StdEncoding.DecodeString(text) // the server has checked it
					plain[key] = string(decoded)
				}
				actual["stringData"] = plain
			}
			takeRandomFromLive(o.Object, again[ref], actual)
		}
		objects = append(objects, o)
	}
	return objects
}

// takeRandomFromLive changes first in place, and returns it.
func takeRandomFromLive(first, second, live any) any {
	switch first := first.(type) {
	case map[string]any:
		other, _ := second.(map[string]any)
		actual, _ := live.(map[string]any)
		for key, value := range first {
			first[key] = takeRandomFromLive(value, other[key], actual[key])
		}
	case []any:
		other, _ := second.([]any)
		actual, _ := live.([]any)
		for i := range min(len(first), len(other), len(actual)) {
			first[i] = takeRandomFromLive(first[i], other[i], actual[i])
		}
	default:
		if second != nil && live != nil && !reflect.DeepEqual(first, second) {
			return live
		}
	}
	return first
}
