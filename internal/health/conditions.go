package health

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// condition holds the plain fields of one status condition, as text.
type condition = map[string]string

func describe(c condition) string {
	return join(c[partKey], c["type"]+" is "+c["status"], c["reason"], c["message"])
}

func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

func conditions(live *unstructured.Unstructured) []condition {
	return conditionsIn(live.Object, "status", "conditions")
}

func conditionsIn(fields map[string]any, path ...string) []condition {
	field, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	list, _ := field.([]any)
	all := make([]condition, len(list))
	for i, item := range list {
		all[i] = condition{}
		fields, _ := item.(map[string]any)
		for key, value := range fields {
			switch value := value.(type) {
			case string:
				all[i][key] = value
			case int64:
				all[i][key] = strconv.FormatInt(value, 10)
			case bool:
				all[i][key] = "False"
				if value {
					all[i][key] = "True"
				}
			}
		}
	}
	return all
}

// partKey is added to the fields of a condition that is about a part of its object, and names that part.
const partKey = "(part)"

// allConditions adds to an object's own conditions those that the Gateway API keeps
// for each parent of a route, listener of a Gateway and ancestor of a policy.
// Controllers leave entries behind for former parents and ancestors, which do not count.
func allConditions(live *unstructured.Unstructured) []condition {
	all := append(conditions(live), parentConditions(live)...)
	for _, ancestor := range manifest.MapsAt(live.Object, "status", "ancestors") {
		all = append(all, onlyCurrent(live, partConditions(ancestor, "ancestor "+nested(ancestor, "ancestorRef", "name")))...)
	}
	if live.GroupVersionKind().Group == "gateway.networking.k8s.io" {
		for _, listener := range manifest.MapsAt(live.Object, "status", "listeners") {
			all = append(all, partConditions(listener, "listener "+nested(listener, "name"))...)
		}
	}
	return all
}

// parentConditions returns those of the newest generation or, until there are any, those of earlier ones.
func parentConditions(route *unstructured.Unstructured) (found []condition) {
	refs := manifest.MapsAt(route.Object, "spec", "parentRefs")
	for _, parent := range manifest.MapsAt(route.Object, "status", "parents") {
		name := nested(parent, "parentRef", "name")
		if slices.ContainsFunc(refs, func(ref map[string]any) bool { return nested(ref, "name") == name }) {
			found = append(found, partConditions(parent, "parent "+name)...)
		}
	}
	if current := onlyCurrent(route, found); len(current) > 0 {
		return current
	}
	return found
}

func onlyCurrent(live *unstructured.Unstructured, all []condition) []condition {
	return slices.DeleteFunc(slices.Clone(all), func(c condition) bool { return !isCurrent(live, c) })
}

func partConditions(part map[string]any, name string) []condition {
	found := conditionsIn(part, "conditions")
	for _, c := range found {
		c[partKey] = name
	}
	return found
}

// statusIsCurrent reports whether the status as a whole speaks of the newest generation, as far as it says.
func statusIsCurrent(live *unstructured.Unstructured) bool {
	return count(live, live.GetGeneration(), "status", "observedGeneration") >= live.GetGeneration()
}

// isCurrent is statusIsCurrent for one condition.
func isCurrent(live *unstructured.Unstructured, c condition) bool {
	seen, _ := strconv.ParseInt(c["observedGeneration"], 10, 64)
	return statusIsCurrent(live) && (seen <= 0 || seen >= live.GetGeneration())
}

func awaitingController(live *unstructured.Unstructured) model.Condition {
	return progressing(fmt.Sprintf("its controller has not seen generation %d", live.GetGeneration()))
}
