package e2e

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/testenv"
)

type previewResult struct {
	Outcome, Commit string
	Errors          []string
	Clusters        []struct{ Name, Outcome, Error string }
	Groups          []previewGroup
}

type previewGroup struct {
	Bundle, Step  string
	NeedsApproval bool
	Clusters      []string
	Namespaces    map[string]string
	Errors, Notes []string
	Objects       []struct{ Kind, Name, Action, Note, Diff string }
}

// previewRun runs `pushboat diff`, and checks its exit code.
func previewRun(e *env, code int, args ...string) string {
	e.t.Helper()
	output, err := e.Run(e.Bin.Pushboat, append([]string{"diff", "--server", e.Receiver.APIURL}, args...)...)
	got := 0
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		got = exit.ExitCode()
	} else {
		must(e.t, err)
	}
	if got != code {
		e.t.Fatalf("diff %v exited with %d, want %d:\n%s", args, got, code, output)
	}
	return output
}

func previewJSON(e *env, code int, args ...string) (result previewResult, raw string) {
	e.t.Helper()
	raw = previewRun(e, code, append(args, "--output", "json")...)
	must(e.t, json.NewDecoder(strings.NewReader(raw[max(strings.Index(raw, "{"), 0):])).Decode(&result))
	return result, raw
}

// want checks a bundle's only group against "STEP: ACTION KIND NAME, ...", and returns all its text.
func (r previewResult) want(t *testing.T, bundle, want string) string {
	t.Helper()
	var got []string
	var text strings.Builder
	for _, g := range r.Groups {
		if g.Bundle != "shop-apps-"+bundle {
			continue
		}
		var objects []string
		for _, o := range g.Objects {
			objects = append(objects, o.Action+" "+o.Kind+" "+o.Name)
			fmt.Fprintln(&text, o.Note, "\n"+o.Diff)
		}
		got = append(got, strings.TrimSpace(g.Step+": "+strings.Join(objects, ", ")))
		fmt.Fprintln(&text, g.Errors, g.Notes)
	}
	if strings.Join(got, " | ") != want {
		t.Errorf("bundle %s: got %q, want %q\n%s", bundle, got, want, &text)
	}
	return text.String()
}

func previewWantOnlyDryRuns(t *testing.T, c *cluster) {
	t.Helper()
	dryRuns := 0
	for _, r := range c.Proxy.Requests() {
		if r.Method == http.MethodGet {
			continue
		}
		if dryRuns++; r.Method == http.MethodDelete || !slices.Equal(r.Query["dryRun"], []string{"All"}) {
			t.Errorf("cluster %s was sent %s", c.Name, r)
		}
	}
	if dryRuns == 0 {
		t.Errorf("cluster %s was sent no dry run", c.Name)
	}
}

func previewObject(kind, name, rest string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {name: %s}, %s}\n", kind, name, rest)
}

