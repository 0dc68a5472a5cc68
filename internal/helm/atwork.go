package helm

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// atWork reports whether deleting a Job or a Pod would interrupt something. In doubt, it would.
func (r *Release) atWork(ctx context.Context, live *unstructured.Unstructured) bool {
	if live.GetKind() == "Pod" {
		var pod corev1.Pod
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &pod)
		return err != nil || pod.Status.Phase == corev1.PodRunning || podAtWork(pod)
	}
	ready, _, _ := unstructured.NestedInt64(live.Object, "status", "ready")
	active, _, _ := unstructured.NestedInt64(live.Object, "status", "active")
	switch {
	case ready > 0:
		return true
	case active == 0:
		return false
	}
	// A Job's status does not tell a Pod that cannot start from one in an init container.
	labels, _, _ := unstructured.NestedStringMap(live.Object, "spec", "selector", "matchLabels")
	pods, err := r.session.Client.Core.Pods(live.GetNamespace()).List(ctx, metav1.ListOptions{
		LabelSelector: metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: labels}),
	})
	return err != nil || slices.ContainsFunc(pods.Items, podAtWork)
}

// podAtWork reports whether a container other than a sidecar runs, or the Pod is between two and nothing holds it up.
func podAtWork(pod corev1.Pod) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return false
	}
	var begun, blocked bool
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state := c.State; {
		case state.Running != nil && !isSidecar(pod, c.Name):
			return true
		case state.Running != nil, state.Terminated != nil && state.Terminated.ExitCode == 0:
			begun = true
		case state.Waiting != nil && state.Waiting.Reason != "PodInitializing" && state.Waiting.Reason != "ContainerCreating":
			blocked = true
		}
	}
	return begun && !blocked
}

func isSidecar(pod corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == name && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
	})
}
