package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// newShop is an installation where the GitRepo "shop" has deployed the bundles
// apps/web and apps/db, each a ConfigMap with the value "1", to the Cluster "local".
func newShop(t *testing.T, workerFlags ...string) (*env, *cluster) {
	t.Helper()
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Write(app("db", "1"))
	commit := e.Repo.Commit(app("web", "1"))
	e.Start(workerFlags...)
	e.AwaitReady("shop", commit)
	// A plan made just before a result may queue one more look, which a count of requests must not meet.
	e.awaitNoJobs()
	return e, local
}

// newEmptyShop is a running installation whose GitRepo "shop" will deploy apps/* to a Cluster with controllers.
func newEmptyShop(t *testing.T, workerFlags ...string) (*env, *cluster) {
	t.Helper()
	e, local := newStoppedShop(t)
	e.Start(workerFlags...)
	return e, local
}

func newStoppedShop(t *testing.T) (*env, *cluster) {
	t.Helper()
	e := newEnv(t)
	local := e.AddControlledCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Commit(app("anchor", "1"))
	return e, local
}

// newWatchedShop deploys apps/* of a first commit to a Cluster that is checked
// often. No controller runs there: the tests write the statuses.
func newWatchedShop(t *testing.T, first func(*cluster) files, workerFlags ...string) (*env, *cluster) {
	t.Helper()
	e := newEnv(t)
	return e.watchShop(e.AddCluster("local", nil), first, workerFlags)
}

// newControlledWatchedShop is newWatchedShop on a Cluster with controllers.
func newControlledWatchedShop(t *testing.T, first func(*cluster) files, workerFlags ...string) (*env, *cluster) {
	t.Helper()
	e := newEnv(t)
	return e.watchShop(e.AddControlledCluster("local", nil), first, workerFlags)
}

func (e *env) watchShop(local *cluster, first func(*cluster) files, workerFlags []string) (*env, *cluster) {
	e.t.Helper()
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Commit(first(local))
	e.Start(append([]string{"--drift-interval", "300ms"}, workerFlags...)...)
	return e, local
}

// dropFromGit removes paths in a commit, and waits for it to be deployed.
func (e *env) dropFromGit(paths ...string) {
	e.t.Helper()
	e.Announce(e.Repo.Remove(paths...))
	e.AwaitReady("shop", e.Repo.Head())
}

func (e *env) keptNotes() string {
	e.t.Helper()
	status, err := api[struct{ Kept []string }](e.Receiver, repoPath("shop"))
	must(e.t, err)
	return strings.Join(status.Kept, "\n")
}

// awaitVerdict waits until a bundle of "shop" has a state on this cluster, with a
// message that ends as given. NS stands for the cluster's namespace.
func (c *cluster) awaitVerdict(bundle, state, ending string) deployment {
	c.e.t.Helper()
	ending = strings.ReplaceAll(ending, "NS/", c.Namespace+"/")
	var d deployment
	c.e.Eventually(func() error {
		list, err := api[page[deployment]](c.e.Receiver, repoPath("shop")+"/deployments")
		for _, d = range list.Items {
			if d.Bundle == "shop-apps-"+bundle && d.Cluster == c.Name && d.State == state && strings.HasSuffix(d.Message, ending) {
				return nil
			}
		}
		return fmt.Errorf("want %s to be %s with %q, have %+v (%w)", bundle, state, ending, list.Items, err)
	})
	return d
}

// awaitDrift waits for a drift that ends in this one, and checks that it is the
// only one. So whatever was changed earlier has been seen, and has raised no alarm.
func (c *cluster) awaitDrift(bundle, message string) {
	c.e.t.Helper()
	message = strings.ReplaceAll(message, "NS/", c.Namespace+"/")
	c.e.Eventually(func() error {
		if d := c.awaitVerdict(bundle, "Drifted", ""); d.Message != message {
			return fmt.Errorf("the drift of %s is %q, want %q", bundle, d.Message, message)
		}
		return nil
	})
}
