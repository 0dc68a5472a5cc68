package health

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// standIns holds what stands in for an ignored condition, by kind and type,
// where its absence would itself be waited on.
var standIns = map[string]map[string]any{
	"Deployment.apps Available":   {"type": "Available", "status": "True"},
	"Deployment.apps Progressing": {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
	"Pod Ready":                   {"type": "Ready", "status": "True"},
	"Job.batch Failed":            {"type": "Complete", "status": "True"},
	"Job.batch Complete":          {"type": "Complete", "status": "True"},

	"CustomResourceDefinition.apiextensions.k8s.io Established": {"type": "Established", "status": "True"},
}

func withoutConditions(live *unstructured.Unstructured, ignore []map[string]string) *unstructured.Unstructured {
	all := conditions(live)
	if len(ignore) == 0 || len(all) == 0 {
		return live
	}
	live = live.DeepCopy()
	list, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
	kept := []any{}
	for i, c := range all {
		if !isIgnored(c, ignore) {
			kept = append(kept, list[i])
		} else if standIn := standIns[kindOf(live)+" "+c["type"]]; standIn != nil {
			kept = append(kept, standIn)
		}
	}
	_ = unstructured.SetNestedSlice(live.Object, kept, "status", "conditions") // the path was just read
	return live
}

func isIgnored(c condition, ignore []map[string]string) bool {
	return slices.ContainsFunc(ignore, func(pairs map[string]string) bool {
		merged := maps.Clone(c)
		maps.Copy(merged, pairs)
		return len(pairs) > 0 && maps.Equal(merged, c)
	})
}

func withoutIgnored(all []condition, ignore []map[string]string) []condition {
	return slices.DeleteFunc(all, func(c condition) bool { return isIgnored(c, ignore) })
}
