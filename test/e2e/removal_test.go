package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

const clearFinalizers = `{"metadata":{"finalizers":null}}`

// widget is a custom resource whose finalizer only the test clears.
func (c *cluster) widget(name string) string {
	return c.widgetYAML(name, "finalizers: [example.com/clean-up]")
}

// awaitSaid waits until a GitRepo is not Ready, and one of its deployments has a message with every part.
func (e *env) awaitSaid(repo string, parts ...string) {
	e.t.Helper()
	e.Eventually(func() error {
		all, err := api[page[deployment]](e.Receiver, repoPath(repo)+"/deployments")
		for _, d := range all.Items {
			lacks := func(part string) bool { return !strings.Contains(d.Message, part) }
			if !slices.ContainsFunc(parts, lacks) && d.State != "Ready" && e.Status(repo).State != "Ready" {
				return nil
			}
		}
		return fmt.Errorf("no deployment of %s says %q: %+v (%w)", repo, parts, all.Items, err)
	})
}

func TestRemovalGoesInWavesAndNamesWhatItWaitsFor(t *testing.T) {
	// With one slot, a removal that held it would keep the last push out.
	e, local := newWatchedShop(t, func(c *cluster) files {
		return merged(app("web", "1"), app("operator", "1"), app("stays", "1"), releaseOfWeb(""), files{
			"apps/operator/crd.yaml":    crdYAML(c.widgetGroup(), "Widget", "any"),
			"apps/operator/widget.yaml": c.widget("own"),
			"apps/stays/fleet.yaml":     "{}",
			"apps/stays/settings.yaml":  configMap("settings", "1"),
			"apps/web/templates/w.yaml": c.widget("of-a-chart"),
			"apps/stays/widget.yaml":    c.widget("dropped"),
		})
	}, "--concurrency", "1")
	e.AwaitReady("shop", e.Repo.Head())

	e.Announce(e.Repo.Remove("apps/operator", "apps/web", "apps/stays/widget.yaml", "apps/stays/settings.yaml"))
	waits := map[string]string{"own": "operator", "dropped": "settings", "of-a-chart": "web"}
	for widget := range waits {
		e.awaitSaid("shop", "Widget "+local.Namespace+"/"+widget, "example.com/clean-up")
	}
	e.Push(app("stays", "2"))
	local.AwaitValue("stays", "2")
	e.loseRedis()
	local.wantReleases("web 1 deployed")
	for widget, needed := range waits {
		e.awaitSaid("shop", "Widget "+local.Namespace+"/"+widget, "example.com/clean-up")
		local.ConfigMap(needed)
		local.mergePatch("Widget", widget, "operator", clearFinalizers)
		local.AwaitValue(needed, absent)
	}
	e.AwaitReady("shop", e.Repo.Head())
	local.wantReleases()
}

func TestDependantsAreRemovedBeforeWhatTheyDependOn(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.SetGitRepo("team", "paths: [team/*]")
	first := e.Repo.Commit(merged(app("anchor", "1"), app("operator", "1"), files{
		"apps/operator/crd.yaml": crdYAML(local.widgetGroup(), "Widget", "any"), "apps/operator/fleet.yaml": "labels: {role: operator}",
		"apps/db/widget.yaml": local.widget("sibling"), "apps/db/fleet.yaml": "dependsOn: [{name: shop-apps-operator}]",
		"team/anchor/map.yaml": configMap("team", "1"),
		"team/db/widget.yaml":  local.widget("peer"), "team/db/fleet.yaml": "dependsOn: [{selector: {matchLabels: {role: operator}}}]",
	}))
	e.Start()
	e.AwaitReady("shop", first)
	e.AwaitReady("team", first)

	last := e.Repo.Remove("apps/operator", "apps/db", "team/db")
	e.Announce(last)
	e.awaitSaid("shop", "Widget "+local.Namespace+"/sibling")
	e.awaitSaid("shop", "shop-apps-db", "depends on it")
	e.loseRedis()
	e.awaitSaid("shop", "shop-apps-db", "depends on it")
	local.mergePatch("Widget", "sibling", "operator", clearFinalizers)
	e.awaitSaid("shop", "team-team-db", "depends on it")
	local.WantValue("operator", "1")
	local.mergePatch("Widget", "peer", "operator", clearFinalizers)
	e.AwaitReady("shop", last)
	e.AwaitReady("team", last)
	local.WantValue("operator", absent)
}

