package cause

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pushboat/pushboat/internal/model"
)

// This file reads one pod's status. It makes no request.

const (
	imagePullBackOff = "ImagePullBackOff"
	crashLoopBackOff = "CrashLoopBackOff"
	oomKilled        = "OOMKilled"
	unschedulable    = corev1.PodReasonUnschedulable

	// recently is how long a container must run before the kubelet forgets its crashes.
	recently = 10 * time.Minute
)

// phase says how far a pod has got whose status shows no fault.
type phase int

const (
	// faulty means that the verdict holds a cause.
	faulty phase = iota
	// starting means that some container has yet to run, and running that one runs but is not ready.
	starting
	running
)

// verdict is why one pod is not ready.
type verdict struct {
	model.Problem
	phase     phase
	container string
	exitCode  *int32
	restarts  int32
}

func (v verdict) explained() bool { return v.phase == faulty }

func fault(reason, summary, detail string) verdict {
	return verdict{Problem: model.Problem{Reason: reason, Summary: summary, Detail: detail}}
}

func noFault(p phase, reason, summary string) verdict {
	return verdict{Problem: model.Problem{Reason: reason, Summary: summary}, phase: p}
}

// judge says whether a pod is unready, and why.
func judge(pod *corev1.Pod, now time.Time) (v verdict, unready bool) {
	status := pod.Status
	switch {
	case status.Phase == corev1.PodSucceeded:
		return v, false
	case pod.DeletionTimestamp != nil:
		return judgeTerminating(pod, now), true
	case status.Phase == corev1.PodFailed && status.Reason != "": // such as Evicted or DeadlineExceeded
		return fault(status.Reason, "the pod was stopped", status.Message), true
	}
	if c := conditionOf(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
		return judgeUnscheduled(pod, c), true
	}
	containers := containersOf(pod)
	for _, c := range containers {
		if v, found := c.fault(now); found {
			v.container, v.restarts = c.Name, c.RestartCount
			return v, true
		}
	}
	switch {
	case status.Phase == corev1.PodFailed:
		return fault("Error", "the pod has failed", status.Message), true
	case conditionOf(pod, corev1.PodReady).Status == corev1.ConditionTrue:
		return v, false
	}
	return judgeWaiting(pod, containers), true
}

func judgeTerminating(pod *corev1.Pod, now time.Time) verdict {
	// The deletion time is when the grace period ends.
	if now.Sub(pod.DeletionTimestamp.Time) < time.Minute {
		return noFault(starting, "Terminating", "the pod is shutting down")
	}
	if len(pod.Finalizers) > 0 {
		return fault("Terminating", "the pod's deletion waits for the finalizer "+pod.Finalizers[0], "")
	}
	return fault("Terminating", "the pod's grace period is over, and its node has not confirmed that it stopped", "")
}

func judgeUnscheduled(pod *corev1.Pod, scheduled corev1.PodCondition) verdict {
	if scheduled.Reason == corev1.PodReasonSchedulingGated {
		var gates []string
		for _, gate := range pod.Spec.SchedulingGates {
			gates = append(gates, gate.Name)
		}
		return fault(scheduled.Reason, "the pod waits for its scheduling gates", strings.Join(gates, ", "))
	}
	// The scheduler goes on to say, at length, why evicting other pods would not help.
	detail, _, _ := strings.Cut(scheduled.Message, " preemption: ")
	return fault(cmp.Or(scheduled.Reason, unschedulable), "no node can take the pod", detail)
}

// judgeWaiting describes a pod that is not ready, though none of its containers shows a fault.
func judgeWaiting(pod *corev1.Pod, containers []container) verdict {
	for _, c := range containers {
		v := noFault(starting, "ContainerCreating", c.title()+" has yet to start")
		switch {
		case c.Ready, c.State.Terminated != nil:
			continue
		case c.State.Running != nil && c.role == initRole:
			v = noFault(running, "PodInitializing", c.title()+" is still running")
		case c.State.Running != nil:
			v = noFault(running, "NotReady", c.title()+" runs, but is not ready")
		}
		v.container, v.restarts = c.Name, c.RestartCount
		return v
	}
	if len(containers) == 0 {
		return noFault(starting, "Pending", "the pod has yet to start")
	}
	for _, gate := range pod.Spec.ReadinessGates {
		if c := conditionOf(pod, gate.ConditionType); c.Status != corev1.ConditionTrue {
			return fault("ReadinessGatesNotReady", "the pod waits for its readiness gate "+string(gate.ConditionType), c.Message)
		}
	}
	return noFault(running, "NotReady", "the pod is not ready")
}

