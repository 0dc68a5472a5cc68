package templating

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/testenv"
)

const templateChartYAML = "apiVersion: v2\nname: web\nversion: 1.0.0\n"

func templateInput(files map[string]string) Input {
	in := Input{Dir: "app", ReleaseName: "shop", Namespace: "prod", Files: map[string][]byte{"Chart.yaml": []byte(templateChartYAML)}}
	for name, text := range files {
		in.Files[name] = []byte(text)
	}
	return in
}

func templateObject(kind, name, rest string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata:\n  name: %s\n%s\n", kind, name, rest)
}

func TestTemplateAgreesWithTheHelmCLI(t *testing.T) {
	const values = "big: 1000000\ndropped: null\nnested: {b: 2}\nspare: {enabled: false}\nglobal: {env: prod}\n"
	in := templateInput(map[string]string{
		"Chart.yaml": templateChartYAML + `dependencies:
- {name: db, version: 1.0.0, alias: main, import-values: [shared]}
- {name: db, version: 1.0.0, alias: spare, condition: spare.enabled}`,
		"values.yaml":            "\uFEFFdropped: 1\nnested: {a: 1}\n",
		"templates/NOTES.txt":    "Installed {{ .Release.Name }}",
		"templates/_helpers.tpl": `{{ define "name" }}{{ .Release.Name }}-{{ .Release.Namespace }}{{ end }}`,
		"templates/a.yaml": templateObject("Service", `{{ include "name" . }}`, "") + "---\n{{- /* trims the line break */ -}}\n" +
			templateObject("ConfigMap", "values", `data: {big: "{{ .Values.big }}", all: {{ toJson .Values | quote }}, release: {{ toJson .Release | quote }}}`),
		"templates/many.yaml":           "{{ range until 12 }}\n---\n" + templateObject("Zebra", "z{{ . }}", "text: |\n  kept") + "{{ end }}",
		"templates/empty.yaml":          "# nothing\n",
		"templates/hook.yaml":           templateObject("Pod", "migrate", "  annotations: {helm.sh/hook: 'pre-install, pre-upgrade'}"),
		"templates/old-hook.yaml":       templateObject("Pod", "old", "  annotations: {helm.sh/hook: crd-install}"),
		"charts/db/Chart.yaml":          "apiVersion: v2\nname: db\nversion: 1.0.0\n",
		"charts/db/values.yaml":         "exports: {shared: {port: 5432}}\n",
		"charts/db/templates/NOTES.txt": "Not shown",
		"charts/db/templates/db.yaml":   templateObject("Secret", "{{ .Chart.Name }}-{{ .Values.global.env }}", ""),
	})
	if err := yaml.Unmarshal([]byte(values), &in.Values); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, data := range in.Files {
		name = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o750), os.WriteFile(name, data, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "helm"), "template", "shop", dir, "--namespace=prod", "--values=-")
	cmd.Stdin = strings.NewReader(values)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	text, err := cmd.Output()
	if err != nil {
		t.Fatalf("helm template: %v", err)
	}
	want, err := manifest.ParseGenerated("helm", text)
	if err != nil {
		t.Fatal(err)
	}

	before := maps.Clone(in.Values)
	out, err := Template(in, nil)
	if err != nil {
		t.Fatal(err)
	}
	objects, hooks, warnings := SplitHooks(out.Objects)
	got := slices.Concat(objects, hooks)
	if len(got) != 16 || len(want) != 16 || len(hooks) != 1 || len(warnings) != 1 || out.Notes != "Installed shop" {
		t.Fatalf("got %d objects to Helm's %d, %d hooks, warnings %v and notes %q", len(got), len(want), len(hooks), warnings, out.Notes)
	}
	for i := range got {
		if !reflect.DeepEqual(got[i].Object, want[i].Object) {
			t.Errorf("object %d: got %v\nwant %v", i, got[i].Object, want[i].Object)
		}
	}
	if !reflect.DeepEqual(in.Values, before) || !reflect.DeepEqual(out.Values, before) {
		t.Errorf("values %v became %v and %v", before, in.Values, out.Values)
	}
}

