package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/testenv"
)

// described repeats the documented fields of a deployment's own route.
type described struct {
	deployment
	ObjectsError string
	MoreObjects  int
	Notes        []string
	Hook         struct{ Event, Name string }
	Release      struct {
		Name, Chart, Version, Status, Drift string
		Revision                            int
	}
	Objects []describedObject
}

type describedObject struct {
	APIVersion, Kind, Namespace, Name, State, Message, Drift, Diff string
	Dropped                                                        bool
	Pods                                                           []struct{ Pod, Reason, Message string }
	Events                                                         []struct{ Reason, Message string }
	Notes                                                          []string
}

// states reads "Deployment web Progressing, ConfigMap web Ready".
func (d described) states() string {
	var all []string
	for _, o := range d.Objects {
		all = append(all, o.Kind+" "+o.Name+" "+o.State)
	}
	return strings.Join(all, ", ")
}

func (c *cluster) deploymentPath(bundle string) string {
	return repoPath("shop") + "/deployments/" + c.Name + "/shop-apps-" + bundle
}

// describe asks once for a bundle of "shop".
func (c *cluster) describe(bundle string) described {
	c.e.t.Helper()
	d, err := api[described](c.e.Receiver, c.deploymentPath(bundle))
	must(c.e.t, err)
	return d
}

// awaitDescribed waits until a bundle's objects have these states.
func (c *cluster) awaitDescribed(bundle, states string) (d described) {
	c.e.t.Helper()
	c.e.Eventually(func() error {
		if d = c.describe(bundle); d.states() != states {
			return fmt.Errorf("want %q, have %+v", states, d)
		}
		return nil
	})
	return d
}

// awaitUndescribed waits until a bundle has no list of objects, for a reason.
func (c *cluster) awaitUndescribed(bundle, reason string) (d described) {
	c.e.t.Helper()
	c.e.Eventually(func() error {
		if d = c.describe(bundle); d.Objects != nil || !strings.Contains(d.ObjectsError, reason) {
			return fmt.Errorf("want no objects since %q, have %+v", reason, d)
		}
		return nil
	})
	return d
}

func TestDeploymentListsItsObjectsAndItsReleaseAndWritesNothing(t *testing.T) {
	e, local := newWatchedShop(t, func(*cluster) files {
		return merged(releaseOfWeb(""), files{"apps/api/all.yaml": configMap("api", "1") + workload("api", "api:1", 3)})
	})
	local.awaitVerdict("web", "Ready", "")
	waiting := local.awaitVerdict("api", "Progressing", "")
	local.Proxy.Reset()

	web := local.describe("web")
	wantSame(t, "the objects", web.states(), "ConfigMap web Ready")
	wantSame(t, "the release", fmt.Sprint(web.Release), "{web greeter 0.1.0 deployed  1}")
	api := local.awaitDescribed("api", "Deployment api Progressing, ConfigMap api Ready")
	first := api.Objects[0]
	wantSame(t, "the name", first.APIVersion+" "+first.Namespace, "apps/v1 "+local.Namespace)
	wantText(t, waiting.Message, "/api: "+first.Message)

	// An answer is never older than the state, however lately it was read.
	local.reportStatus("Deployment", "api", threePods(3, 3, "NewReplicaSetAvailable"))
	local.awaitVerdict("api", "Ready", "")
	wantSame(t, "the objects", local.describe("api").states(), "ConfigMap api Ready, Deployment api Ready")
	local.WantNoWrites()

	output, err := e.answering("", "describe", "shop", "--bundle", "shop-apps-web")
	must(t, err)
	wantText(t, output, "greeter 0.1.0", "revision 1 (deployed)", "ConfigMap")
	output, err = e.answering("", "describe", "shop", "--bundle", "shop-apps-api", "--cluster", "default/local", "--output", "json")
	must(t, err)
	must(t, json.Unmarshal([]byte(output), &api))
	wantSame(t, "the objects", api.states(), "ConfigMap api Ready, Deployment api Ready")
	for want, args := range map[string][]string{
		"--bundle shop-apps-web --cluster local": {"shop"},
		`no bundle "none" on cluster "local"`:    {"shop", "--bundle", "none", "--cluster", "local"},
		`there is no GitRepo "default/none"`:     {"none", "--bundle", "none", "--cluster", "local"},
	} {
		output, err := e.answering("", append([]string{"describe"}, args...)...)
		if err == nil || !strings.Contains(output, want) {
			t.Errorf("describe %v: want a refusal with %q, have %s (%v)", args, want, output, err)
		}
	}
}

