package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestKindThatIsThrottledForGoodFailsAloneAndItsFixDeploys(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	group := local.widgetGroup()
	operator := func(version string) files {
		return files{"apps/operator/all.yaml": crdYAML(group, "Widget", "widgets") + configMap("webhook", version) +
			"---\n{apiVersion: " + group + "/v1, kind: Widget, metadata: {name: w}}\n"}
	}
	e.Repo.Commit(merged(operator("broken"), app("web", "1")))
	e.Start("--drift-interval", "1s")
	e.AwaitReady("shop", e.Repo.Head())

	// The proxy stands in for an API server whose conversion webhook is dead until its ConfigMap is mended.
	var mended atomic.Bool
	local.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if writeOf("/configmaps/webhook")(r) {
			mended.Store(true)
		}
		if strings.HasSuffix(strings.TrimSuffix(r.URL.Path, "/w"), "/widgets") && !mended.Load() {
			w.Header().Set("Retry-After", "1")
			http.Error(w, "storage is (re)initializing", http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
	e.AwaitFailed("shop", "Widget")
	local.setByHand("web", "edited")
	e.awaitDeployment("shop", "shop-apps-web on local", "Drifted") // the check goes on
	e.Push(app("web", "2"))
	local.AwaitValue("web", "2")

	e.AwaitReady("shop", e.Push(operator("mended")))
	if log := e.Worker.Log(); strings.Contains(log, "unreachable") {
		t.Errorf("the cluster was taken for unreachable: %s", log)
	}
}

// extension is a stand-in for an extension API server, behind a real APIService. It serves the one Gauge "g".
type extension struct {
	c       *cluster
	failure atomic.Int32
}

const gaugeAPI = "metrics.example.com/v1"

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

func (x *extension) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch status := int(x.failure.Load()); {
	case status != 0:
		http.Error(w, http.StatusText(status), status)
	case r.URL.Path == "/apis/"+gaugeAPI:
		_, _ = fmt.Fprintf(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": %q, "resources": [
			{"name": "gauges", "singularName": "gauge", "namespaced": true, "kind": "Gauge", "verbs": ["get"]}]}`, gaugeAPI)
	case strings.HasSuffix(r.URL.Path, "/gauges/g"):
		_, _ = fmt.Fprintf(w, `{"kind": "Gauge", "apiVersion": %q, "metadata": {"name": "g"}}`, gaugeAPI)
	default:
		http.NotFound(w, r)
	}
}

func newExtension(c *cluster) *extension {
	t, x := c.e.t, &extension{c: c}
	server := httptest.NewTLSServer(x)
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	must(t, err)
	_, err = c.Server.Client.CoreV1().Services(c.Namespace).Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "extension"}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"},
	}, metav1.CreateOptions{})
	must(t, err)
	var service unstructured.Unstructured
	must(t, yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.metrics.example.com},
  spec: {group: metrics.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true,
    service: {name: extension, namespace: %s, port: %s}}}`, c.Namespace, address.Port()), &service))
	_, err = c.Server.Dynamic.Resource(apiServices).Create(t.Context(), &service, metav1.CreateOptions{})
	must(t, err)
	x.answer(0)
	return x
}

// answer makes every request fail with a status, or with 0 succeed, and waits until discovery shows it.
func (x *extension) answer(status int32) {
	x.failure.Store(status)
	priority := 1
	x.c.e.Eventually(func() error {
		_, lists, _ := discovery.NewDiscoveryClientForConfigOrDie(x.c.Server.Config).ServerGroupsAndResources()
		listed := false
		for _, list := range lists {
			listed = listed || (list.GroupVersion == gaugeAPI && len(list.APIResources) > 0)
		}
		if listed == (status == 0) {
			return nil
		}
		// A change makes the API server look again, sooner than its own minute.
		priority++
		_, err := x.c.Server.Dynamic.Resource(apiServices).Patch(x.c.e.t.Context(), "v1.metrics.example.com", types.MergePatchType,
			fmt.Appendf(nil, `{"spec": {"versionPriority": %d}}`, priority), metav1.PatchOptions{})
		return fmt.Errorf("discovery lists the Gauge: %t (%w)", listed, err)
	})
}

// conditionalChart is the release NAME, with the ConfigMap NAME-extra if the condition holds.
func conditionalChart(name, value, condition string) files {
	f := chart("apps/" + name)
	f["apps/"+name+"/fleet.yaml"] = fmt.Sprintf("helm: {releaseName: %s, values: {value: %q}}", name, value)
	f["apps/"+name+"/templates/extra.yaml"] = "{{ if " + condition + " }}\n" + configMap(name+"-extra", "1") + "{{ end }}\n"
	return f
}