func TestPauseHoldsRemovalsButNotPushboatRemove(t *testing.T) {
	e, local := newShop(t)
	untouched := local.Untouched("web", "db")
	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]", "paused: true") })
	e.Announce(e.Repo.Remove("apps/web"))
	local.awaitVerdict("web", "Paused", "its removal is held, as the GitRepo is paused")
	e.Repo.Git("revert", "--no-edit", "HEAD")
	e.AwaitReady("shop", e.Push(nil))

	e.InForce(func() {
		e.WriteConfig("cluster-local.yaml", e.Object("Cluster", "local", nil, map[string]any{"kubeConfigSecret": "kubeconfig-local", "paused": true}))
	})
	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]") })
	e.Repo.Git("rm", "--quiet", "-r", "apps/web")
	e.Push(merged(app("anchor", "1"), files{"apps/db/fleet.yaml": "targetCustomizations: [{clusterName: local, doNotDeploy: true}]"}))
	local.awaitVerdict("web", "Paused", "its removal is held, as the Cluster is paused")
	local.awaitVerdict("db", "Paused", "its removal is held, as the Cluster is paused")
	untouched()

	e.Eventually(func() error {
		if output, err := e.answering("", "remove", "shop", "--bundle", "shop-apps-web", "--yes"); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
	local.AwaitValue("web", absent)
	local.WantValue("db", "1")
	local.SetLabels(nil)
	e.AwaitReady("shop", e.Repo.Head())
	local.WantValue("db", absent)
}

func TestNamespaceStaysIfOneOfItsKindsMayNotBeListed(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	own := local.Namespace + "-own"
	e.SetGitRepo("shop", "paths: [apps/*]")
	bundle := files{"apps/ns/fleet.yaml": "deleteNamespace: true", "apps/ns/ns.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: " + own + "}}"}
	e.Repo.Commit(app("anchor", "1"))
	e.Start()
	for _, refusal := range []int{http.StatusForbidden, http.StatusTooManyRequests} {
		e.AwaitReady("shop", e.Push(bundle))
		local.Proxy.Intercept(testenv.When(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, own+"/secrets") }, testenv.Refuse(refusal)))
		e.dropFromGit("apps/ns")
		if local.liveObject("Namespace", own) == nil {
			t.Fatal("the Namespace was deleted")
		}
	}
	wantText(t, e.keptNotes(), "Namespace "+own+" was kept", "Secret", "cannot be listed")
}

func TestVolumeOfAKeptClaimIsKeptToo(t *testing.T) {
	e, local := newEmptyShop(t)
	volume := fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {
  capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}, claimRef: {namespace: %[1]s, name: data}}}
`, local.Namespace)
	e.AwaitReady("shop", e.Push(files{"apps/disk/o.yaml": volume + claimYAML}))
	e.dropFromGit("apps/disk")
	local.wantNoDeletes()
	wantText(t, e.keptNotes(), "PersistentVolume "+local.Namespace+" was kept: PersistentVolumeClaim "+local.Namespace+"/data needs it")
}

func TestDependantThatCannotReadGitDoesNotHoldUpPruning(t *testing.T) {
	e, local := newShop(t)
	e.WriteConfig("login.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: default}, stringData: {username: a, password: b}}")
	e.AwaitReady("shop", e.Push(files{
		"apps/db/extra.yaml": configMap("extra", "1"), "team/a/map.yaml": configMap("team", "1"), "team/a/fleet.yaml": "dependsOn: [{name: shop-apps-db}]",
	}))
	e.SetGitRepo("team", "paths: [team/*]", "clientSecretName: login")
	e.AwaitReady("team", e.Repo.Head())
	e.RemoveConfig("login.yaml")
	e.Eventually(func() error {
		if _, err := e.answering("", "sync", "team"); err != nil || e.Status("team").State != "Failed" {
			return fmt.Errorf("team is %+v (%w)", e.Status("team"), err)
		}
		return nil
	})
	e.dropFromGit("apps/db/extra.yaml")
	local.WantValue("extra", absent)
}
