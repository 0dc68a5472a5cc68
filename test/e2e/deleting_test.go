package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// awaitOrphans waits until the API lists exactly these, as "BUNDLE on CLUSTER", and knows their objects if it can.
func (e *env) awaitOrphans(want ...string) {
	e.t.Helper()
	e.Eventually(func() error {
		list, err := api[page[struct {
			Bundle, Cluster     string
			Unread, ClusterGone bool
		}]](e.Receiver, "/orphans")
		var got []string
		for _, o := range list.Items {
			if got = append(got, o.Bundle+" on "+o.Cluster); o.Unread && !o.ClusterGone {
				return fmt.Errorf("%+v has not been read", o)
			}
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("the orphans are %q, want %q", got, want)
		}
		return err
	})
}

func (c *cluster) wantNoDeletes() {
	c.e.t.Helper()
	for _, r := range c.Proxy.Writes() {
		if r.Method == http.MethodDelete && !strings.Contains(r.Path, "/configmaps/pushboat-") {
			c.e.t.Errorf("cluster %s was asked to %s", c.Name, r)
		}
	}
}

func TestConfigurationThatIsBrieflyEmptyOrUnreadableDeletesNothing(t *testing.T) {
	long := strings.Repeat("very-long-", 7)
	e, local := newWatchedShop(t, func(*cluster) files {
		return files{"apps/" + long + "one/map.yaml": configMap("one", "1"), "apps/" + long + "two/map.yaml": configMap("two", "1")}
	})
	e.AwaitReady("shop", e.Repo.Head())
	var shortened []string
	for name, d := range e.Deployments("shop") {
		if shortened = append(shortened, name); strings.Contains(d.Bundle, long) {
			t.Fatalf("the name %s was not shortened", d.Bundle)
		}
	}
	slices.Sort(shortened)
	untouched := local.Untouched("one", "two")
	local.Proxy.Reset()
	aside := filepath.Join(t.TempDir(), "aside")

	must(t, os.Rename(e.ConfigDir, aside))
	e.AwaitLog(e.Worker, "last good version stays")
	local.nextChecks(2)
	e.AwaitReady("shop", e.Repo.Head())

	must(t, os.Mkdir(e.ConfigDir, 0o700))
	e.awaitOrphans(shortened...)
	must(t, os.Remove(e.ConfigDir))
	must(t, os.Rename(aside, e.ConfigDir))
	e.awaitOrphans()
	e.AwaitReady("shop", e.Repo.Head())

	e.loseRedis()
	e.AwaitReady("shop", e.Repo.Head())
	local.nextChecks(3)
	wantSame(t, "deployments", len(e.Deployments("shop")), 2)
	local.WantNoWrites()
	untouched()
}

func TestHalfWrittenConfigurationThatStillParsesDeletesNothing(t *testing.T) {
	e := newEnv(t)
	prod := labels{"env": "prod"}
	eu, us := e.AddCluster("eu", prod), e.AddCluster("us", prod)
	const targets = "targets: [{clusterSelector: {matchLabels: {env: prod}}}]"
	e.SetGitRepo("shop", "paths: [apps/web, apps/db]", targets)
	e.Repo.Write(merged(app("web", "1"), app("db", "1"), files{
		"apps/web/overlays/prod/extra.yaml": configMap("extra", "1"),
		"apps/web/fleet.yaml":               "targetCustomizations: [{clusterSelector: {matchLabels: {tier: gold}}, yaml: {overlays: [prod]}}]",
	}))
	gold := labels{"env": "prod", "tier": "gold"}
	eu.SetLabels(gold)
	commit := e.Repo.Commit(nil)
	e.Start("--removal-delay", "1h")
	e.AwaitReady("shop", commit)
	untouched := eu.Untouched("web", "db")

	e.SetGitRepo("shop", "paths: [apps/web]", targets)
	eu.awaitVerdict("db", "Pending", "unless it is wanted again by then")
	e.SetGitRepo("shop", "paths: [apps/web, apps/db]", targets)
	eu.awaitVerdict("db", "Ready", "")

	eu.SetLabels(prod)
	eu.awaitVerdict("web", "Pending", "pruning")
	eu.SetLabels(nil)
	eu.awaitVerdict("web", "Pending", "unless it is wanted again by then")
	eu.SetLabels(gold)
	eu.awaitVerdict("web", "Ready", "")

	e.SetGitRepo("shop", "paths: [apps/web, apps/db]")
	e.AwaitFailed("shop", "no cluster matches")
	e.SetGitRepo("shop", "paths: [apps/web, apps/db]", targets)
	e.AwaitReady("shop", commit)
	untouched()
	eu.wantNoDeletes()
	us.wantNoDeletes()
}

