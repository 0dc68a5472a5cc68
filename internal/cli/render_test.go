package cli

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/sandbox"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestMain(m *testing.M) {
	sandbox.Serve()
	os.Exit(testenv.Main(m))
}

func writeTree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir, tree := t.TempDir(), fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(dir, tree); err != nil {
		t.Fatal(err)
	}
	return dir
}

func runOffline(t *testing.T, cmd *cobra.Command, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	var out, errOut strings.Builder
	cmd.SetOut(&out)
	cmd.SetErr(&errOut)
	cmd.SetArgs(args)
	err = cmd.ExecuteContext(t.Context())
	return out.String(), errOut.String(), err
}

func runRenderCommand(t *testing.T, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	dir := writeTree(t, map[string]string{
		"good/web/fleet.yaml":    "defaultNamespace: shop\nkeepResource: true\n",
		"good/web/pod.yaml":      lintPod,
		"good/db/pod.yaml":       lintPod,
		"bad/yaml/pod.yaml":      lintPod + "a: b: c\n",
		"bad/options/fleet.yaml": "a: b: c\n",
	})
	return runOffline(t, renderCommand(), append([]string{dir, "--repo-name=shop"}, args...)...)
}

func TestRenderPrintsEveryBundleInItsNamespace(t *testing.T) {
	stdout, stderr, err := runRenderCommand(t, "--path=good/web", "--path=good/db", "--cluster-name=eu-1", "--cluster-label=env=prod")
	const pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n  namespace: "
	const want = "---\n# Bundle shop-good-db, from \"good/db/pod.yaml:1\"\n" + pod + "default\n" +
		"---\n# Bundle shop-good-web, from \"good/web/pod.yaml:1\"\n" + pod + "shop\n"
	if err != nil || stdout != want {
		t.Errorf("got %v and\n%s", err, stdout)
	}
	if !strings.Contains(stderr, `warning: bundle shop-good-web: good/web/fleet.yaml:2: unknown key "keepResource"`) {
		t.Errorf("got stderr %q", stderr)
	}
}

func TestRenderPrintsOnlyErrorsWhenAnythingFails(t *testing.T) {
	for arg, causes := range map[string][]string{
		"--path=bad/*":        {"bad/yaml/pod.yaml:4: invalid YAML", "bad/options/fleet.yaml: invalid YAML"},
		"--path=typo":         {`path "typo" matches no folder`},
		"--cluster-label=env": {"key=value"},
		"--cluster=eu-1":      {"needs --config"},
	} {
		stdout, _, err := runRenderCommand(t, "--path=good/*", arg)
		for _, cause := range causes {
			if stdout != "" || err == nil || strings.Count(err.Error(), cause) != 1 {
				t.Errorf("%s: got %v and stdout %q, want %q once", arg, err, stdout, cause)
			}
		}
	}
}

var shopFiles = map[string]string{
	"unlisted/broken.yaml": "a: b: c",
	"web/Chart.yaml":       lintChart,
	"web/templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {{ toJson .Values }}\n",
	"web/fleet.yaml": `helm:
  values: {zone: "${ .ClusterName }-${ .ClusterValues.zone }"}
targetCustomizations:
- clusterGroup: live
  helm: {values: {size: large}}
- clusterSelector: {matchLabels: {env: dev}}
  doNotDeploy: true
`,
}

var shopConfig = map[string]string{
	"kubeconfig": "contexts: [{name: a, context: {namespace: team}}]",
	"all.yaml": `
apiVersion: v1
kind: List
items:
- {apiVersion: pushboat.dev/v1alpha1, kind: GitRepo, metadata: {name: shop}, spec: {repo: x, paths: [web], targets: [{clusterGroup: live}]}}
- {apiVersion: pushboat.dev/v1alpha1, kind: GitRepo, metadata: {name: forced}, spec: {repo: x, paths: [web], targetNamespace: forced}}
- {apiVersion: pushboat.dev/v1alpha1, kind: ClusterGroup, metadata: {name: live}, spec: {selector: {matchLabels: {env: prod}}}}
- {apiVersion: pushboat.dev/v1alpha1, kind: Cluster, metadata: {name: eu-1, labels: {env: prod}}, spec: {kubeConfigFile: kubeconfig, templateValues: {zone: b}}}
- {apiVersion: pushboat.dev/v1alpha1, kind: Cluster, metadata: {name: eu-2, labels: {env: prod}}}
- {apiVersion: pushboat.dev/v1alpha1, kind: Cluster, metadata: {name: untargeted}}
`,
}

