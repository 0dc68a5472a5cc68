package e2e

import (
	"strings"
	"testing"
)

func TestReleaseThatStoresARemovedAPIVersionIsUpgraded(t *testing.T) {
	e, local := newUnstartedShop(t)
	const budget = `apiVersion: {{ .Capabilities.APIVersions.Has "policy/v1" | ternary "policy/v1" "policy/v1beta1" }}
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 0}
`
	commit := e.Repo.Commit(merged(releaseOfWeb(""), files{"apps/web/templates/budget.yaml": budget}))
	local.installWithHelm("web")
	// Stands in for a release that was made before the cluster was upgraded.
	local.storedRevision("web", func(release map[string]any) {
		stored, _ := release["manifest"].(string)
		release["manifest"] = strings.Replace(stored, "policy/v1", "policy/v1beta1", 1)
	})
	e.Start()
	status := e.AwaitStatus("shop", "a result", func(s repoStatus) bool { return s.Commit == commit && s.State != "Pending" })
	wantSame(t, "failed with "+status.Message, status.State == "Failed", false)
	local.wantReleases("web 2 deployed")
}
