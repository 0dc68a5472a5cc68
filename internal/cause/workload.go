package cause

import (
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// This file knows the kinds: which pods an object has, and which of them are of its newest revision.

const (
	deployment = "Deployment.apps"
	daemonSet  = "DaemonSet.apps"
	job        = "Job.batch"
	rollout    = "Rollout.argoproj.io"

	rolloutHashLabel = "rollouts-pod-template-hash"
)

// workload is the unready object. One that has no pods has no selector.
type workload struct {
	*unstructured.Unstructured
	kind     string
	selector string
}

func workloadOf(live *unstructured.Unstructured) workload {
	w := workload{Unstructured: live, kind: live.GroupVersionKind().GroupKind().String()}
	if live.GetNamespace() != "" {
		w.selector = w.podSelector()
	}
	return w
}

func (w workload) is(kinds ...string) bool { return slices.Contains(kinds, w.kind) }

func (w workload) subject() subject {
	return subject{kind: w.GetKind(), name: w.GetName(), uid: w.GetUID()}
}

func (w workload) text(path ...string) string {
	value, _, _ := unstructured.NestedString(w.Object, path...)
	return value
}

func (w workload) number(otherwise int64, path ...string) int64 {
	if n, found, _ := unstructured.NestedInt64(w.Object, path...); found {
		return n
	}
	return otherwise
}

// podSelector reads spec.selector beside a pod template, or else the selector that a custom
// resource publishes for autoscalers. A Service has a selector too, but the pods are not its own.
func (w workload) podSelector() string {
	spec, _ := w.Object["spec"].(map[string]any)
	if fields, ok := spec["selector"].(map[string]any); ok && (spec["template"] != nil || w.is(rollout)) {
		var selector metav1.LabelSelector
		if w.is("ReplicationController") {
			fields = map[string]any{"matchLabels": fields}
		}
		if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &selector) == nil {
			if parsed, err := metav1.LabelSelectorAsSelector(&selector); err == nil && !parsed.Empty() {
				return parsed.String()
			}
		}
	}
	for _, field := range []string{"selector", "labelSelector"} {
		if parsed, err := labels.Parse(w.text("status", field)); err == nil && !parsed.Empty() {
			return parsed.String()
		}
	}
	return ""
}

// owns reports whether a pod that the selector matches is the workload's, as selectors may overlap.
// An owner in between is known by its name, which spares a request for it.
func (w workload) owns(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case owner == nil:
		return false
	case owner.UID == w.GetUID():
		return true
	case w.is(deployment):
		ofRollout := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == "" && pod.Labels[rolloutHashLabel] != ""
		return owner.Kind == "ReplicaSet" && !ofRollout && w.isReplicaSetName(owner.Name)
	case w.is(rollout):
		return owner.Kind == "ReplicaSet" && owner.Name == w.GetName()+"-"+pod.Labels[rolloutHashLabel]
	case w.isBuiltIn():
		return false
	}
	// An operator names what it makes after its resource, as in prometheus-NAME-shard-1.
	return strings.Contains("-"+owner.Name+"-", "-"+w.GetName()+"-")
}

func (w workload) isBuiltIn() bool {
	return slices.Contains([]string{"", "apps", "batch"}, w.GroupVersionKind().Group)
}

// isReplicaSetName reports whether a name is the Deployment's own and then a hash. One that would be too long has lost the end of the first part.
func (w workload) isReplicaSetName(name string) bool {
	dash := strings.LastIndex(name, "-")
	if dash < 0 {
		return false
	}
	shortened := len(name) == validation.DNS1123SubdomainMaxLength && strings.HasPrefix(w.GetName(), name[:dash])
	return name[:dash] == w.GetName() || shortened
}

// statusIsStale reports whether the controller has yet to see the newest spec.
func (w workload) statusIsStale() bool {
	return w.number(w.GetGeneration(), "status", "observedGeneration") < w.GetGeneration()
}

