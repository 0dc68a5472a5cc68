package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/testenv"
)

// No Fleet runs in these tests. The agent is a stand-in: the objects by which a real one shows.

// fleetAgent is a stand-in agent in a namespace of its own, as the API server is shared.
type fleetAgent struct {
	c         *cluster
	namespace string
}

// addFleetAgent gives the Cluster an agentNamespace, in which nothing runs yet.
func (c *cluster) addFleetAgent() fleetAgent {
	a := fleetAgent{c, c.Server.Namespace(c.e.t)}
	c.e.WriteConfig("cluster-"+c.Name+".yaml", c.e.Object("Cluster", c.Name, nil,
		map[string]any{"kubeConfigSecret": "kubeconfig-" + c.Name, "agentNamespace": a.namespace}))
	return a
}

// show creates the agent's object of a kind, and returns what deletes it.
func (a fleetAgent) show(kind string) (remove func()) {
	t := a.c.e.t
	t.Helper()
	text := strings.Replace(deploymentYAML("fleet-agent", "", ""), "Deployment", kind, 1)
	switch kind {
	case "Pod":
		text = "{apiVersion: v1, kind: Pod, metadata: {name: fleet-agent-0, labels: {app: fleet-agent}}, spec: {containers: [{name: a, image: a}]}}"
	case "Lease":
		text = "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: fleet-agent}, spec: {holderIdentity: a, " +
			"leaseDurationSeconds: 3600, renewTime: '" + time.Now().UTC().Format(metav1.RFC3339Micro) + "'}}"
	}
	o := objectsIn(t, text)[0]
	resource := schema.FromAPIVersionAndKind(o.GetAPIVersion(), kind).GroupVersion().WithResource(strings.ToLower(kind) + "s")
	client := a.c.Server.Dynamic.Resource(resource).Namespace(a.namespace)
	_, err := client.Create(t.Context(), o, metav1.CreateOptions{})
	must(t, err)
	return func() { must(t, client.Delete(t.Context(), o.GetName(), metav1.DeleteOptions{})) }
}

// newFleetShop is a stopped installation whose GitRepo "shop" will deploy apps/* to a Cluster without controllers.
func newFleetShop(t *testing.T) (*env, *cluster, fleetAgent) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	return e, local, local.addFleetAgent()
}

// leftByFleet creates the ConfigMap of app(name, value) as Fleet does, but with no release.
func (c *cluster) leftByFleet(name, value string) {
	object := objectsIn(c.e.t, configMap(name, value))[0]
	object.SetAnnotations(map[string]string{objectSetID: "default-shop-apps-" + name})
	c.createAsFleet(true, object)
}

func (c *cluster) awaitWaiting(bundle, text string) {
	c.e.t.Helper()
	c.e.Eventually(func() error {
		if d := c.e.Deployments("shop")[bundle+" on "+c.Name]; d.State != "Waiting" || !strings.Contains(d.Message, text) {
			return fmt.Errorf("want Waiting for %q, have %+v", text, d)
		}
		return nil
	})
}

func (c *cluster) requestsWith(text string) []testenv.Request {
	return slices.DeleteFunc(c.Proxy.Requests(), func(r testenv.Request) bool { return !strings.Contains(r.String(), text) })
}

