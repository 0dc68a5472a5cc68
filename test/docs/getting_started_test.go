package docs

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

func TestGettingStartedPutsAPushOnTwoClusters(t *testing.T) {
	steps := readSteps(t, read(t, filepath.Join(testenv.Root(t), "docs", "getting-started.md")))
	clusters := map[string]*testenv.KubeCluster{"kind-eu": testenv.ControlledCluster(t), "kind-us": testenv.ControlledCluster(t)}

	printed := runSteps(t, steps, prerequisites(t, clusters))

	for i, step := range steps {
		if normalize(printed[i]) != normalize(step.output) {
			t.Errorf("these commands:\n%s\nprinted:\n%s\nbut the page shows:\n%s", step.commands, printed[i], step.output)
		}
	}

	// The last step stopped Pushboat, which the page says leaves the app in place.
	want := map[string]string{"greeting": "hello", "farewell": "goodbye"}
	for name, cluster := range clusters {
		app, err := cluster.Client.CoreV1().ConfigMaps("shop").Get(t.Context(), "web", metav1.GetOptions{})
		must(t, err)
		if !maps.Equal(app.Data, want) {
			t.Errorf("%s ends with %v, want %v", name, app.Data, want)
		}
	}
}

// step is one shell block of the page, with the output that the page shows below it, if any.
type step struct {
	commands, output string
}

var stepPattern = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")

// readSteps returns the shell blocks from the first numbered heading on. The
// block before it installs programs and makes clusters: see prerequisites.
func readSteps(t *testing.T, page string) []step {
	t.Helper()
	_, numbered, _ := strings.Cut(page, "\n## 1. ")
	var steps []step
	for _, match := range stepPattern.FindAllStringSubmatch(numbered, -1) {
		steps = append(steps, step{commands: match[1], output: match[2]})
	}
	if len(steps) == 0 {
		t.Fatal("the page has no numbered step with commands")
	}
	return steps
}

// prerequisites provides what "Before you start" asks for, and returns the environment of the reader's shell.
func prerequisites(t *testing.T, clusters map[string]*testenv.KubeCluster) []string {
	t.Helper()
	repo := testenv.GitServer(t).Repo(t, "team/shop")
	repo.Git("--git-dir", repo.BareDir, "config", "http.receivepack", "true") // the page pushes over HTTP

	home := t.TempDir()
	must(t, os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[user]\nname = Reader\nemail = reader@example.com\n"), 0o600))

	path := []string{testenv.Binaries(t).Dir, filepath.Dir(testenv.Program(t, "kubectl")), os.Getenv("PATH")}
	api := testenv.FreeAddr(t)
	return []string{
		"PATH=" + strings.Join(path, string(os.PathListSeparator)),
		"KUBECONFIG=" + writeKubeconfig(t, clusters),
		"REDIS_URL=" + testenv.Redis(t).URL,
		"REPO_URL=" + repo.URL,

		// These keep the test away from the user's settings and the default ports.
		"HOME=" + home, "XDG_CONFIG_HOME=" + home, "XDG_CACHE_HOME=" + home, "GIT_CONFIG_NOSYSTEM=1", "no_proxy=127.0.0.1",
		"PUSHBOAT_LISTEN=" + testenv.FreeAddr(t), "PUSHBOAT_API_LISTEN=" + api, "PUSHBOAT_SERVER=http://" + api,
		"PUSHBOAT_TIMEOUT=1m",
	}
}

// writeKubeconfig writes a kubeconfig with an administrator's context for each cluster, as kind does.
func writeKubeconfig(t *testing.T, clusters map[string]*testenv.KubeCluster) string {
	t.Helper()
	config := clientcmdapi.NewConfig()
	for name, cluster := range clusters {
		config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
		config.Clusters[name] = &clientcmdapi.Cluster{Server: cluster.Config.Host, CertificateAuthorityData: cluster.Config.CAData}
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: cluster.Config.BearerToken}
	}
	file := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(*config, file))
	return file
}

// runSteps runs all steps in one shell, in an empty folder, and returns the standard output of each.
func runSteps(t *testing.T, steps []step, env []string) []string {
	t.Helper()
	outputs := t.TempDir()
	outputFile := func(i int) string { return filepath.Join(outputs, strconv.Itoa(i)) }

	var script strings.Builder
	for i, step := range steps {
		fmt.Fprintf(&script, "{\n%s} > '%s'\n", step.commands, outputFile(i))
	}
	script.WriteString("wait\n") // returns only if the page has stopped what it started

	dir := t.TempDir()
	shell := testenv.Start(t, testenv.Command{Path: "bash", Args: []string{"-eux", "-c", script.String()}, Dir: dir, Env: env})
	if err := shell.Wait(5 * time.Minute); err != nil {
		log, _ := os.ReadFile(filepath.Join(dir, "pushboat.log")) // absent if an early step failed
		t.Fatalf("a command of the page failed: %v\npushboat.log:\n%s", err, log)
	}

	printed := make([]string, len(steps))
	for i := range steps {
		printed[i] = read(t, outputFile(i))
	}
	return printed
}

// varying matches what differs from run to run: commit hashes, ports and durations.
var varying = regexp.MustCompile(`\b[0-9a-f]{12}\b|127\.0\.0\.1:\d+|\b[0-9.]+m?s\b`)

// normalize blanks out what varies, and the padding of table columns.
func normalize(output string) string {
	return strings.Join(strings.Fields(varying.ReplaceAllString(output, "_")), " ")
}

func read(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	return string(data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
