package e2e

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
	helmtime "helm.sh/helm/v3/pkg/time"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/testenv"
)

// No Fleet runs in these tests. They build what its agent leaves in a cluster.

const (
	fleetBundle = "shop-apps-web"
	objectSetID = "objectset.rio.cattle.io/id"
)

// fleetInstall says how Fleet installed the bundle apps/web.
type fleetInstall struct{ history, serverSide bool }

func eachFleetInstall(t *testing.T, test func(*testing.T, fleetInstall)) {
	t.Parallel()
	for name, how := range map[string]fleetInstall{
		"history, server-side": {true, true}, "history, client-side": {true, false},
		"no history, server-side": {false, true}, "no history, client-side": {false, false},
	} {
		t.Run(name, func(t *testing.T) { test(t, how) })
	}
}

func objectsIn(t *testing.T, text string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for document := range strings.SplitSeq(text, "---\n") {
		object := &unstructured.Unstructured{}
		must(t, yaml.Unmarshal([]byte(document), &object.Object))
		if object.Object != nil {
			objects = append(objects, object)
		}
	}
	return objects
}

// createAsFleet creates objects as the agent's field manager.
func (c *cluster) createAsFleet(serverSide bool, objects ...*unstructured.Unstructured) {
	t := c.e.t
	t.Helper()
	for _, o := range objects {
		o.SetNamespace("")
		var err error
		if serverSide {
			_, err = c.ofKind(o.GetKind()).Apply(t.Context(), o.GetName(), o, metav1.ApplyOptions{FieldManager: "fleetagent"})
		} else {
			_, err = c.ofKind(o.GetKind()).Create(t.Context(), o, metav1.CreateOptions{FieldManager: "fleetagent"})
		}
		must(t, err)
	}
}

// installAsFleet installs a rendering of the chart in dir as the bundle's release.
func (c *cluster) installAsFleet(how fleetInstall, dir, rendered string) {
	t := c.e.t
	t.Helper()
	id, stored := "default-"+fleetBundle, ""
	for _, o := range objectsIn(t, rendered) {
		set := func(field, key, value string) {
			must(t, unstructured.SetNestedField(o.Object, value, "metadata", field, key))
		}
		set("annotations", objectSetID, id)
		set("labels", "objectset.rio.cattle.io/hash", fmt.Sprintf("%x", sha1.Sum([]byte(id))))
		if o.GetKind() == "CustomResourceDefinition" {
			set("annotations", "helm.sh/resource-policy", "keep")
		}
		text, err := yaml.Marshal(o.Object)
		must(t, err)
		stored += "---\n" + string(text)
		set("labels", "app.kubernetes.io/managed-by", "Helm")
		set("annotations", "meta.helm.sh/release-name", fleetBundle)
		set("annotations", "meta.helm.sh/release-namespace", c.Namespace)
		c.createAsFleet(how.serverSide, o)
	}
	if !how.history {
		return
	}
	loaded, err := loader.LoadDir(dir)
	must(t, err)
	loaded.Metadata.Annotations = map[string]string{
		"fleet.cattle.io/bundle-id": fleetBundle, "fleet.cattle.io/agent-namespace": "cattle-fleet-system",
		"fleet.cattle.io/service-account": "", "fleet.cattle.io/keep-resources": "false", "fleet.cattle.io/commit": c.e.Repo.Head(),
	}
	must(t, storage.Init(driver.NewSecrets(c.Server.Client.CoreV1().Secrets(c.Namespace))).Create(&release.Release{
		Name: fleetBundle, Namespace: c.Namespace, Version: 1, Chart: loaded, Manifest: stored,
		Info: &release.Info{Status: release.StatusDeployed, Description: "Install complete", FirstDeployed: helmtime.Now(), LastDeployed: helmtime.Now()},
	}))
}

// undisturbed returns a check that the workload "web" and its Secret are the same objects with the same content.
func (c *cluster) undisturbed() func() {
	look := func() string {
		return c.liveUID("Deployment", "web") + c.liveField("Deployment", "web", "spec", "template") +
			c.liveUID("Secret", "web") + c.liveField("Secret", "web", "data")
	}
	before := look()
	return func() {
		c.e.t.Helper()
		wantSame(c.e.t, "the workload", look(), before)
	}
}

