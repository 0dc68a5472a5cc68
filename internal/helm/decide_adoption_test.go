package helm

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/release"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/manifest"
)

// The stored revisions here are stand-ins, in the shape that Fleet leaves. test/e2e has ones that Helm made.

// world is a chart and all else that decides how it renders.
type world struct {
	files       map[string]string
	values      string
	origin      Origin
	kustomized  bool
	kubeVersion string
	apis        []string
	nulls       templating.NullRule
	// found is what each lookup finds.
	found string
}

func configMapOf(name, value string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  value: " + value + "\n"
}

func hookOf(name, value string) string {
	return strings.Replace(configMapOf(name, value), "data:\n  value", "  annotations: {helm.sh/hook: pre-upgrade}\ndata:\n  value", 1)
}

// umbrella has a subchart in git, under two aliases of which one is off, and a downloaded one.
func umbrella() world {
	return world{values: "{db: {size: 3}, token: hunter2}", found: "then", files: map[string]string{
		"Chart.yaml": `{apiVersion: v2, name: web, version: 1.0.0, dependencies: [
  {name: sub, version: 0.1.0, alias: db, condition: db.enabled, import-values: [{child: shared, parent: global.shared}]},
  {name: sub, version: 0.1.0, alias: spare, condition: spare.enabled},
  {name: cache, version: ^2.0.0, repository: "https://charts.example.com"}]}`,
		"Chart.lock":  "dependencies: [{name: cache, version: 2.0.0}]",
		"values.yaml": "{db: {enabled: true}, spare: {enabled: false}, config: {level: info, proxy: null}}",
		"config.txt":  "one",

		"templates/config.yaml":   configMapOf("config", `{{ print (toJson .Values.config) (.Files.Get "config.txt") | quote }}`),
		"templates/password.yaml": configMapOf("password", "x{{ randAlphaNum 16 }}"),

		"charts/sub/Chart.yaml":          "{apiVersion: v2, name: sub, version: 0.1.0}",
		"charts/sub/values.yaml":         "{size: 1, config: {proxy: null}, shared: {port: 1}}",
		"charts/sub/templates/db.yaml":   configMapOf("{{ .Chart.Name }}", "{{ toJson .Values.config | sha256sum | quote }}"),
		"charts/sub/templates/hook.yaml": hookOf("migrate-{{ .Release.Revision }}", "x{{ randAlphaNum 16 }}") + "---\n" + hookOf("seed", "one"),

		"charts/cache-2.0.0/Chart.yaml":           "{apiVersion: v2, name: cache, version: 2.0.0}",
		"charts/cache-2.0.0/templates/cache.yaml": configMapOf("cache", "one"),
	}}
}

func (w world) render(t *testing.T, v Variant) (Revision, error) {
	t.Helper()
	r := Revision{Number: v.Number, Upgrade: v.Upgrade, Chart: map[string][]byte{}, Origin: w.origin, Kustomized: w.kustomized}
	for name, text := range w.files {
		r.Chart[name] = []byte(text)
	}
	must(t, yaml.Unmarshal([]byte(w.values), &r.Values))
	var lookup templating.Lookup
	if v.Lookups != HideAll {
		lookup = func(_, _, _, _ string) (map[string]any, error) { return map[string]any{"value": w.found}, nil }
	}
	capabilities := templating.Capabilities{KubeVersion: w.kubeVersion, APIVersions: w.apis}
	if v.EarlierCluster {
		capabilities = capabilities.Earlier()
	}
	out, err := templating.Template(templating.Input{
		Files: r.Chart, Dir: "apps/web", ReleaseName: "web", Revision: v.Number, Upgrade: v.Upgrade, Values: r.Values,
		Nulls: v.Nulls, Capabilities: capabilities,
	}, lookup)
	r.Objects, r.Hooks, _ = templating.SplitHooks(out.Objects)
	return r, err
}

// installed returns the revision that a program stores after it has processed the chart's dependencies so many times.
func (w world) installed(t *testing.T, passes int) *release.Release {
	t.Helper()
	r, err := w.render(t, Variant{Number: 1, Nulls: w.nulls})
	must(t, err)
	stored := &release.Release{Version: 1, Config: r.Values, Info: &release.Info{Status: release.StatusDeployed}}
	stored.Chart, err = templating.LoadChart(r.Chart)
	must(t, err)
	for range passes {
		must(t, chartutil.ProcessDependenciesWithMerge(stored.Chart, r.Values))
	}
	stored.Chart.Metadata.Annotations = map[string]string{fleetBundleMark: "web"}
	stored.Manifest, err = manifestOf(r.Objects)
	must(t, err)
	stored.Manifest = strings.ReplaceAll(stored.Manifest, "# Source: apps/", "# Source: ")
	stored.Hooks, err = hooksOf(r.Hooks)
	must(t, err)
	for _, hook := range stored.Hooks {
		hook.Path = strings.TrimPrefix(hook.Path, "apps/")
	}

	text, err := json.Marshal(stored) // which loses the subcharts
	must(t, err)
	stored = &release.Release{}
	must(t, json.Unmarshal(text, stored))
	return stored
}

