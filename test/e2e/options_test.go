package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
)

func TestEachClusterGetsItsOwnCustomization(t *testing.T) {
	e := newEnv(t)
	dev, prod, off := e.AddCluster("dev", labels{"env": "dev"}), e.AddCluster("prod", labels{"env": "prod", "zone": "a"}), e.AddCluster("off", labels{"env": "dev"})
	e.SetGitRepo("shop", "paths: [apps/*]", everyCluster)
	options := `
helm: {chart: ., releaseName: greeter, valuesFiles: [common.yaml]}
targetCustomizations:
- clusterSelector: {matchLabels: {env: prod}}
  helm: {values: {value: "${ .ClusterName } in ${ .ClusterLabels.zone }"}}
`
	commit := e.Repo.Commit(merged(chart("apps/chart"), app("web", "base"), files{
		"apps/chart/fleet.yaml": options, "apps/chart/common.yaml": "value: from-file",
		"apps/web/fleet.yaml":                    "targetCustomizations: [{clusterName: dev, yaml: {overlays: [small]}}]",
		"apps/web/overlays/small/web_patch.yaml": "data: {value: patched}",
	}))
	e.Start()
	e.AwaitReady("shop", commit)
	dev.WantValue("greeter", "from-file")
	dev.WantValue("web", "patched")
	prod.WantValue("greeter", "prod in a")
	prod.WantValue("web", "base")
	off.WantValue("greeter", "from-file")

	prod.SetLabels(labels{"env": "prod", "zone": "b"})
	prod.AwaitValue("greeter", "prod in b")

	dev.Proxy.Reset()
	e.AwaitReady("shop", e.Push(files{"apps/chart/fleet.yaml": options + "- {clusterName: \"off\", doNotDeploy: true}\n"}))
	off.WantValue("greeter", absent)
	off.WantValue("web", "base")
	dev.WantNoWrites()
}

// wantNotInRedis searches every key's dump.
func (e *env) wantNotInRedis(secret string) {
	e.t.Helper()
	rdb, ctx := e.Redis.Client(), e.t.Context()
	must(e.t, rdb.ConfigSet(ctx, "rdbcompression", "no").Err())
	keys, err := rdb.Keys(ctx, "*").Result()
	if must(e.t, err); len(keys) == 0 {
		e.t.Fatal("Redis is empty")
	}
	for _, key := range keys {
		if strings.Contains(rdb.Dump(ctx, key).Val(), secret) {
			e.t.Errorf("the Redis key %s holds %q", key, secret)
		}
	}
}

func TestValuesFromFollowsItsSecretAndKeepsItSecret(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	commit := e.Repo.Commit(merged(chart("apps/chart"), files{
		"apps/chart/fleet.yaml": "helm: {releaseName: greeter, values: {value: inline}, valuesFrom: [{secretKeyRef: {name: extra}}]}",
	}))
	e.Start("--drift-interval", "300ms")
	e.StaysFailed("shop", "valuesFrom", "Secret "+local.Namespace+"/extra", "does not exist")

	local.applySecret("extra", map[string]string{"values.yaml": "value: first-hunter2"})
	e.AwaitReady("shop", commit)
	local.WantValue("greeter", "first-hunter2")
	local.applySecret("extra", map[string]string{"values.yaml": "value: second-hunter2"})
	local.AwaitValue("greeter", "second-hunter2")

	e.Push(files{"apps/chart/templates/fail.yaml": `{{ fail (printf "saw %s and %s" .Values.value (b64enc .Values.value)) }}`})
	wantText(t, e.AwaitFailed("shop", "saw").Message, "saw [redacted] and [redacted]")
	e.wantNotInRedis("hunter2")
	if strings.Contains(e.Worker.Log(), "hunter2") {
		t.Errorf("the log holds the secret:\n%s", e.Worker.Log())
	}
}

func TestDownstreamResourcesAreCopiedAndCanHoldValues(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	options := func(name string) files {
		return files{"apps/chart/fleet.yaml": fmt.Sprintf(
			"{downstreamResources: [{kind: Secret, name: %[1]s}], helm: {releaseName: greeter, valuesFrom: [{secretKeyRef: {name: %[1]s}}]}}", name)}
	}
	commit := e.Repo.Commit(merged(chart("apps/chart"), options("central")))
	e.Start()
	e.AwaitFailed("shop", "downstreamResources", "default/central")

	e.SetSecret("central", map[string]string{"values.yaml": "value: first-hunter2"})
	e.AwaitReady("shop", commit)
	local.WantValue("greeter", "first-hunter2")
	e.SetSecret("central", map[string]string{"values.yaml": "value: second-hunter2"})
	local.AwaitValue("greeter", "second-hunter2")
	e.wantNotInRedis("hunter2")

	e.Push(options("kubeconfig-local"))
	e.AwaitFailed("shop", "kubeconfig", "never copied")
	e.AwaitReady("shop", e.Push(files{"apps/chart/fleet.yaml": "helm: {releaseName: greeter}"}))
	if _, err := local.Server.Client.CoreV1().Secrets(local.Namespace).Get(t.Context(), "central", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("looking for the pruned copy: got %v, want not found", err)
	}
}

