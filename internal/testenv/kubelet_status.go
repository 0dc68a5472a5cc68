package testenv

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The statuses that the stand-in kubelet writes. Settling a settled object must
// change nothing, or each write would cause another.

const standInFailure = "failed by the stand-in kubelet"

func outcome(o metav1.Object) string { return o.GetAnnotations()[KubeletAnnotation] }

func readyReplicas(o metav1.Object, replicas int32) int32 {
	if outcome(o) != "" {
		return 0
	}
	return replicas
}

func settleDeployment(d *appsv1.Deployment) {
	available := appsv1.DeploymentCondition{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable"}
	progressing := appsv1.DeploymentCondition{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable"}
	if outcome(d) != "" {
		available.Status, available.Reason = corev1.ConditionFalse, "MinimumReplicasUnavailable"
		progressing.Reason = "ReplicaSetUpdated"
	}
	if outcome(d) == Failed {
		progressing.Status, progressing.Reason, progressing.Message = corev1.ConditionFalse, "ProgressDeadlineExceeded", standInFailure
	}
	all := *d.Spec.Replicas
	ready := readyReplicas(d, all)
	d.Status = appsv1.DeploymentStatus{
		ObservedGeneration: d.Generation,
		Replicas:           all, UpdatedReplicas: all,
		ReadyReplicas: ready, AvailableReplicas: ready, UnavailableReplicas: all - ready,
		Conditions: []appsv1.DeploymentCondition{available, progressing},
	}
}

func settleReplicaSet(s *appsv1.ReplicaSet) {
	all := *s.Spec.Replicas
	ready := readyReplicas(s, all)
	s.Status = appsv1.ReplicaSetStatus{
		ObservedGeneration: s.Generation,
		Replicas:           all, FullyLabeledReplicas: all,
		ReadyReplicas: ready, AvailableReplicas: ready,
	}
}

func settleStatefulSet(s *appsv1.StatefulSet) {
	all, revision := *s.Spec.Replicas, fmt.Sprintf("%s-%d", s.Name, s.Generation)
	ready := readyReplicas(s, all)
	s.Status = appsv1.StatefulSetStatus{
		ObservedGeneration: s.Generation,
		Replicas:           all, CurrentReplicas: all, UpdatedReplicas: all,
		ReadyReplicas: ready, AvailableReplicas: ready,
		CurrentRevision: revision, UpdateRevision: revision,
	}
}

func settleDaemonSet(s *appsv1.DaemonSet) {
	// With one node, Helm would count the default maxUnavailable of 1 as ready.
	const nodes = 2
	ready := readyReplicas(s, nodes)
	s.Status = appsv1.DaemonSetStatus{
		ObservedGeneration:     s.Generation,
		DesiredNumberScheduled: nodes, CurrentNumberScheduled: nodes, UpdatedNumberScheduled: nodes,
		NumberReady: ready, NumberAvailable: ready, NumberUnavailable: nodes - ready,
	}
}

func settleJob(j *batchv1.Job) {
	if len(j.Status.Conditions) > 0 || j.Spec.Suspend != nil && *j.Spec.Suspend {
		return
	}
	now, status := metav1.Now(), &j.Status
	if status.StartTime == nil {
		status.StartTime = &now
	}
	// The API server demands an interim condition before each final one.
	end := func(reason, message string, kinds ...batchv1.JobConditionType) {
		status.Active = 0
		for _, kind := range kinds {
			status.Conditions = append(status.Conditions, batchv1.JobCondition{
				Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: now,
			})
		}
	}
	switch outcome(j) {
	case "":
		status.Succeeded, status.CompletionTime = 1, &now
		if j.Spec.Completions != nil {
			status.Succeeded = *j.Spec.Completions
		}
		end(batchv1.JobReasonCompletionsReached, "", batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)
	case Failed:
		status.Failed = 1
		end(batchv1.JobReasonBackoffLimitExceeded, standInFailure, batchv1.JobFailureTarget, batchv1.JobFailed)
	default:
		status.Active = 1
	}
}

// settlePod keeps a Pod that always restarts running, and ends any other.
func settlePod(p *corev1.Pod) {
	status := &p.Status
	if status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed {
		return
	}
	ready := corev1.ConditionFalse
	status.Phase, status.ContainerStatuses = corev1.PodRunning, nil
	switch restarts := p.Spec.RestartPolicy == corev1.RestartPolicyAlways; {
	case outcome(p) == "" && restarts:
		ready = corev1.ConditionTrue
	case outcome(p) == "":
		status.Phase = corev1.PodSucceeded
	case outcome(p) == Failed && restarts:
		status.ContainerStatuses = []corev1.ContainerStatus{{
			Name:  p.Spec.Containers[0].Name,
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: standInFailure}},
		}}
	case outcome(p) == Failed:
		status.Phase, status.Message = corev1.PodFailed, standInFailure
	}
	status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
}

func settleClaim(c *corev1.PersistentVolumeClaim) {
	c.Status.Phase = corev1.ClaimPending
	if outcome(c) == "" {
		c.Status.Phase, c.Status.AccessModes, c.Status.Capacity = corev1.ClaimBound, c.Spec.AccessModes, c.Spec.Resources.Requests
	}
}
