package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These statuses of a container named main stand in for a kubelet's.

func waitsWith(reason, message string) string {
	return fmt.Sprintf(`{"containerStatuses":[{"name":"main","state":{"waiting":{"reason":%q,"message":%q}}}]}`, reason, message)
}

func crashesWith(exitCode, restarts int) string {
	return fmt.Sprintf(`{"containerStatuses":[{"name":"main","restartCount":%d,"state":{"waiting":{"reason":"CrashLoopBackOff","message":"back-off %[1]d0s"}},
		"lastState":{"terminated":{"exitCode":%d,"message":"the end of its log"}}}]}`, restarts, exitCode)
}

// addPodOf stands in for the controller of a Deployment or a Job, and for the kubelet. It returns the Pod's name.
func (c *cluster) addPodOf(kind, name, status string) string {
	t := c.e.t
	t.Helper()
	c.awaitLive(kind, name)
	live := c.liveObject(kind, name)
	var template corev1.PodTemplateSpec
	must(t, json.Unmarshal([]byte(c.liveField(kind, name, "spec", "template")), &template))
	owner := metav1.NewControllerRef(live, live.GroupVersionKind())
	if kind == "Deployment" {
		owner.Kind, owner.Name, owner.UID = "ReplicaSet", name+"-5d4", "its-replica-set"
	}
	pod, err := c.Server.Client.CoreV1().Pods(c.Namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: owner.Name + "-", Labels: template.Labels, OwnerReferences: []metav1.OwnerReference{*owner}},
		Spec:       template.Spec,
	}, metav1.CreateOptions{})
	must(t, err)
	c.reportStatus("Pod", pod.Name, status)
	return pod.Name
}

// noNewPodIsReady is the status of a Deployment of one, whose old pod still serves.
const noNewPodIsReady = `{"observedGeneration":GENERATION,"replicas":2,"updatedReplicas":1,"readyReplicas":1,"availableReplicas":1}`

type explainedDeployment struct {
	State, Message string
	Problem        struct{ Reason string }
	Hook           *struct {
		Event, Kind, Name string
		Since             time.Time
	}
}

// awaitMessage waits until the bundle web has a state on this cluster, and a message with all the parts.
func (c *cluster) awaitMessage(state string, parts ...string) (d explainedDeployment) {
	c.e.t.Helper()
	c.e.Eventually(func() error {
		list, err := api[page[explainedDeployment]](c.e.Receiver, repoPath("shop")+"/deployments?bundle=shop-apps-web&cluster="+c.Name)
		if err != nil || len(list.Items) != 1 {
			return fmt.Errorf("have %+v (%w)", list.Items, err)
		}
		d = list.Items[0]
		for _, part := range append(parts, "") {
			if d.State != state || !strings.Contains(d.Message, strings.ReplaceAll(part, "NS/", c.Namespace+"/")) {
				return fmt.Errorf("want %s with %q, have %+v", state, parts, d)
			}
		}
		return nil
	})
	return d
}

