package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func hookConfigMap(name, annotations string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, annotations: {helm.sh/hook: 'pre-install,pre-upgrade', %s}}}\n", name, annotations)
}

func TestHookNeverReplacesWhatIsAnothers(t *testing.T) {
	e, local := newShop(t)
	_, err := local.Server.Client.CoreV1().ConfigMaps(local.Namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name: "foreign", Annotations: map[string]string{
			"helm.sh/hook": "pre-install", "meta.helm.sh/release-name": "unrelated", "meta.helm.sh/release-namespace": local.Namespace,
		},
	}}, metav1.CreateOptions{})
	must(t, err)
	e.AwaitReady("shop", e.Push(files{"apps/db/rendered.yaml": hookConfigMap("rendered", "")}))

	e.Push(merged(chart("apps/one"), chart("apps/two"), files{
		"apps/one/templates/hook.yaml": hookConfigMap("rendered", ""),
		"apps/two/templates/hook.yaml": hookConfigMap("foreign", ""),
	}))
	local.awaitVerdict("two", "Failed", "belongs to another Helm release or Fleet bundle, so it is not replaced")
	wantText(t, local.awaitVerdict("one", "Failed", "").Message, "belongs to", "shop-apps-db")
	local.wantNoDeletes()

	// Once the plain bundle drops its object, the hook may have the name.
	e.dropFromGit("apps/db/rendered.yaml", "apps/two")
	wantText(t, local.ConfigMap("rendered").Annotations["pushboat.dev/owner"], "shop-apps-one")
}

func TestHookThatMustNotBePrunedIsCreatedOnce(t *testing.T) {
	e, local := newShop(t)
	e.AwaitReady("shop", e.Push(merged(chart("apps/one"), files{
		"apps/one/templates/hook.yaml": hookConfigMap("once", "pushboat.dev/prune: 'false', helm.sh/hook-delete-policy: hook-succeeded"),
	})))
	untouched := local.Untouched("once")
	e.AwaitReady("shop", e.Push(files{"apps/one/values.yaml": "value: new\n"}))
	untouched()
	wantText(t, e.keptNotes(), "/once was kept")
}

func TestKeptHookThatFailedDoesNotPassOnARetry(t *testing.T) {
	e, local := newShop(t)
	e.Push(merged(chart("apps/one"), files{
		"apps/one/templates/hook.yaml": jobYAML("migrate", "job:1", "helm.sh/hook: pre-install, pushboat.dev/prune: 'false'"),
	}))
	local.awaitLive("Job", "migrate")
	local.reportStatus("Job", "migrate", statusOfFailedJob)
	e.StaysFailed("shop", "migrate")
}

func TestNewerCommitWaitsForAHookInItsInitContainer(t *testing.T) {
	e, local := newShop(t, "--lease", "2s")
	migration := func(image string) files {
		return files{"apps/one/templates/hook.yaml": jobYAML("migrate", image, "helm.sh/hook: pre-install")}
	}
	e.Push(merged(chart("apps/one"), migration("job:1")))
	local.awaitLive("Job", "migrate")
	selector, _, _ := unstructured.NestedStringMap(local.liveObject("Job", "migrate").Object, "spec", "selector", "matchLabels")
	_, err := local.Server.Client.CoreV1().Pods(local.Namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "migrate", Labels: selector},
		Spec:       corev1.PodSpec{InitContainers: []corev1.Container{{Name: "init", Image: "job:1"}}, Containers: []corev1.Container{{Name: "main", Image: "job:1"}}},
	}, metav1.CreateOptions{})
	must(t, err)
	report := func(init, main string) {
		local.reportStatus("Pod", "migrate", fmt.Sprintf(`{"initContainerStatuses": [{"name": "init", "state": %s}],
			"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": %q}}}]}`, init, main))
	}
	report(`{"running": {}}`, "PodInitializing")
	local.reportStatus("Job", "migrate", `{"active": 1, "ready": 0}`)

	wantPatience := func() {
		t.Helper()
		e.Eventually(func() error {
			local.wantNoDeletes()
			looks := 0
			for _, r := range local.Proxy.Requests() {
				if strings.HasSuffix(r.Path, "/pods") {
					looks++
				}
			}
			if looks < 2 && !t.Failed() {
				return errors.New("the hook's Pod is not being watched")
			}
			return nil
		})
	}
	e.Push(migration("job:2"))
	wantPatience()

	e.Worker.Kill()
	local.Proxy.Reset()
	e.StartWorker("--lease", "2s")
	wantPatience()

	report(`{"terminated": {"exitCode": 0}}`, "ImagePullBackOff")
	e.Eventually(func() error {
		if job := local.liveObject("Job", "migrate"); job == nil || !strings.Contains(fmt.Sprint(job.Object["spec"]), "job:2") {
			return errors.New("the hook that cannot go on has not been overtaken")
		}
		return nil
	})
}
