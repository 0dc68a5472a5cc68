// Package health judges live objects: whether they are ready, and whether they
// still match what was applied.
package health

import (
	"cmp"
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/pushboat/pushboat/internal/model"
)

// Of returns Ready, Progressing or Failed, with what the object waits for. A
// status condition that holds all the pairs of one of ignore is disregarded.
func Of(live *unstructured.Unstructured, ignore []map[string]string) model.Condition {
	live = withoutConditions(live, ignore)
	if live.GetDeletionTimestamp() != nil {
		return progressing("is being deleted")
	}
	if workloadAtRest(live) {
		return ready
	}
	switch kindOf(live) {
	case "Job.batch":
		return ofJob(live)
	case "Pod":
		if text(live, "status", "phase") == "Failed" {
			return failed("has failed")
		}
	case "HorizontalPodAutoscaler.autoscaling":
		return ready
	case "StatefulSet.apps", "DaemonSet.apps":
		// Such pods are updated only when someone deletes them, so readiness is all there is to wait for.
		if text(live, "spec", "updateStrategy", "type") == "OnDelete" {
			if waiting := countPods(live); waiting != "" {
				return progressing(waiting)
			}
			return ready
		}
	}
	if status.GetLegacyConditionsFn(live) == nil {
		return ofCustom(live, ignore)
	}
	return ofBuiltIn(live)
}

// ofBuiltIn judges the kinds for which kstatus has rules.
func ofBuiltIn(live *unstructured.Unstructured) model.Condition {
	result, err := status.Compute(live)
	if err != nil {
		return progressing(err.Error())
	}
	switch result.Status {
	case status.CurrentStatus:
		return ready
	case status.FailedStatus:
		return failed(join(result.Message, countPods(live)))
	}
	for _, c := range conditions(live) {
		holds := c["status"] == "True"
		if (c["type"] == "ReplicaFailure" && holds) || (c["type"] == "Ready" && !holds) {
			return progressing(describe(c))
		}
	}
	return progressing(cmp.Or(countPods(live), result.Message))
}

func kindOf(live *unstructured.Unstructured) string {
	return live.GroupVersionKind().GroupKind().String()
}

var ready = model.Condition{State: model.Ready}

func failed(message string) model.Condition {
	return model.Condition{State: model.Failed, Message: message}
}

func progressing(message string) model.Condition {
	return model.Condition{State: model.Progressing, Message: message}
}

// ofJob waits for completion, where kstatus is content with a start.
func ofJob(live *unstructured.Unstructured) model.Condition {
	for _, c := range conditions(live) {
		holds := c["status"] == "True"
		switch {
		case holds && c["type"] == "Complete":
			return ready
		case holds && c["type"] == "Failed":
			return failed(describe(c))
		}
	}
	if jobAtRest(live) {
		return ready
	}
	return progressing(fmt.Sprintf("%d of %d completed", count(live, 0, "status", "succeeded"), count(live, 1, "spec", "completions")))
}

// countPods says how far a workload's rollout has got, or returns "" if its pods are not what is missing.
func countPods(live *unstructured.Unstructured) string {
	var want int64
	var updatedField, readyField string
	switch kindOf(live) {
	case "Deployment.apps", "StatefulSet.apps":
		want = count(live, 1, "spec", "replicas")
		updatedField, readyField = "updatedReplicas", "readyReplicas"
	case "DaemonSet.apps":
		want = count(live, 0, "status", "desiredNumberScheduled")
		updatedField, readyField = "updatedNumberScheduled", "numberReady"
	default:
		return ""
	}
	if count(live, 0, "status", "observedGeneration") < live.GetGeneration() {
		return fmt.Sprintf("0 of %d updated", want)
	}
	toUpdate := want - count(live, 0, "spec", "updateStrategy", "rollingUpdate", "partition")
	if isSet(live, "spec", "paused") { // It keeps the pods that it has, of whichever version.
		toUpdate, want = 0, max(want, count(live, 0, "status", "replicas"))
	}
	if n := count(live, 0, "status", updatedField); n < toUpdate && text(live, "spec", "updateStrategy", "type") != "OnDelete" {
		return fmt.Sprintf("%d of %d updated", n, toUpdate)
	}
	if n := count(live, 0, "status", readyField); n < want {
		return fmt.Sprintf("%d of %d ready", n, want)
	}
	return ""
}

var countsOnly = regexp.MustCompile(`^(\d+ of \d+ [a-z]+|[A-Za-z ]+: [\d/]+)$`)

// OnlyCounts reports whether a message of this package is a count, such as "1 of 3 ready", and so quotes nothing of the object.
func OnlyCounts(message string) bool { return countsOnly.MatchString(message) }

func text(live *unstructured.Unstructured, path ...string) string {
	return nested(live.Object, path...)
}

func count(live *unstructured.Unstructured, otherwise int64, path ...string) int64 {
	if n, found, _ := unstructured.NestedInt64(live.Object, path...); found {
		return n
	}
	return otherwise
}

// Stamp changes whenever an object's health may have, whatever is ignored, but
// not with heartbeats.
func Stamp(live *unstructured.Unstructured) string {
	stamp := string(Of(live, nil).State)
	for _, c := range allConditions(live) {
		stamp += " " + c["type"] + c["status"] + c["reason"]
	}
	return stamp
}

func nested(fields map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(fields, path...)
	return value
}