func TestChartsSeeTheirClusterAndTheirOwnCRDs(t *testing.T) {
	in := templateInput(map[string]string{
		"crds/w.yaml": "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: widgets.example.com}\n" +
			"spec: {group: example.com, names: {kind: Widget}, versions: [{name: v1, served: true}]}",
		"templates/NOTES.txt": `{{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.KubeVersion.Minor }}` +
			`{{ range list "example.com/v1/Widget" "apps/v1/Deployment" "policy/v1beta1" }} {{ $.Capabilities.APIVersions.Has . }}{{ end }}`,
	})
	for want, caps := range map[string]Capabilities{
		offlineKubeVersion + " 37 true true false": {},
		"v1.24.1-eks-1 24 true false true":         {KubeVersion: "v1.24.1-eks-1", APIVersions: []string{"policy/v1beta1"}},
	} {
		in.Capabilities = caps
		if out, err := Template(in, nil); err != nil || out.Notes != want || len(out.CRDs) != 1 || out.CRDs[0].Source() != "app/crds/w.yaml:1" {
			t.Errorf("got %+v, %v; want %q", out, err, want)
		}
	}
}

func TestLookupReadsThroughTheGivenFunction(t *testing.T) {
	for _, dns := range []string{"", `{{ $_ := getHostByName "127.0.0.1" }}`} {
		in := templateInput(map[string]string{"templates/NOTES.txt": dns + `{{ (lookup "v1" "Secret" "prod" "db").found }} ` +
			`{{ len (lookup "v1" "Secret" "prod" "gone") }} {{ range (lookup "v1" "Node" "" "").items }}{{ .found }}{{ end }} ` +
			`{{ (lookup "v1" "Namespace" "" "db").found }} {{ (lookup "example.com/v1" .Values.kind "prod" "db").found }}`})
		in.Values = map[string]any{"kind": "Widget"}
		in.EnableDNS = true
		out, err := Template(in, func(apiVersion, kind, namespace, name string) (found map[string]any, err error) {
			found = map[string]any{"found": strings.Join([]string{apiVersion, kind, namespace, name}, "/")}
			return map[string]map[string]any{"db": found, "": {"items": []any{found}}}[name], nil
		})
		if want := "v1/Secret/prod/db 0 v1/Node// v1/Namespace//db example.com/v1/Widget/prod/db"; err != nil || out.Notes != want {
			t.Errorf("got %q, %v; want %q", out.Notes, err, want)
		}
		if out, err := Template(in, nil); err != nil || strings.TrimSpace(out.Notes) != "0" {
			t.Errorf("offline: got %q, %v", out.Notes, err)
		}
		_, err = Template(in, func(_, _, _, _ string) (map[string]any, error) { return nil, errors.New("no answer") })
		if err == nil || !strings.HasSuffix(err.Error(), "error calling lookup: no answer") {
			t.Errorf("a failed lookup gave %v", err)
		}
	}
}

func TestAChartWithDNSFailsOnAKindThatItDoesNotName(t *testing.T) {
	for _, name := range []string{"", "db"} {
		in := templateInput(map[string]string{
			"templates/NOTES.txt": `{{ getHostByName "127.0.0.1" }}{{ lookup "example.com/v1" (title "widget") "prod" "` + name + `" }}`,
		})
		in.EnableDNS = true
		_, err := Template(in, func(_, _, _, _ string) (map[string]any, error) { return nil, nil })
		if err == nil || !strings.Contains(err.Error(), errUnnamedKind.Error()) {
			t.Errorf("got %v", err)
		}
	}
}

func TestBrokenChartsAreRefusedWithTheirPlace(t *testing.T) {
	for _, c := range [][3]string{
		{"Chart.yaml", templateChartYAML + "type: library", "app/Chart.yaml: web is a library chart"},
		{"Chart.yaml", templateChartYAML + "dependencies: [{name: db, version: 1.0.0}]", "charts/ lacks the dependencies db"},
		{"Chart.yaml", templateChartYAML + "kubeVersion: <1.20.0", "needs kubeVersion <1.20.0"},
		{"Chart.yaml", "name: web", "version is required"},
		{"values.yaml", "a: 1\nb: c: d\n", "app/values.yaml:2: invalid YAML"},
		{"values.schema.json", `{"required": ["image"]}`, "image"},
		{"templates/a.yaml", "\n{{ nope }}", `app/templates/a.yaml:2: function "nope" not defined`},
		{"templates/a.yaml", "\n\n{{ required \"set image\" .Values.image }}", "app/templates/a.yaml:3: set image"},
		{"templates/a.yaml", "\n{{ .Values.a.b }}", "app/templates/a.yaml:2: "},
		{"templates/a.yaml", "a: 1\npassword: b: c", `app/templates/a.yaml: line 2 of a rendered document: invalid YAML: mapping values are not allowed in this context, at "password"`},
		{"templates/a.yaml", "data: {}", "no kind"},
	} {
		if _, err := Template(templateInput(map[string]string{c[0]: c[1]}), nil); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("got %v, want %q", err, c[2])
		}
	}
}
