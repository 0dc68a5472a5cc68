package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

// These tests follow the steps of docs/renaming.md.

// movable is a plain bundle and a chart with hooks, under dir. options are more keys for their helm blocks.
func movable(dir, options string) files {
	hook := func(event string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s, annotations: {helm.sh/hook: %[1]s}}, data: {value: ran}}\n", event)
	}
	return merged(chart(dir+"/web"), files{
		dir + "/web/fleet.yaml":           "helm: {releaseName: web, " + options + "}",
		dir + "/web/templates/hooks.yaml": hook("pre-upgrade") + hook("pre-delete") + hook("post-install"),
		dir + "/web/templates/login.yaml": configMap("password", "{{ randAlphaNum 20 }}"),
		dir + "/db/fleet.yaml":            "helm: {" + options + "}",
		dir + "/db/db.yaml":               configMap("db", "1"),
		dir + "/db/extra.yaml":            configMap("extra", "1"),
	})
}

// carriesOn returns a check that what movable deployed is as it was, with no new revision and no hook run.
func (c *cluster) carriesOn() func() {
	c.e.t.Helper()
	look := func() map[string]string {
		seen := map[string]string{}
		for _, name := range []string{"web", "password", "db", "extra", "post-install"} {
			seen[name] = string(c.ConfigMap(name).UID) + " " + c.Value(name)
		}
		return seen
	}
	before := look()
	return func() {
		c.e.t.Helper()
		if after := look(); !maps.Equal(before, after) {
			c.e.t.Errorf("%v became %v", before, after)
		}
		c.WantValue("pre-upgrade", absent)
		c.WantValue("pre-delete", absent)
		c.wantHistory("web", "[{1 deployed}]")
	}
}

// wantInCharge checks that a GitRepo upgrades, prunes and uninstalls what movable deployed under dir.
func (c *cluster) wantInCharge(repo, dir string) {
	e := c.e
	e.t.Helper()
	e.Repo.Git("rm", "--quiet", dir+"/db/extra.yaml")
	e.AwaitReady(repo, e.Push(files{dir + "/web/values.yaml": "value: two"}))
	c.WantValue("web", "two")
	c.WantValue("extra", absent)
	c.wantHistory("web", "[{1 superseded} {2 deployed}]")
	e.Announce(e.Repo.Remove(dir + "/web"))
	e.AwaitReady(repo, e.Repo.Head())
	c.WantValue("web", absent)
	c.wantReleases()
}

func newMovableShop(t *testing.T) (e *env, local *cluster, carriesOn func()) {
	e, local = newWatchedShop(t, func(*cluster) files { return merged(movable("apps", ""), app("anchor", "1")) }, "--drift-interval", "5m")
	e.AwaitReady("shop", e.Repo.Head())
	return e, local, local.carriesOn()
}

func TestRenamingAFolderOrABundleRestartsNothing(t *testing.T) {
	e, local, carriesOn := newMovableShop(t)
	e.Announce(e.Repo.Move("apps/web", "apps/site"))
	e.AwaitReady("shop", e.Repo.Head())
	carriesOn()

	e.AwaitReady("shop", e.Push(files{"apps/site/fleet.yaml": "{name: front, helm: {releaseName: web}}", "apps/db/fleet.yaml": "name: back"}))
	carriesOn()
	e.Announce(e.Repo.Move("apps/site", "apps/web"))
	e.AwaitReady("shop", e.Repo.Head())
	carriesOn()
	local.wantInCharge("shop", "apps")
}

func TestMovingABundleToAnotherGitRepoRestartsNothing(t *testing.T) {
	e, local, carriesOn := newMovableShop(t)
	e.Repo.Commit(movable("team", "takeOwnership: true"))
	e.SetGitRepo("team", "paths: [team/*]")
	for _, bundle := range []string{"web", "db"} {
		e.awaitSaid("team", "belongs to bundle shop-apps-"+bundle)
	}
	e.dropFromGit("apps/web", "apps/db")
	e.AwaitReady("team", e.Repo.Head())
	carriesOn()
	local.wantInCharge("team", "team")
}