func TestChartIsTakenOverFromFleetWithoutARestartOrAHook(t *testing.T) {
	eachFleetInstall(t, func(t *testing.T, how fleetInstall) {
		e, local := newStoppedShop(t)
		workload := strings.Replace(deploymentYAML("web", "{{ if .Values.value }}minReadySeconds: 1{{ end }}", "volumes: [{name: scratch, emptyDir: {sizeLimit: 0.5Gi}}]"), "      labels:",
			"      annotations: {checksum: '{{ include (print $.Template.BasePath `/secret.yaml`) . | sha256sum }}'}\n      labels:", 1)
		e.Repo.Write(chart("apps/web"))
		commit := e.Repo.Commit(files{
			"apps/web/templates/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: web}\nstringData: {password: '{{ randAlphaNum 16 }}'}\n",
			"apps/web/templates/web.yaml":    workload + crdYAML(local.widgetGroup(), "Widget", ""),
			"apps/web/templates/role.yaml": "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\n" +
				"metadata: {name: '{{ .Release.Namespace }}', namespace: '{{ .Release.Namespace }}'}\n",
			"apps/web/templates/jobs.yaml": jobYAML("install", "job:1", "helm.sh/hook: pre-install") + jobYAML("upgrade", "job:1", "helm.sh/hook: pre-upgrade") +
				jobYAML("expired", "job:1", "") + "  ttlSecondsAfterFinished: 60\n",
		})
		dir := filepath.Join(e.Repo.Dir, "apps/web")
		local.installAsFleet(how, dir, local.helmCLI("template", fleetBundle, dir, "--no-hooks"))
		background := metav1.DeletePropagationBackground
		must(t, local.ofKind("Job").Delete(t.Context(), "expired", metav1.DeleteOptions{PropagationPolicy: &background}))
		undisturbed := local.undisturbed()

		e.Start()
		e.AwaitReady("shop", commit)
		undisturbed()
		wantSame(t, "Jobs started", local.writesTo("/jobs")+local.writesTo("/jobs/expired"), 0)
		local.wantReleases(fleetBundle + " 1 deployed")
		wantSame(t, "Fleet's marks are left", strings.Contains(local.helmCLI("get", "metadata", fleetBundle, "--output", "json"), "fleet.cattle.io"), false)

		e.AwaitReady("shop", e.Push(files{"apps/web/values.yaml": "value: ''\n"}))
		wantSame(t, "the removed field", local.liveField("Deployment", "web", "spec", "minReadySeconds"), "null")
		wantText(t, local.helmCLI("get", "manifest", fleetBundle), "helm.sh/resource-policy: keep")
		local.liveUID("Job", "upgrade")
		local.wantReleases(fleetBundle + " 2 deployed")
	})
}

func TestChartThatHasChangedSinceFleetIsUpgradedAndNotInstalled(t *testing.T) {
	eachFleetInstall(t, func(t *testing.T, how fleetInstall) {
		e, local := newStoppedShop(t)
		e.Repo.Write(chart("apps/web"))
		e.Repo.Commit(files{"apps/web/templates/jobs.yaml": jobYAML("install", "job:1", "helm.sh/hook: pre-install") +
			jobYAML("upgrade", "job:1", "helm.sh/hook: pre-upgrade")})
		local.installAsFleet(how, filepath.Join(e.Repo.Dir, "apps/web"), configMap(fleetBundle, "old")+configMap("stray", "1"))
		e.Start()
		e.AwaitReady("shop", e.Repo.Head())
		local.WantValue(fleetBundle, "chart-default")
		local.WantValue("stray", "1")
		local.liveUID("Job", "upgrade")
		wantSame(t, "the install hook ran", local.liveObject("Job", "install") != nil, false)
		wantSame(t, "the stray is reported", strings.Contains(e.keptNotes(), "stray"), how.history)
	})
}

func TestPlainBundleIsTakenOverFromFleetWithoutARestart(t *testing.T) {
	eachFleetInstall(t, func(t *testing.T, how fleetInstall) {
		e, local := newStoppedShop(t)
		local.Server.ServiceAccount(t, local.Namespace, "web")
		namespace := local.Namespace + "-own"
		objects := func(spec, entry string) string {
			return deploymentYAML("web", spec, "serviceAccountName: web") +
				"---\napiVersion: v1\nkind: Secret\nmetadata: {name: web}\nstringData: {a: a, " + entry + "}\n" +
				"---\napiVersion: v1\nkind: Namespace\nmetadata: {name: " + namespace + ", labels: {a: a, " + entry + "}}\n"
		}
		first := objects("minReadySeconds: 1", "b: b")
		commit := e.Repo.Commit(files{"apps/web/o.yaml": first})
		generated := t.TempDir()
		must(t, os.WriteFile(filepath.Join(generated, "Chart.yaml"), []byte("apiVersion: v2\nname: "+fleetBundle+"\nversion: v0.0.0+git-"+commit[:12]+"\n"), 0o600))
		local.installAsFleet(how, generated, first)
		local.mergePatch("Namespace", namespace, "fleetagent", `{"metadata":{"labels":{"from-namespace-labels":"x"}}}`)
		if !how.serverSide {
			// The default of a time when the image's tag was "latest".
			local.mergePatch("Deployment", "web", "fleetagent",
				`{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"web:1","imagePullPolicy":"Always"}]}}}}`)
		}
		undisturbed := local.undisturbed()

		e.Start()
		e.AwaitReady("shop", commit)
		undisturbed()
		if how.history {
			local.wantReleases(fleetBundle + " 1 uninstalled")
		}

		e.AwaitReady("shop", e.Push(files{"apps/web/o.yaml": objects("", "")}))
		wantSame(t, "the removed field", local.liveField("Deployment", "web", "spec", "minReadySeconds"), "null")
		wantSame(t, "the Secret", local.liveField("Secret", "web", "data"), `{"a":"YQ=="}`)
		left := local.liveObject("Namespace", namespace).GetLabels()
		wantSame(t, "the Namespace's labels", left["a"]+left["b"]+left["from-namespace-labels"], "ax")
	})
}

