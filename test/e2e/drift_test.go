package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/testenv"
)

func listsRecords(r testenv.Request) bool {
	return strings.HasPrefix(r.Query.Get("labelSelector"), "pushboat.dev/record=")
}

// nextChecks returns the requests that the cluster gets during its next n whole checks.
func (c *cluster) nextChecks(n int) []testenv.Request {
	c.e.t.Helper()
	from := len(c.Proxy.Requests())
	var during []testenv.Request
	c.e.Eventually(func() error {
		requests := c.Proxy.Requests()[from:]
		var starts []int
		for i, r := range requests {
			if listsRecords(r) {
				starts = append(starts, i)
			}
		}
		if len(starts) <= n {
			return fmt.Errorf("cluster %s has seen %d checks begin", c.Name, len(starts))
		}
		during = requests[starts[0]:starts[n]]
		return nil
	})
	return during
}

func TestDriftNamesObjectAndFieldAndIsRepairedOnRequest(t *testing.T) {
	const secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: admin, password: from-git}}\n"
	e, local := newWatchedShop(t, func(*cluster) files {
		return merged(app("web", "1"), chart("apps/chart"), files{"apps/login/secret.yaml": secret})
	})
	e.AwaitReady("shop", e.Repo.Head())
	local.Proxy.Reset()
	subjects := []struct{ bundle, object, value string }{{"web", "web", "1"}, {"chart", "shop-apps-chart", "chart-default"}}
	for _, s := range subjects {
		local.setByHand(s.object, "edited")
		local.awaitDrift(s.bundle, "ConfigMap NS/"+s.object+": data.value changed")
		local.setByHand(s.object, s.value)
		local.awaitVerdict(s.bundle, "Ready", "")
		local.deleteByHand("ConfigMap", s.object)
		local.awaitDrift(s.bundle, "ConfigMap NS/"+s.object+" is missing")
	}
	// As `kubectl rollout undo` does, this also brings back an earlier hash.
	local.mergePatch("Secret", "login", "kubectl", `{"metadata":{"annotations":{"pushboat.dev/hash":"old"}},"stringData":{"password":"by-hand"}}`)
	local.awaitDrift("login", "Secret NS/login: data.password, metadata.annotations.pushboat.dev/hash changed")
	wantSame(t, "the GitRepo's state", e.Status("shop").State, "Drifted")
	local.WantNoWrites()

	const correct = "correctDrift: {enabled: true}"
	e.SetGitRepo("shop", "paths: [apps/*]", correct)
	e.AwaitReady("shop", e.Repo.Head())
	for _, s := range subjects {
		local.setByHand(s.object, "edited")
		local.AwaitValue(s.object, s.value)
		local.deleteByHand("ConfigMap", s.object)
		local.AwaitValue(s.object, s.value)
	}
	local.wantHistory("shop-apps-chart", "[{1 deployed}]")

	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]", correct, "paused: true") })
	e.AwaitStatus("shop", "the pause to be planned", func(s repoStatus) bool { return s.Paused && s.State == "Ready" })
	e.Push(app("held", "1"))
	local.awaitVerdict("held", "Paused", "the GitRepo is paused")
	for _, s := range subjects {
		local.setByHand(s.object, "emergency")
		local.awaitDrift(s.bundle, "ConfigMap NS/"+s.object+": data.value changed")
		local.WantValue(s.object, "emergency")
	}
	e.SetGitRepo("shop", "paths: [apps/*]", correct)
	for _, s := range subjects {
		local.AwaitValue(s.object, s.value)
	}
	e.AwaitReady("shop", e.Repo.Head())
}

func TestDriftOptionsOfABundle(t *testing.T) {
	const sealed = `{"immutable":true,"data":{"value":"edited"}}`
	e, local := newWatchedShop(t, func(*cluster) files {
		return merged(app("gentle", "1"), app("forced", "1"), files{
			"apps/gentle/fleet.yaml": "correctDrift: {enabled: true}",
			"apps/forced/fleet.yaml": "correctDrift: {enabled: true, force: true}",
			"apps/lax/all.yaml":      configMap("pointer", "1") + configMap("operation", "1") + configMap("once-7", "1") + configMap("strict", "1"),
			"apps/lax/fleet.yaml": `diff:
  comparePatches:
  - {apiVersion: v1, kind: ConfigMap, name: pointer, jsonPointers: [/data/value]}
  - {apiVersion: v1, kind: ConfigMap, name: operation, operations: [{op: remove, path: /data}]}
  - {apiVersion: v1, kind: ConfigMap, name: "^once-", operations: [{op: ignore}]}`,
		})
	})
	e.AwaitReady("shop", e.Repo.Head())

	local.setByHand("pointer", "edited")
	local.mergePatch("ConfigMap", "operation", "kubectl-edit", sealed)
	local.deleteByHand("ConfigMap", "once-7")
	local.setByHand("strict", "edited")
	local.awaitDrift("lax", "ConfigMap NS/strict: data.value changed")

	local.mergePatch("ConfigMap", "forced", "kubectl-edit", sealed)
	local.AwaitValue("forced", "1")

	local.mergePatch("ConfigMap", "gentle", "kubectl-edit", sealed)
	local.awaitVerdict("gentle", "Failed", "delete it, or set helm.force in fleet.yaml")
	local.WantValue("gentle", "edited")
	local.deleteByHand("ConfigMap", "gentle")
	local.awaitVerdict("gentle", "Ready", "")
	local.WantValue("gentle", "1")
}

