package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/lint"
)

const (
	lintChart = "apiVersion: v2\nname: web\nversion: 1.0.0\n"
	lintPod   = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n"
	lintValue = "apiVersion: v1\nkind: Pod\nmetadata: {name: '{{ required \"name it\" .Values.name }}'}\n"
)

func TestLintReportsEveryProblemAtItsLine(t *testing.T) {
	type files = map[string]string
	for name, c := range map[string]struct {
		files files
		// want has the start of each line of output, with * for any text.
		want []string
	}{
		"all keys and files of a broken bundle": {
			files{"fleet.yaml": "helm:\n  releaseNme: a\npaused: maybe\n", "a.yaml": lintPod + "a: b: c\n", "b.yaml": "kind: Pod\n"},
			[]string{"a.yaml:4: error: invalid YAML", "b.yaml:1: error: *apiVersion", `fleet.yaml:2: warning: *"helm.releaseName"`, "fleet.yaml:3: error: paused"},
		},
		"all files of a plain bundle": {
			files{"a.yaml": lintPod + "a: b: c\n", "b.yaml": lintPod, "c.yaml": lintPod, "d.yaml": "kind: Pod\n"},
			[]string{"a.yaml:4: error", "c.yaml:1: error: *already defined", "d.yaml:1: error"},
		},
		"all templates of a chart": {
			files{"Chart.yaml": lintChart, "templates/a.yaml": "\n{{ if }}", "templates/b.yaml": "\n\n{{ end }}", "templates/c.yaml": lintValue},
			[]string{"templates/a.yaml:2: error", "templates/b.yaml:3: error", "templates/c.yaml:3: error: *name it"},
		},
		"all files of a kustomization": {
			files{"kustomization.yaml": "resources: [a.yaml, b.yaml]\n", "a.yaml": lintPod + "a: b: c\n", "b.yaml": "a: b: c\n"},
			[]string{"a.yaml:4: error", "b.yaml: error"},
		},
		"a customization's overlay": {
			files{"fleet.yaml": "targetCustomizations:\n- clusterName: a\n- clusterGroup: b\n  yaml: {overlays: [b]}\n", "a.yaml": lintPod, "overlays/b/c_patch.yaml": "a: b"},
			[]string{"overlays/b/c_patch.yaml: error: *[for targetCustomizations[1]]"},
		},
		"a template in values that does not parse": {
			files{"fleet.yaml": "helm:\n  values: {name: '${ nosuch .ClusterName }'}\n", "Chart.yaml": lintChart, "templates/a.yaml": lintValue},
			[]string{"fleet.yaml:2: error: helm.values"},
		},
		"a chart's own fault, behind templated values": {
			files{"fleet.yaml": "helm:\n  values: {a: '${ .ClusterLabels.zone }${ .ClusterValues.b.c }'}\n", "Chart.yaml": lintChart, "templates/a.yaml": lintValue},
			[]string{"templates/a.yaml:3: error: *name it"},
		},
		"a fault that a real cluster may not have": {
			files{"fleet.yaml": "helm:\n  values: {name: '${ index .ClusterValues \"list\" 2 }'}\n", "Chart.yaml": lintChart, "templates/a.yaml": lintValue},
			[]string{"fleet.yaml:2: warning: *made-up cluster"},
		},
		"a value that valuesFrom may give": {
			files{"fleet.yaml": "helm:\n  valuesFrom: [{secretKeyRef: {name: a}}]\n", "Chart.yaml": lintChart, "templates/a.yaml": lintValue},
			[]string{"fleet.yaml:2: warning: helm.valuesFrom is left out", "templates/a.yaml:3: warning"},
		},
		"a fault that valuesFrom cannot mend": {
			files{"fleet.yaml": "helm:\n  valuesFrom: [{secretKeyRef: {name: a}}]\n", "Chart.yaml": lintChart, "templates/a.yaml": "{{ toYamel . }}"},
			[]string{"fleet.yaml:2: warning", "templates/a.yaml:1: error"},
		},
		"a value that every customization gives": {
			files{"fleet.yaml": "targetCustomizations: [{clusterName: a, helm: {values: {name: a}}}]\n", "Chart.yaml": lintChart, "templates/a.yaml": lintValue},
			[]string{"templates/a.yaml:3: warning: *matches no customization"},
		},
		"fields that a deploy would refuse": {
			files{"a.yaml": lintPod + "spec: {image: a}\n", "b.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {port: 80}}"},
			[]string{"a.yaml:1: warning: Pod a: its kind has no field spec.image", "b.yaml:1: warning: ConfigMap a: data.port must be text"},
		},
		"an unknown field that is allowed": {
			files{"fleet.yaml": "allowUnknownFields: true", "a.yaml": lintPod + "spec: {image: a, hostPID: 'no'}\n", "b.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: a}, b: c}"},
			[]string{"a.yaml:1: warning: Pod a: spec.hostPID must be true or false"},
		},
		"two cycles": {
			files{
				"a/fleet.yaml": "name: a\ndependsOn: [{name: b}]\n", "b/fleet.yaml": "name: b\ndependsOn: [{name: a}]\n",
				"c/fleet.yaml": "name: c\ndependsOn: [{name: d}]\n", "d/fleet.yaml": "name: d\ndependsOn: [{name: c}]\n",
				"a/README": "", "b/README": "", "c/README": "", "d/README": "",
			},
			[]string{"a/fleet.yaml:2: error: *a -> b -> a", "c/fleet.yaml:2: error: *c -> d -> c"},
		},
		"an empty dependency, which is no cycle": {
			files{"a/fleet.yaml": "dependsOn:\n- selector:\n", "b/fleet.yaml": "dependsOn: [{name: shop-a}]", "a/README": "", "b/README": ""},
			[]string{"a/fleet.yaml:2: warning: dependsOn[0] is skipped"},
		},
		"what Helm and Fleet read differently": {
			files{
				"Chart.yaml": lintChart, "values.yaml": "a: 1\n---\nb: 1", "values.schema.json": `{"$ref": "other.json"}`,
				"templates/a.yaml": lintPod, "templates/b.yaml": lintPod + "spec: {}",
			},
			[]string{"*refers to other.json", "*has several documents", "templates/a.yaml: warning: *is made twice"},
		},
		"two objects in one document of a template": {
			files{"Chart.yaml": lintChart, "templates/a.yaml": lintPod + lintPod},
			[]string{`templates/a.yaml: error: *"---" missing`},
		},
		"one object in two bundles, on some clusters": {
			files{
				"a/fleet.yaml": "defaultNamespace: shop", "a/a.yaml": lintPod + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
				"b/a.yaml":     lintPod + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
				"b/fleet.yaml": "targetCustomizations: [{clusterSelector: {matchLabels: {env: prod}}, defaultNamespace: shop}]",
			},
			[]string{"b/a.yaml:1: error: Pod shop/a is also defined by the bundle shop-a, at a/a.yaml:1"},
		},
		"one object in bundles that never meet": {
			files{"a/fleet.yaml": "overrideTargets: [{clusterName: a}]", "a/a.yaml": lintPod, "b/fleet.yaml": "overrideTargets: [{clusterName: b}]", "b/a.yaml": lintPod},
			nil,
		},
		"no bundle": {files{"README": ""}, []string{`error: path "." holds no bundle`}},
	} {
		t.Run(name, func(t *testing.T) {
			stdout, _, err := runOffline(t, lintCommand(), writeTree(t, c.files), "--repo-name=shop")
			lines := strings.Split(strings.TrimSpace(stdout), "\n")
			if err == nil {
				lines = lines[:len(lines)-1] // the summary
			}
			if len(lines) != len(c.want) || (err != nil) != strings.Contains(fmt.Sprint(c.want), "error") {
				t.Fatalf("got %v and\n%s", err, stdout)
			}
			for i, want := range c.want {
				if start, part, _ := strings.Cut(want, "*"); !strings.HasPrefix(lines[i], start) || !strings.Contains(lines[i], part) {
					t.Errorf("got %q, want %q", lines[i], want)
				}
			}
		})
	}
}