func TestRenderUsesTheConfiguredClusterAndGitRepo(t *testing.T) {
	dir, config := writeTree(t, shopFiles), writeTree(t, shopConfig)
	for args, wanted := range map[string][]string{
		"--repo-name=shop --cluster=eu-1":           {"size: large", "zone: eu-1-b", "namespace: team"},
		"--repo-name=forced --cluster=default/eu-1": {"namespace: forced", "does not target the Cluster default/eu-1"},
		"--repo-name=shop --cluster-label=env=dev":  {"doNotDeploy keeps it from the cluster local"},
		"--repo-name=shop --cluster=eu-3":           {`no Cluster "eu-3"; it has default/eu-1`},
		"--repo-name=shoq --cluster=eu-1":           {`no GitRepo "shoq"`},
	} {
		stdout, stderr, _ := runOffline(t, renderCommand(), append(strings.Fields(args), dir, "--config", config)...)
		for _, want := range wanted {
			if !strings.Contains(stdout+stderr, want) {
				t.Errorf("%s: %q is not in\n%s%s", args, want, stdout, stderr)
			}
		}
	}
}

func TestRenderEndsAnEndlessTemplate(t *testing.T) {
	dir := writeTree(t, map[string]string{"Chart.yaml": lintChart, "templates/a.yaml": "{{ range 1000000000000 }}{{ end }}"})
	if _, _, err := runOffline(t, renderCommand(), dir, "--render-timeout=300ms"); err == nil || !strings.Contains(err.Error(), "300ms") {
		t.Errorf("got %v", err)
	}
}

func TestRenderAndLintCompleteAChartInASubfolder(t *testing.T) {
	server := testenv.ChartServer(t, nil)
	server.Publish(testenv.Chart{Name: "db", Version: "1.0.0"})
	remote := fmt.Sprintf("{name: db, version: 1.0.0, repository: %q}", server.URL)
	files := testenv.Chart{Name: "web", Version: "1.0.0", Dependencies: "[" + remote + ", {name: lib, version: 1.0.0, repository: 'file://../../lib'}]"}.Files("apps/web")
	maps.Copy(files, testenv.Chart{Name: "lib", Version: "1.0.0"}.Files("lib"))
	// The rules of a chart do not reach into what is downloaded for it.
	files["apps/web/.helmignore"], files["apps/web/templates/configmap.yaml"] = "configmap.yaml", "a: b: c"
	files["lib/.helmignore"], files["lib/templates/README.md"] = "*.md", "a: b: c"
	args := []string{writeTree(t, files), "--repo-name=shop", "--path=apps/web", "--cache-dir", t.TempDir()}
	stdout, _, err := runOffline(t, renderCommand(), args...)
	if err != nil || !strings.Contains(stdout, "name: shop-apps-web-db") || !strings.Contains(stdout, "name: shop-apps-web-lib") {
		t.Errorf("got %v and\n%s", err, stdout)
	}
	if stdout, _, err := runOffline(t, lintCommand(), append(args, "--strict")...); err != nil {
		t.Errorf("got %v and\n%s", err, stdout)
	}
}

func TestRenderDownloadsWithTheGitReposCredentials(t *testing.T) {
	// A stand-in for a chart server, with one private archive.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "s3cret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		zipped := gzip.NewWriter(w)
		archive := tar.NewWriter(zipped)
		if err := archive.AddFS(fstest.MapFS{"web/Chart.yaml": {Data: []byte(lintChart)}, "web/templates/a.yaml": {Data: []byte(lintValue)}}); err != nil {
			t.Error(err)
		}
		archive.Close()
		zipped.Close()
	}))
	defer server.Close()
	dir := writeTree(t, map[string]string{"fleet.yaml": fmt.Sprintf("helm: {chart: %q, values: {name: downloaded}}", server.URL+"/web.tgz")})
	config := writeTree(t, map[string]string{"all.yaml": `
{apiVersion: pushboat.dev/v1alpha1, kind: GitRepo, metadata: {name: shop}, spec: {repo: x, helmSecretName: charts, helmRepoURLRegex: "http://127"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: charts}, stringData: {username: u, password: s3cret}}
`})
	args := []string{dir, "--repo-name=shop", "--cache-dir", t.TempDir()}
	if stdout, _, err := runOffline(t, renderCommand(), append(args, "--config", config)...); err != nil || !strings.Contains(stdout, "name: downloaded") {
		t.Errorf("got %v and\n%s", err, stdout)
	}
	if stdout, _, err := runOffline(t, lintCommand(), args...); err == nil || !strings.HasPrefix(stdout, "fleet.yaml:1: error: helm.chart") {
		t.Errorf("without credentials: got %v and\n%s", err, stdout)
	}
}