func TestPodsCauseIsInTheMessageAndIsGroupedAcrossClusters(t *testing.T) {
	e := newEnv(t)
	clusters := []*cluster{e.AddCluster("eu", labels{"shop": "yes"}), e.AddCluster("us", labels{"shop": "yes"})}
	e.SetGitRepo("shop", "paths: [apps/*]", "targets: [{clusterSelector: {}}]")
	// The first of its two workloads is unready too, for no reason that shows.
	e.Repo.Commit(files{"apps/web/all.yaml": workload("api", "api:1", 1) + workload("web", "web:typo", 1)})
	e.Start()
	var pods []string
	for _, c := range clusters {
		c.awaitMessage("Progressing", "Deployment NS/api")
		c.reportStatus("Deployment", "web", noNewPodIsReady)
		pods = append(pods, c.addPodOf("Deployment", "web", waitsWith("ErrImagePull", "not found at the mirror of "+c.Name)))
	}
	for _, c := range clusters {
		d := c.awaitMessage("Progressing", "Deployment NS/web: ImagePullBackOff: container main cannot pull the image web:typo: not found at the mirror of "+c.Name)
		wantSame(t, "the problem", d.Problem.Reason, "ImagePullBackOff")
	}
	const headline = "ImagePullBackOff on 2 clusters"
	wantText(t, e.Status("shop").Message, headline)
	out, err := e.Run(e.Bin.Pushboat, "status", configNamespace+"/shop", "--server", e.Receiver.APIURL)
	must(t, err)
	wantText(t, out, "cause: "+headline+", in bundle shop-apps-web")
	_, html, err := get(e.Receiver.APIURL + repoPath("shop"))
	must(t, err)
	wantText(t, html, "<strong>"+headline+"</strong>")

	// Two more looks find the pod backing off. Each costs the object and one list, and the message stays.
	eu := clusters[0]
	before := eu.awaitMessage("Progressing")
	eu.reportStatus("Pod", pods[0], waitsWith("ImagePullBackOff", `Back-off pulling image "web:typo"`))
	eu.Proxy.Reset()
	e.Eventually(func() error {
		if eu.readsOf("/pods") < 2 {
			return errors.New("the pods have not been listed twice")
		}
		return nil
	})
	if looks, lists := eu.readsOf("/deployments/web"), eu.readsOf("/pods"); lists > looks+1 || eu.readsOf("/events")+eu.readsOf("/deployments/api") > 0 {
		t.Errorf("the rechecks made the requests %v", eu.Proxy.Requests())
	}
	wantSame(t, "the message", eu.awaitMessage("Progressing").Message, before.Message)

	eu.reportStatus("Pod", pods[0], crashesWith(3, 5))
	eu.reportStatus("Deployment", "web", threePods(1, 0, "ProgressDeadlineExceeded"))
	eu.awaitMessage("Failed", "Progress deadline exceeded", "CrashLoopBackOff: container main keeps ending with exit code 3")
}

func (c *cluster) readsOf(suffix string) (n int) {
	for _, r := range c.Proxy.Requests() {
		if r.Method == http.MethodGet && strings.HasSuffix(r.Path, suffix) {
			n++
		}
	}
	return n
}

func TestCauseIsReadAsTheBundlesAccountAndShowsNoSecret(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.WriteConfig("cluster-local.yaml", e.Object("Cluster", "local", nil, map[string]any{"kubeConfigSecret": "kubeconfig-local", "agentNamespace": local.Namespace}))
	local.Server.ServiceAccount(t, local.Namespace, "deployer")
	allow := func(name string, resources ...string) {
		rbac, meta := local.Server.Client.RbacV1(), metav1.ObjectMeta{Name: name}
		_, err := rbac.Roles(local.Namespace).Create(t.Context(), &rbacv1.Role{
			ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Verbs: []string{"*"}, Resources: resources}},
		}, metav1.CreateOptions{})
		must(t, err)
		_, err = rbac.RoleBindings(local.Namespace).Create(t.Context(), &rbacv1.RoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: local.Namespace, Name: "deployer"}},
		}, metav1.CreateOptions{})
		must(t, err)
	}
	allow("deploy", "deployments", "secrets", "configmaps")
	local.applySecret("values", map[string]string{"values.yaml": "token: hunter22"})
	e.SetGitRepo("shop", "paths: [apps/*]", "serviceAccount: deployer")
	e.Repo.Commit(merged(releaseOfWeb("valuesFrom: [{secretKeyRef: {name: values}}]"), files{"apps/web/templates/web.yaml": workload("web", "web:1", 1)}))
	e.Start()

	pod := local.addPodOf("Deployment", "web", waitsWith("CreateContainerError", "cannot use hunter22"))
	local.awaitMessage("Progressing", "0 of 1 updated (cause unknown, as the bundle's account may not list pods in namespace "+local.Namespace+")")
	allow("look", "pods")
	d := local.awaitMessage("Progressing", "CreateContainerError")
	wantText(t, d.Message, "cannot use [redacted]")

	// Later looks need not read the values again, until the cluster says something new.
	local.Proxy.Reset()
	e.Eventually(func() error {
		if local.readsOf("/pods") < 2 {
			return errors.New("the pods have not been listed twice")
		}
		return nil
	})
	wantSame(t, "reads of the values", local.readsOf("/secrets/values"), 0)
	wantSame(t, "the message", local.awaitMessage("Progressing").Message, d.Message)
	local.reportStatus("Pod", pod, waitsWith("CreateContainerError", "hunter22 is too long"))
	wantText(t, local.awaitMessage("Progressing", "is too long").Message, "[redacted] is too long")
}

