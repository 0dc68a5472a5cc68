package bundle

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pushboat/pushboat/api/v1alpha1"
)

func config(t *testing.T, text string) Config {
	t.Helper()
	o := parseOptions("fleet.yaml", []byte(text))
	if len(o.errors) > 0 {
		t.Fatal(o.errors)
	}
	return o.config
}

func named(names ...string) func(v1alpha1.Target) bool {
	return func(t v1alpha1.Target) bool { return slices.Contains(names, t.ClusterName) }
}

func TestACustomizationMergesByEachKeysRule(t *testing.T) {
	const text = `
defaultNamespace: base
keepResources: true
namespaceLabels: {a: base, b: base}
correctDrift: {enabled: true, force: true}
yaml: {overlays: [one]}
downstreamResources: [{kind: Secret, name: a}]
diff: {comparePatches: [{kind: Pod, name: a, jsonPointers: [/old]}, {kind: Pod, name: b}]}
helm:
  chart: web
  version: "1"
  atomic: true
  maxHistory: 5
  timeoutSeconds: 30
  values: {keep: 1, map: {a: 1, b: 1, gone: 1}, list: [1, 2]}
  templateValues: {a: base, b: base}
  valuesFrom: [{secretKeyRef: {name: a}}, {configMapKeyRef: {name: a}}]
targetCustomizations:
- {clusterName: other, namespaceLabels: {other: x}}
- clusterName: eu
  namespace: eu
  serviceAccount: robot
  keepResources: false
  deleteCRDResources: true
  namespaceLabels: {b: eu}
  correctDrift: {enabled: false}
  kustomize: {dir: eu}
  yaml: {overlays: [two]}
  downstreamResources: [{kind: secret, name: a}, {kind: ConfigMap, name: a}]
  diff: {comparePatches: [{kind: Pod, name: a, jsonPointers: [/new]}]}
  helm:
    version: "2"
    atomic: false
    force: true
    maxHistory: 9
    timeoutSeconds: -1
    values: {map: {b: 2, gone: null}, list: [3]}
    templateValues: {b: eu}
    valuesFrom: [{secretKeyRef: {name: b}}, {secretKeyRef: {name: a, key: values.yaml}}]`
	want := config(t, `
namespace: eu
defaultNamespace: base
serviceAccount: robot
keepResources: true
namespaceLabels: {a: base, b: eu}
kustomize: {dir: eu}
yaml: {overlays: [one, two]}
downstreamResources: [{kind: secret, name: a}, {kind: ConfigMap, name: a}]
diff: {comparePatches: [{kind: Pod, name: a, jsonPointers: [/new]}, {kind: Pod, name: b}]}
helm:
  chart: web
  version: "2"
  atomic: true
  force: true
  maxHistory: 5
  values: {keep: 1, map: {a: 1, b: 2, gone: null}, list: [3]}
  templateValues: {a: base, b: eu}
  valuesFrom: [{secretKeyRef: {name: a, key: values.yaml}}, {configMapKeyRef: {name: a}}, {secretKeyRef: {name: b}}]`).Options
	c := config(t, text)
	if got, deploy := c.For(named("eu")); !deploy || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if got, deploy := c.For(named()); !deploy || !reflect.DeepEqual(got, c.Options) || !reflect.DeepEqual(c, config(t, text)) {
		t.Errorf("got %+v from %+v", got, c)
	}
}

func TestTheModeDecidesWhichEntriesApply(t *testing.T) {
	c := config(t, `helm: {version: "0"}
targetCustomizations:
- {clusterName: b, helm: {releaseName: b}}
- {clusterName: skip, doNotDeploy: true}
- {clusterName: c}
targets: [{clusterName: a, helm: {version: "1"}}]`)
	for _, want := range []struct {
		mode           string
		matches        []string
		versionAndName string
		deploy         bool
	}{
		{"", []string{"a", "b", "skip"}, "1", true},
		{FirstMatch, []string{"skip", "c"}, "0", false},
		{AllMatches, []string{"a", "b"}, "1b", true},
		{AllMatches, []string{"b", "skip", "c"}, "0b", false},
	} {
		c.TargetCustomizationMode = want.mode
		if o, deploy := c.For(named(want.matches...)); o.Helm.Version+o.Helm.ReleaseName != want.versionAndName || deploy != want.deploy {
			t.Errorf("got %+v and %v, want %+v", o.Helm, deploy, want)
		}
	}
}

