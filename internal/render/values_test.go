package render

import (
	"encoding/json"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/testenv"
)

func withHelm(t *testing.T, helm string) Input {
	t.Helper()
	in := input(t, map[string]string{"app/Chart.yaml": chartYAML, "app/fleet.yaml": "helm:\n  " + helm})
	in.Cluster = bundle.ClusterContext{Name: "eu", Labels: map[string]string{"n": "3"}, Values: map[string]any{"list": []any{"a"}}}
	return in
}

func TestValuesAreFilledInFromTheCluster(t *testing.T) {
	long := strings.Repeat("word ", 30) + "end"
	for helm, want := range map[string]string{
		`values: {a: global.fleet.clusterLabels.n, b: [{c: global.fleet.clusterLabels.x}, global.fleet.clusterLabels.n]}`: `{"a":"3","b":[{"c":""},"global.fleet.clusterLabels.n"]}`,

		`values: {a: "${ .ClusterLabels.n }", b: "${ .ClusterLabels.n | quote }", c: "3", d: null}`:   `{"a":3,"b":"3","c":"3","d":null}`,
		`values: {"${ .ClusterName }": "${ toJson .ClusterValues.list }"}`:                            `{"eu":["a"]}`,
		`values: {a: '${ get .ClusterAnnotations "x" | default "` + long + `" }'}`:                    `{"a":"` + long + `"}`,
		`values: {a: '${ $_ := set .ClusterValues "list" 1 }${ hasKey .ClusterLabels "x" }'}`:         `{"a":false}`,
		`{values: {a: {old: 1}}, templateValues: {a: "new: ${ .ClusterName }", b: "", c: "[1, on]"}}`: `{"a":{"new":"eu"},"b":null,"c":[1,true]}`,
		`{values: {a: "${HOME}"}, templateValues: {b: c}, disablePreProcess: true}`:                   `{"a":"${HOME}"}`,
	} {
		in := withHelm(t, helm)
		before := throughJSON(t, in)
		if got, _ := json.Marshal(mustRender(t, in).Values); string(got) != want || !reflect.DeepEqual(in, before) {
			t.Errorf("%s: got %s, want %s; the input is now %+v", helm, got, want, in)
		}
	}
}

func TestFaultyValuesNameTheirKey(t *testing.T) {
	for helm, want := range map[string]string{
		`values: {a: 1, b: "${ .ClusterLabels.x }"}`:   `no entry for key "x" (near the key "b")`,
		`values: {a: '${ env "HOME" }'}`:               `"env" not defined`,
		`values: {a: '${ getHostByName "a" }'}`:        `"getHostByName" not defined`,
		`values: {a: "${HOME}"}`:                       "set helm.disablePreProcess",
		`templateValues: {a: "[${ .ClusterName }"}`:    "helm.templateValues.a: invalid YAML",
		`templateValues: {a: "${ .ClusterValues.x }"}`: `helm.templateValues.a: at <.ClusterValues.x>`,
	} {
		_, err := Render(t.Context(), withHelm(t, helm), nil)
		wantError(t, err, want)
	}
}

