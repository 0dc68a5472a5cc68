package e2e

import "testing"

func TestMissingKustomizationDeletesNothing(t *testing.T) {
	e, local := newUnstartedShop(t)
	overlay := func(dir string) files {
		return files{"apps/web/fleet.yaml": "helm: {releaseName: web}\ntargetCustomizations: [{clusterName: local, kustomize: {dir: " + dir + "}}]\n"}
	}
	commit := e.Repo.Commit(merged(chart("apps/web"), overlay("absent"), files{
		"apps/web/prod/kustomization.yaml": "resources: [extra.yaml]\n", "apps/web/prod/extra.yaml": configMap("extra", "1"),
	}))
	e.Start()
	e.AwaitReady("shop", commit) // as in Fleet, the chart is deployed by itself
	e.AwaitReady("shop", e.Push(overlay("prod")))

	untouched := local.Untouched("extra")
	e.Push(overlay("prodd"))
	e.AwaitFailed("shop", `kustomize.dir "prodd" has no kustomization.yaml`, "/extra would be deleted")
	untouched()
}
