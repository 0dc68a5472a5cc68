package diff

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Fields names the fields in which two states of an object differ, such as
// spec.containers[0].image. It quotes no value, so a Secret shows only its keys.
func (m *Masker) Fields(before, after *unstructured.Unstructured) []string {
	paths := differingPaths("", comparedFields(before), comparedFields(after))
	for i, path := range paths {
		paths[i] = m.Name(strings.TrimPrefix(path, "."))
	}
	return paths
}

// differingPaths names a list as a whole if its length changes, since its items then no longer pair up.
func differingPaths(at string, was, is any) (paths []string) {
	if reflect.DeepEqual(was, is) {
		return nil
	}
	wasMap, wasAMap := was.(map[string]any)
	isMap, isAMap := is.(map[string]any)
	wasList, _ := was.([]any)
	isList, _ := is.([]any)
	switch {
	case (wasAMap || was == nil) && (isAMap || is == nil):
		keys := slices.AppendSeq(slices.Collect(maps.Keys(wasMap)), maps.Keys(isMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			paths = append(paths, differingPaths(at+"."+key, wasMap[key], isMap[key])...)
		}
	case len(wasList) == len(isList):
		for i := range isList {
			paths = append(paths, differingPaths(fmt.Sprintf("%s[%d]", at, i), wasList[i], isList[i])...)
		}
	}
	if len(paths) == 0 {
		return []string{at}
	}
	return paths
}
