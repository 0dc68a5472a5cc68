package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// createByHand creates objects as someone other than Pushboat, Helm or Fleet.
func (c *cluster) createByHand(text string) {
	t := c.e.t
	t.Helper()
	for _, o := range objectsIn(t, text) {
		_, err := c.ofKind(o.GetKind()).Create(t.Context(), o, metav1.CreateOptions{FieldManager: "person"})
		must(t, err)
	}
}

// awaitWarning waits until a deployment of "shop" has a warning with this text.
func (e *env) awaitWarning(text string) {
	e.t.Helper()
	e.Eventually(func() error {
		list, err := api[page[struct{ Warnings []string }]](e.Receiver, repoPath("shop")+"/deployments")
		if !strings.Contains(fmt.Sprint(list.Items), text) {
			return fmt.Errorf("no warning says %q: %v (%w)", text, list.Items, err)
		}
		return nil
	})
}

func TestCRDsFolderUpgradesOnlyWhatIsTheBundlesOwn(t *testing.T) {
	e, local := newStoppedShop(t)
	group := local.widgetGroup()
	crds := func(version string, kinds ...string) (text string) {
		for _, kind := range kinds {
			text += crdYAML(group, kind, version)
		}
		return text
	}
	wantVersion := func(kind, version string) {
		t.Helper()
		wantText(t, local.liveField("CustomResourceDefinition", kind+"s."+group, "spec"), `"description":"`+version+`"`)
	}
	// Helm installs Rival for another release and Heir for the bundle's own.
	for _, install := range [][2]string{{"other", crds("theirs", "Rival")}, {"web", crds("v0", "Heir", "Rival")}} {
		dir := t.TempDir()
		writeFiles(t, dir, merged(chart("c"), files{"c/crds/all.yaml": install[1]}))
		local.helmCLI("install", install[0], filepath.Join(dir, "c"))
	}
	local.createByHand(crds("theirs", "Foreign", "Dropped") + configMap("settings", "theirs"))
	untouched := local.Untouched("settings")

	e.Repo.Write(releaseOfWeb(""))
	commit := e.Repo.Commit(files{
		"apps/web/fleet.yaml":    "deleteCRDResources: true\nhelm: {releaseName: web}\n",
		"apps/web/crds/all.yaml": crds("v1", "Own", "Heir", "Rival", "Foreign", "Dropped") + configMap("settings", "v1"),
	})
	e.Start()
	e.AwaitReady("shop", commit)
	wantVersion("foreign", "theirs")
	wantVersion("heir", "v1")
	e.awaitWarning("foreigns." + group + " is left as it is")

	e.AwaitReady("shop", e.Push(files{"apps/web/crds/all.yaml": crds("v2", "Own", "Heir", "Rival", "Foreign")}))
	for kind, version := range map[string]string{"own": "v2", "heir": "v2", "rival": "theirs", "foreign": "theirs", "dropped": "theirs"} {
		wantVersion(kind, version)
	}
	untouched()

	e.AwaitReady("shop", e.Push(releaseOfWeb("takeOwnership: true")))
	wantVersion("foreign", "v2")
}

const toleratingFleetYAML = `correctDrift: {enabled: true}
diff:
  comparePatches:
  - {kind: ConfigMap, name: tuned, jsonPointers: [/data/value, /metadata/annotations]}
  - {kind: Secret, name: filled, operations: [{op: remove, path: /data}]}
  - {kind: Deployment, name: web, jsonPointers: [/spec/template/spec/containers/0/image]}
  - {kind: Job, name: once, operations: [{op: ignore}]}
`

// toleratedObjects has fields that toleratingFleetYAML leaves to others. Every object but the Job has the label "round".
func toleratedObjects(round, value, user, jobImage string) string {
	return strings.NewReplacer("ROUND", round, "VALUE", value, "USER", user).Replace(`---
{apiVersion: v1, kind: ConfigMap, metadata: {name: tuned, labels: {round: ROUND}}, data: {value: VALUE, strict: git}}
---
{apiVersion: v1, kind: Secret, metadata: {name: filled, labels: {round: ROUND}}, stringData: {user: USER, password: "", setup: x}}
`) + strings.Replace(workload("web", "web:1", 1), "{name: web}", "{name: web, labels: {round: "+round+"}}", 1) + jobYAML("once", jobImage, "")
}

// actAsOperator changes all that toleratingFleetYAML allows.
func (c *cluster) actAsOperator() {
	c.mergePatch("ConfigMap", "tuned", "operator", `{"data":{"value":"live"}}`)
	c.mergePatch("Secret", "filled", "operator", `{"data":{"password":"cHc=","token":"dG9r","setup":null}}`)
	c.mergePatch("Deployment", "web", "operator", `{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"web:live"}]}}}}`)
	c.deleteByHand("Job", "once")
}

