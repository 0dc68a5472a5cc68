package health

import (
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/model"
)

// meaning is what a type of condition says about a custom resource.
type meaning int

const (
	// needed must be True, if the object has it.
	needed meaning = iota + 1
	// neededAfresh must also speak of the newest generation.
	neededAfresh
	// trouble must not be True. It may pass by itself.
	trouble
	// failure must not be True. It does not pass without a change.
	failure
)

// conventions holds the conditions of widely used operators. Any other says nothing
// about health: many are False on a sound object, as KEDA's Active and OpenShift's Progressing are.
var conventions = map[string]meaning{
	"Ready":      neededAfresh, // cert-manager, CloudNativePG, External Secrets, Flux, KEDA, Knative
	"Available":  neededAfresh, // APIService, OpenShift, prometheus-operator
	"Reconciled": neededAfresh, // prometheus-operator
	"Accepted":   neededAfresh, // Gateway API
	"Programmed": neededAfresh,

	"ResolvedRefs":         needed, // Gateway API
	"Synced":               needed, // Crossplane, Sealed Secrets
	"Installed":            needed, // Crossplane's packages, OLM
	"Healthy":              needed,
	"Established":          needed,
	"InfrastructureReady":  needed, // Cluster API
	"ControlPlaneReady":    needed,
	"BootstrapReady":       needed,
	"BootstrapConfigReady": needed,
	"MachinesReady":        needed,
	"ResourcesApplied":     needed,
	"Succeeded":            needed, // Tekton
	"Deployed":             needed, // Operator SDK's Helm operators
	"ReconcileSuccess":     needed, // RabbitMQ
	"ACK.ResourceSynced":   needed, // AWS Controllers for Kubernetes

	"Reconciling":             trouble, // Flux
	"Degraded":                trouble, // OpenShift
	"ResolutionFailed":        trouble, // OLM
	"InstallPlanFailed":       trouble,
	"CatalogSourcesUnhealthy": trouble,
	"Conflicted":              trouble, // Gateway API
	"Fallback":                trouble, // KEDA
	"NotReady":                trouble, // Strimzi
	"PartiallyReady":          trouble, // External Secrets
	"HasErrors":               trouble, // Keycloak
	"ErrorOccurred":           trouble, // Argo CD's ApplicationSet
	"InvalidSpec":             trouble, // Argo Rollouts
	"ReleaseFailed":           trouble, // Operator SDK's Helm operators
	"Failure":                 trouble, // Operator SDK's Ansible operators
	"Error":                   trouble,
	"Invalid":                 trouble,

	"Failed":       failure,
	"Stalled":      failure, // Flux
	"ACK.Terminal": failure,
}

// custom judges a kind that has no rules of its own. What a controller said of
// an earlier generation is never a failure.
func custom(live *unstructured.Unstructured, ignore []map[string]string) model.Condition {
	if !hasSeen(live) {
		return unseen(live)
	}
	worst, saysReady := model.Condition{State: model.Ready}, false
	for _, c := range withoutIgnored(allConditions(live), ignore) {
		worst = worst.Or(judgeCondition(live, c))
		saysReady = saysReady || (c["type"] == "Ready" && c["status"] == "True")
	}
	if complaint := complaintOf(live); complaint != "" && !saysReady {
		return worst.Or(progressing(complaint))
	}
	return worst
}

// complaintOf reads the fields in which some operators report a fault, in place of a condition.
func complaintOf(live *unstructured.Unstructured) string {
	if phase := text(live, "status", "phase"); phase == "Failed" || phase == "Degraded" { // OLM, Argo Rollouts
		return join("its phase is "+phase, text(live, "status", "message"))
	}
	return text(live, "status", "failureMessage") // Cluster API
}

func judgeCondition(live *unstructured.Unstructured, c map[string]string) model.Condition {
	means, holds := conventions[c["type"]], c["status"] == "True"
	lacking := (means == needed || means == neededAfresh) && !holds
	switch current := isCurrent(live, c); {
	case c["type"] == "Synced" && c["reason"] == "ReconcilePaused": // Crossplane, as its user asked
	case !current && (lacking || means == neededAfresh):
		return unseen(live)
	case !current:
	case means == failure && holds:
		return model.Condition{State: model.Failed, Message: describe(c)}
	case lacking, means == trouble && holds, c["reason"] == "Error":
		return progressing(describe(c))
	}
	return model.Condition{State: model.Ready}
}

// hasSeen reports whether the status as a whole speaks of the newest generation, as far as it says.
func hasSeen(live *unstructured.Unstructured) bool {
	return count(live, live.GetGeneration(), "status", "observedGeneration") >= live.GetGeneration()
}

// isCurrent is hasSeen for one condition.
func isCurrent(live *unstructured.Unstructured, c map[string]string) bool {
	seen, _ := strconv.ParseInt(c["observedGeneration"], 10, 64)
	return hasSeen(live) && (seen <= 0 || seen >= live.GetGeneration())
}

func unseen(live *unstructured.Unstructured) model.Condition {
	return progressing(fmt.Sprintf("its controller has not seen generation %d", live.GetGeneration()))
}

// partKey is added to the fields of a condition that is about a part of its object, and names that part.
const partKey = "(part)"

// allConditions adds to an object's own conditions those that the Gateway API keeps
// for each parent of a route, listener of a Gateway and ancestor of a policy.
// Controllers leave entries behind for former parents and ancestors, which do not count.
func allConditions(live *unstructured.Unstructured) []map[string]string {
	all := append(conditions(live), parentConditions(live)...)
	for _, ancestor := range entries(live.Object, "status", "ancestors") {
		all = append(all, onlyCurrent(live, partConditions(ancestor, "ancestor "+nested(ancestor, "ancestorRef", "name")))...)
	}
	if live.GroupVersionKind().Group == "gateway.networking.k8s.io" {
		for _, listener := range entries(live.Object, "status", "listeners") {
			all = append(all, partConditions(listener, "listener "+nested(listener, "name"))...)
		}
	}
	return all
}

// parentConditions returns those of the newest generation or, until there are any, those of earlier ones.
func parentConditions(route *unstructured.Unstructured) (found []map[string]string) {
	refs := entries(route.Object, "spec", "parentRefs")
	for _, parent := range entries(route.Object, "status", "parents") {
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

func onlyCurrent(live *unstructured.Unstructured, all []map[string]string) []map[string]string {
	return slices.DeleteFunc(slices.Clone(all), func(c map[string]string) bool { return !isCurrent(live, c) })
}

func partConditions(part map[string]any, name string) []map[string]string {
	found := conditionsIn(part, "conditions")
	for _, c := range found {
		c[partKey] = name
	}
	return found
}

// entries returns the maps in a list.
func entries(fields map[string]any, path ...string) (found []map[string]any) {
	field, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	list, _ := field.([]any)
	for _, item := range list {
		if entry, ok := item.(map[string]any); ok {
			found = append(found, entry)
		}
	}
	return found
}

func nested(fields map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(fields, path...)
	return value
}
