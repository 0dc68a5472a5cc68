package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// accountHook is a hook that needs no controller. Each run is one more write to /serviceaccounts.
func accountHook(name, events string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: %q, annotations: {helm.sh/hook: %q}}}\n", name, events)
}

// umbrellaChart is apps/NAME, released as NAME. It has a hook, a random password, nulls among its
// defaults, and a subchart under two aliases, of which one is off and the other exports values.
func umbrellaChart(name, options string) files {
	all := files{}
	for file, text := range map[string]string{
		"fleet.yaml": "helm: {releaseName: " + name + ", " + options + "}\n",
		"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [" +
			"{name: sub, version: 0.1.0, alias: db, condition: db.enabled, import-values: [{child: ports, parent: imported}]}," +
			"{name: sub, version: 0.1.0, alias: spare, condition: spare.enabled}]}",
		"values.yaml":                  "{db: {enabled: true}, spare: {enabled: false}, config: {level: info, proxy: null}}",
		"templates/config.yaml":        configMap("{{ .Release.Name }}", "{{ .Values.config }} {{ .Values.imported.sql }} {{ .Values.greeting }} {{ randAlpha 9 }}"),
		"templates/hook.yaml":          accountHook("{{ .Release.Name }}", "pre-install,pre-upgrade"),
		"charts/sub/Chart.yaml":        "{apiVersion: v2, name: sub, version: 0.1.0}",
		"charts/sub/values.yaml":       "{ports: {sql: 5432}, config: {size: 1, proxy: null}}",
		"charts/sub/templates/db.yaml": configMap("{{ .Release.Name }}-{{ .Chart.Name }}", "{{ .Values.config }}"),
	} {
		all["apps/"+name+"/"+file] = text
	}
	return all
}

func (c *cluster) installWithHelm(name string, flags ...string) {
	c.e.t.Helper()
	c.helmCLI(append([]string{"install", name, filepath.Join(c.e.Repo.Dir, "apps", name)}, flags...)...)
}

// storedRevision decodes the first revision of a release. If change is not nil, it stores what that makes of it.
func (c *cluster) storedRevision(release string, change func(map[string]any)) (fields map[string]any) {
	t := c.e.t
	t.Helper()
	secrets := c.Server.Client.CoreV1().Secrets(c.Namespace)
	secret, err := secrets.Get(t.Context(), "sh.helm.release.v1."+release+".v1", metav1.GetOptions{})
	must(t, err)
	var text io.Reader
	text, err = gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
	must(t, err)
	must(t, json.NewDecoder(text).Decode(&fields))
	if change == nil {
		return fields
	}
	change(fields)
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	must(t, errors.Join(json.NewEncoder(compressor).Encode(fields), compressor.Close()))
	secret.Data["release"] = base64.StdEncoding.AppendEncode(nil, packed.Bytes())
	_, err = secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
	must(t, err)
	return fields
}

func (e *env) warningsOfShop() string {
	e.t.Helper()
	status, err := api[struct{ Warnings []string }](e.Receiver, repoPath("shop"))
	must(e.t, err)
	return strings.Join(status.Warnings, "\n")
}

// newUnstartedShop is newStoppedShop on a Cluster without controllers.
func newUnstartedShop(t *testing.T) (*env, *cluster) {
	t.Helper()
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	return e, local
}

func TestReleaseWithGitsInputsGetsNoRevisionUntilOneChanges(t *testing.T) {
	e, local := newUnstartedShop(t)
	local.applySecret("values", map[string]string{"values.yaml": "greeting: hello"})
	fourth := umbrellaChart("four", "")
	e.Repo.Commit(merged(umbrellaChart("three", "valuesFrom: [{secretKeyRef: {name: values}}]"), fourth, chart("apps/once"), files{
		"apps/four/values.yaml":          strings.Replace(fourth["apps/four/values.yaml"], ", proxy: null", "", 1),
		"apps/once/fleet.yaml":           "helm: {releaseName: once}\n",
		"apps/once/templates/guard.yaml": `{{ if .Release.IsUpgrade }}{{ fail "no upgrades" }}{{ end }}`,
	}))
	local.installWithHelm("three", "--set", "greeting=hello")
	local.installWithHelm("once")
	// A stand-in for Helm 4, which stores a null among the defaults and renders without it.
	local.installWithHelm("four")
	local.storedRevision("four", func(release map[string]any) {
		release["apply_method"] = "ssa"
		release["chart"].(map[string]any)["values"].(map[string]any)["config"].(map[string]any)["proxy"] = nil
	})
	e.Repo.Commit(fourth)
	values := func() string {
		return fmt.Sprint(local.Value("three"), local.Value("three-db"), local.Value("four"), local.Value("four-db"))
	}
	before := values()
	wantUntouched := func(when string) {
		t.Helper()
		e.AwaitReady("shop", e.Repo.Head())
		e.awaitNoJobs()
		wantSame(t, "the objects "+when, values(), before)
		wantSame(t, "hooks run "+when, local.writesTo("/serviceaccounts"), 0)
		local.wantReleases("four 1 deployed", "once 1 deployed", "three 1 deployed")
	}

	e.Start()
	wantUntouched("at the takeover")
	wantSame(t, "warnings", e.warningsOfShop(), "")
	wantSame(t, "apply_method", local.storedRevision("four", nil)["apply_method"], any("ssa"))

	// The same values in a new version of their Secret, another bundle, and an option that no template sees.
	local.applySecret("values", map[string]string{"values.yaml": "greeting: hello", "other": "x"})
	e.Push(merged(app("other", "1"), umbrellaChart("four", "maxHistory: 5")))
	wantUntouched("after a commit")
	e.Worker.Kill()
	e.loseRedis()
	e.StartWorker()
	wantUntouched("after Redis was lost")

	e.AwaitReady("shop", e.Push(umbrellaChart("four", "values: {greeting: hi}")))
	wantText(t, local.Value("four"), "5432 hi")
	wantSame(t, "hooks run for a change", local.writesTo("/serviceaccounts"), 1)
	local.wantReleases("four 2 deployed", "once 1 deployed", "three 1 deployed")
}