// condition returns the status condition of a type, or nil.
func (w workload) condition(conditionType string) map[string]any {
	for _, c := range manifest.MapsAt(w.Object, "status", "conditions") {
		if c["type"] == conditionType {
			return c
		}
	}
	return nil
}

var namedReplicaSet = regexp.MustCompile(`(?i)replica ?set "([^"]+)"`)

// newestReplicaSet returns "" if it is not known. A Deployment names it only in the message of a condition.
func (w workload) newestReplicaSet() string {
	switch hash := w.text("status", "currentPodHash"); {
	case w.statusIsStale():
	case w.is(rollout) && hash != "":
		return w.GetName() + "-" + hash
	case w.is(deployment):
		message, _ := w.condition("Progressing")["message"].(string)
		if match := namedReplicaSet.FindStringSubmatch(message); match != nil {
			return match[1]
		}
	}
	return ""
}

// isNewest reports whether a pod is of the newest revision, if the controller has said which that is.
func (w workload) isNewest(pod *corev1.Pod) (newest, known bool) {
	if w.is("Pod", job, "ReplicaSet.apps", "ReplicationController") {
		return true, true
	}
	if name := w.newestReplicaSet(); name != "" {
		return metav1.GetControllerOfNoCopy(pod).Name == name, true
	}
	wanted, has := w.text("status", "updateRevision"), pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	if w.is(daemonSet) {
		wanted, has = w.GetAnnotations()[appsv1.DeprecatedTemplateGeneration], pod.Labels["pod-template-generation"]
	}
	if wanted == "" || has == "" || w.statusIsStale() {
		return false, false
	}
	return wanted == has || strings.HasSuffix(wanted, "-"+has), true
}

// hasTemplateImages reports whether a pod runs the images of the workload's template.
func (w workload) hasTemplateImages(pod *corev1.Pod) bool {
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for _, field := range []string{"initContainers", "containers"} {
		for _, wanted := range manifest.MapsAt(w.Object, "spec", "template", "spec", field) {
			isWanted := func(c corev1.Container) bool { return c.Name == wanted["name"] && c.Image == wanted["image"] }
			if !slices.ContainsFunc(containers, isWanted) {
				return false
			}
		}
	}
	return true
}

// replicaFailure returns the refusal to create pods that a Deployment or a ReplicaSet reports itself.
func (w workload) replicaFailure() (model.Problem, bool) {
	c := w.condition("ReplicaFailure")
	if c["status"] != "True" || c["reason"] != failedCreate || w.statusIsStale() {
		return model.Problem{}, false
	}
	message, _ := c["message"].(string)
	return refusal(message), true
}

// wantedPods is how many pods should exist now.
func (w workload) wantedPods() int64 {
	switch {
	case w.is(daemonSet):
		// Its controller may write no status while it is refused pods.
		return max(w.number(0, "status", "desiredNumberScheduled"), 1)
	case w.is(job):
		parallel := w.number(1, "spec", "parallelism")
		return min(parallel, w.number(parallel, "spec", "completions")-w.number(0, "status", "succeeded"))
	}
	return w.number(1, "spec", "replicas")
}

// mayBeExplainedByEvents reports whether the object's own events are worth a request.
func (w workload) mayBeExplainedByEvents(pods census) bool {
	switch {
	case w.is("Pod", deployment, "ReplicaSet.apps", "ReplicationController", rollout):
		return false // their pods or their conditions tell
	case w.selector != "":
		return !pods.partial && pods.alive < w.wantedPods()
	}
	// Custom resources report their troubles in conditions, which the message already quotes.
	return w.is("PersistentVolumeClaim", "Service")
}

// problemInEvents returns the newest of the object's own warnings that may still hold.
func (w workload) problemInEvents(events []corev1.Event, pods census) model.Problem {
	for _, e := range events {
		switch {
		case w.selector == "":
			return model.Problem{Reason: e.Reason, Detail: e.Message}
		case e.Reason == failedCreate && !lastSeen(&e).Before(pods.lastCreated):
			return refusal(e.Message)
		}
	}
	return model.Problem{}
}