func TestLintFailsOnWarningsOnlyWhenStrict(t *testing.T) {
	dir := writeTree(t, map[string]string{"fleet.yaml": "\npasued: true\n", "a.yaml": lintPod})
	if _, _, err := runOffline(t, lintCommand(), dir); err != nil {
		t.Error(err)
	}
	stdout, _, err := runOffline(t, lintCommand(), dir, "--strict", "--output=json", "--repo-name=shop")
	var report lint.Report
	if err == nil || json.Unmarshal([]byte(stdout), &report) != nil || report.Warnings != 1 || len(report.Findings) != 1 {
		t.Fatalf("got %v and %s", err, stdout)
	}
	if f := report.Findings[0]; f.Severity != lint.Warning || f.File != "fleet.yaml" || f.Line != 2 || f.Bundle != "shop" {
		t.Errorf("got %+v", f)
	}
}

func TestLintChecksEachClusterThatTheGitRepoTargets(t *testing.T) {
	stdout, _, err := runOffline(t, lintCommand(), writeTree(t, shopFiles), "--config", writeTree(t, shopConfig), "--repo-name=shop")
	if err == nil || !strings.HasPrefix(stdout, "web/fleet.yaml:2: error: helm.values") || !strings.HasSuffix(stdout, "[for cluster eu-2]\n") {
		t.Errorf("got %v and\n%s", err, stdout)
	}
}

func TestLintAndRenderLetNoFileNameReorderTheirMessages(t *testing.T) {
	t.Parallel()
	dir := writeTree(t, map[string]string{"a\u202eb.yaml": lintPod + "a: b: c\n"})
	for _, c := range []struct {
		cmd    *cobra.Command
		format []string
	}{{lintCommand(), nil}, {lintCommand(), []string{"--output=json"}}, {renderCommand(), nil}} {
		stdout, stderr, err := runOffline(t, c.cmd, append(c.format, dir)...)
		if shown := fmt.Sprint(stdout, stderr, err); !strings.Contains(shown, "b.yaml") || strings.Contains(shown, "\u202e") {
			t.Errorf("%s %s: got %+q", c.cmd.Name(), c.format, shown)
		}
	}
}

func TestLintAndRenderFailForAGitRepoThatWorkersRefuse(t *testing.T) {
	t.Parallel()
	dir, folder := writeTree(t, map[string]string{"a.yaml": lintPod}), writeTree(t, map[string]string{
		"shop.yaml":   "{apiVersion: pushboat.dev/v1alpha1, kind: GitRepo, metadata: {name: shop}, spec: {repo: x}}",
		"limits.yaml": "{apiVersion: pushboat.dev/v1alpha1, kind: Policy, metadata: {name: limits}, requireServiceAccount: true}",
	})
	for _, cmd := range []*cobra.Command{lintCommand(), renderCommand()} {
		stdout, _, err := runOffline(t, cmd, dir, "--config", folder, "--repo-name=shop")
		if err == nil || !strings.Contains(stdout+err.Error(), "serviceAccount is required") {
			t.Errorf("%s: got %v and\n%s", cmd.Name(), err, stdout)
		}
	}
}