// judge returns why the stored revision is upgraded, or else what its adoption warns of.
func (w world) judge(t *testing.T, stored *release.Release) (reason string, deployed *Deployed) {
	t.Helper()
	objects, err := objectsOf(stored)
	must(t, err)
	known, adopted := adoptedWith(stored)
	deployed = &Deployed{Number: 1, Objects: objects, Foreign: adopted || !madeByPushboat(stored), mismatches: known}
	want, err := w.render(t, Variant{Number: 2, Upgrade: true})
	must(t, err)
	reason, err = compareDeployed(stored, deployed, want, func(v Variant) (objects, hooks []manifest.Object, err error) {
		r, err := w.render(t, v)
		return r.Objects, r.Hooks, err
	})
	must(t, err)
	return reason, deployed
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type edit func(*world)

func withFile(name, text string) edit { return func(w *world) { w.files[name] = text } }

func replacing(name, old, replacement string) edit {
	return func(w *world) { w.files[name] = strings.Replace(w.files[name], old, replacement, 1) }
}

func withoutFiles(prefix string) edit {
	return func(w *world) {
		maps.DeleteFunc(w.files, func(name, _ string) bool { return strings.HasPrefix(name, prefix) })
	}
}

func edits(all ...edit) edit {
	return func(w *world) {
		for _, e := range all {
			if e != nil {
				e(w)
			}
		}
	}
}

func umbrellaWith(all ...edit) world {
	w := umbrella()
	edits(all...)(&w)
	return w
}

const (
	inParent   = "templates/more.yaml"
	inSubchart = "charts/sub/templates/more.yaml"
	inDownload = "charts/cache-2.0.0/templates/more.yaml"
)

var (
	namesTheVersion = configMapOf("more", "{{ .Capabilities.KubeVersion }}")
	kustomized      = edit(func(w *world) { w.kustomized = true })
	olderCluster    = edit(func(w *world) { w.kubeVersion = "v1.30.0" })
)

func TestAReleaseWithGitsInputsIsAdoptedHoweverItRendersNow(t *testing.T) {
	for name, c := range map[string]struct {
		both, then, now edit
		warned          bool
	}{
		"as it is":                        {},
		"Helm 4 dropped nulls":            {then: func(w *world) { w.nulls = templating.Helm4Nulls }},
		"and kept a subchart's":           {both: func(w *world) { w.values = "{}" }, then: func(w *world) { w.nulls = templating.Helm4Nulls }},
		"Helm 3.19 dropped a subchart's":  {then: func(w *world) { w.nulls = templating.EarlyHelm3Nulls }},
		"a block scalar ends otherwise":   {then: withFile(inSubchart, configMapOf("more", `"a"`)), now: withFile(inSubchart, configMapOf("more", `"a\n"`))},
		"a lookup finds something else":   {both: withFile(inSubchart, configMapOf("more", `x{{ (lookup "v1" "Pod" "" "a").value }}`)), now: func(w *world) { w.found = "now" }},
		"an object only for installs":     {both: withFile(inSubchart, "{{ if .Release.IsInstall }}\n"+configMapOf("more", "a")+"{{ end }}")},
		"an object with a random name":    {both: withFile(inSubchart, configMapOf("x{{ randAlpha 8 | lower }}", "a"))},
		"Fleet left out a file":           {now: edits(withFile("README.md", "a"), withFile("templates/.keep", ""))},
		"git has dropped an unused file":  {then: withFile("docs/guide.md", "a")},
		"a subchart makes a hook twice":   {then: withFile(inSubchart, hookOf("seed", "one")), now: withFile(inSubchart, "")},
		"Fleet wrote the lock":            {now: withoutFiles("Chart.lock")},
		"values.yaml is in valuesFiles":   {both: func(w *world) { w.values = w.files["values.yaml"] }, then: withoutFiles("values.yaml")},
		"with Kustomize":                  {both: kustomized},
		"a newer cluster, in the chart":   {both: withFile(inParent, namesTheVersion), then: olderCluster, warned: true},
		"in a downloaded subchart":        {both: withFile(inDownload, namesTheVersion), then: olderCluster, warned: true},
		"in a published chart's subchart": {both: edits(withFile(inSubchart, namesTheVersion), func(w *world) { w.origin = Published }), then: olderCluster, warned: true},
		"in a subchart in git":            {both: withFile(inSubchart, namesTheVersion), then: olderCluster, warned: true},
		"under a kustomization":           {both: edits(withFile(inParent, namesTheVersion), kustomized), then: olderCluster, warned: true},
		"a subchart's object for an API that has arrived": {
			both: withFile(inSubchart, `{{ if .Capabilities.APIVersions.Has "example.com/v1" }}`+"\n"+configMapOf("more", "a")+"{{ end }}"),
			now:  func(w *world) { w.apis = []string{"example.com/v1"} }, warned: true,
		},
		"one more object for a newer cluster": {
			both: withFile(inParent, `{{ if ne .Capabilities.KubeVersion.Minor "30" }}`+"\n"+configMapOf("more", "a")+"{{ end }}"), then: olderCluster, warned: true,
		},
	} {
		for passes, program := range []string{"Pushboat", "Helm", "Fleet"} {
			t.Run(name+", stored as by "+program, func(t *testing.T) {
				reason, deployed := umbrellaWith(c.both, c.now).judge(t, umbrellaWith(c.both, c.then).installed(t, passes))
				if reason != "" {
					t.Fatalf("it is upgraded, since %s", reason)
				}
				if warning := deployed.Warning(); strings.Contains(warning, "ConfigMap more") != c.warned || (warning != "") != c.warned {
					t.Errorf("the warning is %q", warning)
				}
			})
		}
	}
}

func TestAReleaseThatDiffersFromGitIsUpgradedAndSaysWhy(t *testing.T) {
	const rendering = " must have changed, since a new rendering differs in "
	helper := func(text string) edit {
		return withFile("charts/sub/templates/_help.tpl", fmt.Sprintf(`{{ define "sub.help" }}%s{{ end }}`, text))
	}
	for want, c := range map[string]struct{ both, then, now edit }{
		"it is of the chart web, and git names shop":             {now: replacing("Chart.yaml", "name: web", "name: shop")},
		"it has version 1.0.0 of the chart, and git gives 1.0.1": {now: replacing("Chart.yaml", "1.0.0", "1.0.1")},
		"its Chart.yaml differs from git's under appVersion":     {now: replacing("Chart.yaml", "name: web", "name: web, appVersion: a")},
		"its values differ from git's under token":               {now: func(w *world) { w.values = "{db: {size: 3}, token: swordfish}" }},
		"its values differ from git's under db, token":           {now: func(w *world) { w.values = "{}" }},
		"its values differ from git's under config":              {now: func(w *world) { w.values = "{db: {size: 3}, token: hunter2, config: null}" }},

		"the default values of its chart differ from git's under config":    {now: replacing("values.yaml", "info", "debug")},
		"the default values of its chart differ from git's under db":        {now: replacing("charts/sub/values.yaml", "size: 1", "size: 1, more: 1")},
		"the default values of its chart differ from git's under cache, db": {now: replacing("Chart.yaml", "global.shared", "global.other")},
		"the dependencies of its chart differ from git's in spare":          {now: replacing("values.yaml", "enabled: false", "enabled: true")},
		"its chart differs from git's in config.txt":                        {now: withFile("config.txt", "two")},
		"its chart differs from git's in templates/password.yaml":           {now: replacing("templates/password.yaml", "16", "32")},
		"its chart differs from git's in templates/more.yaml":               {now: withFile(inParent, hookOf("more", "a"))},
		"it has version 2.0.0 of the subchart cache, and git gives 2.1.0": {
			now: edits(withoutFiles("Chart.lock"), replacing("charts/cache-2.0.0/Chart.yaml", "2.0.0", "2.1.0")),
		},

		"the chart's file templates/more.yaml" + rendering + "ConfigMap more":                   {then: withFile(inParent, namesTheVersion)},
		"the chart's file config.txt" + rendering + "ConfigMap config":                          {then: withoutFiles("config.txt")},
		"the subchart db" + rendering + "ConfigMap db":                                          {now: replacing("charts/sub/templates/db.yaml", "sha256sum", "sha1sum")},
		"the subchart db" + rendering + "ConfigMap added":                                       {both: withFile(inParent, namesTheVersion), now: withFile(inSubchart, configMapOf("added", "a"))},
		"the subchart db" + rendering + "ConfigMap dropped":                                     {both: withFile(inParent, namesTheVersion), then: withFile(inSubchart, configMapOf("dropped", "a"))},
		"the subchart db" + rendering + "the pre-upgrade hook ConfigMap seed":                   {now: replacing("charts/sub/templates/hook.yaml", "one", "two")},
		"the subchart db" + rendering + "a ConfigMap of apps/web/charts/db/templates/more.yaml": {now: withFile(inSubchart, configMapOf("x{{ randAlpha 8 | lower }}", "a"))},
		"the subchart db" + rendering + "ConfigMap helped": {
			both: withFile(inParent, configMapOf("helped", `{{ include "sub.help" . }}`)), then: helper("a"), now: helper("b"),
		},
		"the subchart loose" + rendering + "ConfigMap loose": {then: edits(
			withFile("charts/loose/Chart.yaml", "{apiVersion: v2, name: loose, version: 1.0.0}"), withFile("charts/loose/templates/a.yaml", configMapOf("loose", "a")),
		), both: replacing("values.yaml", "{db:", "{loose: {global: {shared: {port: 1}}}, db:")},
		"the subchart cache" + rendering + "ConfigMap cache": { // no lock says which version the range gave
			both: withoutFiles("Chart.lock"), now: replacing("charts/cache-2.0.0/templates/cache.yaml", "one", "two"),
		},
	} {
		t.Run(want, func(t *testing.T) {
			then := umbrellaWith(c.both, c.then, func(w *world) { w.nulls = templating.Helm4Nulls })
			reason, _ := umbrellaWith(c.both, c.now).judge(t, then.installed(t, 2))
			if !strings.HasPrefix(reason, want) || strings.Contains(reason, "hunter2") || strings.Contains(reason, "swordfish") {
				t.Errorf("got %q", reason)
			}
		})
	}
}

func TestAChangedKustomizationShowsInTheObjects(t *testing.T) {
	for name, c := range map[string]struct {
		now         edit
		stored, why string
	}{
		"another patch":         {now: kustomized, stored: "name: config\n  labels: {patched: a}", why: "the kustomization must have changed"},
		"a dropped name prefix": {stored: "name: prefix-config", why: "the bundle's namespace or kustomization must have changed"},
	} {
		stored := umbrella().installed(t, 2)
		stored.Manifest = strings.Replace(stored.Manifest, "name: config", c.stored, 1)
		if reason, _ := umbrellaWith(c.now).judge(t, stored); !strings.HasPrefix(reason, c.why) {
			t.Errorf("%s: got %q", name, reason)
		}
	}
}

// Such a revision is the bundle's own after its folder has moved, or a copy that `helm rollback` has made.
func TestARevisionThatNoHashVouchesForIsNotKeptWithAHookThatGitHasDropped(t *testing.T) {
	hooked := umbrellaWith(withFile(inParent, hookOf("wipe", "a")))
	stored := hooked.installed(t, 0)
	stored.Chart.Metadata.Annotations[revisionMark] = "1"
	if reason, _ := hooked.judge(t, stored); reason != "" {
		t.Errorf("the same chart gives %q", reason)
	}
	if reason, _ := umbrella().judge(t, stored); !strings.Contains(reason, "hook ConfigMap wipe") {
		t.Errorf("the chart without the hook gives %q", reason)
	}
}

func TestAnAdoptedRevisionStaysUntilMoreOfItDiffers(t *testing.T) {
	chart := edits(withFile(inParent, namesTheVersion), withFile("templates/new.yaml", configMapOf("new", `x{{ eq .Capabilities.KubeVersion.Minor "40" }}`)))
	stored := umbrellaWith(chart, olderCluster, func(w *world) { w.nulls = templating.Helm4Nulls }).installed(t, 2)
	_, adopted := umbrellaWith(chart).judge(t, stored)
	stored.Chart.Metadata.Annotations[revisionMark] = "1"
	markAdopted(stored, adopted.mismatches)

	if reason, again := umbrellaWith(chart).judge(t, stored); reason != "" || again.Warning() != adopted.Warning() {
		t.Errorf("a second look gives %q, and the warning %q", reason, again.Warning())
	}
	if reason, _ := umbrellaWith(chart, func(w *world) { w.kubeVersion = "v1.40.0" }).judge(t, stored); reason != "a new rendering differs in ConfigMap new" {
		t.Errorf("a change of the cluster gives %q", reason)
	}
}
