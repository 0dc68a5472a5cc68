// Package health judges live objects: whether they are ready, and whether they
// still match what was applied.
package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/pushboat/pushboat/internal/model"
)

// Of returns Ready, Progressing or Failed, with what the object waits for. A
// status condition that holds all the pairs of one of ignore is disregarded.
func Of(live *unstructured.Unstructured, ignore []map[string]string) (c model.Condition) {
	// kstatus panics on some custom resources whose status has an unusual shape.
	defer func() {
		if recover() != nil {
			c = model.Condition{State: model.Ready}
		}
	}()
	live = withoutConditions(live, ignore)
	if live.GetDeletionTimestamp() != nil {
		return progressing("is being deleted")
	}
	gk := live.GroupVersionKind().GroupKind()
	switch gk.String() {
	case "Job.batch":
		return job(live)
	case "Pod":
		if phase, _, _ := unstructured.NestedString(live.Object, "status", "phase"); phase == "Failed" {
			return model.Condition{State: model.Failed, Message: "has failed"}
		}
	case "HorizontalPodAutoscaler.autoscaling":
		return model.Condition{State: model.Ready}
	}
	result, err := status.Compute(live)
	if err != nil {
		return generic(live)
	}
	switch result.Status {
	case status.FailedStatus:
		return model.Condition{State: model.Failed, Message: result.Message}
	case status.CurrentStatus:
		if status.GetLegacyConditionsFn(live) == nil {
			return generic(live)
		}
		return model.Condition{State: model.Ready}
	default:
		return progressing(explain(live, result.Message))
	}
}

func progressing(message string) model.Condition {
	return model.Condition{State: model.Progressing, Message: message}
}

// job waits for completion, where kstatus is content with a start.
func job(live *unstructured.Unstructured) model.Condition {
	for _, c := range conditions(live) {
		switch {
		case c["status"] != "True":
		case c["type"] == "Complete":
			return model.Condition{State: model.Ready}
		case c["type"] == "Failed":
			return model.Condition{State: model.Failed, Message: describe(c)}
		}
	}
	if suspended, _, _ := unstructured.NestedBool(live.Object, "spec", "suspend"); suspended {
		return model.Condition{State: model.Ready}
	}
	return progressing(fmt.Sprintf("%d of %d completed", count(live, 0, "status", "succeeded"), count(live, 1, "spec", "completions")))
}

// generic reads the conditions that custom resources commonly use.
func generic(live *unstructured.Unstructured) model.Condition {
	worst := model.Condition{State: model.Ready}
	for _, c := range conditions(live) {
		switch kind := c["type"]; {
		case (kind == "Failed" || kind == "Stalled") && c["status"] == "True":
			worst = worst.Or(model.Condition{State: model.Failed, Message: describe(c)})
		case (kind == "Ready" || kind == "Available") && c["status"] != "True", c["reason"] == "Error":
			worst = worst.Or(progressing(describe(c)))
		}
	}
	return worst
}

// explain counts a workload's pods, in the order in which a rollout gets on.
func explain(live *unstructured.Unstructured, fallback string) string {
	for _, c := range conditions(live) {
		if (c["type"] == "ReplicaFailure" && c["status"] == "True") || (c["type"] == "Ready" && c["status"] != "True") {
			return describe(c)
		}
	}
	want, updated, ready := count(live, 1, "spec", "replicas"), "updatedReplicas", "readyReplicas"
	switch live.GroupVersionKind().GroupKind().String() {
	case "Deployment.apps", "StatefulSet.apps":
	case "DaemonSet.apps":
		want, updated, ready = count(live, 0, "status", "desiredNumberScheduled"), "updatedNumberScheduled", "numberReady"
	default:
		return fallback
	}
	if count(live, 0, "status", "observedGeneration") < live.GetGeneration() {
		return fmt.Sprintf("0 of %d updated", want)
	}
	if n := count(live, 0, "status", updated); n < want {
		return fmt.Sprintf("%d of %d updated", n, want)
	}
	if n := count(live, 0, "status", ready); n < want {
		return fmt.Sprintf("%d of %d ready", n, want)
	}
	return fallback
}

func count(live *unstructured.Unstructured, otherwise int64, path ...string) int64 {
	if n, found, _ := unstructured.NestedInt64(live.Object, path...); found {
		return n
	}
	return otherwise
}

func describe(c map[string]string) string {
	parts := slices.DeleteFunc([]string{c["type"] + " is " + c["status"], c["reason"], c["message"]}, func(s string) bool { return s == "" })
	return strings.Join(parts, ": ")
}

// conditions returns the string fields of each status condition.
func conditions(live *unstructured.Unstructured) []map[string]string {
	field, _, _ := unstructured.NestedFieldNoCopy(live.Object, "status", "conditions")
	list, _ := field.([]any)
	all := make([]map[string]string, len(list))
	for i, item := range list {
		all[i] = map[string]string{}
		fields, _ := item.(map[string]any)
		for key, value := range fields {
			if text, ok := value.(string); ok {
				all[i][key] = text
			}
		}
	}
	return all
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
		ignored := slices.ContainsFunc(ignore, func(pairs map[string]string) bool {
			merged := maps.Clone(c)
			maps.Copy(merged, pairs)
			return len(pairs) > 0 && maps.Equal(merged, c)
		})
		if !ignored {
			kept = append(kept, list[i])
		}
	}
	_ = unstructured.SetNestedSlice(live.Object, kept, "status", "conditions") // the path was just read
	return live
}

// Stamp changes whenever an object's health may have, whatever is ignored, but
// not with heartbeats.
func Stamp(live *unstructured.Unstructured) string {
	stamp := string(Of(live, nil).State)
	for _, c := range conditions(live) {
		stamp += " " + c["type"] + c["status"] + c["reason"]
	}
	return stamp
}
