package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func (e *env) restrict(fields string) {
	e.t.Helper()
	e.WriteConfig("restriction.yaml", "{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepoRestriction, metadata: {name: limits}, "+fields+"}")
}

func TestBoundServiceAccountWinsOverFleetYAML(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.WriteConfig("cluster-local.yaml", e.Object("Cluster", "local", nil, map[string]any{"kubeConfigSecret": "kubeconfig-local", "agentNamespace": local.Namespace}))
	local.Server.ServiceAccount(t, local.Namespace, "tenant")
	local.applySecret("private", map[string]string{"values.yaml": "value: leaked"})
	e.restrict("defaultServiceAccount: tenant")
	e.SetGitRepo("shop", "paths: [apps/*]")
	const escape = "serviceAccount: admin\ntargetCustomizations: [{clusterSelector: {}, serviceAccount: admin}]\n"
	e.Repo.Commit(merged(app("plain", "1"), chart("apps/values"), chart("apps/release"), files{
		"apps/plain/fleet.yaml":         escape,
		"apps/release/fleet.yaml":       escape,
		"apps/values/fleet.yaml":        escape + "helm: {valuesFrom: [{secretKeyRef: {name: private}}]}",
		"apps/lookup/fleet.yaml":        escape,
		"apps/lookup/templates/cm.yaml": `{{ lookup "v1" "Secret" .Release.Namespace "private" | toJson | fail }}`,
	}))
	e.Start()
	e.AwaitFailed("shop")
	for _, bundle := range []string{"plain", "release", "values", "lookup"} {
		wantText(t, e.awaitDeployment("shop", "shop-apps-"+bundle+" on local", "Failed").Message, "forbidden", local.Namespace+":tenant")
	}
	local.WantValue("plain", absent)
}

func TestBoundNamespaceWinsOverFleetYAML(t *testing.T) {
	e := newEnv(t)
	home, other := e.AddCluster("local", nil), e.AddCluster("other", nil)
	other.applySecret("private", map[string]string{"values.yaml": "value: leaked"})
	e.restrict(fmt.Sprintf("allowedTargetNamespaces: [%s], allowedRepoPatterns: [/team/]", home.Namespace))
	e.SetGitRepo("shop", "paths: [apps/*]", "targetNamespace: "+other.Namespace)
	e.SetGitRepo("foreign", "repo: "+e.Git.Repo(t, "others/shop").URL, "targetNamespace: "+home.Namespace)
	elsewhere := "namespace: " + other.Namespace + "\n"
	e.Repo.Commit(merged(chart("apps/hooked"), chart("apps/values"), chart("apps/lookup"), files{
		"apps/hooked/fleet.yaml": elsewhere,
		"apps/hooked/templates/hook.yaml": fmt.Sprintf(
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, namespace: %s, annotations: {helm.sh/hook: pre-install}}, data: {value: ran}}", other.Namespace),
		"apps/values/fleet.yaml":          fmt.Sprintf("helm: {valuesFrom: [{secretKeyRef: {name: private, namespace: %s}}]}", other.Namespace),
		"apps/lookup/templates/peek.yaml": fmt.Sprintf(`{{ lookup "v1" "Secret" %q "private" | toJson | fail }}`, other.Namespace),
	}))
	e.Start()
	e.StaysFailed("shop", "policy", "targetNamespace", other.Namespace)
	e.AwaitFailed("foreign", "policy", "matches none of /team/")
	if e.Git.Listings("others/shop") > 0 {
		t.Error("a refused repository was contacted")
	}

	e.SetGitRepo("shop", "paths: [apps/*]", "targetNamespace: "+home.Namespace)
	e.awaitDeployment("shop", "shop-apps-hooked on local", "Ready")
	home.WantValue("hook", "ran")
	other.WantValue("hook", absent)
	for _, bundle := range []string{"values", "lookup"} {
		wantText(t, e.awaitDeployment("shop", "shop-apps-"+bundle+" on local", "Failed").Message, "may reach only the namespace "+home.Namespace)
	}
}

func TestOneTeamReachesNothingOfAnothers(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	theirs := e.Git.Repo(t, "theirs/shop")
	theirs.Commit(app("theirs", "1"))
	e.SetGitRepo("files", "repo: file://"+e.ConfigDir)
	e.SetSecret("plugin", map[string]string{"value": `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}],
  clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}], users: [{name: c, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: id}}}]}`})
	e.WriteConfig("plugin.yaml", e.Object("Cluster", "plugin", nil, map[string]any{"kubeConfigSecret": "plugin"})+e.GitRepo("plugin", "targets: [{clusterName: plugin}]"))
	e.WriteConfig("team-b.yaml", fmt.Sprintf(`
{apiVersion: pushboat.dev/v1alpha1, kind: GitRepo, metadata: {name: shop, namespace: team-b}, spec: {repo: %q, webhookSecret: shop-hook, targets: [{clusterSelector: {}}]}}
---
{apiVersion: pushboat.dev/v1alpha1, kind: Cluster, metadata: {name: borrowed, namespace: team-b}, spec: {kubeConfigSecret: kubeconfig-local, kubeConfigSecretNamespace: default}}
---
{apiVersion: v1, kind: Secret, metadata: {name: shop-hook, namespace: team-b}, stringData: {token: team-b-secret}}`, theirs.URL))
	commit := e.Repo.Commit(app("web", "1"))
	e.Start()
	e.AwaitReady("shop", commit)
	e.AwaitFailed("plugin", "exec plugin", "--allow-exec-command")
	e.AwaitFailed("files", "URL")
	e.Eventually(func() error {
		s, err := api[repoStatus](e.Receiver, "/repos/team-b/shop")
		if err == nil && (s.Deployments.Desired != 1 || !strings.Contains(s.Message, "kubeConfigSecretNamespace")) {
			err = fmt.Errorf("team-b has %+v", s)
		}
		return err
	})
	local.WantValue("theirs", absent)

	unannounced := e.Repo.Commit(app("web", "2"))
	if r := e.Deliver(githubHook(pushPayload(e.Repo.URL, "refs/heads/main", unannounced), "team-b-secret")); r.Status != http.StatusUnauthorized {
		t.Errorf("another team's secret got %+v", r)
	}
	if s := e.Status("shop"); s.Commit != commit {
		t.Errorf("the GitRepo moved: %+v", s)
	}
}
