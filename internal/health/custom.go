package health

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/model"
)

// meaning is what a type of condition says about a custom resource.
type meaning int

const (
	// needed must be True, if the object has it.
	needed meaning = iota + 1
	// neededCurrent must also speak of the newest generation.
	neededCurrent
	// trouble must not be True. It may pass by itself.
	trouble
	// failure must not be True. It does not pass without a change.
	failure
)

// conventions holds the conditions of widely used operators. Any other says nothing
// about health: many are False on a sound object, as KEDA's Active and OpenShift's Progressing are.
var conventions = map[string]meaning{
	"Ready":      neededCurrent, // cert-manager, CloudNativePG, External Secrets, Flux, KEDA, Knative
	"Available":  neededCurrent, // APIService, OpenShift, prometheus-operator
	"Reconciled": neededCurrent, // prometheus-operator
	"Accepted":   neededCurrent, // Gateway API
	"Programmed": neededCurrent,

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

// ofCustom judges a kind that has no rules of its own. What a controller said of
// an earlier generation is never a failure.
func ofCustom(live *unstructured.Unstructured, ignore []map[string]string) model.Condition {
	suspended := isSuspended(live) || isStopped(live)
	switch {
	case !statusIsCurrent(live) && suspended:
		return ready
	case !statusIsCurrent(live):
		return awaitingController(live)
	}
	worst := ready
	saysReady := false
	for _, c := range withoutIgnored(allConditions(live), ignore) {
		if suspended && awaitsResume(live, c) {
			continue
		}
		worst = worst.Or(ofCondition(live, c))
		saysReady = saysReady || (c["type"] == "Ready" && c["status"] == "True")
	}
	if fault := reportedFault(live); fault != "" && !saysReady {
		return worst.Or(progressing(fault))
	}
	return worst
}

// reportedFault reads the fields in which some operators report a fault, in place of a condition.
func reportedFault(live *unstructured.Unstructured) string {
	if phase := text(live, "status", "phase"); phase == "Failed" || phase == "Degraded" { // OLM, Argo Rollouts
		return join("its phase is "+phase, text(live, "status", "message"))
	}
	return text(live, "status", "failureMessage") // Cluster API
}

func ofCondition(live *unstructured.Unstructured, c condition) model.Condition {
	means, holds := conventions[c["type"]], c["status"] == "True"
	lacking := (means == needed || means == neededCurrent) && !holds
	current := isCurrent(live, c)
	switch {
	case c["type"] == "Synced" && c["reason"] == "ReconcilePaused": // Crossplane, as its user asked
		return ready
	case !current && (lacking || means == neededCurrent):
		return awaitingController(live)
	case !current:
		return ready
	case means == failure && holds:
		return failed(describe(c))
	case lacking, means == trouble && holds, c["reason"] == "Error":
		return progressing(describe(c))
	}
	return ready
}