func TestValuesFromIsNeverTemplatedOrQuoted(t *testing.T) {
	in := withHelm(t, "templateValues: {a: b}")
	in.ValuesFrom = []ValuesSource{{Name: "Secret prod/db", Data: []byte("a: ${ hunter2 }")}}
	if got := mustRender(t, in).Values["a"]; got != "${ hunter2 }" {
		t.Errorf("got %v", got)
	}
	for _, data := range []string{"hunter2", "a: *hunter2", "a: !!int hunter2"} {
		in.ValuesFrom[0].Data = []byte(data)
		_, err := Render(t.Context(), in, nil)
		if wantError(t, err, "Secret prod/db"); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}

func TestValuesAndLocalDependenciesAgreeWithTheHelmCLI(t *testing.T) {
	const dump = `data: {all: {{ toJson .Values | quote }}, big: "{{ .Values.big }} {{ kindOf .Values.big }}"}`
	files := map[string]string{
		"app/fleet.yaml":       "helm: {chart: ., valuesFiles: [one.yaml, two.yaml]}",
		"app/Chart.yaml":       chartYAML + "dependencies: [{name: db, version: 1.x, alias: store, repository: 'file://../db'}]",
		"app/values.yaml":      "gone: 1\nmap: {a: 1, b: 1, c: 1}",
		"app/one.yaml":         "big: 1000000\nmap: {a: 2}\nlist: [1, 2]\nmode: 0644\nflag: on\nday: 2024-01-02\nstore: {big: 1.50}",
		"app/two.yaml":         "gone: null\nmap: {a: null}\nlist: []\nname: ${ print 7 }x",
		"three.yaml":           "map: {b: null, d: '1'}\nname: last",
		"app/templates/a.yaml": object("ConfigMap", "a") + dump,
		"db/Chart.yaml":        strings.Replace(chartYAML, "web", "db", 1),
		"db/templates/a.yaml":  object("ConfigMap", "{{ .Chart.Name }}") + dump,
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, tree(files)); err != nil {
		t.Fatal(err)
	}
	helm := func(args ...string) []byte {
		cmd := exec.CommandContext(t.Context(), testenv.Program(t, "helm"), args...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
		text, err := cmd.Output()
		if err != nil {
			t.Fatalf("helm %v: %v", args, err)
		}
		return text
	}
	helm("dependency", "build", "app")
	want, err := manifest.ParseGenerated("", helm("template", "app", "-f", "app/one.yaml", "-f", "app/two.yaml", "-f", "three.yaml"))
	in := input(t, files)
	in.ValuesFrom = []ValuesSource{{Data: []byte(files["three.yaml"])}}
	got := mustRender(t, in).Objects
	if err != nil || len(got) != 2 || len(want) != 2 {
		t.Fatalf("got %v, want %v (%v)", got, want, err)
	}
	for i := range got {
		if !reflect.DeepEqual(got[i].Object, want[i].Object) {
			t.Errorf("got %v\nwant %v", got[i].Object, want[i].Object)
		}
	}

	helm("package", "app")
	archive, err := os.ReadFile(dir + "/web-1.0.0.tgz")
	if err != nil {
		t.Fatal(err)
	}
	packed := input(t, map[string]string{"app/fleet.yaml": "helm: {chart: web.tgz}", "app/web.tgz": string(archive)})
	wantObjects(t, mustRender(t, packed).Objects, "store a")
}

func TestARemoteChartIsNeverTakenForPlainYAML(t *testing.T) {
	in := input(t, map[string]string{"app/fleet.yaml": "helm: {repo: 'oci://example.com/web'}", "app/kustomization.yaml": "namePrefix: x-"})
	_, err := Render(t.Context(), in, nil)
	wantError(t, err, "not been downloaded")
	in.Chart = bundle.Files{"Chart.yaml": []byte(chartYAML), "templates/a.yaml": []byte(object("Pod", "a"))}
	wantObjects(t, mustRender(t, in).Objects, "x-a")
	if files, ok := Chart(in); !ok || len(files) != 2 || Plain(in) {
		t.Errorf("got %q", files)
	}
}

func TestASubchartThatLacksADependencyIsReported(t *testing.T) {
	in := withHelm(t, "values: {}")
	in.Files["app/charts/web/Chart.yaml"] = []byte(chartYAML + "dependencies: [{name: db, repository: 'https://example.com'}]")
	if got := mustRender(t, in).Warnings; len(got) != 1 || !strings.Contains(got[0].Message, "lacks its dependencies db") {
		t.Errorf("got %v", got)
	}
}

func TestDNSNeedsTheOperatorAndTheBundle(t *testing.T) {
	for _, c := range []struct{ enabled, disabled bool }{{false, false}, {true, true}, {true, false}} {
		in := withHelm(t, "values: {}")
		in.EnableDNS, in.Options.Helm.DisableDNS = c.enabled, c.disabled
		in.Files["app/templates/a.yaml"] = []byte(object("Pod", `{{ (lookup "v1" "Pod" "" "a").name }}{{ getHostByName "127.0.0.1" }}`))
		out, err := Render(t.Context(), in, func(_, _, _, name string) (map[string]any, error) { return map[string]any{"name": name}, nil })
		if err != nil {
			t.Fatal(err)
		}
		wantObjects(t, out.Objects, map[bool]string{false: "a", true: "a127.0.0.1"}[c.enabled && !c.disabled])
	}
}

func TestSchemaValidationCanBeSkipped(t *testing.T) {
	in := withHelm(t, "values: {}")
	in.Files["app/values.schema.json"] = []byte(`{"required": ["image"]}`)
	_, err := Render(t.Context(), in, nil)
	wantError(t, err, "image")
	in.Options.Helm.SkipSchemaValidation = true
	mustRender(t, in)
}

func TestCRDsAreKeptUnlessTheBundleOptsOut(t *testing.T) {
	const crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: a\n"
	for _, c := range [][3]string{
		{"", crd, "keep"},
		{"", crd + "  annotations: {a: null}", "keep"},
		{"", crd + "  annotations: {pushboat.dev/prune: 'true'}", ""},
		{"deleteCRDResources: true", crd, ""},
		{"", object("Pod", "a"), ""},
	} {
		out := mustRender(t, input(t, map[string]string{"app/fleet.yaml": c[0], "app/a.yaml": c[1]}))
		if got := out.Objects[0].GetAnnotations()["helm.sh/resource-policy"]; got != c[2] {
			t.Errorf("%q: got %q", c, got)
		}
	}
}
