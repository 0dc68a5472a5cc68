package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
)

// firstFault discovers and renders the bundle in the folder app.
func firstFault(t *testing.T, files map[string]string) error {
	t.Helper()
	scan := bundle.Discover(tree(files), bundle.Scope{RepoName: "shop", Paths: []string{"app"}})
	if len(scan.Bundles) == 1 && len(scan.Bundles[0].Errors) > 0 {
		return scan.Bundles[0].Errors[0]
	}
	_, err := Render(t.Context(), input(t, files), nil)
	return err
}

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:abab\nsize 12345\n"

func TestTextInPlaceOfAFileFailsTheBundle(t *testing.T) {
	texts := []string{
		lfsPointer, "\x00GITCRYPT\x00\x9c\x01", "<html><body>Error: not found</body></html>\n", "404: Not Found",
		`{"message": "Not Found", "documentation_url": "https://docs.example.com", "status": "404"}`,
		"<<<<<<< HEAD\n=======\n>>>>>>> topic\n", "#\x00\n\x00", "# caf\xe9\n",
	}
	chart := map[string]string{"app/Chart.yaml": chartYAML, "app/charts/sub/Chart.yaml": strings.Replace(chartYAML, "web", "sub", 1)}
	kustomization := map[string]string{"app/kustomization.yaml": "resources: [a.yaml]\npatches: [{path: patch.yaml}]\n",
		"app/a.yaml": object("ConfigMap", "a"), "app/patch.yaml": object("ConfigMap", "a")}
	for file, others := range map[string]map[string]string{
		"app/fleet.yaml":             {"app/a.yaml": object("ConfigMap", "a")},
		"app/templates/a.yaml":       chart,
		"app/values.yaml":            chart,
		"app/charts/sub/values.yaml": chart,
		"app/prod.yaml":              {"app/Chart.yaml": chartYAML, "app/fleet.yaml": "helm: {chart: ., valuesFiles: [prod.yaml]}"},
		"app/a.yaml":                 kustomization,
		"app/patch.yaml":             kustomization,
		"app/kustomization.yaml":     kustomization,
	} {
		for _, text := range texts {
			files := maps.Clone(others)
			files[file] = text
			if err := firstFault(t, files); err == nil || !strings.Contains(err.Error(), file) {
				t.Errorf("%s as %q: got %v", file, text, err)
			}
		}
	}
	wantError(t, firstFault(t, map[string]string{"app/a.yaml": lfsPointer}), "app/a.yaml: the file is a Git LFS pointer")
	wantError(t, firstFault(t, map[string]string{"app/key": lfsPointer, "app/kustomization.yaml": "secretGenerator: [{name: a, files: [key]}]"}), "app/key")
}

// utf16 encodes ASCII, little end first, with no byte order mark.
func utf16(text string) string { return strings.Join(strings.Split(text, ""), "\x00") + "\x00" }

