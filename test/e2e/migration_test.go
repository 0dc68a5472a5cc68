package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/testenv"
)

// No Fleet runs in these tests. Its CRDs are stand-ins that accept any content, its programs are
// Deployments with no Pods, and its releases are made by the real helm, from charts with Fleet's marks.

// fleetHome is an API server of its own, which is both Fleet's management cluster and its Cluster "local".
type fleetHome struct {
	*home
	// viaProxy is a kubeconfig for the proxy, which is Pushboat's way in.
	viaProxy string
}

func newFleetHome(t *testing.T) fleetHome {
	e := newEnv(t)
	server := testenv.Cluster(t)
	local := &cluster{e: e, Name: "local", Namespace: "default", Server: server, Proxy: server.Proxy(t)}
	h := fleetHome{&home{env: e, server: server, local: local, kubeconfig: server.KubeconfigFile("default")}, local.Proxy.KubeconfigFile("elsewhere")}
	objects := testenv.StandInFleetCRD("GitRepo", "gitrepos") + testenv.StandInFleetCRD("Cluster", "clusters")
	for _, name := range []string{"cattle-fleet-system", "fleet-default", "fleet-local"} {
		objects += "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}\n"
	}
	for _, name := range []string{"fleet-agent", "fleet-controller", "gitjob", "helmops"} {
		objects += strings.Replace(deploymentYAML(name, "", ""), "metadata:\n", "metadata:\n  namespace: cattle-fleet-system\n", 1)
	}
	h.apply(objects)
	h.kubectl("", "wait", "--for=condition=Established", "--timeout="+patience.String(), "crd", "--all")
	return h
}

func (h fleetHome) addFleetObject(kind, namespace, name, spec string) {
	h.t.Helper()
	h.apply(fmt.Sprintf("---\n{apiVersion: fleet.cattle.io/v1alpha1, kind: %s, metadata: {namespace: %s, name: %s}, spec: {%s}}", kind, namespace, name, spec))
}

