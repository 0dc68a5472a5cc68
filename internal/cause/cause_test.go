package cause

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is a namespace of a real API server. The Finder reaches it through proxy.
type world struct {
	t         *testing.T
	cluster   *testenv.KubeCluster
	proxy     *testenv.Proxy
	namespace string
	finder    Finder
}

// newWorld has no controllers: its tests write the pods and statuses.
func newWorld(t *testing.T) *world {
	t.Parallel()
	return worldOn(t, testenv.SharedCluster(t))
}

func worldOn(t *testing.T, cluster *testenv.KubeCluster) *world {
	w := &world{t: t, cluster: cluster, proxy: cluster.Proxy(t), namespace: cluster.Namespace(t)}
	name := metav1.ObjectMeta{Namespace: "default", Name: "eu"}
	client, err := kube.NewPool(kube.Options{}).Get(config.NewSnapshot(config.Objects{
		Clusters: []*config.Cluster{{Cluster: &v1alpha1.Cluster{ObjectMeta: name, Spec: v1alpha1.ClusterSpec{KubeConfigSecret: "eu"}}}},
		Secrets:  []*corev1.Secret{{ObjectMeta: name, Data: map[string][]byte{"value": w.proxy.Kubeconfig(w.namespace)}}},
	}, time.Time{}, nil), model.Name{Namespace: "default", Name: "eu"})
	must(t, err)
	w.finder = Finder{Client: client, Redact: strings.NewReplacer("hunter22", "[redacted]").Replace}
	return w
}

func (w *world) parse(text string) *unstructured.Unstructured {
	w.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	must(w.t, err)
	object := &unstructured.Unstructured{}
	must(w.t, object.UnmarshalJSON(data))
	object.SetNamespace(w.namespace)
	return object
}

func (w *world) resourceOf(object *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return w.cluster.Dynamic.Resource(resource).Namespace(w.namespace)
}

// create makes an object, and then gives it the status that it has, if any.
func (w *world) create(object *unstructured.Unstructured) *unstructured.Unstructured {
	w.t.Helper()
	live, err := w.resourceOf(object).Create(w.t.Context(), object, metav1.CreateOptions{})
	must(w.t, err)
	if status := object.Object["status"]; status != nil {
		patch, _ := json.Marshal(map[string]any{"status": status})
		live, err = w.resourceOf(object).Patch(w.t.Context(), live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		must(w.t, err)
	}
	return live
}

const podTemplate = `selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: ` + plainSpec + `}`

// workload creates an object of the group apps that is named web.
func (w *world) workload(kind, status string) *unstructured.Unstructured {
	return w.create(w.parse(fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: web}, spec: {%s}, status: {observedGeneration: 1, %s}}`, kind, podTemplate, status)))
}

// pod creates a pod that the workloads' selector matches.
func (w *world) pod(name string, owner metav1.OwnerReference, labels, status string) *unstructured.Unstructured {
	pod := w.parse(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: web, %s}}, spec: %s, status: {%s}}`, name, labels, plainSpec, status))
	pod.SetOwnerReferences([]metav1.OwnerReference{owner})
	return w.create(pod)
}

func ownedBy(live *unstructured.Unstructured) metav1.OwnerReference {
	return *metav1.NewControllerRef(live, live.GroupVersionKind())
}

func ownerNamed(kind, name string) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "apps/v1", Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}
}

func (w *world) warn(about *unstructured.Unstructured, age time.Duration, reason, message string) {
	w.t.Helper()
	_, err := w.cluster.Client.CoreV1().Events(w.namespace).Create(w.t.Context(), &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "event-"}, Type: corev1.EventTypeWarning, Reason: reason, Message: message,
		LastTimestamp: metav1.NewTime(time.Now().Add(-age)), Count: 7,
		InvolvedObject: corev1.ObjectReference{Kind: about.GetKind(), Namespace: w.namespace, Name: about.GetName(), UID: about.GetUID(), FieldPath: "spec.containers{web}"},
	}, metav1.CreateOptions{})
	must(w.t, err)
}

// want checks the cause that Find gives, and the number of requests that it takes.
func (w *world) want(live *unstructured.Unstructured, problem string, requests int) {
	w.t.Helper()
	w.proxy.Reset()
	if found := w.finder.Find(w.t.Context(), live); found.Problem.String() != problem || found.Note != "" {
		w.t.Errorf("found %q (%s), want %q", found.Problem, found.Note, problem)
	}
	if got := w.proxy.Requests(); len(got) != requests {
		w.t.Errorf("made the requests %v, want %d", got, requests)
	}
}

var (
	crashing     = web(backingOff, exitedWith3)
	creating     = web(waiting("ContainerCreating", ""), "{}")
	notReadyYet  = web(justStarted, "{}")
	crashProblem = "CrashLoopBackOff: container web keeps ending with exit code 3"
)

