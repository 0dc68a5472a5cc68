package testenv

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const standInFailure = "failed by the stand-in kubelet"

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// podStatus is what the stand-in kubelet reports for a value of [KubeletAnnotation].
// A Pod that has this status already gets it back unchanged.
func podStatus(pod *corev1.Pod, outcome string) corev1.PodStatus {
	now := metav1.Now()
	status := *pod.Status.DeepCopy()
	status.StartTime = cmp.Or(status.StartTime, &now)
	exited := func(code int32, reason, message string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: code, Reason: reason, Message: message, StartedAt: *status.StartTime, FinishedAt: now,
		}}
	}

	status.Phase = corev1.PodRunning
	state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *status.StartTime}}
	ready := corev1.ConditionFalse
	switch restarts := pod.Spec.RestartPolicy; {
	case outcome == "" && restarts == corev1.RestartPolicyAlways:
		ready = corev1.ConditionTrue
	case outcome == "":
		status.Phase, state = corev1.PodSucceeded, exited(0, "Completed", "")
	case outcome == Failed && restarts == corev1.RestartPolicyNever:
		status.Phase, state = corev1.PodFailed, exited(1, "Error", standInFailure)
	case outcome == Failed:
		state = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: standInFailure}}
	}

	status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		report := corev1.ContainerStatus{Name: container.Name, Image: container.Image, State: state, Ready: ready == corev1.ConditionTrue}
		if state.Waiting != nil {
			report.RestartCount = 1000 // past any Job's backoffLimit
		}
		status.ContainerStatuses = append(status.ContainerStatuses, report)
	}
	status.Conditions = withReadiness(status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: ready, LastTransitionTime: now})
	return status
}

// withReadiness sets the Ready condition. One that stays as it is keeps its time, from which minReadySeconds counts.
func withReadiness(conditions []corev1.PodCondition, ready corev1.PodCondition) []corev1.PodCondition {
	for i, c := range conditions {
		if c.Type != corev1.PodReady {
			continue
		}
		if c.Status != ready.Status {
			conditions[i] = ready
		}
		return conditions
	}
	return append(conditions, ready)
}
