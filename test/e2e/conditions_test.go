package e2e

import (
	"strings"
	"testing"
)

func TestFleetYAMLNamesTheConditionsOfAKind(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	group := local.widgetGroup()
	crd := strings.Replace(crdYAML(group, "Widget", "widgets"), "type: object,", "type: object, x-kubernetes-preserve-unknown-fields: true,", 1)
	commit := e.Repo.Commit(files{
		"apps/web/all.yaml":   crd + "---\n{apiVersion: " + group + "/v1, kind: Widget, metadata: {name: w}}\n",
		"apps/web/fleet.yaml": "readiness: [{group: " + group + ", kind: Widget, ready: [{type: Spun}], failed: [{type: Intact, status: false}]}]",
	})
	e.Start("--drift-interval", "1s")
	wantText(t, e.awaitDeployment("shop", "shop-apps-web on local", "Progressing").Message, "Spun")

	report := func(conditions string) {
		local.mergePatch("Widget", "w", "controller", `{"status": {"conditions": [`+conditions+`]}}`)
	}
	report(`{"type": "Spun", "status": "True"}, {"type": "Synced", "status": "False"}`)
	e.AwaitReady("shop", commit)
	report(`{"type": "Spun", "status": "True"}, {"type": "Intact", "status": "False", "message": "it cracked"}`)
	e.AwaitFailed("shop", "it cracked")

	e.Push(files{"apps/web/fleet.yaml": "readiness:\n- {kind: Widget, ready: [{type: Spun, status: yes please}]}"})
	e.AwaitFailed("shop", "fleet.yaml:2", "readiness[0].ready[0].status")
}