func TestPodsAndEventsShowNoSecret(t *testing.T) {
	const fromValues, inSecret = "values-hunter2", "secret-hunter2"
	e, local := newWatchedShop(t, func(c *cluster) files {
		c.applySecret("values", map[string]string{"values.yaml": "value: " + fromValues})
		return merged(releaseOfWeb("valuesFrom: [{secretKeyRef: {name: values}}]"), files{"apps/web/templates/more.yaml": workload("web", "web:1", 1) +
			"---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: '{{ print \"secret-hun\" \"ter2\" }}'}}\n"})
	})
	pod := local.addPodOf("Deployment", "web", waitsWith("CreateContainerError", "it quotes "+fromValues))
	_, err := local.Server.Client.CoreV1().Events(local.Namespace).Create(t.Context(), &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: "failed"}, InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: local.Namespace, Name: pod},
		Type: corev1.EventTypeWarning, Reason: "Failed", Message: "it names " + inSecret,
	}, metav1.CreateOptions{})
	must(t, err)
	// The source has moved on, and the pod still quotes the value that is deployed.
	local.awaitVerdict("web", "Progressing", "")
	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]", "paused: true") })
	local.applySecret("values", map[string]string{"values.yaml": "value: another"})

	var web describedObject
	e.Eventually(func() error {
		d := local.describe("web")
		if len(d.Objects) == 0 || len(d.Objects[0].Events) == 0 || !strings.Contains(fmt.Sprint(d.Notes), "a change of its values") {
			return fmt.Errorf("the deployment is %+v", d)
		}
		web = d.Objects[0]
		return nil
	})
	wantText(t, web.Message, "CreateContainerError", "it quotes [redacted]")
	wantText(t, web.Pods[0].Message, "it quotes [redacted]")
	wantSame(t, "the event", web.Events[0].Message, "it names [redacted]")
	e.wantNotInRedis("hunter2")
}

func TestDriftIsShownWithoutItsSecrets(t *testing.T) {
	const fromValues, inSecret, byHand = "values-hunter2", "secret-hunter2", "edited-hunter2"
	e, local := newWatchedShop(t, func(c *cluster) files {
		c.applySecret("values", map[string]string{"values.yaml": "value: " + fromValues})
		return merged(releaseOfWeb("valuesFrom: [{secretKeyRef: {name: values}}]"), files{
			"apps/web/templates/more.yaml": configMap("plain", "from-git") + configMap("gone", "1") +
				"---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: '{{ print \"secret-hun\" \"ter2\" }}'}}\n",
		})
	})
	e.AwaitReady("shop", e.Repo.Head())
	local.setByHand("web", "not "+fromValues)
	local.setByHand("plain", "by-hand, with "+inSecret)
	local.mergePatch("Secret", "login", "kubectl-edit", `{"stringData":{"password":"`+byHand+`"}}`)
	local.deleteByHand("ConfigMap", "gone")
	local.Proxy.Reset()

	d := local.awaitDescribed("web", "ConfigMap gone Drifted, ConfigMap plain Drifted, ConfigMap web Drifted, Secret login Drifted")
	wantSame(t, "the missing object's drift", d.Objects[0].Drift, "is missing")
	wantText(t, d.Objects[1].Diff, "-  value: by-hand, with [redacted]\n", "+  value: from-git\n")
	wantText(t, d.Objects[2].Diff, "-  value: not [redacted]\n", "+  value: '[redacted]'\n")
	wantText(t, d.Objects[3].Diff, "-  password: (hidden)\n", "+  password: (hidden) (changed)\n")
	output, err := e.answering("", "describe", "shop")
	must(t, err)
	wantText(t, output, "+  value: from-git")
	for _, secret := range []string{fromValues, inSecret, byHand} {
		for _, form := range []string{secret, base64.StdEncoding.EncodeToString([]byte(secret))} {
			e.wantNotInRedis(form)
			wantSame(t, form+" is shown", strings.Contains(fmt.Sprint(d, output), form), false)
		}
	}
	local.WantNoWrites()
}