func TestBundleActsAsItsServiceAccount(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.WriteConfig("cluster-local.yaml", e.Object("Cluster", "local", nil, map[string]any{"kubeConfigSecret": "kubeconfig-local", "agentNamespace": local.Namespace}))
	e.SetGitRepo("shop", "paths: [apps/*]", "serviceAccount: deployer")
	commit := e.Repo.Commit(app("web", "1"))
	e.Start()
	e.AwaitFailed("shop", "serviceAccount deployer", "not found")

	local.Server.ServiceAccount(t, local.Namespace, "deployer")
	e.AwaitFailed("shop", "forbidden", "deployer")
	local.WantValue("web", absent)

	rbac, meta := local.Server.Client.RbacV1(), metav1.ObjectMeta{Name: "deployer"}
	_, err := rbac.Roles(local.Namespace).Create(t.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{"web"}, Verbs: []string{"*"}},
	}}, metav1.CreateOptions{})
	must(t, err)
	_, err = rbac.RoleBindings(local.Namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "deployer"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "deployer", Namespace: local.Namespace}},
	}, metav1.CreateOptions{})
	must(t, err)
	e.AwaitReady("shop", commit)
	local.WantValue("web", "1")
}

func TestNamespaceLabelsLeaveOtherKeysAlone(t *testing.T) {
	e, local := newShop(t)
	namespaces := local.Server.Client.CoreV1().Namespaces()
	_, err := namespaces.Apply(t.Context(), applycore.Namespace(local.Namespace).WithLabels(labels{"theirs": "x"}), metav1.ApplyOptions{FieldManager: "test"})
	must(t, err)
	after := func(options string) *corev1.Namespace {
		e.AwaitReady("shop", e.Push(files{"apps/web/fleet.yaml": options}))
		namespace, err := namespaces.Get(t.Context(), local.Namespace, metav1.GetOptions{})
		must(t, err)
		return namespace
	}
	n := after("{namespaceLabels: {team: shop, pod-security.kubernetes.io/enforce: privileged}, namespaceAnnotations: {note: hello}}")
	if n.Labels["team"] != "shop" || n.Labels["theirs"] != "x" || n.Annotations["note"] != "hello" || n.Labels["pod-security.kubernetes.io/enforce"] != "" {
		t.Errorf("labels %v, annotations %v", n.Labels, n.Annotations)
	}
	if n = after(""); n.Labels["team"] != "" || n.Labels["theirs"] != "x" || n.Annotations["note"] != "" {
		t.Errorf("labels %v, annotations %v", n.Labels, n.Annotations)
	}
}

func TestPauseHoldsChangesAndABundlesOwnLeavesWithItsFolder(t *testing.T) {
	e, local := newShop(t)
	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]", "paused: true") })
	commit := e.Push(app("web", "2"))
	wantText(t, e.AwaitState("shop", "Paused", commit).Message, "shop-apps-web", "GitRepo is paused")
	e.awaitDeployment("shop", "shop-apps-db on local", "Ready")
	local.WantValue("web", "1")

	e.SetGitRepo("shop", "paths: [apps/*]")
	e.AwaitReady("shop", commit)
	local.WantValue("web", "2")

	e.Repo.Write(merged(app("web", "3"), files{"apps/web/fleet.yaml": "paused: true"}))
	e.AwaitState("shop", "Paused", e.Push(nil))
	local.WantValue("web", "2")
	commit = e.Repo.Remove("apps/web")
	e.Announce(commit)
	e.AwaitReady("shop", commit)
	local.WantValue("web", absent)
}

func TestTargetNamespaceAndForceSyncRedeploy(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	forced := *local
	forced.Namespace += "-forced"
	spec := []string{"paths: [apps/*]", "targetNamespace: " + forced.Namespace}
	e.SetGitRepo("shop", spec...)
	commit := e.Repo.Commit(merged(chart("apps/chart"), files{"apps/chart/fleet.yaml": "{namespace: elsewhere, helm: {releaseName: greeter}}"}))
	e.Start()
	e.AwaitReady("shop", commit)
	forced.WantValue("greeter", "chart-default")

	e.SetGitRepo("shop", append(spec, "forceSyncGeneration: 1")...)
	e.Eventually(func() error {
		if releases := forced.HelmReleases(); len(releases) != 1 || releases[0].Revision != "2" || releases[0].Status != "deployed" {
			return fmt.Errorf("releases: %+v", releases)
		}
		return nil
	})
}

func TestEndlessTemplateFailsAloneAndAFixGoesThrough(t *testing.T) {
	e, local := newShop(t, "--render-timeout", "2s")
	endless := `{{ range until 100000 }}{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}{{ end }}`
	e.Push(merged(chart("apps/chart"), app("web", "2"), files{"apps/chart/templates/endless.yaml": endless}))
	e.AwaitFailed("shop", "shop-apps-chart", "2s")
	local.AwaitValue("web", "2")
	e.AwaitReady("shop", e.Push(files{"apps/chart/templates/endless.yaml": ""}))
	local.WantValue("shop-apps-chart", "chart-default")
}
