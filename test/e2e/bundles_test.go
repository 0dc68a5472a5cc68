package e2e

import (
	"slices"
	"testing"
)

func TestPlainKustomizeAndHelmBundlesDeploy(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Write(chart("apps/helm/chart"))
	first := e.Repo.Commit(files{
		"apps/plain/yaml.yaml": configMap("from-yaml", "1"),
		"apps/plain/json.json": `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "from-json"}, "data": {"value": "1"}}`,

		"apps/kustomize/fleet.yaml":              "kustomize: {dir: prod}\n",
		"apps/kustomize/base/kustomization.yaml": "resources: [settings.yaml]\n",
		"apps/kustomize/base/settings.yaml":      configMap("settings", "1"),
		"apps/kustomize/prod/kustomization.yaml": "resources: [../base]\nnamePrefix: prod-\n",

		"apps/helm/fleet.yaml": "helm: {chart: ./chart, releaseName: greeter, values: {value: hello}}\n",
	})
	wantRevision := func(revision string) {
		t.Helper()
		if got, want := local.HelmReleases(), []helmRelease{{"greeter", revision, "deployed", "greeter-0.1.0"}}; !slices.Equal(got, want) {
			t.Errorf("helm lists %v, want %v", got, want)
		}
	}
	e.Start()
	e.AwaitReady("shop", first)
	for name, value := range map[string]string{"from-yaml": "1", "from-json": "1", "prod-settings": "1", "settings": absent, "greeter": "hello"} {
		local.WantValue(name, value)
	}
	wantRevision("1")

	// A commit leaves alone the bundles it does not change, yet they advance to it.
	untouched := local.Untouched("from-yaml", "greeter")
	second := e.Push(files{"apps/kustomize/base/settings.yaml": configMap("settings", "2")})
	e.AwaitReady("shop", second)
	local.WantValue("prod-settings", "2")
	untouched()
	wantRevision("1")
	deployments := e.Deployments("shop")
	for _, name := range []string{"shop-apps-plain on local", "shop-apps-kustomize on local", "shop-apps-helm on local"} {
		if d := deployments[name]; d.State != "Ready" || d.Commit != second {
			t.Errorf("%s is not Ready at %s in %+v", name, second, deployments)
		}
	}

	e.AwaitReady("shop", e.Push(files{"apps/helm/fleet.yaml": "helm: {chart: ./chart, releaseName: greeter}\n"}))
	local.WantValue("greeter", "chart-default")
	wantRevision("2")

	e.Announce(e.Repo.Remove("apps/helm"))
	e.AwaitReady("shop", e.Repo.Head())
	local.WantValue("greeter", absent)
	if releases := local.HelmReleases(); len(releases) > 0 {
		t.Errorf("helm still lists %v", releases)
	}
}

func TestCommitThatChangesNoBundleCostsNoRequest(t *testing.T) {
	e, local := newShop(t)
	local.Proxy.Reset()
	e.AwaitReady("shop", e.Push(files{"README.md": "Hello.\n"}))
	if requests := local.Proxy.Requests(); len(requests) > 0 {
		t.Errorf("the cluster was asked %v", requests)
	}
}

const webDeployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: web}]
`

func TestReadyWaitsForTheWorkload(t *testing.T) {
	e, local := newEmptyShop(t)
	first := e.Repo.Head()
	e.AwaitReady("shop", first)
	commit := e.Push(files{"apps/web/deployment.yaml": annotatedWorkload("web", "web:1", heldByKubelet)})
	if status := e.AwaitState("shop", "Progressing", commit); status.ReadyCommit != first {
		t.Errorf("status: %+v", status)
	}
	local.letPodGo()
	e.AwaitReady("shop", commit)
}