func TestTakeoverWaitsWhileFleetsAgentRunsAndThenGoesOnByItself(t *testing.T) {
	e, local, agent := newFleetShop(t)
	e.SetSecret("pull", map[string]string{"key": "new"})
	e.Repo.Commit(merged(chart("apps/web"), files{"apps/web/values.yaml": "value: old\n"}))
	local.installAsFleet(fleetInstall{history: true, serverSide: true}, filepath.Join(e.Repo.Dir, "apps/web"), configMap(fleetBundle, "old"))
	commit := e.Repo.Commit(merged(chart("apps/web"), app("plain", "new"), app("copier", "new"), app("fresh", "new"), files{
		"apps/plain/fleet.yaml":  "namespaceLabels: {team: shop}\n",
		"apps/copier/fleet.yaml": "downstreamResources: [{kind: Secret, name: pull}]\n",
	}))
	local.leftByFleet("plain", "old")
	copied := objectsIn(t, "apiVersion: v1\nkind: Secret\nmetadata: {name: pull}\nstringData: {key: old}\n")[0]
	copied.SetLabels(labels{"fleet.cattle.io/bundledeployment": "shop-apps-copier"})
	local.createAsFleet(false, copied)
	takenOver := []string{fleetBundle, "shop-apps-plain", "shop-apps-copier"}

	kinds := []string{"Deployment", "StatefulSet", "Pod", "Lease"}
	var removers []func()
	for _, kind := range kinds {
		removers = append(removers, agent.show(kind))
	}
	e.Start("--drift-interval", "10000h")
	e.awaitDeployment("shop", "shop-apps-fresh on local", "Ready")
	for _, bundle := range takenOver {
		local.awaitWaiting(bundle, "kubectl -n "+agent.namespace+" scale deployment fleet-agent --replicas=0")
	}
	wantText(t, e.AwaitState("shop", "Waiting", commit).Message, "Fleet's agent still runs")

	recordReads := len(local.requestsWith("shop-apps-plain"))
	e.Eventually(func() error {
		if looks := len(local.requestsWith("deployments/fleet-agent")); looks < 3*len(takenOver) {
			return fmt.Errorf("only %d looks at the agent", looks)
		}
		return nil
	})
	wantSame(t, "requests for a waiting bundle's record", len(local.requestsWith("shop-apps-plain")), recordReads)

	for i, kind := range kinds {
		for _, bundle := range takenOver {
			local.awaitWaiting(bundle, "("+kind+" "+agent.namespace+"/fleet-agent")
		}
		for _, write := range local.Proxy.Writes() {
			isRecord := strings.HasSuffix(write.Path, "/configmaps") || strings.Contains(write.Path, "/configmaps/pushboat")
			if !isRecord && !strings.HasSuffix(write.Path, "/fresh") {
				t.Errorf("while the agent's %s is there: %s", kind, write)
			}
		}
		removers[i]()
	}
	e.AwaitReady("shop", commit)
	local.WantValue("plain", "new")
	local.WantValue(fleetBundle, "chart-default")
	wantSame(t, "the namespace's label", local.liveObject("Namespace", local.Namespace).GetLabels()["team"], "shop")

	// What has been taken over, and what is new, does not even look for an agent.
	agent.show("Deployment")
	local.Proxy.Reset()
	e.AwaitReady("shop", e.Push(merged(app("plain", "newer"), app("later", "1"), files{"apps/web/values.yaml": "value: newer\n"})))
	wantSame(t, "looks for the agent", len(local.requestsWith("fleet-agent")), 0)
}

func TestTakeoverByAnAccountThatMayNotLookForTheAgentGoesOnWithAWarning(t *testing.T) {
	e, local, agent := newFleetShop(t)
	commit := e.Repo.Commit(app("plain", "new"))
	local.leftByFleet("plain", "old")
	inAgentNamespace := func(r *http.Request) bool { return strings.Contains(r.URL.Path, agent.namespace) }
	looksForPods := func(r *http.Request) bool { return inAgentNamespace(r) && strings.HasSuffix(r.URL.Path, "/pods") }

	// An error is no evidence that the agent has stopped.
	local.Proxy.Intercept(testenv.When(looksForPods, testenv.Refuse(http.StatusInternalServerError)))
	e.Start()
	e.AwaitFailed("shop", "look for Fleet's agent in the namespace "+agent.namespace)
	local.WantValue("plain", "old")

	local.Proxy.Intercept(testenv.When(inAgentNamespace, testenv.Refuse(http.StatusForbidden)))
	e.AwaitReady("shop", commit)
	local.WantValue("plain", "new")
	status, err := api[struct{ Warnings []string }](e.Receiver, repoPath("shop"))
	must(t, err)
	wantText(t, strings.Join(status.Warnings, "\n"), "without knowing that its agent is stopped", agent.namespace)
}
