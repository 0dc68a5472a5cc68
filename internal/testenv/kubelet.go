package testenv

import (
	"context"
	"errors"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KubeletAnnotation on a Pod, and so in a workload's pod template, tells the
// stand-in kubelet to report something other than success. Removing it lets a
// Pod recover, unless it has ended. A Job's template cannot be changed, so a
// Job may carry the annotation itself, for all its Pods.
const KubeletAnnotation = "testenv.pushboat.dev/kubelet"

// Values of [KubeletAnnotation].
const (
	// Unready keeps a Pod running, and never ready.
	Unready = "unready"
	// Failed fails a Pod that never restarts, and puts any other in CrashLoopBackOff.
	Failed = "failed"
)

// With one node, Helm would count a DaemonSet that has no ready Pod as ready,
// because maxUnavailable defaults to 1.
var nodeNames = []string{"stand-in-1", "stand-in-2"}

// registerNode adds a ready Node. It has no address, so the API server never calls it.
func (s *standIns) registerNode(ctx context.Context, name string) error {
	nodes := s.client.CoreV1().Nodes()
	node, err := nodes.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		}},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	node.Spec.Taints = nil // admission taints a new Node as not ready
	_, err = nodes.Update(ctx, node, asStandIn)
	return err
}

// advancePod is the stand-in for the scheduler and the kubelet. It takes a Pod's next step.
func (s *standIns) advancePod(ctx context.Context, pod *corev1.Pod) error {
	pods := s.client.CoreV1().Pods(pod.Namespace)
	switch grace := pod.DeletionGracePeriodSeconds; {
	case grace != nil && *grace == 0:
		return nil // only its finalizers keep it
	case grace != nil:
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case hasEnded(pod), len(pod.Spec.SchedulingGates) > 0:
		return nil
	case pod.Spec.NodeName == "":
		return pods.Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: nodeFor(pod)},
		}, metav1.CreateOptions{})
	}
	outcome, err := s.outcomeOf(ctx, pod)
	if err != nil {
		return err
	}
	status := podStatus(pod, outcome)
	if equality.Semantic.DeepEqual(status, pod.Status) {
		return nil
	}
	pod.Status = status
	_, err = pods.UpdateStatus(ctx, pod, asStandIn)
	return err
}

// advancePodsOf passes a change of a Job's annotation on to its Pods.
func (s *standIns) advancePodsOf(ctx context.Context, job *batchv1.Job) error {
	if job.Status.Active == 0 {
		return nil
	}
	list, err := s.client.CoreV1().Pods(job.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(job.Spec.Selector)})
	if err != nil {
		return err
	}
	for i := range list.Items {
		err = errors.Join(err, s.advancePod(ctx, &list.Items[i]))
	}
	return err
}

// outcomeOf returns the value of [KubeletAnnotation] that applies to a Pod.
func (s *standIns) outcomeOf(ctx context.Context, pod *corev1.Pod) (string, error) {
	outcome, owner := pod.Annotations[KubeletAnnotation], metav1.GetControllerOf(pod)
	if outcome != "" || owner == nil || owner.Kind != "Job" {
		return outcome, nil
	}
	job, err := s.client.BatchV1().Jobs(pod.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return job.Annotations[KubeletAnnotation], nil
}

// nodeFor returns the node that a DaemonSet's Pod asks for by name, and the first
// for any other Pod. Selectors, resources and other affinities are ignored.
func nodeFor(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nodeNames[0]
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn {
				return field.Values[0]
			}
		}
	}
	return nodeNames[0]
}