func TestOnlyObjectsWithThisBundlesFleetIDAreAdoptedWithoutTakeOwnership(t *testing.T) {
	e, local := newStoppedShop(t)
	shortened := func(id string, keep int) string {
		sum := sha256.Sum256([]byte(id))
		return id[:keep] + "-" + hex.EncodeToString(sum[:])[:62-keep]
	}
	long, dashed := strings.Repeat("l", 30), strings.Repeat("d", 38)
	ids := map[string]string{
		"bare":   "default-shop-apps-bare",
		"agent":  "default-shop-apps-agent-cattle-fleet-local-system",
		long:     shortened("default-shop-apps-"+long+"-cattle-fleet-system", 57),
		dashed:   shortened("default-shop-apps-"+dashed+"-cattle-fleet-system", 56),
		"prefix": "default-shop-apps-prefix-admin",
	}
	for name, id := range ids {
		object := objectsIn(t, configMap(name, "old"))[0]
		object.SetAnnotations(map[string]string{objectSetID: id})
		local.createAsFleet(true, object)
		e.Repo.Write(app(name, "new"))
	}
	e.Repo.Commit(nil)
	e.Start()
	for _, name := range []string{"bare", "agent", long, dashed} {
		local.AwaitValue(name, "new")
	}
	e.StaysFailed("shop", "shop-apps-prefix", "already exists", "helm.takeOwnership")
	local.WantValue("prefix", "old")
	uid := local.liveUID("ConfigMap", "prefix")

	e.AwaitReady("shop", e.Push(files{"apps/prefix/fleet.yaml": "helm: {takeOwnership: true}\n"}))
	local.WantValue("prefix", "new")
	wantSame(t, "the adopted object", local.liveUID("ConfigMap", "prefix"), uid)
}

func TestChartsCRDsFolderLeavesAnotherReleasesCRDToIt(t *testing.T) {
	e, local := newStoppedShop(t)
	crd := crdYAML(local.widgetGroup(), "Widget", "new")
	local.installAsFleet(fleetInstall{serverSide: true}, "", crd)
	e.Repo.Write(chart("apps/user"))
	commit := e.Repo.Commit(files{"apps/user/crds/o.yaml": crdYAML(local.widgetGroup(), "Widget", "old")})
	e.Start()
	e.AwaitReady("shop", commit)
	wantText(t, local.liveField("CustomResourceDefinition", "widgets."+local.widgetGroup(), "spec"), `"description":"new"`)
	e.AwaitReady("shop", e.Push(files{"apps/web/o.yaml": crd}))
}

func TestCopiesThatFleetMadeAreAdopted(t *testing.T) {
	e, local := newStoppedShop(t)
	e.SetSecret("pull", map[string]string{"key": "new"})
	copied := objectsIn(t, "apiVersion: v1\nkind: Secret\nmetadata: {name: pull}\nstringData: {key: old}\n")[0]
	copied.SetLabels(labels{"fleet.cattle.io/bundledeployment": fleetBundle})
	local.createAsFleet(false, copied)
	uid := local.liveUID("Secret", "pull")
	e.Repo.Write(app("web", "1"))
	commit := e.Repo.Commit(files{"apps/web/fleet.yaml": "downstreamResources: [{kind: Secret, name: pull}]\n"})
	e.Start()
	e.AwaitReady("shop", commit)
	wantSame(t, "the copy", local.liveUID("Secret", "pull")+local.liveField("Secret", "pull", "data"), uid+`{"key":"bmV3"}`)
}

func TestRetriedTakeoverOfAPlainBundleLeavesHandEditsToo(t *testing.T) {
	e, local := newUnstartedShop(t)
	objects := configMap("first", "git") + deploymentYAML("web", "", "hostname: git")
	e.Repo.Commit(files{"apps/web/o.yaml": objects})
	generated := t.TempDir()
	writeFiles(t, generated, files{"Chart.yaml": "apiVersion: v2\nname: " + fleetBundle + "\nversion: 0.0.0\n"})
	local.installAsFleet(fleetInstall{history: true, serverSide: true}, generated, objects)
	local.setByHand("first", "hotfix")
	local.mergePatch("Deployment", "web", "kubectl-edit", `{"spec":{"template":{"spec":{"hostname":"hotfix"}}}}`)

	local.Proxy.Intercept(testenv.When(writeOf("/deployments/web"), testenv.Refuse(http.StatusForbidden)))
	e.Start()
	e.AwaitFailed("shop", "Deployment")
	local.Proxy.Intercept(nil)
	local.awaitVerdict("web", "Drifted", "Deployment NS/web: spec.template.spec.hostname changed")
	local.WantValue("first", "hotfix")
}