func TestMassRemovalWaitsForApprovalAndAMassMoveDoesNot(t *testing.T) {
	all, names := oldApps(6)
	e, local := newWatchedShop(t, func(c *cluster) files {
		all["apps/old/a0/shared.yaml"] = "{apiVersion: v1, kind: Namespace, metadata: {name: " + c.Namespace + "}}\n" + crdYAML(c.widgetGroup(), "Widget", "any")
		return merged(all, app("web", "1"))
	}, "--drift-interval", "5m")
	e.AwaitReady("shop", e.Repo.Head())
	uid := local.ConfigMap("a0").UID
	e.Announce(e.Repo.Move("apps/old", "apps/new"))
	e.AwaitReady("shop", e.Repo.Head())
	wantSame(t, "the UID after the move", local.ConfigMap("a0").UID, uid)

	awaitHold := func() {
		t.Helper()
		for _, name := range names {
			local.awaitVerdict("new-"+name, "Waiting", "6 of 7 deployments would be uninstalled: run `pushboat approve default/shop` if that is meant")
		}
		e.AwaitState("shop", "Waiting", e.Repo.Head())
	}
	e.Announce(e.Repo.Remove("apps/new"))
	awaitHold()
	e.Repo.Git("revert", "--no-edit", "HEAD")
	e.Repo.Push()
	e.Announce(e.Repo.Head())
	e.AwaitReady("shop", e.Repo.Head())
	if output, err := e.answering("", "approve", "shop"); err == nil {
		t.Errorf("a withdrawn removal was approved: %s", output)
	}

	e.Announce(e.Repo.Remove("apps/new"))
	awaitHold()
	untouched := local.Untouched(names...)
	e.loseRedis()
	awaitHold()
	untouched()
	local.wantNoDeletes()

	output, err := e.answering("", "approve", "shop")
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	e.AwaitReady("shop", e.Repo.Head())
	for _, name := range names {
		local.WantValue(name, absent)
	}
	local.WantValue("web", "1")
}

func TestMassRemovalThresholdIsConfigurable(t *testing.T) {
	e, local := newShop(t, "--mass-removal-count", "0", "--mass-removal-percent", "49")
	e.Announce(e.Repo.Remove("apps/db"))
	wantText(t, e.AwaitState("shop", "Waiting", e.Repo.Head()).Message, "1 of 2", "pushboat approve")
	local.WantValue("db", "1")
}

func TestOrphansAreListedAndRemovedOnlyOnceConfirmed(t *testing.T) {
	e := newEnv(t)
	eu, us := e.AddCluster("eu", nil), e.AddCluster("us", nil)
	e.SetGitRepo("shop", "paths: [apps/*]", "targets: [{clusterSelector: {}}]")
	commit := e.Repo.Commit(merged(app("web", "1"), chart("apps/chart")))
	e.Start()
	e.AwaitReady("shop", commit)
	run := func(succeeds bool, input string, args ...string) string {
		t.Helper()
		output, err := e.answering(input, args...)
		if (err == nil) != succeeds {
			t.Fatalf("%v ended with %v: %s", args, err, output)
		}
		return output
	}
	wantText(t, run(false, "", "remove", "shop", "--yes"), "still wanted")

	e.RemoveConfig("cluster-us.yaml")
	e.awaitOrphans("shop-apps-chart on us", "shop-apps-web on us")
	wantText(t, run(true, "", "orphans"), "shop-apps-web", "Cluster is no longer configured")
	wantText(t, run(false, "", "remove", "shop", "--cluster", "eu", "--yes"), "still wanted")
	us.SetLabels(nil)
	e.awaitOrphans()

	e.RemoveConfig("gitrepo-shop.yaml")
	all := []string{"shop-apps-chart on eu", "shop-apps-chart on us", "shop-apps-web on eu", "shop-apps-web on us"}
	e.awaitOrphans(all...)
	e.loseRedis()
	e.awaitOrphans(all...)
	wantText(t, run(true, "", "orphans"), "shop-apps-chart", "GitRepo is no longer configured")
	for _, input := range []string{"", "no\n"} {
		wantText(t, run(false, input, "remove", "shop"), "ConfigMap "+eu.Namespace+"/web", "ConfigMap "+us.Namespace+"/shop-apps-chart", "nothing was removed")
	}

	run(true, "yes\n", "remove", "shop", "--cluster", "eu", "--bundle", "shop-apps-web")
	e.awaitOrphans("shop-apps-chart on eu", "shop-apps-chart on us", "shop-apps-web on us")
	eu.AwaitValue("web", absent)
	eu.WantValue("shop-apps-chart", "chart-default")
	us.wantNoDeletes()

	run(true, "", "remove", "shop", "--yes")
	e.awaitOrphans()
	for _, c := range []*cluster{eu, us} {
		c.AwaitValue("web", absent)
		c.AwaitValue("shop-apps-chart", absent)
		e.Eventually(func() error {
			if releases := c.HelmReleases(); len(releases) > 0 {
				return fmt.Errorf("cluster %s still has %v", c.Name, releases)
			}
			return nil
		})
	}
}

func TestMarkedObjectThatNoRecordListsIsReportedAndLeftAlone(t *testing.T) {
	e, local := newShop(t, "--drift-interval", "300ms")
	late := local.ConfigMap("db")
	commit := e.Repo.Remove("apps/db")
	e.Announce(commit)
	e.AwaitReady("shop", commit)

	late.ResourceVersion, late.UID = "", ""
	_, err := local.Server.Client.CoreV1().ConfigMaps(local.Namespace).Create(t.Context(), late, metav1.CreateOptions{})
	must(t, err)
	e.Eventually(func() error {
		s, err := api[struct{ Warnings []string }](e.Receiver, repoPath("shop"))
		if err == nil && (len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], "ConfigMap "+local.Namespace+"/db")) {
			err = fmt.Errorf("warnings: %q", s.Warnings)
		}
		return err
	})
	local.WantValue("db", "1")
}
