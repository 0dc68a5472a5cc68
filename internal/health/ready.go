// Package health judges live objects: whether they are ready, and whether they
// still match what was applied.
package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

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
	switch kindOf(live) {
	case "Job.batch":
		return job(live)
	case "Pod":
		if text(live, "status", "phase") == "Failed" {
			return model.Condition{State: model.Failed, Message: "has failed"}
		}
	case "HorizontalPodAutoscaler.autoscaling":
		return model.Condition{State: model.Ready}
	case "StatefulSet.apps", "DaemonSet.apps":
		// Such pods are updated only when someone deletes them, so readiness is all there is to wait for.
		if text(live, "spec", "updateStrategy", "type") == "OnDelete" {
			if waiting := countPods(live); waiting != "" {
				return progressing(waiting)
			}
			return model.Condition{State: model.Ready}
		}
	}
	if status.GetLegacyConditionsFn(live) == nil {
		return custom(live, ignore)
	}
	return builtIn(live)
}

// builtIn judges the kinds for which kstatus has rules.
func builtIn(live *unstructured.Unstructured) model.Condition {
	result, err := status.Compute(live)
	if err != nil {
		return progressing(err.Error())
	}
	switch result.Status {
	case status.CurrentStatus:
		return model.Condition{State: model.Ready}
	case status.FailedStatus:
		return model.Condition{State: model.Failed, Message: join(result.Message, countPods(live))}
	}
	for _, c := range conditions(live) {
		if (c["type"] == "ReplicaFailure" && c["status"] == "True") || (c["type"] == "Ready" && c["status"] != "True") {
			return progressing(describe(c))
		}
	}
	return progressing(cmp.Or(countPods(live), result.Message))
}

func kindOf(live *unstructured.Unstructured) string {
	return live.GroupVersionKind().GroupKind().String()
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

// countPods says how far a workload's rollout has got, or returns "" if its pods are not what is missing.
func countPods(live *unstructured.Unstructured) string {
	want, updated, ready := count(live, 1, "spec", "replicas"), "updatedReplicas", "readyReplicas"
	switch kindOf(live) {
	case "Deployment.apps", "StatefulSet.apps":
	case "DaemonSet.apps":
		want, updated, ready = count(live, 0, "status", "desiredNumberScheduled"), "updatedNumberScheduled", "numberReady"
	default:
		return ""
	}
	if count(live, 0, "status", "observedGeneration") < live.GetGeneration() {
		return fmt.Sprintf("0 of %d updated", want)
	}
	toUpdate := want - count(live, 0, "spec", "updateStrategy", "rollingUpdate", "partition")
	if n := count(live, 0, "status", updated); n < toUpdate && text(live, "spec", "updateStrategy", "type") != "OnDelete" {
		return fmt.Sprintf("%d of %d updated", n, toUpdate)
	}
	if n := count(live, 0, "status", ready); n < want {
		return fmt.Sprintf("%d of %d ready", n, want)
	}
	return ""
}

func text(live *unstructured.Unstructured, path ...string) string {
	return nested(live.Object, path...)
}

func count(live *unstructured.Unstructured, otherwise int64, path ...string) int64 {
	if n, found, _ := unstructured.NestedInt64(live.Object, path...); found {
		return n
	}
	return otherwise
}

func describe(c map[string]string) string {
	return join(c[partKey], c["type"]+" is "+c["status"], c["reason"], c["message"])
}

func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

// conditions returns the plain fields of each status condition, as text.
func conditions(live *unstructured.Unstructured) []map[string]string {
	return conditionsIn(live.Object, "status", "conditions")
}

func conditionsIn(fields map[string]any, path ...string) []map[string]string {
	field, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	list, _ := field.([]any)
	all := make([]map[string]string, len(list))
	for i, item := range list {
		all[i] = map[string]string{}
		fields, _ := item.(map[string]any)
		for key, value := range fields {
			switch value := value.(type) {
			case string:
				all[i][key] = value
			case int64:
				all[i][key] = strconv.FormatInt(value, 10)
			case bool:
				all[i][key] = map[bool]string{true: "True", false: "False"}[value]
			}
		}
	}
	return all
}

// passing holds what stands in for an ignored condition, by kind and type,
// where its absence would itself be waited on.
var passing = map[string]map[string]any{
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
		} else if standIn := passing[kindOf(live)+" "+c["type"]]; standIn != nil {
			kept = append(kept, standIn)
		}
	}
	_ = unstructured.SetNestedSlice(live.Object, kept, "status", "conditions") // the path was just read
	return live
}

func isIgnored(c map[string]string, ignore []map[string]string) bool {
	return slices.ContainsFunc(ignore, func(pairs map[string]string) bool {
		merged := maps.Clone(c)
		maps.Copy(merged, pairs)
		return len(pairs) > 0 && maps.Equal(merged, c)
	})
}

func withoutIgnored(all, ignore []map[string]string) []map[string]string {
	return slices.DeleteFunc(all, func(c map[string]string) bool { return isIgnored(c, ignore) })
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