func TestEveryFileThatIsReadAsTextNeedsAMarkToBeUTF16(t *testing.T) {
	const want = `{"a":"b"}`
	configMap := object("ConfigMap", "a") + "data: {a: b}\n"
	valueOf := func(action string) string { return object("ConfigMap", "a") + "data: {a: '{{ " + action + " }}'}\n" }
	for file, files := range map[string]map[string]string{
		"app/a.yaml":           {"app/a.yaml": configMap},
		"app/.fleetignore":     {"app/.fleetignore": "0.yaml\n", "app/0.yaml": "[", "app/a.yaml": configMap},
		"app/a.env":            {"app/a.env": "a=b\r\n", "app/kustomization.yaml": "configMapGenerator: [{name: a, envs: [a.env]}]"},
		"app/values.yaml":      {"app/Chart.yaml": chartYAML, "app/values.yaml": "a: b\n", "app/templates/a.yaml": valueOf(".Values.a")},
		"app/templates/a.yaml": {"app/Chart.yaml": chartYAML, "app/templates/a.yaml": valueOf(`"b"`)},
		"app/templates/_a.tpl": {"app/Chart.yaml": chartYAML, "app/templates/_a.tpl": `{{ define "a" }}b{{ end }}`, "app/templates/a.yaml": valueOf(`include "a" .`)},
	} {
		files[file] = utf16(files[file])
		refusal := cmp.Or(map[string]string{
			"app/templates/a.yaml": file + ": a rendered document: the file has NUL bytes",
			"app/templates/_a.tpl": `no template "a"`,
		}[file], file+": the file has NUL bytes")
		wantError(t, firstFault(t, files), refusal)

		files[file] = "\xff\xfe" + files[file]
		out, err := Render(t.Context(), input(t, files), nil)
		if err != nil || len(out.Objects) != 1 {
			t.Fatalf("%s: got %v, %v", file, out.Objects, err)
		}
		if got, _ := json.Marshal(out.Objects[0].Object["data"]); string(got) != want {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
}

func TestTemplateWithBrokenUTF16IsNotDeployedWithAReplacementCharacter(t *testing.T) {
	template := "\xff\xfe" + utf16(object("ConfigMap", "a")+"data: {a: 'b") + "\x00\xd8" + utf16("'}\n")
	wantError(t, firstFault(t, map[string]string{"app/Chart.yaml": chartYAML, "app/templates/a.yaml": template}), "not valid UTF-16")
}

func TestChartMayHaveOtherBytesWhereTheyReachNoObject(t *testing.T) {
	files := map[string]string{
		"app/Chart.yaml":                 chartYAML + "\ndependencies: [{name: db, version: 1.0.0, condition: db.enabled}]",
		"app/values.yaml":                "db: {enabled: false}",
		"app/templates/a.yaml":           "{{/* caf\xe9 */}}\n" + object("ConfigMap", "a"),
		"app/charts/db/Chart.yaml":       "{apiVersion: v2, name: db, version: 1.0.0}",
		"app/charts/db/templates/b.yaml": "# caf\xe9\n" + object("ConfigMap", "b"),
	}
	if out, err := Render(t.Context(), input(t, files), nil); err != nil || len(out.Objects) != 1 {
		t.Errorf("got %v, %v", out.Objects, err)
	}
}

func TestEnvFileThatIsAlsoEmbeddedKeepsItsBytes(t *testing.T) {
	const text = "\uFEFFa=b\n"
	const asEnv, asFile = "configMapGenerator: [{name: env, envs: [%s]}]", "configMapGenerator: [{name: file, files: [%s]}]"
	for outer, inner := range map[string]string{asEnv: asFile, asFile: asEnv} {
		out := mustRender(t, input(t, map[string]string{
			"app/base/a.env":              text,
			"app/base/kustomization.yaml": fmt.Sprintf(inner, "a.env"),
			"app/kustomization.yaml":      "resources: [base]\n" + fmt.Sprintf(outer, "base/a.env"),
		}))
		if !slices.ContainsFunc(out.Objects, func(o manifest.Object) bool { return o.Object["data"].(map[string]any)["a.env"] == text }) {
			t.Errorf("got %v", out.Objects)
		}
	}
}

func TestBinaryFilesAreHarmlessAndKeepTheirBytes(t *testing.T) {
	const binary, encoded = "\xff\xfe\x00\xd8\x00", "//4A2AA="
	for _, files := range []map[string]string{
		{"app/a.yaml": object("Secret", "a") + "data: {logo.png: " + encoded + "}"},
		{"app/kustomization.yaml": "secretGenerator: [{name: a, files: [logo.png]}]"},
		{
			"app/Chart.yaml": chartYAML, "app/templates/_logo.png": binary, "app/templates/NOTES.txt": "caf\xe9",
			"app/templates/a.yaml": object("Secret", "a") + `data: {logo.png: {{ .Files.Get "logo.png" | b64enc }}}`,
		},
	} {
		files["app/logo.png"] = binary
		out, err := Render(t.Context(), input(t, files), nil)
		if err != nil || len(out.Objects) != 1 {
			t.Fatalf("%q: got %v, %v", files, out.Objects, err)
		}
		if got, _ := out.Objects[0].Object["data"].(map[string]any); got["logo.png"] != encoded {
			t.Errorf("%q: got %v", files, got)
		}
	}
}

func TestFilesThatOnlyResembleAnErrorPageAreRead(t *testing.T) {
	for _, values := range []string{"message: hello", "message: Not Found", "404: /missing.html", "page: |\n  <html>\n  <<<<<<< x\n", "<<: {a: 1}"} {
		files := map[string]string{"app/Chart.yaml": chartYAML, "app/values.yaml": values, "app/icon.png": lfsPointer}
		if err := firstFault(t, files); err != nil {
			t.Errorf("%q: %v", values, err)
		}
	}
}

func TestMalformedSecretIsRefusedWithoutItsValues(t *testing.T) {
	for _, fields := range []string{
		"stringData: {pin: 4711}", "stringData: {pin: 4711.5}", "stringData: {pin: true}", "stringData: {pin: {4711: a}}", "stringData: {pin: [4711]}",
		"data: {pin: 4711}", "data: {pin: '4711!'}", "data: [4711]", "stringData: a4711",
		"stringData: {pin: *4711}", "stringData: {pin: !!bool 4711}",
	} {
		secret := object("Secret", "login") + fields + "\n"
		for _, files := range []map[string]string{
			{"app/s.yaml": secret},
			{"app/s.yaml": secret, "app/kustomization.yaml": "resources: [s.yaml]"},
			{"app/templates/s.yaml": secret, "app/Chart.yaml": chartYAML},
			{"app/templates/s.yaml": strings.Replace(secret, "  name:", "  annotations: {helm.sh/hook: post-delete}\n  name:", 1), "app/Chart.yaml": chartYAML},
		} {
			if err := firstFault(t, files); err == nil || strings.Contains(err.Error(), "4711") {
				t.Errorf("%v: got %v", files, err)
			}
		}
	}
	for _, kustomization := range []string{
		"secretGenerator: [{name: a, literals: [pin=4711, no-key-4711]}]",
		"secretGenerator: [{name: a, literals: [pin=4711, pin=4711]}]",
		`patches: [{patch: "kind: Secret\nstringData: {pin: 4711}"}]`,
	} {
		if err := firstFault(t, map[string]string{"app/kustomization.yaml": kustomization}); err == nil || strings.Contains(err.Error(), "4711") {
			t.Errorf("%s: got %v", kustomization, err)
		}
	}
	sound := object("Secret", "login") + "data: {a: null, b: \"aGk=\\n\", c: 1}\nstringData: {c: '1', d: null}\n"
	if err := firstFault(t, map[string]string{"app/s.yaml": sound}); err != nil {
		t.Error(err)
	}
}
