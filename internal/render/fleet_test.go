package render

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
)

func wantWarning(t *testing.T, warnings []bundle.Problem, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(warnings), want) {
		t.Errorf("got warnings %v, want %q", warnings, want)
	}
}

func TestAClusterWhoseKustomizationIsMissingGoesWithout(t *testing.T) {
	const options = "targetCustomizations: [{clusterName: a, kustomize: {dir: gone}}, {clusterName: b, kustomize: {dir: b}}]"
	render := func(files map[string]string) (Output, error) {
		files["app/fleet.yaml"] = options
		wantWarning(t, bundle.Discover(tree(files), bundle.Scope{}).Bundles[0].Warnings, `"gone" is not a folder with a kustomization.yaml`)
		in := input(t, files)
		in.Options.Kustomize.Dir = "gone"
		return Render(t.Context(), in, nil)
	}
	for _, files := range []map[string]string{
		{"app/Chart.yaml": chartYAML, "app/templates/a.yaml": object("Pod", "a"), "app/b/kustomization.yaml": "namePrefix: b-"},
		{"app/a.yaml": object("Pod", "a")},
	} {
		out, err := render(files)
		if wantObjects(t, out.Objects, "a"); err != nil {
			t.Error(err)
		}
	}
	for _, files := range []map[string]string{
		{"app/b/kustomization.yaml": "resources: [a.yaml]", "app/b/a.yaml": object("Pod", "a")},
		{"app/README.md": ""},
	} {
		_, err := render(files)
		wantError(t, err, `kustomize.dir: "gone" is not a folder with a kustomization.yaml, and the bundle has no chart`)
	}
}

func TestChartsMayCallHelm4sFunctions(t *testing.T) {
	render := func(template string) (string, error) {
		out, err := Render(t.Context(), input(t, map[string]string{
			"app/Chart.yaml": chartYAML, "app/values.yaml": "map: {a: 1}\nwait: 90\ncall: '{{ mustToYaml 1 }}'",
			"app/charts/lib/Chart.yaml":       "apiVersion: v2\nname: lib\nversion: 1.0.0\ntype: library",
			"app/charts/lib/templates/_a.tpl": `{{ define "hours" }}{{ durationHours . }}{{ end }}`,
			"app/templates/NOTES.txt":         template,
		}), nil)
		return out.Notes, err
	}
	for template, want := range map[string]string{
		`mustToYaml {{ "mustToYaml" }} {{ .Values.map | mustToYaml }}{{/* mustToYaml */}}`:                "mustToYaml mustToYaml a: 1",
		`{{ mustToJson .Values.map }} {{ mustToToml .Values.map }}`:                                       "{\"a\":1} a = 1.0\n",
		`{{ mustToDuration .Values.wait }} {{ (mustToDuration "2.5").Milliseconds }}`:                     "1m30s 2500",
		`{{ include "hours" "90m" }} {{ durationDays "36h" }} {{ durationWeeks "84h" }}`:                  "1.5 1.5 0.5",
		`{{ durationSeconds .Values.absent }} {{ durationMinutes "soon" }}`:                               "0 0",
		`{{ durationMilliseconds 1 }} {{ durationMicroseconds "1ms" }} {{ "1us" | durationNanoseconds }}`: "1000 1000 1000",
		`{{ with durationRoundTo "100s" "1m" }}{{ . }} {{ durationTruncateTo . 45 }}{{ end }}`:            "2m0s 1m30s",
	} {
		if got, err := render(template); got != want || err != nil {
			t.Errorf("%s: got %q, %v", template, got, err)
		}
	}
	_, err := render("\n" + `{{ mustToDuration "soon" }}`)
	wantError(t, err, "app/templates/NOTES.txt:2: ")
	wantError(t, err, "a duration must be")
	_, err = render(`{{ tpl .Values.call . }}`)
	wantError(t, err, "it is one of Helm 4's")
}