func TestOnlyAWorkloadsOwnPodsAreBlamed(t *testing.T) {
	w := newWorld(t)
	deployment, set := w.workload("Deployment", ""), w.workload("StatefulSet", "replicas: 1")
	rollout := w.parse(`{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: web, uid: r}, spec: {selector: {matchLabels: {app: web}}, workloadRef: {name: web}}}`)
	operated := w.parse(`{apiVersion: example.com/v1, kind: Prometheus, metadata: {name: main, uid: p}, status: {selector: app=web}}`)
	service := w.parse(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}}}`)
	w.want(deployment, "", 1)

	w.pod("of-canary", ownerNamed("ReplicaSet", "web-canary-5d4"), "pod-template-hash: 5d4", crashing)
	w.pod("of-earlier-set", ownerNamed("StatefulSet", "web"), "", crashing)
	w.want(rollout, "", 1)
	w.want(operated, "", 2)
	w.pod("of-rollout", ownerNamed("ReplicaSet", "web-7c9"), "rollouts-pod-template-hash: 7c9", crashing)
	w.pod("of-operator", ownerNamed("StatefulSet", "prometheus-main"), "", crashing)
	w.want(deployment, "", 1)
	w.want(set, "", 2)
	w.want(service, "", 1)
	w.want(rollout, crashProblem, 1)
	w.want(operated, crashProblem, 1)

	w.pod("own", ownerNamed("ReplicaSet", "web-6b8"), "pod-template-hash: 6b8", crashing)
	w.want(deployment, crashProblem, 1)
	w.want(w.pod("web-0", ownedBy(set), "", crashing), crashProblem, 0)
	w.want(set, crashProblem, 1)
}

func TestFaultThatAPushHasFixedIsNotBlamedWhileTheNewPodsStart(t *testing.T) {
	for kind, c := range map[string]struct{ status, oldLabel, newLabel string }{
		"Deployment":  {`conditions: [{type: Progressing, status: "True", message: 'ReplicaSet "web-new" is progressing.'}]`, "pod-template-hash: old", "pod-template-hash: new"},
		"StatefulSet": {"replicas: 1, updateRevision: web-new", "controller-revision-hash: web-old", "controller-revision-hash: web-new"},
		"DaemonSet":   {"", `pod-template-generation: "0"`, `pod-template-generation: "1"`},
	} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t)
			live := w.workload(kind, c.status)
			oldOwner, newOwner := ownedBy(live), ownedBy(live)
			if kind == "Deployment" {
				oldOwner, newOwner = ownerNamed("ReplicaSet", "web-old"), ownerNamed("ReplicaSet", "web-new")
			}
			w.pod("old", oldOwner, c.oldLabel, crashing)
			w.want(live, "CrashLoopBackOff: in a pod of an earlier revision, container web keeps ending with exit code 3", 1)
			w.pod("new", newOwner, c.newLabel, creating)
			w.want(live, "", 2)
		})
	}
}

func TestEventsExplainWhatAStatusDoesNot(t *testing.T) {
	w := newWorld(t)
	live := w.workload("ReplicaSet", "replicas: 1")
	pod := w.pod("web-b", ownedBy(live), "", creating)
	w.warn(pod, 2*time.Hour, "FailedCreatePodSandBox", "too long ago")
	w.want(live, "", 2)
	w.warn(pod, time.Minute, "FailedMount", `MountVolume.SetUp failed for volume "tls" : secret "tls" not found`)
	w.warn(pod, 0, "FailedMount", "Unable to attach or mount volumes: unmounted volumes=[tls]: timed out waiting for the condition")
	w.want(live, `FailedMount: the pod cannot get a volume: MountVolume.SetUp failed for volume "tls" : secret "tls" not found`, 2)

	// A pod of the same name does not inherit the events, and one that runs has its volumes.
	must(t, w.resourceOf(pod).Delete(t.Context(), "web-b", metav1.DeleteOptions{}))
	pod = w.pod("web-b", ownedBy(live), "", "podIP: 10.0.0.7, podIPs: [{ip: 10.0.0.7}], "+notReadyYet)
	w.warn(pod, 0, "FailedMount", "at first")
	w.want(live, "", 2)
	w.warn(pod, time.Second, "Unhealthy", `Readiness probe failed: Get "http://10.0.0.7:80/?key=hunter22": connection refused`)
	w.want(live, `Unhealthy: container web fails its readiness probe: Get "http://<pod>:80/?key=[redacted]": connection refused`, 2)

	claim := w.create(w.parse(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`))
	w.warn(claim, 0, "ProvisioningFailed", "the disk quota is used up")
	w.want(claim, "ProvisioningFailed: the disk quota is used up", 1)
	w.want(w.parse(`{apiVersion: example.com/v1, kind: Database, metadata: {name: main}}`), "", 0)
}

