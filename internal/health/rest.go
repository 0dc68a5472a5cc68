package health

import (
	"regexp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// This file tells which objects are at rest by design. Nothing will move them on, so to wait for them would be to wait for ever.

// workloadAtRest reports whether a workload has no pods to run, or is paused and all the pods that it has are ready.
func workloadAtRest(live *unstructured.Unstructured) bool {
	switch kindOf(live) {
	case "Deployment.apps", "StatefulSet.apps", "ReplicaSet.apps":
	default:
		return false
	}
	want, have := count(live, 1, "spec", "replicas"), count(live, 0, "status", "replicas")
	if want == 0 && have == 0 {
		return true
	}
	if !isSet(live, "spec", "paused") || count(live, 0, "status", "observedGeneration") < live.GetGeneration() {
		return false
	}
	for _, c := range conditions(live) {
		if c["type"] == "ReplicaFailure" && c["status"] == "True" {
			return false
		}
	}
	// A Deployment that has been paused from the start makes no pods.
	return have == 0 || count(live, 0, "status", "readyReplicas") >= max(want, have)
}

// jobAtRest reports whether a Job has been told to start no pods.
func jobAtRest(live *unstructured.Unstructured) bool {
	return isSet(live, "spec", "suspend") || count(live, 1, "spec", "parallelism") == 0
}

// isSuspended reports whether a custom resource's controller has been told to leave it as it is.
func isSuspended(live *unstructured.Unstructured) bool {
	annotations := live.GetAnnotations()
	_, clusterAPI := annotations["cluster.x-k8s.io/paused"]
	_, kedaReplicas := annotations["autoscaling.keda.sh/paused-replicas"]
	for _, key := range []string{"crossplane.io/paused", "strimzi.io/pause-reconciliation", "autoscaling.keda.sh/paused"} {
		if annotations[key] == "true" {
			return true
		}
	}
	// Flux has suspend. Argo Rollouts, Cluster API and prometheus-operator have paused.
	return clusterAPI || kedaReplicas || isSet(live, "spec", "suspend") || isSet(live, "spec", "suspended") || isSet(live, "spec", "paused")
}

var suspensionReason = regexp.MustCompile(`(?i)suspended|paused`)

// awaitsResume reports whether a suspended object's condition tells of work that is left undone, and not of a fault.
func awaitsResume(live *unstructured.Unstructured, c condition) bool {
	if c["type"] == "Ready" && isStopped(live) {
		return true
	}
	return !isCurrent(live, c) || c["status"] == "Unknown" || c["type"] == "Reconciling" || suspensionReason.MatchString(c["reason"])
}

// isStopped reports whether a custom resource has been told to run nothing, which its controller reports as not ready.
func isStopped(live *unstructured.Unstructured) bool {
	switch kindOf(live) {
	case "Cluster.postgresql.cnpg.io":
		return live.GetAnnotations()["cnpg.io/hibernation"] == "on"
	case "VirtualMachine.kubevirt.io":
		running, found, _ := unstructured.NestedBool(live.Object, "spec", "running")
		return (found && !running) || text(live, "spec", "runStrategy") == "Halted"
	}
	return false
}

func isSet(live *unstructured.Unstructured, path ...string) bool {
	set, _, _ := unstructured.NestedBool(live.Object, path...)
	return set
}
