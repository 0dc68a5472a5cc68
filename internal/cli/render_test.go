package cli

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func runRenderCommand(t *testing.T, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n"
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{
		"good/web/fleet.yaml":    {Data: []byte("defaultNamespace: shop\nkeepResource: true\n")},
		"good/web/pod.yaml":      {Data: []byte(pod)},
		"good/db/pod.yaml":       {Data: []byte(pod)},
		"bad/yaml/pod.yaml":      {Data: []byte(pod + "a: b: c\n")},
		"bad/options/fleet.yaml": {Data: []byte("a: b: c\n")},
	}); err != nil {
		t.Fatal(err)
	}
	var out, errOut strings.Builder
	cmd := renderCommand()
	cmd.SetOut(&out)
	cmd.SetErr(&errOut)
	cmd.SetArgs(append([]string{dir, "--repo-name=shop"}, args...))
	err = cmd.ExecuteContext(t.Context())
	return out.String(), errOut.String(), err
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
		"--path=bad/*":        {"bad/yaml/pod.yaml:4: invalid YAML", "bad/options/fleet.yaml:1: invalid YAML"},
		"--path=typo":         {`path "typo" matches no folder`},
		"--cluster-label=env": {"key=value"},
	} {
		stdout, _, err := runRenderCommand(t, "--path=good/*", arg)
		for _, cause := range causes {
			if stdout != "" || err == nil || strings.Count(err.Error(), cause) != 1 {
				t.Errorf("%s: got %v and stdout %q, want %q once", arg, err, stdout, cause)
			}
		}
	}
}
