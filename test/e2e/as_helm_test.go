package e2e

import (
	"strings"
	"testing"
)

func TestKindThatAControllerMakesFromAnotherObjectIsRetried(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]string{"retried": "", "atomic": "atomic: true"} {
		t.Run(name, func(t *testing.T) {
			e, local := newEmptyShop(t)
			commit := e.Push(merged(releaseOfWeb(options), files{"apps/web/templates/rule.yaml": local.widgetYAML("rule", "")}))
			local.AwaitValue("web", "chart-default")
			if options == "" {
				e.AwaitFailed("shop", "rule.yaml", "does not serve the kind Widget")
			}
			local.createByHand(crdYAML(local.widgetGroup(), "Widget", "")) // stands in for the controller
			e.AwaitReady("shop", commit)
			local.awaitLive("Widget", "rule")
			local.wantReleases("web 1 deployed")
		})
	}
}

func TestKindThatAHookMakesIsAppliedInTheSameRun(t *testing.T) {
	e, local := newEmptyShop(t)
	hook := strings.Replace(crdYAML(local.widgetGroup(), "Widget", ""), "metadata: {", "metadata: {annotations: {helm.sh/hook: pre-install}, ", 1)
	e.AwaitReady("shop", e.Push(merged(releaseOfWeb(""), files{"apps/web/templates/all.yaml": hook + local.widgetYAML("rule", "")})))
	local.awaitLive("Widget", "rule")
	local.wantReleases("web 1 deployed")
}

func TestUnknownFieldFailsOnlyPlainYAMLThatHasNotOptedOut(t *testing.T) {
	e, local := newEmptyShop(t)
	misplaced := func(name string) string { return configMap(name, "1") + "labels: {a: b}\n" }
	e.AwaitReady("shop", e.Push(merged(releaseOfWeb(""), files{"apps/web/templates/more.yaml": misplaced("charted")})))
	e.awaitWarning("more.yaml: ConfigMap " + local.Namespace + "/charted: its kind has no field labels")

	e.Push(files{"apps/plain/all.yaml": misplaced("plain")})
	e.AwaitFailed("shop", "apps/plain/all.yaml:2", "its kind has no field labels", "allowUnknownFields")
	e.AwaitReady("shop", e.Push(files{"apps/plain/fleet.yaml": "allowUnknownFields: true"}))
	local.WantValue("plain", "1")
}

func TestChartDropsAFieldThatAPersonHasChanged(t *testing.T) {
	e, local := newEmptyShop(t)
	const file = "apps/web/templates/more.yaml"
	e.AwaitReady("shop", e.Push(merged(releaseOfWeb(""), files{file: configMap("more", "1") + "  debug: 'no'\n"})))
	local.mergePatch("ConfigMap", "more", "kubectl-edit", `{"data":{"debug":"yes","added":"x"}}`)
	e.AwaitReady("shop", e.Push(files{file: configMap("more", "1")}))
	wantSame(t, "the data", local.liveField("ConfigMap", "more", "data"), `{"added":"x","value":"1"}`)
}
