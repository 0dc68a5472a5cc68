package testenv_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestStandInKubeletWritesWhatKstatusExpects(t *testing.T) {
	cluster := testenv.SharedCluster(t)
	namespace := cluster.Namespace(t)
	cluster.StandInKubelet(t, namespace)

	const (
		pod      = `containers: [{name: app, image: app}]`
		workload = `selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {` + pod + `}}`
	)
	for _, c := range []struct {
		apiVersion, kind, spec string
		unready, failed        status.Status
	}{
		{"apps/v1", "Deployment", workload, status.InProgressStatus, status.FailedStatus},
		{"apps/v1", "StatefulSet", workload, status.InProgressStatus, status.InProgressStatus},
		{"apps/v1", "DaemonSet", workload, status.InProgressStatus, status.InProgressStatus},
		// kstatus counts a Job that has started as current.
		{"batch/v1", "Job", `template: {spec: {restartPolicy: Never, ` + pod + `}}`, status.CurrentStatus, status.FailedStatus},
		{"v1", "Pod", pod, status.InProgressStatus, status.FailedStatus},
		{"v1", "PersistentVolumeClaim", `accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}`, status.InProgressStatus, status.InProgressStatus},
	} {
		t.Run(c.kind, func(t *testing.T) {
			object := &unstructured.Unstructured{}
			check(t, yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, spec: {%s}}", c.apiVersion, c.kind, c.spec), object))
			resource := object.GroupVersionKind().GroupVersion().WithResource(strings.ToLower(c.kind) + "s")
			client := cluster.Dynamic.Resource(resource).Namespace(namespace)
			expect := func(name, outcome string, want status.Status) {
				t.Helper()
				object.SetName(name)
				object.SetAnnotations(map[string]string{testenv.KubeletAnnotation: outcome})
				_, err := client.Apply(t.Context(), name, object, metav1.ApplyOptions{FieldManager: "test"})
				check(t, err)
				testenv.Eventually(t, time.Minute, func() error {
					live, err := client.Get(t.Context(), name, metav1.GetOptions{})
					check(t, err)
					result, err := status.Compute(live)
					check(t, err)
					if result.Status != want {
						return fmt.Errorf("with outcome %q: %s (%s), want %s", outcome, result.Status, result.Message, want)
					}
					return nil
				})
			}
			expect("good", "", status.CurrentStatus)
			expect("good", testenv.Unready, c.unready)
			expect("good", "", status.CurrentStatus)
			expect("bad", testenv.Failed, c.failed)
		})
	}
}