func TestWhatGitChangedSinceHelmIsDeployedOrReported(t *testing.T) {
	e, local := newUnstartedShop(t)
	names := []string{"patched", "subchart", "values", "version"}
	for _, name := range names {
		e.Repo.Write(umbrellaChart(name, ""))
	}
	e.Repo.Commit(files{"apps/version/templates/helm.yaml": configMap("version-of-helm", "{{ .Capabilities.HelmVersion.GitCommit }}")})
	for _, name := range names {
		local.installWithHelm(name)
	}
	commit := e.Repo.Commit(merged(umbrellaChart("values", "values: {greeting: hi}"), files{
		"apps/subchart/charts/sub/templates/db.yaml": configMap("subchart-db", "edited"),
		"apps/patched/kustomization.yaml":            "commonAnnotations: {team: shop}\n",
	}))
	e.Start()
	e.AwaitReady("shop", commit)
	local.wantReleases("patched 2 deployed", "subchart 2 deployed", "values 2 deployed", "version 1 deployed")
	local.WantValue("subchart-db", "edited")
	wantText(t, local.Value("values"), "5432 hi")
	wantSame(t, "the patch", local.ConfigMap("patched").Annotations["team"], "shop")
	wantText(t, e.warningsOfShop(), "was adopted as it is", "ConfigMap "+local.Namespace+"/version-of-helm")
}

func TestPreviewForeseesTheAdoptionOfObjectsWithoutAHistory(t *testing.T) {
	e, local := newShop(t)
	e.Repo.Git("checkout", "-qb", "next")
	for _, name := range []string{"same", "changed"} {
		e.Repo.Write(umbrellaChart(name, ""))
		e.Repo.Write(files{
			"apps/" + name + "/charts/sub/values.yaml": "{ports: {sql: 5432}, config: {size: 1}}",
			"apps/" + name + "/templates/hook.yaml":    accountHook(name+"-install", "pre-install") + accountHook(name+"-upgrade", "pre-upgrade"),
		})
		local.installWithHelm(name)
		local.deleteByHand("Secret", "sh.helm.release.v1."+name+".v1")
	}
	local.setByHand("changed-db", "other")
	e.Repo.Commit(nil)
	local.Proxy.Reset()

	result, _ := previewJSON(e, 1, "shop", "--ref", "next")
	result.want(t, "same", "install: adopt ConfigMap same, adopt ConfigMap same-db")
	result.want(t, "changed", "install: adopt ConfigMap changed, adopt ConfigMap changed-db, hook ServiceAccount changed-upgrade")
	previewWantOnlyDryRuns(t, local)
}

func TestReleaseThatWasUninstalledByHandSaysSo(t *testing.T) {
	e, local := newWatchedShop(t, func(*cluster) files { return releaseOfWeb("") })
	e.AwaitReady("shop", e.Repo.Head())
	local.helmCLI("uninstall", "web")
	local.awaitVerdict("web", "Drifted", "was uninstalled, or its history was deleted: force a redeploy to install it again, or remove the bundle from git")
	e.SetGitRepo("shop", "paths: [apps/*]", "forceSyncGeneration: 1")
	local.AwaitValue("web", "chart-default")
}

func TestChartThatRefusesUpgradesOutlivesAChangeThatMakesNoDifferenceToIt(t *testing.T) {
	e, local := newWatchedShop(t, func(*cluster) files {
		return merged(releaseOfWeb(""), files{
			"apps/web/templates/guard.yaml": `{{ if .Capabilities.APIVersions.Has "x/v1" }}{{ end }}{{ if .Release.IsUpgrade }}{{ fail "no upgrades" }}{{ end }}`,
		})
	})
	e.AwaitReady("shop", e.Repo.Head())
	e.AwaitReady("shop", e.Push(merged(releaseOfWeb("maxHistory: 5"), files{"apps/kinds/crd.yaml": crdYAML(local.widgetGroup(), "Widget", "")})))
	local.wantReleases("web 1 deployed")

	e.Push(releaseOfWeb("values: {value: new}"))
	e.AwaitFailed("shop", "no upgrades")
}