func TestRunningHookIsNamedWithItsPodsCauseAndHidesNoFailure(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Commit(merged(app("web", "1"), files{
		"apps/web/hook.yaml":    jobYAML("migrate", "job:typo", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed"),
		"apps/later/all.yaml":   configMap("later", "1"),
		"apps/later/fleet.yaml": "dependsOn: [{name: shop-apps-web, acceptedStates: [NotReady]}]",
	}))
	e.Start("--lease", "2s")
	const running = "running the pre-install hook Job NS/migrate (since 20"
	d := local.awaitMessage("Progressing", running)
	if h := d.Hook; h == nil || h.Event != "pre-install" || h.Kind != "Job" || h.Name != "migrate" || h.Since.IsZero() {
		t.Errorf("the hook is %+v", h)
	}
	pod := local.addPodOf("Job", "migrate", waitsWith("ErrImagePull", "not found"))
	local.awaitMessage("Progressing", running, "ImagePullBackOff: container main cannot pull the image job:typo: not found")
	local.WantValue("later", absent) // a hook that runs does not make its bundle applied

	local.reportStatus("Pod", pod, `{"phase":"Failed","containerStatuses":[{"name":"main","state":{"terminated":{"exitCode":7}}}]}`)
	local.reportStatus("Job", "migrate", statusOfFailedJob)
	const failure = "pre-install hook: Job NS/migrate: Failed is True: BackoffLimitExceeded: Error: container main ended with exit code 7"
	d = local.awaitMessage("Failed", failure+"; now "+running)
	wantSame(t, "the problem", d.Problem.Reason, "Error")

	e.Worker.Kill()
	e.Eventually(func() error {
		if d := local.awaitMessage("Failed", failure); d.Hook != nil || strings.Contains(d.Message, "running") {
			return fmt.Errorf("with no worker, it says %+v", d)
		}
		return nil
	})
	e.StartWorker("--lease", "2s")
	local.awaitMessage("Failed", "; now "+running)
	local.reportStatus("Job", "migrate", statusOfCompleteJob)
	if d := local.awaitMessage("Ready"); d.Hook != nil || d.Message != "" {
		t.Errorf("once it is ready, it says %+v", d)
	}
}

func TestWaitThatTimesOutSaysWhy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ options, manifest, kind, meanwhile, failure string }{
		"atomic": {"atomic: true", workload("slow", "slow:1", 1), "Deployment", "waiting for Deployment NS/slow", "; the change was undone"},
		"hook":   {"", jobYAML("slow", "slow:1", "helm.sh/hook: post-install"), "Job", "running the post-install hook Job NS/slow", "post-install hook: "},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			local := e.AddCluster("local", nil)
			e.SetGitRepo("shop", "paths: [apps/*]")
			e.Repo.Commit(merged(releaseOfWeb("timeoutSeconds: 5, "+c.options), files{"apps/web/templates/slow.yaml": c.manifest}))
			e.Start()
			// Each try makes the object anew.
			var last string
			e.Eventually(func() error {
				if live := local.liveObject(c.kind, "slow"); live != nil && string(live.GetUID()) != last {
					last = string(live.GetUID())
					local.addPodOf(c.kind, "slow", waitsWith("CreateContainerConfigError", `secret "db" not found`))
				}
				if s, _ := api[repoStatus](e.Receiver, repoPath("shop")); !failedWith(s, []string{"timed out after 5s", c.failure, "CreateContainerConfigError"}) {
					return fmt.Errorf("the status is %+v", s)
				}
				return nil
			})
			local.awaitMessage("Failed", "; now "+c.meanwhile)
		})
	}
}

func TestRunningDeleteHookIsNamedAndShowsNoSecret(t *testing.T) {
	e, local := newShop(t)
	local.applySecret("values", map[string]string{"values.yaml": "token: hunter22"})
	release := merged(releaseOfWeb("valuesFrom: [{secretKeyRef: {name: values}}]"), files{"apps/web/templates/hook.yaml": jobYAML("backup", "job:1", "helm.sh/hook: pre-delete")})
	e.dropFromGit("apps/web")
	e.AwaitReady("shop", e.Push(release))

	e.Announce(e.Repo.Remove("apps/web"))
	local.addPodOf("Job", "backup", waitsWith("CreateContainerError", "cannot use hunter22"))
	d := local.awaitMessage("Progressing", "running the pre-delete hook Job NS/backup", "CreateContainerError")
	wantText(t, d.Message, "cannot use [redacted]")
	local.reportStatus("Job", "backup", statusOfCompleteJob)
	e.AwaitReady("shop", e.Repo.Head())
}