func conditionOf(pod *corev1.Pod, conditionType corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return corev1.PodCondition{}
}

// The roles of containers, as messages name them.
const (
	mainRole    = "container"
	initRole    = "init container"
	sidecarRole = "sidecar"
)

// container is a container's status with its spec.
type container struct {
	corev1.ContainerStatus
	spec corev1.Container
	role string
	// restarted means that the kubelet starts it again after a failure, and always that it does after a success too.
	restarted, always bool
}

// containersOf lists the containers that have a status, in the order in which they start.
func containersOf(pod *corev1.Pod) []container {
	var all []container
	add := func(role string, specs []corev1.Container, statuses []corev1.ContainerStatus) {
		for _, spec := range specs {
			i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == spec.Name })
			if i < 0 {
				continue
			}
			policy := pod.Spec.RestartPolicy
			c := container{ContainerStatus: statuses[i], spec: spec, role: role}
			if spec.RestartPolicy != nil {
				policy = corev1.RestartPolicy(*spec.RestartPolicy)
				if role == initRole && policy == corev1.RestartPolicyAlways {
					c.role = sidecarRole
				}
			}
			if c.role == sidecarRole && pod.Status.Phase == corev1.PodFailed {
				continue // it was killed because the others had ended
			}
			c.restarted = policy != corev1.RestartPolicyNever && pod.Status.Phase != corev1.PodFailed
			c.always = c.restarted && policy != corev1.RestartPolicyOnFailure && c.role != initRole
			all = append(all, c)
		}
	}
	add(initRole, pod.Spec.InitContainers, pod.Status.InitContainerStatuses)
	add(mainRole, pod.Spec.Containers, pod.Status.ContainerStatuses)
	return all
}

func (c container) title() string { return c.role + " " + c.Name }

// fault gives one answer for all the states that a failing container passes through.
func (c container) fault(now time.Time) (verdict, bool) {
	last := c.LastTerminationState.Terminated
	switch state := c.State; {
	case state.Waiting != nil:
		return c.faultWhileWaiting(*state.Waiting)
	case state.Terminated != nil && (state.Terminated.ExitCode != 0 || c.always):
		return c.exited(state.Terminated), true
	case state.Running != nil && last != nil && !c.Ready:
		started := state.Running.StartedAt
		return c.exited(last), started.IsZero() || now.Sub(started.Time) < recently
	}
	return verdict{}, false
}

// backOffPrefix is what the kubelet puts before the last pull's error while it backs off. Before Kubernetes 1.32 nothing follows it.
var backOffPrefix = regexp.MustCompile(`^Back-off pulling image( "[^"]*")?(: \w+: )?`)

func (c container) faultWhileWaiting(waiting corev1.ContainerStateWaiting) (verdict, bool) {
	last := c.LastTerminationState.Terminated
	switch waiting.Reason {
	case "", "ContainerCreating", "PodInitializing":
		return verdict{}, false
	case imagePullBackOff, "ErrImagePull", "RegistryUnavailable", "SignatureValidationFailed":
		return fault(imagePullBackOff, c.title()+" cannot pull the image "+c.spec.Image, backOffPrefix.ReplaceAllString(waiting.Message, "")), true
	case "InvalidImageName", "ErrImageNeverPull", "ImageInspectError":
		return fault(waiting.Reason, c.title()+" cannot use the image "+c.spec.Image, waiting.Message), true
	case crashLoopBackOff:
		if last == nil {
			return fault(crashLoopBackOff, c.title()+" keeps exiting", ""), true
		}
		return c.exited(last), true
	case "RunContainerError", "PostStartHookError":
		if last != nil {
			return c.exited(last), true
		}
	}
	return fault(waiting.Reason, c.title()+" cannot start", waiting.Message), true
}

// exited describes the end of a container's run.
func (c container) exited(end *corev1.ContainerStateTerminated) verdict {
	v := fault("Error", fmt.Sprintf("%s ended with exit code %d", c.title(), end.ExitCode), "")
	if c.restarted {
		v = fault(crashLoopBackOff, fmt.Sprintf("%s keeps ending with exit code %d", c.title(), end.ExitCode), "")
	}
	v.exitCode = &end.ExitCode
	switch end.Reason {
	case oomKilled:
		v.Reason, v.Detail = oomKilled, "it ran out of memory"
		if limit := c.spec.Resources.Limits.Memory(); !limit.IsZero() {
			v.Detail += ", with a limit of " + limit.String()
		}
	case "StartError", "ContainerCannotRun":
		// The runtime wrote this message. Any other is the container's own output, and may be the end of its log.
		v.Detail = end.Message
	}
	return v
}
