package testenv_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/testenv"
)

// space is a namespace of the cluster that has controllers.
type space struct {
	*testenv.KubeCluster
	t         *testing.T
	namespace string
}

func newSpace(t *testing.T) space {
	t.Parallel()
	cluster := testenv.SharedControlledCluster(t)
	return space{cluster, t, cluster.Namespace(t)}
}

// apply applies an object named "app", and returns the client for its kind.
func (s space) apply(apiVersion, kind, annotations, spec string) dynamic.ResourceInterface {
	s.t.Helper()
	object := &unstructured.Unstructured{}
	text := fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: app, annotations: {%s}}, spec: {%s}}", apiVersion, kind, annotations, spec)
	check(s.t, yaml.Unmarshal(text, object))
	client := s.Dynamic.Resource(object.GroupVersionKind().GroupVersion().WithResource(strings.ToLower(kind) + "s")).Namespace(s.namespace)
	_, err := client.Apply(s.t.Context(), "app", object, metav1.ApplyOptions{FieldManager: "test"})
	check(s.t, err)
	return client
}

// awaitStatus waits until the status of "app", as YAML, has every part.
func (s space) awaitStatus(client dynamic.ResourceInterface, parts ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, 2*time.Minute, func() error {
		live, err := client.Get(s.t.Context(), "app", metav1.GetOptions{})
		check(s.t, err)
		status, err := yaml.Marshal(live.Object["status"])
		check(s.t, err)
		for _, part := range parts {
			if !strings.Contains("\n"+string(status), part) {
				return fmt.Errorf("%q is missing from the status of the %s:\n%s", part, live.GetKind(), status)
			}
		}
		return nil
	})
}

// awaitPods waits until the namespace's Pods have exactly these images.
func (s space) awaitPods(images ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, 2*time.Minute, func() error {
		pods, err := s.Client.CoreV1().Pods(s.namespace).List(s.t.Context(), metav1.ListOptions{})
		check(s.t, err)
		var found []string
		for _, pod := range pods.Items {
			found = append(found, pod.Spec.Containers[0].Image)
		}
		if fmt.Sprint(found) != fmt.Sprint(images) {
			return fmt.Errorf("the Pods have the images %v, want %v", found, images)
		}
		return nil
	})
}

func (s space) awaitGone(get func() (any, error)) {
	s.t.Helper()
	testenv.Eventually(s.t, 2*time.Minute, func() error {
		if live, err := get(); !apierrors.IsNotFound(err) {
			return fmt.Errorf("still there: %v (%w)", live, err)
		}
		return nil
	})
}

func workloadSpec(image, outcome string) string {
	return fmt.Sprintf(`selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}, annotations: {%s: %q}},
		spec: {containers: [{name: app, image: %s}]}}`, testenv.KubeletAnnotation, outcome, image)
}

func jobSpec(restartPolicy string) string {
	return "backoffLimit: 0, template: {spec: {restartPolicy: " + restartPolicy + ", containers: [{name: app, image: job}]}}"
}

func TestDeploymentRollsOutAndItsPodsAreCollected(t *testing.T) {
	s := newSpace(t)
	deployments := s.apply("apps/v1", "Deployment", "", "replicas: 2, "+workloadSpec("one", ""))
	s.awaitStatus(deployments, "\navailableReplicas: 2", "NewReplicaSetAvailable")

	s.apply("apps/v1", "Deployment", "", "replicas: 2, progressDeadlineSeconds: 1, "+workloadSpec("bad", testenv.Failed))
	s.awaitStatus(deployments, "\nobservedGeneration: 2", "\navailableReplicas: 2", "ProgressDeadlineExceeded")

	s.apply("apps/v1", "Deployment", "", "replicas: 2, "+workloadSpec("two", ""))
	s.awaitStatus(deployments, "\nobservedGeneration: 3", "\nupdatedReplicas: 2", "NewReplicaSetAvailable")
	s.awaitPods("two", "two")

	check(t, deployments.Delete(t.Context(), "app", metav1.DeleteOptions{}))
	s.awaitPods()
}

func TestJobEndsAsItsAnnotationSaysAndExpires(t *testing.T) {
	for _, restartPolicy := range []string{"Never", "OnFailure"} {
		t.Run(restartPolicy, func(t *testing.T) {
			s := newSpace(t)
			jobs := s.apply("batch/v1", "Job", testenv.KubeletAnnotation+": "+testenv.Failed, jobSpec(restartPolicy))
			s.awaitStatus(jobs, "type: Failed", "BackoffLimitExceeded")
		})
	}
	s := newSpace(t)
	jobs := s.apply("batch/v1", "Job", testenv.KubeletAnnotation+": "+testenv.Unready, jobSpec("Never"))
	s.awaitStatus(jobs, "\nactive: 1")
	s.apply("batch/v1", "Job", "", jobSpec("Never"))
	s.awaitStatus(jobs, "type: Complete")

	s.apply("batch/v1", "Job", "", "ttlSecondsAfterFinished: 0, "+jobSpec("Never"))
	s.awaitGone(func() (any, error) { return jobs.Get(t.Context(), "app", metav1.GetOptions{}) })
	s.awaitPods()
}

func TestWhatChartsHoldGetsReadyAndGoesWithItsNamespace(t *testing.T) {
	s := newSpace(t)
	const claim = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"
	s.awaitStatus(s.apply("apps/v1", "DaemonSet", "", workloadSpec("agent", "")), "\nnumberReady: 2")
	s.awaitStatus(s.apply("apps/v1", "StatefulSet", "", "replicas: 2, volumeClaimTemplates: [{metadata: {name: data}, spec: {"+claim+"}}], "+
		workloadSpec("db", "")), "\nreadyReplicas: 2")
	s.awaitStatus(s.apply("v1", "PersistentVolumeClaim", "", claim), "phase: Bound")
	s.awaitStatus(s.apply("v1", "Service", "", "type: LoadBalancer, ports: [{port: 80}]"), "hostname:")

	namespaces := s.Client.CoreV1().Namespaces()
	check(t, namespaces.Delete(t.Context(), s.namespace, metav1.DeleteOptions{}))
	s.awaitGone(func() (any, error) { return namespaces.Get(t.Context(), s.namespace, metav1.GetOptions{}) })
}