func TestRefusalOfPodsIsFoundForEachKind(t *testing.T) {
	t.Parallel()
	w := worldOn(t, testenv.SharedControlledCluster(t))
	w.create(w.parse(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: "0"}}, status: {hard: {pods: "0"}, used: {pods: "0"}}}`))
	// The API server enforces a quota once its own cache has it.
	probe := w.parse(`{apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: ` + plainSpec + `}`)
	testenv.Eventually(t, time.Minute, func() error {
		_, err := w.resourceOf(probe).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil || !strings.Contains(err.Error(), "exceeded quota") {
			return fmt.Errorf("the quota is not in force: %w", err)
		}
		return nil
	})
	all := []*unstructured.Unstructured{w.create(w.parse(`{apiVersion: batch/v1, kind: Job, metadata: {name: web}, spec: {template: {spec: ` + onceSpec + `}}}`))}
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"} {
		name := strings.ToLower(kind)
		all = append(all, w.create(w.parse(fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {%s}}`, kind, name, strings.ReplaceAll(podTemplate, "app: web", "app: "+name)))))
	}
	const want = "FailedCreate: the cluster refuses to create a pod: exceeded quota: none, requested: pods=1, used: pods=0, limited: pods=0"
	for _, object := range all {
		testenv.Eventually(t, time.Minute, func() error {
			live, err := w.resourceOf(object).Get(t.Context(), object.GetName(), metav1.GetOptions{})
			must(t, err)
			if found := w.finder.Find(t.Context(), live); found.Problem.String() != want {
				return fmt.Errorf("%s: found %+v", object.GetKind(), found)
			}
			return nil
		})
	}
}

func TestDiagnosisIsBoundedAndHoldsNoOutputOfAContainer(t *testing.T) {
	w := newWorld(t)
	live := w.workload("ReplicaSet", "replicas: 9")
	w.pod("ready", ownedBy(live), "", `conditions: [{type: Ready, status: "True"}]`)
	w.pod("a-starting", ownedBy(live), "", creating)
	for i := range maxPods + 1 {
		w.pod(fmt.Sprint("crashing-", i), ownedBy(live), "", crashing)
	}
	for i := range maxEvents + 1 {
		// Shortening would cut the secret in two, if it came before masking.
		w.warn(live, time.Duration(i)*time.Minute, fmt.Sprint("Reason", i), strings.Repeat("x", maxText/2-6)+"hunter22\x1b"+strings.Repeat("y", 700))
	}
	d := w.finder.Diagnose(t.Context(), live)
	if p := d.Pods[0]; len(d.Pods) != maxPods || d.MorePods != 2 || p.Reason != crashLoopBackOff || *p.ExitCode != 3 || p.Restarts != 4 || p.Container != "web" {
		t.Errorf("the pods are %+v and %d more", d.Pods, d.MorePods)
	}
	if e := d.Events[0]; len(d.Events) != maxEvents || e.Reason != "Reason0" || e.Count != 7 || len(e.Message) > maxText+10 {
		t.Errorf("the events are %+v", d.Events)
	}
	text, _ := json.Marshal(d)
	for _, hidden := range []string{"hunter", "its log", `\u001b`} {
		if strings.Contains(string(text), hidden) {
			t.Errorf("%q is in %s", hidden, text)
		}
	}
	if n := len(w.proxy.Requests()); n != 2+podsWithEvents {
		t.Errorf("it made %d requests", n)
	}
}

func TestEachReasonIsAmongThePodsThatAreShown(t *testing.T) {
	w := newWorld(t)
	live := w.workload("ReplicaSet", "replicas: 9")
	w.pod("z-homeless", ownedBy(live), "", `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]`)
	for i := range maxPods {
		w.pod(fmt.Sprint("crashing-", i), ownedBy(live), "", crashing)
	}
	d := w.finder.Diagnose(t.Context(), live)
	if len(d.Pods) != maxPods || d.Pods[0].Reason != d.Problem.Reason || d.Pods[1].Reason != unschedulable {
		t.Errorf("the pods are %+v", d.Pods)
	}
}

func TestWhatCannotBeReadBecomesANote(t *testing.T) {
	w := newWorld(t)
	live := w.workload("StatefulSet", "replicas: 1")
	d := w.finder.Diagnose(kube.As(t.Context(), "system:serviceaccount:default:nobody"), live)
	want := []string{"the bundle's account may not list pods in namespace " + w.namespace, "the bundle's account may not list events in namespace " + w.namespace}
	if !slices.Equal(d.Notes, want) {
		t.Errorf("the notes are %q", d.Notes)
	}
	w.proxy.Intercept(testenv.Refuse(http.StatusInternalServerError))
	if found := w.finder.Find(t.Context(), live); !found.Incomplete || !strings.Contains(found.Note, "its pods could not be listed") {
		t.Errorf("found %+v", found)
	}
}

func TestHugeListsAreCutShort(t *testing.T) {
	w := newWorld(t)
	live := w.workload("Deployment", "")
	// These stand in for an API server with very many pods, and one with very large ones.
	for note, reply := range map[string]string{
		"it has many pods":   `{"metadata":{"continue":"more"},"items":[{}]}`,
		"its pods are large": `{"items":[{"padding":"` + strings.Repeat("x", maxPageBytes) + `"}]}`,
	} {
		w.proxy.Reset()
		w.proxy.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { fmt.Fprint(w, reply) })
		if found := w.finder.Find(t.Context(), live); !strings.HasPrefix(found.Note, note) || len(w.proxy.Requests()) > maxPodPages {
			t.Errorf("found %+v in %d requests, want the note %q", found, len(w.proxy.Requests()), note)
		}
	}
}