func TestValuesFilesBeatInlineValuesAndAreNotContent(t *testing.T) {
	b := only(t, discover(repo(
		"app/fleet.yaml", `helm: {chart: ., values: {a: inline, b: inline, c: inline}, valuesFiles: [values.yaml, ../shared.yaml]}
targetCustomizations: [{clusterName: eu, helm: {values: {c: eu, d: eu}, valuesFiles: [env/values.yaml]}}]`,
		"app/Chart.yaml", "name: web", "app/values.yaml", "a: first\nb: first", "shared.yaml", "\uFEFFb: 1000000\r\n",
		"app/env/values.yaml", "d: null"), "app"))
	wantFiles(t, b, "app/Chart.yaml app/values.yaml")
	o, _ := b.Config.For(named("eu"))
	if want := (map[string]any{"a": "first", "b": 1e6, "c": "eu", "d": nil}); !reflect.DeepEqual(o.Helm.Values, want) {
		t.Errorf("got %v", o.Helm.Values)
	}
}

func TestFaultyValuesFilesAreReported(t *testing.T) {
	for ref, want := range map[string]string{
		"absent.yaml": "fleet.yaml:4: helm.valuesFiles[0]: absent.yaml: file does not exist",
		"../x.yaml":   "leaves the repository", "list.yaml": "list.yaml: values must be a map", "bad.yaml": "bad.yaml:2: invalid YAML",
	} {
		b := only(t, discover(repo("fleet.yaml", "helm:\n  chart: oci://example.com/a\n  valuesFiles:\n  - "+ref, "list.yaml", "[a]", "bad.yaml", "a: 1\nb: c: d")))
		wantProblem(t, b.Errors, want)
	}
	b := only(t, discover(repo("fleet.yaml", "helm: {valuesFiles: [v.yaml]}", "Chart.yaml", "", "v.yaml", "a: 1")))
	if wantProblem(t, b.Warnings, "ignored without helm.chart"); b.Config.Helm.Values != nil {
		t.Errorf("got %v", b.Config.Helm.Values)
	}
}

func TestDiscoveryFollowsCustomizations(t *testing.T) {
	b := only(t, discover(repo("app/fleet.yaml", `targetCustomizations:
- {clusterName: a, helm: {chart: ../web}}
- {clusterName: b, kustomize: {dir: ../prod}}
- {clusterName: c, kustomize: {dir: gone}}`,
		"web/Chart.yaml", "", "prod/kustomization.yaml", "resources: [a.yaml]", "prod/a.yaml", "", "prod/unused.yaml", ""), "app"))
	wantFiles(t, b, "prod/a.yaml prod/kustomization.yaml web/Chart.yaml")
	wantProblem(t, b.Warnings, `app/fleet.yaml:4: targetCustomizations[2].kustomize.dir: "gone" is not a folder`)
}

func TestTemplatesSeeOnlyVisibleLabels(t *testing.T) {
	keys := map[string]string{"env": "", "kubectl.kubernetes.io/a": "", "objectset.rio.cattle.io/a": "", "management.cattle.io/a": ""}
	got, _ := json.Marshal(ContextOf(&v1alpha1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Name: "a", Namespace: "b", Labels: keys, Annotations: keys},
		Spec:       v1alpha1.ClusterSpec{TemplateValues: &runtime.RawExtension{Raw: []byte(`{"n": 1}`)}},
	}))
	if string(got) != `{"name":"a","namespace":"b","labels":{"env":"","management.cattle.io/a":""},"annotations":{"env":""},"values":{"n":1}}` {
		t.Errorf("got %s", got)
	}
}

func TestOnlyTemplatedValuesUseTheCluster(t *testing.T) {
	for helm, want := range map[string]bool{
		`values: {a: [b, $c]}, templateValues: {a: b}`:                         false,
		`values: {a: [{"${ .ClusterName }": 1}]}`:                              true,
		`templateValues: {a: "${ .ClusterName }"}`:                             true,
		`values: {a: "${ .ClusterName }"}, disablePreProcess: true`:            false,
		`values: {a: global.fleet.clusterLabels.env}, disablePreProcess: true`: true,
	} {
		if got := config(t, "helm: {"+helm+"}").UsesCluster(); got != want {
			t.Errorf("%s: got %v", helm, got)
		}
	}
}