func TestAllDocumentsOfAChartsDefaultsAreMerged(t *testing.T) {
	for values, c := range map[string]struct{ want, warning string }{
		"# head\n---\nm: {a: 1}\n---\n":               {want: `{"a":1}`},
		"---\nm: {a: 1, b: 1}\n---\nm: {b: 2}":        {`{"a":1,"b":2}`, "has several documents"},
		"---\n# head\n---\nm: {a: 1}\n---\nm: {b: 2}": {`{"a":1,"b":2}`, "has several documents"},
		"m: {a: 1}\n---\n- list":                      {`{"a":1}`, "only the first document"},
	} {
		out := mustRender(t, input(t, map[string]string{
			"app/Chart.yaml": chartYAML, "app/values.yaml": values, "app/templates/NOTES.txt": "{{ toJson .Values.m }}{{ toJson .Values.db.m }}",
			"app/charts/db/Chart.yaml": "name: db\nversion: 1.0.0", "app/charts/db/values.yaml": values,
		}))
		if wantWarning(t, out.Warnings, c.warning); out.Notes != c.want+c.want || (c.warning == "") != (len(out.Warnings) == 0) {
			t.Errorf("%q: got %s and warnings %v", values, out.Notes, out.Warnings)
		}
	}
}

func TestASchemaIsCheckedWithoutWhatItWouldFetch(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the schema was fetched") }))
	defer server.Close()
	schema := strings.ReplaceAll(`{"$id": "URL/own.json", "definitions": {"count": {"type": "integer"}, "far": {"$ref": "beside.json"}},
		"additionalProperties": false, "properties": {
		"count": {"$ref": "URL/own.json#/definitions/count"}, "global": {}, "not": {"$ref": "URL/k8s.json#/definitions/a"},
		"indirect": {"oneOf": [{"$ref": "#/definitions/far"}, {"type": "string"}], "not": {"$ref": "#/definitions/far"}},
		"closed": {"$ref": "beside.json", "unevaluatedProperties": false},
		"either": {"oneOf": [{"$ref": "beside.json"}, {"type": "string"}]}}}`, "URL", server.URL)
	render := func(values string) (Output, error) {
		return Render(t.Context(), input(t, map[string]string{
			"app/Chart.yaml": chartYAML, "app/charts/db/Chart.yaml": "name: db\nversion: 1.0.0",
			"app/charts/db/values.schema.json": schema, "app/charts/db/values.yaml": values,
		}), nil)
	}
	out, err := render("{count: 1, not: a, either: a, indirect: a, closed: {a: 1}}")
	if err != nil {
		t.Fatal(err)
	}
	wantWarning(t, out.Warnings, fmt.Sprintf("the values.schema.json of db refers to %[1]s/beside.json, %[1]s/k8s.json, which is not fetched", server.URL))
	_, err = render("count: many")
	wantError(t, err, "/count")
}

func TestAChartThatAsksForAHiddenFileGetsAWarning(t *testing.T) {
	for call, warned := range map[string]bool{`Get "conf/.env"`: true, `Glob "conf/*"`: true, `Get ".keys/a"`: true, `Glob "other/**"`: false} {
		warnings := bundle.Discover(tree(map[string]string{
			"Chart.yaml": chartYAML, "conf/.env": "", ".keys/a": "", "other/.gitkeep": "", "templates/a.yaml": "{{ .Files." + call + " }}",
		}), bundle.Scope{}).Bundles[0].Warnings
		if strings.Contains(fmt.Sprint(warnings), "templates/a.yaml: .Files does not have") != warned {
			t.Errorf("%s: got %v", call, warnings)
		}
	}
}

func hook(name, events string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {%s, annotations: {helm.sh/hook: '%s'}}\n", name, events)
}

func TestHooksThatHelmAcceptsAreRendered(t *testing.T) {
	files := map[string]string{"app/Chart.yaml": chartYAML, "app/templates/a.yaml": strings.Join([]string{
		object("Pod", "a"), hook("generateName: run-", "pre-install"), hook("generateName: run-", "pre-install"),
		hook("labels: {v: 1}", "test"), hook("labels: {v: 1}", "crd-install"),
		"kind: List\nmetadata: {annotations: {helm.sh/hook: test}}\nitems: [{apiVersion: v1, kind: Pod, metadata: {name: listed}}]\n",
	}, "---\n")}
	for range 2 {
		out := distinct(t, files)
		wantObjects(t, out.Objects, "prod/a")
		var hooks []string
		for _, o := range out.Hooks {
			hooks = append(hooks, o.GetName()+"|"+o.GetGenerateName()+"|"+o.GetAnnotations()[manifest.HookAnnotation])
		}
		slices.Sort(hooks)
		if got := strings.Join(hooks, " "); got != "listed||test |run-|pre-install |run-|pre-install" {
			t.Errorf("got hooks %s", got)
		}
		files["app/kustomization.yaml"] = "resources: []"
	}
	files["app/templates/a.yaml"] = hook("labels: {v: 1}", "test, pre-install")
	_, err := Render(t.Context(), input(t, files), nil)
	wantError(t, err, "has no metadata.name")
}