// everydayObjects come back from the API server other than they were written. The webhooks have no rules, and are never called.
const everydayObjects = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, creationTimestamp: null, annotations: {}, labels: {release: RELEASE}}
spec:
  replicas: 2
  strategy: {type: RollingUpdate, rollingUpdate: null}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, creationTimestamp: null}
    spec:
      hostNetwork: false
      tolerations: []
      containers:
      - name: main
        image: web:RELEASE
        env: [{name: EMPTY, value: ""}]
        ports: [{containerPort: 80}]
        resources: {limits: {cpu: 0.5, memory: 1024Mi}, requests: {cpu: 100m}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: "", ports: [{port: 80, nodePort: null}]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, secrets: [], imagePullSecrets: null}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: UNIQUE, labels: {release: RELEASE}}
webhooks:
- {name: empty.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {namespace: UNIQUE, name: web}}}
- {name: words.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: cGxhY2Vob2xkZXI=, service: {namespace: UNIQUE, name: web}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {minReplicas: 2, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
`

func TestWhatServersAndControllersChangeIsNoDriftAndIsNotReset(t *testing.T) {
	release := func(c *cluster, name string) files {
		return files{"apps/web/all.yaml": strings.NewReplacer("RELEASE", name, "UNIQUE", c.Namespace).Replace(everydayObjects) +
			crdYAML(c.widgetGroup(), "Widget", "any") + "status: {acceptedNames: {kind: '', plural: ''}, conditions: [], storedVersions: []}\n" +
			configMap("canary", "1") + workload("fixed", "web:1", 1)}
	}
	e, local := newControlledWatchedShop(t, func(c *cluster) files { return release(c, "one") })
	e.AwaitReady("shop", e.Repo.Head())

	scale := func(name, manager string) {
		_, err := local.ofKind("Deployment").Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec":{"replicas":7}}`),
			metav1.PatchOptions{FieldManager: manager}, "scale")
		must(t, err)
	}
	scale("web", "kube-controller-manager")
	_, err := local.ofKind("Deployment").Patch(t.Context(), "web", types.JSONPatchType, []byte(`[
		{"op":"add","path":"/spec/template/spec/containers/0","value":{"name":"sidecar","image":"proxy:1"}},
		{"op":"add","path":"/metadata/labels/team","value":"blue"}]`), metav1.PatchOptions{FieldManager: "mesh"})
	must(t, err)
	webhooks := local.Server.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	injected, err := webhooks.Get(t.Context(), local.Namespace, metav1.GetOptions{})
	must(t, err)
	for i := range injected.Webhooks {
		injected.Webhooks[i].ClientConfig.CABundle = []byte("injected")
	}
	_, err = webhooks.Update(t.Context(), injected, metav1.UpdateOptions{FieldManager: "cainjector"})
	must(t, err)
	local.setByHand("canary", "edited")
	local.awaitDrift("web", "ConfigMap NS/canary: data.value changed")

	e.AwaitReady("shop", e.Push(release(local, "two")))
	wantSame(t, "replicas", local.liveField("Deployment", "web", "spec", "replicas"), "7")
	wantText(t, local.liveField("Deployment", "web", "spec", "template"), "web:two", "sidecar")
	injected, err = webhooks.Get(t.Context(), local.Namespace, metav1.GetOptions{})
	must(t, err)
	wantSame(t, "the webhooks' release", injected.Labels["release"], "two")
	for _, webhook := range injected.Webhooks {
		wantSame(t, webhook.Name, string(webhook.ClientConfig.CABundle), "injected")
	}

	scale("fixed", "kubectl")
	local.awaitDrift("web", "Deployment NS/fixed: spec.replicas changed")
}

func TestQuietCheckReadsOnceAKindAndAWipedClusterIsDeployedAgain(t *testing.T) {
	e, local := newControlledWatchedShop(t, func(*cluster) files {
		all := chart("apps/chart")
		for i := range 24 {
			all[fmt.Sprintf("apps/b%d/%d.yaml", i%3, i)] = configMap(fmt.Sprint("c", i), "1")
		}
		all["apps/b0/web.yaml"] = workload("web", "web:1", 1)
		return all
	})
	e.AwaitReady("shop", e.Repo.Head())

	// The first checks may still meet the status changes of the rollout.
	e.Eventually(func() error {
		// The records, two kinds, pending Helm revisions, and the default service account.
		const checks, most = 3, 5
		requests := local.nextChecks(checks)
		if len(requests) > checks*most || slices.ContainsFunc(requests, func(r testenv.Request) bool { return r.Method != http.MethodGet }) {
			return fmt.Errorf("%d checks made these requests: %v", checks, requests)
		}
		return nil
	})

	held := newGate(local.Proxy, anyRequest)
	e.Await(held.Reached, "a check")
	for _, kind := range []string{"Deployment", "Secret", "ConfigMap"} {
		must(t, local.ofKind(kind).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	held.Open()
	for i := range 24 {
		local.AwaitValue(fmt.Sprint("c", i), "1")
	}
	local.AwaitValue("shop-apps-chart", "chart-default")
	local.awaitLive("Deployment", "web")
	e.AwaitReady("shop", e.Repo.Head())
}