// helmAsFleet installs or upgrades the release of a bundle, from a chart with these files and Fleet's marks.
func (h fleetHome) helmAsFleet(bundle string, chartFiles files, args ...string) {
	h.t.Helper()
	dir := h.t.TempDir()
	must(h.t, os.Mkdir(filepath.Join(dir, "templates"), 0o700))
	metadata := "apiVersion: v2\nname: greeter\nversion: 0.1.0\n" +
		"annotations: {fleet.cattle.io/bundle-id: " + bundle + ", fleet.cattle.io/agent-namespace: cattle-fleet-system}\n"
	for name, text := range merged(chartFiles, files{"./Chart.yaml": metadata}) {
		must(h.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	h.local.helmCLI(append([]string{"upgrade", "--install", "--no-hooks", bundle, dir}, args...)...)
}

// plainAsFleet is helmAsFleet for plain YAML, which Fleet wraps in a chart.
func (h fleetHome) plainAsFleet(bundle, objects string) {
	h.t.Helper()
	text := ""
	for _, o := range objectsIn(h.t, objects) {
		o.SetAnnotations(map[string]string{objectSetID: "default-" + bundle})
		text += h.document(o.Object)
	}
	h.helmAsFleet(bundle, files{"templates/all.yaml": text})
}

func inFolder(dir string, all files) files {
	moved := files{}
	for name, text := range all {
		moved[filepath.Join(dir, name)] = text
	}
	return moved
}

// check runs `pushboat import fleet --check`, and returns its standard output.
func (h fleetHome) check(wantCode int, args ...string) string {
	h.t.Helper()
	cmd := exec.CommandContext(h.t.Context(), h.Bin.Pushboat, append([]string{"import", "fleet", "--check"}, args...)...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = h.Command("").Env, &stderr
	out, err := cmd.Output()
	if !errors.As(err, new(*exec.ExitError)) {
		must(h.t, err)
	}
	if code := cmd.ProcessState.ExitCode(); code != wantCode {
		h.t.Fatalf("--check %v exited with %d, want %d:\n%s%s", args, code, wantCode, out, &stderr)
	}
	return string(out)
}

type checkReport struct {
	Outcome     string
	Deployments []struct {
		Bundle, Cluster, Outcome string
		Revision                 struct{ Number int }
		Objects                  []struct {
			Kind, Name, Action string
			Fields             []string
			Restarts           bool
		}
	}
}

// forecasts sums up each deployment of a JSON report in a line.
func forecasts(t *testing.T, text string) string {
	t.Helper()
	var report checkReport
	must(t, json.Unmarshal([]byte(text), &report))
	lines := []string{report.Outcome}
	for _, d := range report.Deployments {
		var parts []string
		for _, o := range d.Objects {
			parts = append(parts, strings.Join(slices.Concat([]string{o.Action, o.Kind, o.Name}, o.Fields), " "))
			if o.Restarts {
				parts = append(parts, "restart "+o.Name)
			}
		}
		if d.Revision.Number > 0 {
			parts = append(parts, fmt.Sprint("revision ", d.Revision.Number))
		}
		slices.Sort(parts)
		lines = append(lines, strings.Join(slices.Concat([]string{d.Bundle + " on " + d.Cluster + ": " + d.Outcome}, parts), "; "))
	}
	return strings.Join(lines, "\n")
}

func TestCheckOnlyReadsAndForeseesWhatTheTakeoverThenDoes(t *testing.T) {
	h := newFleetHome(t)
	local := h.local
	web := merged(chart("."), files{
		"templates/web.yaml":    deploymentYAML("web", "", "hostname: '{{ .Values.host }}'"),
		"templates/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: web}\nstringData: {password: 'pw-{{ .Values.host }}-hush'}\n",
		"templates/hook.yaml":   "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}\n",
	})
	h.helmAsFleet("shop-apps-web", web, "--set", "host=old,value=rotated-token")
	local.applySecret("values", map[string]string{"values.yaml": "value: current-token"})
	h.helmAsFleet("shop-apps-chart", chart("."))
	h.plainAsFleet("shop-apps-same", deploymentYAML("same", "", "")+configMap("stray", "1"))
	h.plainAsFleet("shop-apps-less", deploymentYAML("less", "", "hostname: dropped"))
	for _, name := range []string{"edited", "repaired"} {
		h.plainAsFleet("shop-apps-"+name, deploymentYAML(name, "", "hostname: git"))
		local.mergePatch("Deployment", name, "kubectl-edit", `{"spec":{"template":{"spec":{"hostname":"hotfix"}}}}`)
	}
	h.plainAsFleet("home-home-tools", configMap("tools", "1"))
	h.plainAsFleet("by-hand", configMap("by-hand", "1"))
	h.plainAsFleet("fleet-agent-local", configMap("agent", "1"))
	commit := h.Repo.Commit(merged(inFolder("apps/web", web), chart("apps/chart"), files{
		"apps/web/fleet.yaml":      "helm: {values: {host: new}, valuesFrom: [{secretKeyRef: {name: values}}]}\n",
		"apps/same/o.yaml":         deploymentYAML("same", "", ""),
		"apps/less/o.yaml":         deploymentYAML("less", "", ""),
		"apps/edited/o.yaml":       deploymentYAML("edited", "", "hostname: git"),
		"apps/repaired/o.yaml":     deploymentYAML("repaired", "", "hostname: git"),
		"apps/repaired/fleet.yaml": "correctDrift: {enabled: true}",
		"apps/broken/o.yaml":       deploymentYAML("broken", "replicas: -1", ""),
		"home/tools/o.yaml":        configMap("tools", "1"),
	}))
	repo := func(url, path string) string {
		return "repo: '" + url + "', branch: main, paths: ['" + path + "'], " + everyCluster
	}
	h.kubectl("", "-n", configNamespace, "create", "secret", "generic", "kubeconfig", "--from-file=value="+h.viaProxy)
	h.addFleetObject("Cluster", configNamespace, "eu", "kubeConfigSecret: kubeconfig")
	h.addFleetObject("Cluster", configNamespace, "edge", "clientID: registered-by-its-agent")
	h.addFleetObject("GitRepo", configNamespace, "shop", repo(h.Repo.URL, "apps/*"))
	h.addFleetObject("GitRepo", configNamespace, "gone", repo(h.Repo.URL+"-gone", "apps/*"))
	h.addFleetObject("GitRepo", "fleet-local", "home", repo(h.Repo.URL, "home/*"))

	text := h.check(2, "--kubeconfig", h.viaProxy)
	wantText(t, text, "GitRepo "+configNamespace+"/gone could not be read", "unknown   shop-apps-same on edge", "it has no kubeconfig",
		"untouched home-home-tools on local", "untouched shop-apps-same on eu", "spec.replicas", "restart   Deployment default/web", "+      hostname: new",
		"upgrade   Helm release default/shop-apps-web, revision 2: its values differ from git's under host, value",
		"Fleet's agent still runs (Deployment cattle-fleet-system/fleet-agent)", "unclaimed Helm release default/by-hand",
		"would be reported as drift: Deployment default/edited: spec.template.spec.hostname changed")
	for _, unwanted := range []string{"hush", "rotated-token", "current-token", "release default/fleet-agent-local", "release default/home-home-tools"} {
		wantSame(t, "the report has "+unwanted, strings.Contains(text, unwanted), false)
	}

	// The user imports, and takes out of the folder what could not be read.
	h.kubectl("", "-n", configNamespace, "delete", "clusters.fleet.cattle.io/edge", "gitrepo/gone")
	h.ConfigDir = filepath.Join(t.TempDir(), "config")
	_, err := h.Run(h.Bin.Pushboat, "import", "fleet", "--kubeconfig", h.viaProxy, "--output", h.ConfigDir)
	must(t, err)
	for _, resource := range []string{"gitrepos", "clusters", "clustergroups"} {
		h.RemoveConfig("fleet-local." + resource + ".yaml")
	}
	wantSame(t, "the forecast", forecasts(t, h.check(2, "--config", h.ConfigDir, "--output", "json")), `Fails
shop-apps-broken on eu: Fails
shop-apps-chart on eu: Untouched
shop-apps-edited on eu: Untouched
shop-apps-less on eu: Changes; restart less; update Deployment less spec.template.spec.hostname
shop-apps-repaired on eu: Changes; restart repaired; update Deployment repaired spec.template.spec.hostname
shop-apps-same on eu: Untouched; keep ConfigMap stray
shop-apps-web on eu: Changes; hook ConfigMap hook; restart web; revision 2; update ConfigMap shop-apps-web data.value; `+
		`update Deployment web spec.template.spec.hostname; update Secret web data.password`)
	for _, r := range local.Proxy.Requests() {
		if r.Method != http.MethodGet && (r.Method == http.MethodDelete || r.Query.Get("dryRun") != "All") {
			t.Errorf("the check sent %s", r)
		}
	}

	template := func(name string) string { return local.liveField("Deployment", name, "spec", "template") }
	before := map[string]string{}
	for _, name := range []string{"same", "edited", "repaired", "less", "web"} {
		before[name] = template(name)
	}
	h.kubectl("", "-n", "cattle-fleet-system", "scale", "deployment", "fleet-agent", "--replicas=0")
	h.Start()
	for bundle, state := range map[string]string{
		"broken": "Failed", "chart": "Ready", "edited": "Drifted", "less": "Progressing", "repaired": "Progressing", "same": "Progressing", "web": "Progressing",
	} {
		wantSame(t, "the commit", h.awaitDeployment("shop", "shop-apps-"+bundle+" on eu", state).Commit == commit, state != "Failed")
	}
	for name, was := range before {
		wantSame(t, name+" restarts", template(name) != was, name != "same" && name != "edited")
	}
	local.liveUID("ConfigMap", "hook")
	local.WantValue("stray", "1")
	local.wantHistory("shop-apps-web", "[{1 superseded} {2 deployed}]")
	local.wantHistory("shop-apps-chart", "[{1 deployed}]")

	// With nothing left to fail or change, the exit code follows the unclaimed releases, and then what cannot be read.
	h.Repo.Remove("apps/broken")
	h.Repo.Commit(nil)
	_, err = h.answering("", "sync", "shop")
	must(t, err)
	h.Eventually(func() error {
		if _, listed := h.Deployments("shop")["shop-apps-broken on eu"]; listed {
			return errors.New("the broken bundle is still listed")
		}
		return nil
	})
	h.check(1, "--config", h.ConfigDir)
	local.helmCLI("uninstall", "by-hand", "home-home-tools")
	wantText(t, h.check(0, "--config", h.ConfigDir), "6 untouched")
	for path, message := range map[string]string{"/api/v1/secrets": "which of Fleet's releases", "cattle-fleet-system": "whether Fleet's agent runs"} {
		local.Proxy.Intercept(testenv.When(func(r *http.Request) bool { return strings.Contains(r.URL.Path, path) }, testenv.Refuse(http.StatusForbidden)))
		wantText(t, h.check(2, "--config", h.ConfigDir), "it is not known "+message)
	}
	local.Proxy.Intercept(testenv.Disconnect())
	wantText(t, h.check(2, "--config", h.ConfigDir), "0 untouched", "6 unknown")
}

func TestCheckRefusesFlagsThatContradictIt(t *testing.T) {
	t.Parallel()
	e := &env{t: t, Bin: testenv.Binaries(t)}
	for args, want := range map[string]string{
		"--check --output config":              "exit status 2: pushboat: --check writes no folder",
		"--check --config a --context b":       "exit status 2: pushboat: give either --config",
		"--check --config " + t.TempDir():      "exit status 2: pushboat: there is no GitRepo",
		"--typo --check":                       "exit status 2: pushboat: unknown flag",
		"--config config --output new-folder/": "exit status 1: pushboat: --config goes with --check",
	} {
		output, err := e.Run(e.Bin.Pushboat, append([]string{"import", "fleet"}, strings.Fields(args)...)...)
		wantText(t, fmt.Sprintf("%v: %s", err, output), want)
	}
}

// followGuide runs the shell blocks of one section of the guide, in dir. Both of its clusters are this one.
func (h fleetHome) followGuide(dir, heading string) {
	t := h.t
	t.Helper()
	page, err := os.ReadFile(testenv.Input(t, "docs/migrating-from-fleet.md"))
	must(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1)
	if len(blocks) == 0 {
		t.Fatalf("the guide has no commands under %q", heading)
	}
	for _, block := range blocks {
		cmd := exec.CommandContext(t.Context(), "bash", "-e", "-o", "pipefail", "-c", strings.ReplaceAll(block[1], "--context management", ""))
		cmd.Dir = dir
		cmd.Env = []string{"HOME=" + dir, "KUBECONFIG=" + h.kubeconfig, "PATH=" + filepath.Dir(testenv.Program(t, "kubectl")) + ":" + os.Getenv("PATH")}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s\n%v: %s", block[1], err, output)
		}
	}
}

func TestGuideStopsFleetAndItsWayBackLosesNothing(t *testing.T) {
	h := newFleetHome(t)
	local, dir := h.local, t.TempDir()
	h.addFleetObject("GitRepo", "fleet-default", "shop", "")
	h.plainAsFleet("shop-apps-plain", configMap("plain", "1"))
	h.helmAsFleet("shop-apps-kept", chart("."))
	h.helmAsFleet("shop-apps-upgraded", chart("."))
	commit := h.Repo.Commit(merged(app("plain", "1"), chart("apps/kept"), chart("apps/upgraded")))
	h.SetSecret("kubeconfig-local", map[string]string{"value": string(local.Proxy.Kubeconfig(""))})
	local.SetLabels(nil)
	h.SetGitRepo("shop", "paths: [apps/*]")
	h.Start()
	local.awaitWaiting("shop-apps-plain", "cattle-fleet-system/fleet-agent")

	must(t, h.Worker.Stop())
	h.followGuide(dir, "3. Stop Fleet")
	h.StartWorker()
	h.AwaitReady("shop", commit)
	h.AwaitReady("shop", h.Push(files{"apps/upgraded/values.yaml": "value: newer\n"}))
	local.wantReleases("shop-apps-kept 1 deployed", "shop-apps-plain 1 uninstalled", "shop-apps-upgraded 2 deployed")
	names := []string{"plain", "shop-apps-kept", "shop-apps-upgraded"}
	state := func() (all string) {
		for _, name := range names {
			all += local.liveUID("ConfigMap", name) + local.Value(name)
		}
		return all
	}
	before := state()
	// Helm 4, and so Fleet, applies on the server's side, and does not force conflicts.
	changeAsFleet := func() error {
		options := metav1.ApplyOptions{FieldManager: "fleetagent", DryRun: []string{metav1.DryRunAll}}
		_, err := local.ofKind("ConfigMap").Apply(t.Context(), "plain", objectsIn(t, configMap("plain", "2"))[0], options)
		return err
	}
	wantText(t, fmt.Sprint(changeAsFleet()), `conflict with "pushboat"`)

	h.RemoveConfig("cluster-local.yaml")
	h.Eventually(func() error {
		if output, _ := h.answering("", "orphans"); !strings.Contains(output, "shop-apps-plain") {
			return fmt.Errorf("no orphans yet: %s", output)
		}
		return nil
	})
	local.Proxy.Reset()
	h.followGuide(dir, "Going back to Fleet")
	local.WantNoWrites()
	wantSame(t, "the objects", state(), before)
	local.wantReleases("shop-apps-kept 1 deployed", "shop-apps-plain 1 deployed", "shop-apps-upgraded 2 deployed")
	local.wantHistory("shop-apps-upgraded", "[{1 superseded} {2 deployed}]")
	must(t, changeAsFleet())

	h.plainAsFleet("shop-apps-plain", configMap("plain", "2"))
	h.helmAsFleet("shop-apps-upgraded", chart("."), "--set", "value=fleets")
	local.WantValue("plain", "2")
	local.WantValue("shop-apps-upgraded", "fleets")
	local.wantHistory("shop-apps-plain", "[{1 superseded} {2 deployed}]")

	// A second takeover is like the first.
	local.SetLabels(nil)
	local.awaitWaiting("shop-apps-plain", "cattle-fleet-system/fleet-agent")
	local.WantValue("plain", "2")
}
