package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// startHelm runs the real helm program in the background. The result waits for it to succeed.
func (c *cluster) startHelm(args ...string) (wait func()) {
	t := c.e.t
	t.Helper()
	cmd := c.helmCommand(args...)
	cmd.Stderr = t.Output()
	must(t, cmd.Start())
	return func() {
		t.Helper()
		must(t, cmd.Wait())
	}
}

// upgradeWebByHand begins a `helm upgrade` that edits the ConfigMap web. It lasts until finish is called.
func (c *cluster) upgradeWebByHand() (finish func()) {
	t := c.e.t
	t.Helper()
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "templates"), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("{apiVersion: v2, name: web, version: 2.0.0}"), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "templates", "all.yaml"), []byte(configMap("web", "by-hand")+jobYAML("slow", "job:1", "helm.sh/hook: post-upgrade")), 0o644))
	wait := c.startHelm("upgrade", "web", dir)
	c.AwaitValue("web", "by-hand")
	return func() {
		t.Helper()
		c.awaitLive("Job", "slow")
		c.reportStatus("Job", "slow", `{"startTime":"2026-01-01T00:00:00Z","completionTime":"2026-01-01T00:00:01Z","succeeded":1,
			"conditions":[{"type":"SuccessCriteriaMet","status":"True"},{"type":"Complete","status":"True"}]}`)
		wait()
	}
}

func TestHelmThatSomeoneRunsIsLeftToFinish(t *testing.T) {
	e, local := newQuietShop(t, func(*cluster) files { return releaseOfWeb("values: {value: git}") })
	e.AwaitReady("shop", e.Repo.Head())
	local.await("configmaps")

	finish := local.upgradeWebByHand()
	local.awaitVerdict("web", "Waiting", "is in the middle of a `helm upgrade` that someone else runs")
	finish()
	wantText(t, local.awaitVerdict("web", "Drifted", "").Message, "upgraded by hand from revision 1 to revision 2")
	local.WantValue("web", "by-hand")
	local.wantHistory("web", "[{1 superseded} {2 deployed}]")
}

func TestDriftIsCorrectedOnceHelmHasFinished(t *testing.T) {
	e, local := newQuietShop(t, func(*cluster) files {
		f := releaseOfWeb("values: {value: git}")
		f["apps/web/fleet.yaml"] += "correctDrift: {enabled: true}\n"
		return f
	})
	e.AwaitReady("shop", e.Repo.Head())
	local.await("configmaps")

	local.mergePatch("ConfigMap", "web", "person", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	wait := local.startHelm("uninstall", "web", "--wait")
	local.awaitVerdict("web", "Waiting", "is in the middle of a `helm uninstall` that someone else runs")
	local.wantReleases("web 1 uninstalling")
	local.mergePatch("ConfigMap", "web", "person", `{"metadata":{"finalizers":null}}`)
	wait()
	local.awaitVerdict("web", "Ready", "")
	local.WantValue("web", "git")
	local.wantHistory("web", "[{1 deployed}]")
}