// wantOperatorsChanges checks that all is as actAsOperator left it.
func (c *cluster) wantOperatorsChanges() {
	t := c.e.t
	t.Helper()
	c.WantValue("tuned", "live")
	wantSame(t, "the Secret", c.liveField("Secret", "filled", "data"), `{"password":"cHc=","token":"dG9r","user":"b25l"}`)
	wantText(t, c.liveField("Deployment", "web", "spec", "template"), "web:live")
	wantSame(t, "the Job ran again", c.liveObject("Job", "once") != nil, false)
}

func TestToleratedFieldIsWrittenOnlyWhenGitChangesIt(t *testing.T) {
	t.Parallel()
	for form, file := range map[string]string{"plain": "apps/web/all.yaml", "chart": "apps/web/templates/all.yaml"} {
		t.Run(form, func(t *testing.T) {
			e, local := newEmptyShop(t, "--drift-interval", "1s")
			if form == "chart" {
				e.Repo.Write(chart("apps/web"))
			}
			e.AwaitReady("shop", e.Push(files{"apps/web/fleet.yaml": toleratingFleetYAML, file: toleratedObjects("a", "seed", "one", "job:1")}))
			local.WantValue("tuned", "seed")
			local.actAsOperator()

			local.mergePatch("ConfigMap", "tuned", "kubectl-edit", `{"data":{"strict":"edited"}}`)
			e.Eventually(func() error {
				if got := local.ConfigMap("tuned").Data["strict"]; got != "git" {
					return fmt.Errorf("the drift has not been repaired: %s", got)
				}
				return nil
			})
			local.wantOperatorsChanges()

			e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]", "forceSyncGeneration: 1") })
			e.AwaitReady("shop", e.Push(files{file: toleratedObjects("b", "seed", "one", "job:1")}))
			wantSame(t, "the label", local.ConfigMap("tuned").Labels["round"], "b")
			local.wantOperatorsChanges()
			// An apply without force is refused if Pushboat has come to share the field.
			filled := objectsIn(t, "{apiVersion: v1, kind: Secret, metadata: {name: filled}, data: {token: bmV3}}")[0]
			if _, err := local.ofKind("Secret").Apply(t.Context(), "filled", filled, metav1.ApplyOptions{FieldManager: "probe", DryRun: []string{"All"}}); err == nil || strings.Contains(err.Error(), "pushboat") {
				t.Errorf("want a conflict with the operator alone, have %v", err)
			}

			e.AwaitReady("shop", e.Push(files{file: toleratedObjects("b", "new", "two", "job:2")}))
			local.WantValue("tuned", "new")
			wantSame(t, "the Secret", local.liveField("Secret", "filled", "data"), `{"password":"cHc=","token":"dG9r","user":"dHdv"}`)
			wantText(t, local.liveField("Job", "once", "spec", "template"), "job:2")
		})
	}
}

func TestTakeoverLeavesToleratedFields(t *testing.T) {
	t.Parallel()
	for name, how := range map[string]fleetInstall{"history": {true, true}, "no history": {false, false}} {
		t.Run(name, func(t *testing.T) {
			e, local := newStoppedShop(t)
			objects := toleratedObjects("a", "seed", "one", "job:1")
			commit := e.Repo.Commit(files{"apps/web/fleet.yaml": toleratingFleetYAML, "apps/web/all.yaml": objects})
			generated := t.TempDir()
			writeFiles(t, generated, files{"Chart.yaml": "apiVersion: v2\nname: " + fleetBundle + "\nversion: 0.0.0\n"})
			local.installAsFleet(how, generated, objects)
			local.actAsOperator()
			e.Start()
			e.AwaitReady("shop", commit)
			local.wantOperatorsChanges()
			e.AwaitReady("shop", e.Push(files{"apps/web/all.yaml": toleratedObjects("b", "seed", "one", "job:1")}))
			local.wantOperatorsChanges()
		})
	}
}

func autoscalerYAML(kind, name string) string {
	return fmt.Sprintf(`---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: %[2]s},
 spec: {minReplicas: 8, maxReplicas: 20, scaleTargetRef: {apiVersion: apps/v1, kind: %[1]s, name: %[2]s}}}
`, kind, name)
}