func TestRenamingAGitRepoRestartsNothing(t *testing.T) {
	e, local, carriesOn := newMovableShop(t)
	e.AwaitReady("shop", e.Push(merged(movable("apps", "takeOwnership: true"), files{"apps/left/left.yaml": configMap("left", "1")})))
	carriesOn()
	e.RemoveConfig("gitrepo-shop.yaml")
	e.awaitOrphans("shop-apps-anchor on local", "shop-apps-db on local", "shop-apps-left on local", "shop-apps-web on local")
	e.SetGitRepo("store", "paths: [apps/web, apps/db]")
	e.AwaitReady("store", e.Repo.Head())
	e.awaitNoJobs()

	listed, _ := e.answering("no\n", "remove", "shop")
	wantText(t, listed, "ConfigMap "+local.Namespace+"/left")
	for _, adopted := range []string{"/web", "/db", "/password"} {
		if strings.Contains(listed, local.Namespace+adopted) {
			t.Errorf("%s would not be deleted, and is listed: %s", adopted, listed)
		}
	}
	if output, err := e.answering("", "remove", "shop", "--yes"); err != nil {
		t.Fatal(err, output)
	}
	e.awaitOrphans()
	local.WantValue("left", absent)
	carriesOn()
	e.InForce(func() { e.SetGitRepo("store", "paths: [apps/*]") })
	local.wantInCharge("store", "apps")
}

func TestRenamingAClusterRestartsNothing(t *testing.T) {
	e, local, carriesOn := newMovableShop(t)
	e.AwaitReady("shop", e.Push(files{"apps/ns/ns.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: " + local.Namespace + "-own}}"}))
	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]", everyCluster) })
	e.WriteConfig("cluster-local.yaml", e.Object("Cluster", "prod", nil, map[string]any{"kubeConfigSecret": "kubeconfig-local"}))
	for _, bundle := range []string{"web", "db", "anchor"} {
		e.awaitDeployment("shop", "shop-apps-"+bundle+" on prod", "Ready")
	}
	e.awaitOrphans()
	e.AwaitReady("shop", e.Repo.Head())
	carriesOn()
	// Under the former name's mark, a Cluster that came back with that name could uninstall the release.
	wantText(t, local.helmCLI("get", "metadata", "web", "--output", "json"), "/shop/prod/shop-apps-web")
	local.wantInCharge("shop", "apps")
}

func TestClaimOnAnotherTenantsObjectDoesNotNameThatTenant(t *testing.T) {
	e, local := newShop(t)
	theirs := e.Git.Repo(t, "theirs/shop")
	theirs.Commit(app("web", "rival"))
	e.WriteConfig("team-b.yaml", fmt.Sprintf(`
{apiVersion: pushboat.dev/v1alpha1, kind: GitRepo, metadata: {name: rival, namespace: team-b}, spec: {repo: %q, targets: [{clusterSelector: {}}]}}
---
{apiVersion: pushboat.dev/v1alpha1, kind: Cluster, metadata: {name: shared, namespace: team-b}, spec: {kubeConfigSecret: access}}
---
{apiVersion: v1, kind: Secret, metadata: {name: access, namespace: team-b}, stringData: {value: %q}}`, theirs.URL, local.Proxy.Kubeconfig(local.Namespace)))
	var s repoStatus
	e.Eventually(func() (err error) {
		if s, err = api[repoStatus](e.Receiver, "/repos/team-b/rival"); err == nil && !strings.Contains(s.Message, "belongs to") {
			err = fmt.Errorf("team-b has %+v", s)
		}
		return err
	})
	if !strings.HasSuffix(s.Message, "ConfigMap "+local.Namespace+"/web belongs to another GitRepo") {
		t.Errorf("the message is %q", s.Message)
	}
}

func TestRenamingAGitRepoAndAClusterInKubernetesRestartsNothing(t *testing.T) {
	h := newHome(t)
	commit := h.Repo.Commit(merged(movable("apps", "takeOwnership: true"), app("anchor", "1")))
	h.apply(h.GitRepo("shop", "paths: [apps/*]", everyCluster))
	h.AwaitReady("shop", commit)
	h.awaitOutput("gitrepo shop -o jsonpath={.metadata.finalizers}", "pushboat.dev")
	carriesOn := h.local.carriesOn()

	h.apply(h.GitRepo("store", "paths: [apps/*]", everyCluster))
	for _, bundle := range []string{"web", "db", "anchor"} {
		h.awaitSaid("store", "belongs to bundle shop-apps-"+bundle)
	}
	h.kubectl("", "delete", "gitrepo", "shop", "--timeout="+patience.String())
	h.AwaitReady("store", commit)
	carriesOn()

	h.kubectl("", "create", "secret", "generic", "access", "--from-file=value="+h.kubeconfig)
	h.apply(h.Object("Cluster", "prod", nil, map[string]any{"kubeConfigSecret": "access"}))
	h.kubectl("", "delete", "clusters.pushboat.dev", "local")
	for _, bundle := range []string{"web", "db", "anchor"} {
		h.awaitDeployment("store", "store-apps-"+bundle+" on prod", "Ready")
	}
	h.awaitOrphans()
	carriesOn()
	h.local.wantInCharge("store", "apps")
}