func TestPreviewShowsWhatABranchWouldChange(t *testing.T) {
	e := newEnv(t)
	a, b := e.AddCluster("a", nil), e.AddCluster("b", nil)
	e.SetGitRepo("shop", "paths: [apps/*]", "targets: [{clusterSelector: {}}]")
	kustomization := func(value string) string {
		return "configMapGenerator: [{name: tuned, literals: [value=" + value + "], options: {disableNameSuffixHash: true}}]"
	}
	frozen := func(name, value string) string {
		return previewObject("ConfigMap", name, "immutable: true, data: {value: "+value+"}")
	}
	const kept = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {pushboat.dev/prune: 'false'}}}\n"
	main := e.Repo.Commit(merged(app("web", "1"), app("same", "1"), app("gone", "1"), app("broken", "1"), app("marks", "1"), files{
		"apps/web/more.yaml":            configMap("dropped", "1") + configMap("moved", "1") + kept,
		"apps/tuned/kustomization.yaml": kustomization("old"),
		"apps/frozen/cm.yaml":           frozen("frozen", "old"),
		"apps/forced/cm.yaml":           frozen("forced", "old"),
		"apps/forced/fleet.yaml":        "helm: {force: true}",
	}))
	e.Start("--drift-interval", "1000h", "--mass-removal-count", "2", "--mass-removal-percent", "20")
	e.AwaitReady("shop", main)

	// The first check of each cluster may still be under way.
	e.Eventually(func() error {
		a.Proxy.Reset()
		wantText(t, previewRun(e, 0, "shop", "--ref", main), "No changes.", "2 unchanged")
		if sent := a.Proxy.Requests(); len(sent) > 0 {
			return fmt.Errorf("unchanged bundles cost %v", sent)
		}
		return nil
	})
	b.Proxy.Reset()

	fresh, group := a.Namespace+"-new", a.Namespace+".example.com"
	e.Repo.Git("switch", "--quiet", "--create", "next")
	e.Repo.Git("rm", "--quiet", "-r", "apps/gone", "apps/web/more.yaml")
	next := e.Repo.Commit(merged(app("web", "2"), files{
		"apps/heir/cm.yaml":             configMap("moved", "1") + configMap("new", "```\n@everyone"),
		"apps/marks/marks.yaml":         "# only a comment is new\n" + configMap("marks", "1"),
		"apps/tuned/kustomization.yaml": kustomization("new"),
		"apps/forced/cm.yaml":           frozen("forced", "new"),
		"apps/fresh/fleet.yaml":         "defaultNamespace: " + fresh,
		"apps/fresh/all.yaml": configMap("first", "1") + fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: boats.%[1]s}, spec: {group: %[1]s, scope: Namespaced,
  names: {kind: Boat, plural: boats}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
---
{apiVersion: %[1]s/v1, kind: Boat, metadata: {name: tug}}`, group),
	}))
	result, _ := previewJSON(e, 1, "shop", "--ref", "next")
	wantText(t, result.want(t, "web", "upgrade: delete ConfigMap dropped, keep ConfigMap kept, handover ConfigMap moved, update ConfigMap web"),
		"-  value: \"1\"\n+  value: \"2\"", "shop-apps-heir would adopt", "pushboat.dev/prune")
	result.want(t, "gone", "uninstall: delete ConfigMap gone")
	result.want(t, "heir", "install: adopt ConfigMap moved, create ConfigMap new")
	result.want(t, "forced", "upgrade: replace ConfigMap forced")
	wantText(t, result.want(t, "tuned", "upgrade: update ConfigMap tuned"), "+  value: new")
	wantText(t, result.want(t, "fresh", fmt.Sprintf("install: create Boat tug, create ConfigMap first, create CustomResourceDefinition boats.%s, create Namespace %s", group, fresh)),
		"namespace does not exist yet", "its CRD is created")
	result.want(t, "marks", "")
	result.want(t, "same", "")
	if g := result.Groups[0]; result.Commit != next || g.Bundle != "shop-apps-forced" || g.Namespaces["a"] != a.Namespace || g.Namespaces["b"] != b.Namespace {
		t.Errorf("got commit %s, and first %+v", result.Commit, g)
	}
	e.Repo.Git("tag", "v2")
	e.Repo.Git("push", "--quiet", "origin", "v2")
	text := previewRun(e, 1, "shop", "--ref", "v2", "--cluster", "a")
	wantText(t, text, "delete   ConfigMap "+a.Namespace+"/gone", "Clusters: 1 changed.")
	if strings.Contains(text, "pushboat.dev/hash") || strings.Index(text, "DELETIONS") > strings.Index(text, "CHANGES") {
		t.Errorf("marks are shown, or deletions are not first:\n%s", text)
	}
	wantText(t, previewRun(e, 1, "shop", "--ref", "next", "-o", "markdown"), "### Deletions", "````diff", "ConfigMap <default-namespace>/gone")

	// A checkout with uncommitted faults, while a cluster is down.
	e.Repo.Git("rm", "--quiet", "-r", "apps/tuned", "apps/marks")
	e.Repo.Write(files{
		".gitignore":              "*.local.yaml\n",
		"apps/same/x.local.yaml":  configMap("ignored", "1"),
		"apps/broken/broken.yaml": "kind: [",
		"apps/frozen/cm.yaml":     frozen("frozen", "new"),
		"apps/thief/cm.yaml":      configMap("same", "2"),
		"apps/invalid/cm.yaml":    previewObject("Service", "invalid", "spec: {ports: [{port: 99999}]}") + previewObject("ConfigMap", "typo", "dtaa: {}"),
		"apps/fresh/svc.yaml":     previewObject("Service", "invalid", "spec: {ports: [{port: 99999}]}"),
		"apps/twin/cm.yaml":       configMap("new", "1"),
	})
	b.Proxy.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	result, raw := previewJSON(e, 2, "shop", e.Repo.Dir)
	wantText(t, result.want(t, "broken", "leave:"), "apps/broken/broken.yaml")
	wantText(t, result.want(t, "frozen", "upgrade:"), "immutable", "helm.force")
	wantText(t, result.want(t, "thief", "install:"), "belongs to bundle shop-apps-same")
	wantText(t, result.want(t, "invalid", "install:"), "apps/invalid/cm.yaml", "99999", "dtaa")
	wantText(t, result.want(t, "twin", "install:"), "shop-apps-heir wants it too")
	wantText(t, result.want(t, "tuned", "uninstall: delete ConfigMap tuned"), "pushboat approve")
	wantText(t, raw, `"needsApproval": true`, "apps/fresh/svc.yaml")
	result.want(t, "same", "")
	if c := result.Clusters; len(c) != 2 || c[0].Outcome != "Failed" || c[1].Outcome != "Unreachable" {
		t.Errorf("got %+v", c)
	}
	b.Proxy.Intercept(nil)
	previewWantOnlyDryRuns(t, a)
	previewWantOnlyDryRuns(t, b)
	e.AwaitReady("shop", main)

	for cause, args := range map[string][]string{
		"nxet": {"shop", "--ref", "nxet"}, "no GitRepo": {"shpo"}, "unknown flag": {"shop", "--bogus"}, "arg(s)": {}, "--output": {"shop", "-o", "xml"},
		"no Cluster": {"shop", "--cluster", "c"}, "not both": {"shop", ".", "--ref", "next"}, "--ref is empty": {"shop", "--ref", ""}, "needs --ref": {"shop", "next"},
	} {
		wantText(t, previewRun(e, 2, args...), cause)
	}
}

func TestPreviewOfChartsKeepsSecretsAndRunsNoHook(t *testing.T) {
	e := newEnv(t)
	local, charts := e.AddCluster("local", nil), testenv.ChartServer(t, nil)
	charts.Publish(publishedWeb("1.0.0"), publishedWeb("1.1.0"))
	secrets := []string{"old-values-password", "new-values-password", "looked-up-password", "plain-secret-one", "plain-secret-two", "unchanged-secret", "by-hand-secret", "7q9z"}
	local.applySecret("old", map[string]string{"values.yaml": "value: " + secrets[0]})
	local.applySecret("new", map[string]string{"values.yaml": "value: " + secrets[1] + "\npin: " + secrets[7]})
	local.applySecret("other", map[string]string{"key": secrets[2]})
	e.SetGitRepo("shop", "paths: [apps/*]")
	login := func(password string) string {
		return previewObject("Secret", "login", "stringData: {password: "+password+", same: "+secrets[5]+"}")
	}
	const hook = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, annotations: {helm.sh/hook: %s}}, data: {value: ran}}"
	main := e.Repo.Commit(merged(chart("apps/store"), chart("apps/gone"), chart("apps/fed"), chart("apps/random"),
		remoteChartApp("remote", "repo: %q, chart: web, version: 1.0.0", charts.URL), files{
			"apps/store/fleet.yaml":           "helm: {releaseName: store, valuesFrom: [{secretKeyRef: {name: old}}]}",
			"apps/gone/fleet.yaml":            "helm: {releaseName: gone}",
			"apps/gone/templates/hook.yaml":   fmt.Sprintf(hook, "wipe", "pre-delete"),
			"apps/fed/fleet.yaml":             "helm: {releaseName: fed, valuesFrom: [{configMapKeyRef: {name: settings}}]}",
			"apps/random/templates/dice.yaml": configMap("dice", "{{ randAlpha 9 }}"),
			"apps/login/secret.yaml":          login(secrets[3]),
			"apps/login/settings.yaml":        previewObject("ConfigMap", "settings", "data: {values.yaml: 'value: setting-one'}"),
		}))
	e.Start("--drift-interval", "1000h")
	e.AwaitReady("shop", main)
	live, err := local.Server.Client.CoreV1().Secrets(local.Namespace).Get(t.Context(), "login", metav1.GetOptions{})
	must(t, err)
	live.Annotations["kubectl.kubernetes.io/last-applied-configuration"], live.Annotations["a-copy"] = login(secrets[6]), secrets[6]
	_, err = local.Server.Client.CoreV1().Secrets(local.Namespace).Update(t.Context(), live, metav1.UpdateOptions{})
	must(t, err)
	// Only the release still knows the old value.
	must(t, local.Server.Client.CoreV1().Secrets(local.Namespace).Delete(t.Context(), "old", metav1.DeleteOptions{}))

	e.Repo.Git("switch", "--quiet", "--create", "next")
	e.Repo.Git("rm", "--quiet", "-r", "apps/gone")
	e.Repo.Commit(merged(remoteChartApp("remote", "repo: %q, chart: web, version: 1.1.0", charts.URL), files{
		"apps/store/fleet.yaml":          "helm: {releaseName: store, valuesFrom: [{secretKeyRef: {name: new}}]}",
		"apps/store/templates/hook.yaml": fmt.Sprintf(hook, "migrate", "pre-upgrade"),
		"apps/store/templates/peek.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: peek}, data: {pin: 'pin={{ .Values.pin }}', " +
			`seen: {{ (lookup "v1" "ConfigMap" .Release.Namespace "remote-web").data.value }}, key: {{ (lookup "v1" "Secret" .Release.Namespace "other").data.key }} } }`,
		"apps/random/fleet.yaml":   "namespaceLabels: {team: boats}",
		"apps/login/secret.yaml":   login(secrets[4]),
		"apps/login/settings.yaml": previewObject("ConfigMap", "settings", "data: {values.yaml: 'value: setting-two'}"),
	}))
	local.Proxy.Reset()
	result, raw := previewJSON(e, 1, "shop", "--ref", "next")
	wantText(t, result.want(t, "store", "upgrade: create ConfigMap peek, update ConfigMap store, hook ConfigMap migrate"),
		"seen: 1.0.0", "pin=[redacted]", "[redacted] (changed)", "pre-upgrade")
	wantText(t, result.want(t, "login", "upgrade: update ConfigMap settings, update Secret login"), "+  password: (hidden) (changed)", "   same: (hidden)\n")
	wantText(t, result.want(t, "remote", "upgrade: update ConfigMap remote-web"), "+  value: 1.1.0")
	wantText(t, result.want(t, "random", "upgrade: update Namespace "+local.Namespace), "+    team: boats")
	result.want(t, "gone", "uninstall: delete ConfigMap gone, hook ConfigMap wipe")
	result.want(t, "fed", "upgrade: update ConfigMap fed")
	previewWantOnlyDryRuns(t, local)
	local.WantValue("migrate", absent)
	local.WantValue("wipe", absent)

	redis := e.Redis.Client()
	answers := redis.Keys(t.Context(), "*answer:preview:*").Val()
	if len(answers) != 1 || redis.TTL(t.Context(), answers[0]).Val() <= 0 || len(redis.Keys(t.Context(), "*request:preview:*").Val()) > 0 {
		t.Fatalf("want one answer that expires, and no request; got %v", answers)
	}
	told := raw + redis.Get(t.Context(), answers[0]).Val() + e.Worker.Log()
	for _, secret := range secrets {
		if strings.Contains(told, secret) || strings.Contains(told, base64.StdEncoding.EncodeToString([]byte(secret))) {
			t.Errorf("%s is given away:\n%s", secret, raw)
		}
	}

	// A preview is held to the namespace's policy, as a deploy is.
	e.restrict(fmt.Sprintf("allowedTargetNamespaces: [%s]", local.Namespace))
	e.AwaitFailed("shop", "policy")
	wantText(t, previewRun(e, 2, "shop", "--ref", "next"), "policy")

	_, id, _ := strings.Cut(answers[0], "#")
	diffs := e.StartReceiver("--api-token", "may-act", "--api-read-token", "may-read").APIURL + "/api/v1" + repoPath("shop") + "/diffs"
	for _, c := range []struct {
		token, method, path, body string
		want                      int
	}{
		{"may-read", http.MethodPost, "", "{}", http.StatusForbidden},
		{"may-read", http.MethodGet, "/" + id, "", http.StatusForbidden},
		{"may-act", http.MethodGet, "/" + id, "", http.StatusOK},
		{"may-act", http.MethodGet, "/unknown", "", http.StatusNotFound},
		{"may-act", http.MethodPost, "", `{"branch": "next"}`, http.StatusBadRequest},
		{"may-act", http.MethodPost, "", `{"ref": "a\nb"}`, http.StatusBadRequest},
		{"may-act", http.MethodPost, "", `{"checkout": "` + strings.Repeat("AAAA", 16<<20/3+1) + `"}`, http.StatusRequestEntityTooLarge},
	} {
		status, body, err := send(c.method, diffs+c.path, http.Header{"Authorization": {"Bearer " + c.token}}, c.body)
		if err != nil || status != c.want {
			t.Errorf("%s %s with %s: got %d %.200s (%v), want %d", c.method, c.path, c.token, status, body, err, c.want)
		}
	}
}