func TestObjectsThatCannotBeReadAreNoEmptyList(t *testing.T) {
	e, local := newShop(t)
	local.Proxy.Intercept(testenv.Hang())
	hanging := local.awaitUndescribed("web", "the cluster")
	wantSame(t, "the stored commit", hanging.Commit, e.Repo.Head())
	local.Proxy.Intercept(testenv.Disconnect())
	local.awaitUndescribed("db", "unreachable")

	// An account that may not read one object is told of the others.
	local.Proxy.Intercept(testenv.When(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/configmaps/db") }, testenv.Refuse(http.StatusForbidden)))
	wantText(t, local.awaitDescribed("db", "ConfigMap db Failed").Objects[0].Message, "read ConfigMap")
	local.Proxy.Intercept(nil)
	local.awaitDescribed("web", "ConfigMap web Ready")

	e.InForce(func() { e.RemoveConfig("gitrepo-shop.yaml") })
	e.Eventually(func() error {
		if d := local.describe("web"); d.states() != "ConfigMap web Ready" || !strings.Contains(fmt.Sprint(d.Notes), "deployed earlier") {
			return fmt.Errorf("the orphan is %+v", d)
		}
		return nil
	})
	e.InForce(func() { e.RemoveConfig("cluster-local.yaml") })
	local.awaitUndescribed("web", "there is no Cluster default/local")
}

func TestOneSlowObjectHidesNoOther(t *testing.T) {
	e, local := newShop(t)
	e.AwaitReady("shop", e.Push(files{"apps/web/slow.yaml": configMap("slow", "1")}))
	local.Proxy.Intercept(testenv.When(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/configmaps/slow") }, testenv.Hang()))
	d := local.awaitDescribed("web", "ConfigMap web Ready")
	wantText(t, fmt.Sprint(d.MoreObjects, d.Notes), "1 [the cluster was too slow")
}

func TestDeploymentThatIsNotAsGitHasItSaysSo(t *testing.T) {
	const finalized = "{apiVersion: v1, kind: ConfigMap, metadata: {name: old, finalizers: [example.com/hold]}}\n"
	e, local := newWatchedShop(t, func(*cluster) files {
		return merged(app("held", "1"), app("broken", "1"), app("pruning", "1"), files{"apps/pruning/old.yaml": finalized})
	})
	e.AwaitReady("shop", e.Repo.Head())
	e.Announce(e.Repo.Remove("apps/pruning/old.yaml"))
	e.Eventually(func() error {
		if d := local.describe("pruning"); d.states() != "ConfigMap old Pending, ConfigMap pruning Ready" || !strings.Contains(d.Objects[0].Message, "example.com/hold") {
			return fmt.Errorf("the deployment is %+v", d)
		}
		return nil
	})
	local.mergePatch("ConfigMap", "old", "person", `{"metadata":{"finalizers":null}}`)
	e.AwaitReady("shop", e.Repo.Head())
	wantSame(t, "the objects", local.describe("pruning").states(), "ConfigMap pruning Ready")

	e.Push(merged(app("held", "2"), app("new", "1"), files{
		"apps/held/fleet.yaml": "paused: true", "apps/new/fleet.yaml": "paused: true", "apps/broken/broken.yaml": "kind: [",
		"apps/rival/held.yaml": configMap("held", "3") + configMap("own", "1"),
	}))

	for bundle, want := range map[string]struct{ state, objects, text string }{
		"held":   {"Paused", "ConfigMap held Ready", "has not been applied"},
		"new":    {"Paused", "", "nothing of this bundle is in the cluster"},
		"broken": {"Failed", "ConfigMap broken Ready", "not compared with git"},
		"rival":  {"Failed", "ConfigMap held Pending, ConfigMap own Pending", "belongs to bundle shop-apps-held"},
	} {
		local.awaitVerdict(bundle, want.state, "")
		e.Eventually(func() error {
			d := local.describe(bundle)
			if d.Objects == nil || d.states() != want.objects || !strings.Contains(fmt.Sprint(d.Notes, d.Objects), want.text) {
				return fmt.Errorf("%s: want %+v, have %+v", bundle, want, d)
			}
			return nil
		})
	}
}

func TestObjectsAndPodsAreReadAsTheBundlesAccount(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	local.Server.ServiceAccount(t, local.Namespace, "deployer")
	e.WriteConfig("cluster-local.yaml", e.Object("Cluster", "local", nil, map[string]any{"kubeConfigSecret": "kubeconfig-local", "agentNamespace": local.Namespace}))
	// The proxy stands in for the account's role, which covers all but pods and events. Nobody else may read the objects.
	local.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		asAccount := strings.HasSuffix(r.Header.Get("Impersonate-User"), ":deployer")
		if !asAccount && strings.HasSuffix(r.URL.Path, "/deployments/web") {
			t.Errorf("%s was not asked for as the bundle's account", r.URL.Path)
		}
		if !strings.HasSuffix(r.URL.Path, "/pods") && !strings.HasSuffix(r.URL.Path, "/events") {
			r.Header.Del("Impersonate-User")
		}
		next.ServeHTTP(w, r)
	})
	e.SetGitRepo("shop", "paths: [apps/*]", "serviceAccount: deployer")
	e.Repo.Commit(files{"apps/web/web.yaml": workload("web", "web:1", 1)})
	e.Start()
	local.awaitVerdict("web", "Progressing", "")
	d := local.awaitDescribed("web", "Deployment web Progressing")
	wantText(t, fmt.Sprint(d.Objects[0].Notes), "may not list pods", "may not list events")
}

func TestDeploymentIsDescribedWhileItsJobWaitsForAHook(t *testing.T) {
	e, local := newEmptyShop(t)
	e.Push(merged(releaseOfWeb(""), files{"apps/web/templates/hook.yaml": jobYAML("migrate", "migrate:1", "helm.sh/hook: pre-install, "+heldByKubelet)}))
	local.awaitVerdict("web", "Progressing", "")
	var d described
	e.Eventually(func() error {
		if d = local.describe("web"); d.states() != "ConfigMap web Pending, Job migrate Progressing" || len(d.Objects[1].Pods) == 0 {
			return fmt.Errorf("the deployment is %+v", d)
		}
		return nil
	})
	wantSame(t, "the hook", d.Hook.Event+" "+d.Hook.Name, "pre-install migrate")
	wantSame(t, "the release's status", d.Release.Status, "pending-install")

	local.mergePatch("Job", "migrate", "person", letKubeletGo)
	e.AwaitReady("shop", e.Repo.Head())
	d = local.describe("web")
	wantSame(t, "the objects, hook and status", d.states()+d.Hook.Name+" "+d.Release.Status, "ConfigMap web Ready deployed")
}
