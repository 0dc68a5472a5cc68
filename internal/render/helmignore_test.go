package render

import (
	"maps"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/testenv"
)

// wantAsHelm compares the objects of the chart in app with those of the Helm CLI.
func wantAsHelm(t *testing.T, files map[string]string, flags ...string) Output {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "helm"),
		append([]string{"template", "shop-app", "app", "--namespace=prod", "--include-crds"}, flags...)...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{"HOME=" + t.TempDir()}
	if err := os.CopyFS(cmd.Dir, tree(files)); err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	text, err := cmd.Output()
	if err != nil {
		t.Fatalf("helm template: %v: %s", err, &stderr)
	}
	want, err := manifest.ParseGenerated("helm", text[max(strings.Index(string(text), "---"), 0):])
	if err != nil {
		t.Fatal(err)
	}
	out := mustRender(t, input(t, files))
	byName := func(objects []manifest.Object) map[string]any {
		all := map[string]any{}
		for _, o := range objects {
			all[o.DisplayName()] = o.Object
		}
		return all
	}
	if got := byName(slices.Concat(out.CRDs, out.Objects, out.Hooks)); len(got) == 0 || !reflect.DeepEqual(got, byName(want)) {
		t.Errorf("got %v\nwant %v", got, byName(want))
	}
	return out
}

func TestHelmignoreIsObeyedAsHelmDoes(t *testing.T) {
	t.Parallel()
	listsFiles := object("ConfigMap", "files-{{ .Chart.Name }}") + `data: {files: "{{ range $name, $_ := .Files.Glob "conf/**" }}{{ $name }} {{ end }}"}`
	wantAsHelm(t, map[string]string{
		"app/Chart.yaml":              chartYAML + "dependencies: [{name: lib, version: 1.0.0, repository: 'file://../lib'}]",
		"app/.helmignore":             "\uFEFF# notes\r\n*.md\r\n/conf/top.txt\ntests/\ncrds/kustomization.yaml\ncharts/junk\nconf/*/b.txt\n",
		"app/templates/files.yaml":    listsFiles,
		"app/templates/README.md":     "Run: make all: now",
		"app/templates/tests/a.yaml":  object("Pod", "in-ignored-folder"),
		"app/crds/kustomization.yaml": "kind: Kustomization",
		"app/crds/widget.yaml":        widgetCRD,
		"app/conf/top.txt":            "", "app/conf/tests": "", "app/conf/a.md": "", "app/conf/x/a.txt": "", "app/conf/x/b.txt": "",
		"app/charts/README.md": "", "app/charts/junk/a.txt": "",
		// A folder in charts/ goes by its parent's rules, and not by its own.
		"app/charts/db/Chart.yaml":           "apiVersion: v2\nname: db\nversion: 1.0.0",
		"app/charts/db/.helmignore":          "*.txt",
		"app/charts/db/templates/files.yaml": listsFiles,
		"app/charts/db/conf/a.md":            "", "app/charts/db/conf/top.txt": "",
		// A dependency is packaged by its own rules, and not by its parent's.
		"lib/Chart.yaml":           "apiVersion: v2\nname: lib\nversion: 1.0.0",
		"lib/.helmignore":          "*.txt",
		"lib/templates/files.yaml": listsFiles,
		"lib/conf/a.md":            "", "lib/conf/top.txt": "",
	}, "--dependency-update")
}

func TestFleetsSideStillReadsWhatHelmignoreExcludes(t *testing.T) {
	out := mustRender(t, input(t, map[string]string{
		"app/fleet.yaml": "helm: {chart: ., valuesFiles: [ci/values.yaml]}", "app/ci/values.yaml": "name: a",
		"app/kustomization.yaml": "resources: [templates/raw.yaml]", "app/templates/raw.yaml": object("Pod", "raw"),
		"app/Chart.yaml": chartYAML, "app/templates/a.yaml": object("Pod", "{{ .Values.name }}"),
		"app/.helmignore": "fleet.yaml\nci/\nkustomization.yaml\nraw.yaml",
	}))
	wantObjects(t, out.Objects, "a raw")
}

func TestHelmignoreChangesTheDigestOnlyWhereItMayChangeTheObjects(t *testing.T) {
	files := map[string]string{
		"app/Chart.yaml": chartYAML + "dependencies: [{name: db}]", "app/charts/db/Chart.yaml": "name: db\nversion: 1.0.0",
		"app/templates/a.yaml": object("Pod", "a"), "app/README.md": "", "app/charts/db/README.md": "", "app/ci/a.yaml": "",
	}
	without := input(t, files).Files
	for rules, c := range map[string]struct {
		counts  bool
		warning string
	}{
		".git/\n*.md\nci/":                       {},
		"a.yaml":                                 {counts: true},
		"#\r\n a.yaml \t\r\n#":                   {counts: true},
		"\xff\xfea\x00.\x00y\x00a\x00m\x00l\x00": {warning: "UTF-8"},
		strings.Repeat("a.yaml\n", 5000):         {warning: "limit of 32 KiB"},
		"**/a.yaml":                              {warning: "double-star"},
		"!a.yaml":                                {warning: "it excludes Chart.yaml"},
		"charts/":                                {warning: "it excludes the dependency db"},
	} {
		with := maps.Clone(files)
		with["app/.helmignore"] = rules
		b := bundle.Discover(tree(with), bundle.Scope{Paths: []string{"app"}}).Bundles[0]
		if counts := b.Content != without.Hash(); counts != c.counts || b.Files.WithIgnored().Hash() != without.Hash() {
			t.Errorf("%q: counts for the digest: %v", rules, counts)
		}
		if (len(b.Warnings) > 0) != (c.warning != "") || (c.warning != "" && !strings.Contains(b.Warnings[0].Message, c.warning)) {
			t.Errorf("%q: got warnings %v", rules, b.Warnings)
		}
	}
}

func TestAnIgnoredDataFileCountsForTheDigestOnlyIfATemplateMayReadIt(t *testing.T) {
	for template, counts := range map[string]bool{
		`{{ .Files.Get "conf/a.ini" }} {{ ($.Files.Glob "dashboards/*").AsConfig }}`: false,
		`{{ .Files.Get "conf/a.ini" }} {{ .Files.Lines "docs/README.md" }}`:          true,
		`{{ .Files.Glob "docs/{A,R}*" }}`:                                            true,
		`{{ .Files.Glob "**.md" }}`:                                                  true,
		`{{ .Files.Get .Values.file }}`:                                              true,
		`{{ range $name, $_ := .Files }}{{ end }}`:                                   true,
	} {
		files := map[string]string{"app/Chart.yaml": chartYAML, "app/templates/a.yaml": template, "app/docs/README.md": ""}
		without := input(t, files).Files.Hash()
		files["app/.helmignore"] = "*.md"
		if got := input(t, files).Files.Hash() != without; got != counts {
			t.Errorf("%s: counts for the digest: %v", template, got)
		}
	}
}
