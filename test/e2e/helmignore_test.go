package e2e

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestHelmignoreDeletesNothingUntilGitChanges(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	web := merged(chart("apps/web"), files{"apps/web/templates/old.yaml": configMap("old", "1")})
	dir, asFleetLoadsIt := t.TempDir(), fstest.MapFS{}
	for name, text := range web {
		asFleetLoadsIt[name] = &fstest.MapFile{Data: []byte(text)}
	}
	must(t, os.CopyFS(dir, asFleetLoadsIt))
	commit := e.Repo.Commit(merged(web, files{"apps/web/.helmignore": "old.yaml"}))
	local.installAsFleet(fleetInstall{history: true}, dir+"/apps/web", configMap(fleetBundle, "chart-default")+configMap("old", "1"))
	e.Start()
	e.AwaitReady("shop", commit)
	local.wantHistory(fleetBundle, "[{1 deployed}]")
	local.WantValue("old", "1")
	wantText(t, e.warningsOfShop(), "made without the chart's .helmignore")

	e.AwaitReady("shop", e.Push(files{"apps/web/values.yaml": "value: new"}))
	local.WantValue("old", absent)

	e.AwaitReady("shop", e.Push(files{"apps/web/.helmignore": ""}))
	local.WantValue("old", "1")
	e.AwaitReady("shop", e.Push(files{"apps/web/.helmignore": "old.*"}))
	local.WantValue("old", absent)
}

func TestAChartThatMakesAnObjectTwiceDeploysTheLastCopy(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	hook := func(value string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}, data: {value: " + value + "}}\n"
	}
	commit := e.Repo.Commit(merged(releaseOfWeb(""), files{"apps/web/templates/twice.yaml": hook("a") + hook("b") + configMap("web", "last")}))
	e.Start()
	e.AwaitReady("shop", commit)
	wantText(t, e.warningsOfShop(), "is made twice")
	local.WantValue("web", "last")
	local.WantValue("hook", "b")

	e.AwaitReady("shop", e.Push(files{"apps/web/templates/twice.yaml": hook("d") + hook("c")}))
	local.WantValue("web", "chart-default")
	local.WantValue("hook", "c")
}

func TestHelmignoreLeavesAnEarlierVersionsRevisionThoughItNowRendersDifferently(t *testing.T) {
	e, local := newEmptyShop(t)
	seesOther := configMap("sees", `{{ not (empty (lookup "v1" "ConfigMap" .Release.Namespace "other")) }}`)
	e.AwaitReady("shop", e.Push(merged(chart("apps/web"), files{
		"apps/web/templates/old.yaml": configMap("old", "1"), "apps/web/templates/sees.yaml": strings.ReplaceAll(seesOther, `\"`, `"`),
	})))
	// A version that did not read .helmignore left this revision, whether git had the file or not.
	local.storedRevision(fleetBundle, func(fields map[string]any) {
		unstructured.RemoveNestedField(fields, "chart", "metadata", "annotations", "pushboat.dev/helmignore")
	})
	local.createByHand(configMap("other", "1"))
	untouched := local.Untouched("old", "sees")

	e.AwaitReady("shop", e.Push(files{"apps/web/.helmignore": "old.yaml"}))
	local.wantHistory(fleetBundle, "[{1 deployed}]")
	untouched()

	e.AwaitReady("shop", e.Push(files{"apps/web/values.yaml": "value: new"}))
	local.WantValue("old", absent)
	local.WantValue("sees", "true")
}