func TestGroupThatFailsDiscoveryIsUnknownAndNotEmpty(t *testing.T) {
	const (
		asks    = `.Capabilities.APIVersions.Has "` + gaugeAPI + `/Gauge"`
		ignores = `.Capabilities.APIVersions.Has "apps/v1/Deployment"`
		looks   = `lookup "` + gaugeAPI + `" "Gauge" .Release.Namespace "g"`
	)
	e := newEnv(t)
	local := e.AddClusterOn(testenv.Cluster(t), "local", nil) // a failing APIService would disturb other tests
	gauges := newExtension(local)
	e.SetGitRepo("shop", "paths: [apps/*]")
	spare := files{"apps/spare/ns.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: spare}}", "apps/spare/fleet.yaml": "deleteNamespace: true"}
	e.Repo.Commit(merged(spare, conditionalChart("asks", "1", asks), conditionalChart("ignores", "1", ignores), conditionalChart("looks", "1", looks)))
	e.Start("--drift-interval", "1s")
	e.AwaitReady("shop", e.Repo.Head())
	untouched := local.Untouched("asks-extra", "ignores-extra", "looks-extra")

	// Only the cluster's records are left to say what the group held.
	e.Worker.Kill()
	e.loseRedis()
	gauges.answer(http.StatusServiceUnavailable)
	local.Proxy.Reset()
	e.StartWorker("--drift-interval", "1s")
	e.awaitDeployment("shop", "shop-apps-asks on local", "Ready")
	e.awaitDeployment("shop", "shop-apps-ignores on local", "Ready")
	local.WantNoWrites()
	untouched()

	// A Namespace may hold kept objects of the unknown kinds.
	e.Push(files{"apps/spare/ns.yaml": configMap("spare", "1")})
	e.Eventually(func() error {
		if local.liveObject("Namespace", "spare") == nil {
			t.Fatal("the Namespace was deleted")
		}
		if d := e.Deployments("shop")["shop-apps-spare on local"]; !strings.Contains(d.Message, "discovery of "+gaugeAPI) {
			return fmt.Errorf("have %+v", d)
		}
		return nil
	})
	e.Push(merged(spare, conditionalChart("asks", "2", asks), conditionalChart("new-asks", "1", asks), conditionalChart("new-ignores", "1", ignores)))
	local.AwaitValue("asks", "2")
	local.AwaitValue("new-ignores-extra", "1")
	wantText(t, e.awaitDeployment("shop", "shop-apps-new-asks on local", "Failed").Message, gaugeAPI+"/Gauge", "discovery")

	// The proxy stands in for an API server that still forwards to an extension server which has lost its routes.
	local.Proxy.Intercept(testenv.When(func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/apis/"+gaugeAPI) }, testenv.Refuse(http.StatusNotFound)))
	commit := e.Push(conditionalChart("looks", "2", looks))
	e.Eventually(func() error {
		if d := e.Deployments("shop")["shop-apps-looks on local"]; d.State != "Failed" || !strings.Contains(d.Message, "extension server") {
			return fmt.Errorf("have %+v", d)
		}
		return nil
	})

	gauges.answer(0)
	local.Proxy.Intercept(nil)
	e.AwaitReady("shop", commit)
	untouched()
	local.WantValue("new-asks-extra", "1")
	local.wantReleases("asks 2 deployed", "ignores 1 deployed", "looks 2 deployed", "new-asks 1 deployed", "new-ignores 1 deployed")
}

func TestDefaultAccountThatCannotBeReadStaysInUse(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	local.Server.ServiceAccount(t, local.Namespace, "fleet-default")
	e.WriteConfig("cluster-local.yaml", e.Object("Cluster", "local", nil, map[string]any{"kubeConfigSecret": "kubeconfig-local", "agentNamespace": local.Namespace}))
	// The proxy lets the account do everything, and notes who writes.
	var forbidden atomic.Bool
	var writer atomic.Value
	local.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if writeOf("/configmaps/web")(r) {
			writer.Store(r.Header.Get("Impersonate-User"))
		}
		r.Header.Del("Impersonate-User")
		if forbidden.Load() && strings.HasSuffix(r.URL.Path, "/serviceaccounts/fleet-default") {
			testenv.Refuse(http.StatusForbidden)(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	})
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Commit(app("web", "1"))
	e.Start()
	e.AwaitReady("shop", e.Repo.Head())

	e.Worker.Kill()
	forbidden.Store(true)
	e.StartWorker()
	e.AwaitReady("shop", e.Push(app("web", "2")))
	wantSame(t, "the writer", writer.Load().(string), "system:serviceaccount:"+local.Namespace+":fleet-default")
}
