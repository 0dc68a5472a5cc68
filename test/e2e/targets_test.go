package e2e

import "testing"

func TestTargetsByNameSelectorAndGroup(t *testing.T) {
	e := newEnv(t)
	clusters := []*cluster{
		e.AddCluster("eu-prod", labels{"env": "prod", "region": "eu"}),
		e.AddCluster("us-prod", labels{"env": "prod", "region": "us"}),
		e.AddCluster("eu-dev", labels{"env": "dev", "region": "eu"}),
	}
	e.SetClusterGroup("europe", labels{"region": "eu"})
	cases := map[string]struct {
		targets string
		values  [3]string
	}{
		"name":     {"[{clusterName: us-prod}]", [3]string{absent, "1", absent}},
		"selector": {"[{clusterSelector: {matchLabels: {env: prod}}}]", [3]string{"1", "1", absent}},
		"group":    {"[{clusterGroup: europe}]", [3]string{"1", absent, "1"}},
		"both":     {"[{clusterGroup: europe, clusterSelector: {matchLabels: {env: prod}}}]", [3]string{"1", absent, absent}},
		"either":   {"[{clusterName: us-prod}, {clusterName: eu-dev}]", [3]string{absent, "1", "1"}},
	}
	for name, c := range cases {
		e.Repo.Write(app(name, "1"))
		e.SetGitRepo(name, "paths: [apps/"+name+"]", "targets: "+c.targets)
	}
	commit := e.Repo.Commit(nil)
	e.Start()
	for name, c := range cases {
		e.AwaitReady(name, commit)
		for i, value := range c.values {
			clusters[i].WantValue(name, value)
		}
	}
}

func TestNewAndRelabelledClustersFollowWithoutACommit(t *testing.T) {
	e := newEnv(t)
	prod, dev := labels{"env": "prod"}, labels{"env": "dev"}
	first, promoted := e.AddCluster("first", prod), e.AddCluster("promoted", dev)
	e.SetGitRepo("shop", "targets: [{clusterSelector: {matchLabels: {env: prod}}}]")
	commit := e.Repo.Commit(app("web", "1"))
	e.Start()
	e.AwaitReady("shop", commit)
	promoted.WantValue("web", absent)
	untouched := first.Untouched("web")

	added := e.AddCluster("added", prod)
	promoted.SetLabels(prod)
	added.AwaitValue("web", "1")
	promoted.AwaitValue("web", "1")

	promoted.SetLabels(dev)
	promoted.AwaitValue("web", absent)
	e.AwaitStatus("shop", "Ready on two clusters", func(s repoStatus) bool { return s.State == "Ready" && s.Deployments.Desired == 2 })
	untouched()
}

func TestSelectorThatMatchesNothingDeletesNothing(t *testing.T) {
	e, local := newShop(t)
	untouched := local.Untouched("web", "db")
	e.SetGitRepo("shop", "paths: [apps/*]", "targets: [{clusterSelector: {matchLabels: {env: typo}}}]")
	e.StaysFailed("shop", "match")
	untouched()
}