// scaledObjectCRD stands in for KEDA's.
const scaledObjectCRD = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: scaledobjects.keda.sh}
spec:
  group: keda.sh
  scope: Namespaced
  names: {kind: ScaledObject, plural: scaledobjects}
  versions:
  - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func TestDroppingReplicasForAnAutoscalerKeepsTheCount(t *testing.T) {
	e, local := newEmptyShop(t)
	workloads := func(spec, pod string) files {
		plain := ""
		for _, name := range []string{"own", "keda", "earlier", "sibling", "alone"} {
			plain += deploymentYAML(name, spec, pod)
		}
		return files{
			"apps/plain/all.yaml":         plain,
			"apps/web/templates/set.yaml": strings.Replace(deploymentYAML("set", spec, pod), "Deployment", "StatefulSet", 1),
		}
	}
	wantEight := func() {
		t.Helper()
		for _, name := range []string{"own", "keda", "earlier", "sibling"} {
			wantSame(t, "replicas of "+name, local.liveField("Deployment", name, "spec", "replicas"), "8")
		}
		set, err := local.Server.Client.AppsV1().StatefulSets(local.Namespace).Get(t.Context(), "set", metav1.GetOptions{})
		must(t, err)
		wantSame(t, "replicas of the StatefulSet", *set.Spec.Replicas, 8)
	}
	e.AwaitReady("shop", e.Push(merged(chart("apps/web"), workloads("replicas: 8", ""), files{"apps/scalers/all.yaml": autoscalerYAML("Deployment", "earlier")})))

	late := newGate(local.Proxy, func(r *http.Request) bool { return notGET(r) && strings.HasSuffix(r.URL.Path, "autoscalers/sibling") })
	commit := e.Push(merged(workloads("", ""), files{
		"apps/plain/scalers.yaml": autoscalerYAML("Deployment", "own") + scaledObjectCRD +
			"---\n{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: keda}, spec: {scaleTargetRef: {name: keda}}}\n",
		"apps/web/templates/scaler.yaml": autoscalerYAML("StatefulSet", "set"),
		"apps/late/scaler.yaml":          autoscalerYAML("Deployment", "sibling"),
	}))
	e.Eventually(func() error {
		if local.writesTo("autoscalers/own") == 0 {
			return fmt.Errorf("the workloads have not been applied")
		}
		return nil
	})
	late.Open()
	e.AwaitReady("shop", commit)
	wantEight()
	wantSame(t, "replicas with no autoscaler", local.liveField("Deployment", "alone", "spec", "replicas"), "1")

	e.AwaitReady("shop", e.Push(workloads("", "hostname: later")))
	wantEight()
}

// writeFiles puts files in a folder that is no repository.
func writeFiles(t *testing.T, dir string, all files) {
	t.Helper()
	for name, content := range all {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o750))
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
}

func TestToleratedFieldsWithinListsSurviveAPreviewAndADeploy(t *testing.T) {
	e, local := newEmptyShop(t)
	// An apply replaces tolerations whole, and merges containers by name.
	web := func(key string) files {
		return files{"apps/web/web.yaml": deploymentYAML("web", "", "tolerations: [{key: "+key+", value: git}]")}
	}
	e.AwaitReady("shop", e.Push(web("one")))
	_, err := local.ofKind("Deployment").Patch(t.Context(), "web", types.JSONPatchType, []byte(`[
		{"op":"replace","path":"/spec/template/spec/tolerations/0/value","value":"live"},
		{"op":"add","path":"/spec/template/spec/tolerations/0/effect","value":"NoSchedule"},
		{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"web:live"},
		{"op":"add","path":"/spec/template/spec/containers/0","value":{"name":"sidecar","image":"proxy:1"}}]`), metav1.PatchOptions{FieldManager: "operator"})
	must(t, err)
	const pod = "/spec/template/spec"
	e.AwaitReady("shop", e.Push(files{"apps/web/fleet.yaml": "diff: {comparePatches: [{jsonPointers: [" +
		pod + "/tolerations/0/value, " + pod + "/tolerations/0/effect, " + pod + "/containers/0/image]}]}"}))

	commit := e.Repo.Commit(web("two"))
	preview, _ := previewJSON(e, 1, "shop", "--ref", commit)
	for line := range strings.Lines(preview.want(t, "web", "upgrade: update Deployment web")) {
		if strings.ContainsAny(line[:1], "+-") && !strings.Contains(line, "key: ") {
			t.Errorf("the preview shows another change: %s", line)
		}
	}
	e.Announce(commit)
	e.AwaitReady("shop", commit)
	wantSame(t, "tolerations", local.liveField("Deployment", "web", "spec", "template", "spec", "tolerations"), `[{"effect":"NoSchedule","key":"two","value":"live"}]`)
	wantText(t, local.liveField("Deployment", "web", "spec", "template"), "web:live", "proxy:1")
}

func TestUndoLeavesAToleratedFieldThatChangedMeanwhile(t *testing.T) {
	e, local := newShop(t, "--retry-max", "1h")
	const options = "helm: {atomic: true}\ndiff: {comparePatches: [{name: web, jsonPointers: [/data/value]}]}"
	e.AwaitReady("shop", e.Push(files{"apps/web/fleet.yaml": options}))
	later := newGate(local.Proxy, writeOf("/deployments/refused"))
	e.Push(files{"apps/web/web.yaml": configMap("web", "1") + "  more: x\n" + deploymentYAML("refused", "replicas: -1", "")})
	e.Await(later.Reached, "the write after the ConfigMap's")
	local.mergePatch("ConfigMap", "web", "operator", `{"data":{"value":"live"}}`)
	later.Open()
	e.AwaitFailed("shop", "was undone")
	local.WantValue("web", "live")
}
