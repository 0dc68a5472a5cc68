package main

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// gitRepo is a GitRepo, with the repository behind it.
type gitRepo struct {
	*installation
	name string
	repo *testenv.Repo
}

// addGitRepo pushes files, and has them deployed to a group of Clusters. Polling
// is rare, so that no poll can start on a push ahead of its webhook.
func (in *installation) addGitRepo(name, group string, files map[string]string) *gitRepo {
	g := &gitRepo{in, name, in.git.Repo(in.t, in.newName("team/"+name))}
	g.repo.Commit(files)
	in.configure(gitRepoYAML(name, g.repo.URL, "pollingInterval: 1h, "+targeting(group)))
	return g
}

// targeting is the part of a GitRepo's spec that sends its bundles to a group of Clusters.
func targeting(group string) string {
	return "paths: [apps/*], targets: [{clusterSelector: {matchLabels: {group: " + group + "}}}]"
}

// shopName is the GitRepo that a case is about, and the group of its Clusters.
const shopName = "shop"

// newShop returns once a new installation has deployed files to one new Cluster.
func (s *stage) newShop(files map[string]string, bundles int) (*gitRepo, place) {
	in, p := s.newInstallation(), s.newPlace(s.apis[0])
	in.configure(clusterYAML(p, shopName))
	return in.openShop(files, bundles), p
}

// openShop returns once files are on the shop's Clusters.
func (in *installation) openShop(files map[string]string, deployments int, workerFlags ...string) *gitRepo {
	g := in.addGitRepo(shopName, shopName, files)
	g.start(deployments, workerFlags...)
	return g
}

// start starts a receiver and the workers, and waits until the GitRepo is deployed.
func (g *gitRepo) start(deployments int, workerFlags ...string) {
	g.startReceiver()
	g.startWorkers(workerFlags...)
	g.awaitReady(g.repo.Head(), deployments)
	g.settle()
}

// announce sends a signed webhook, and returns the time just before.
func (g *gitRepo) announce(commit string) time.Time {
	header, body := pushEvent(g.repo.URL, commit)
	start := time.Now()
	data, err := send(g.ctx, http.DefaultClient, http.MethodPost, "http://"+g.receiver.listen+"/webhook", header, body)
	g.must(err)
	var reply struct{ Result string }
	if g.must(json.Unmarshal(data, &reply)); reply.Result != "queued" {
		g.t.Fatalf("the webhook was answered %s", data)
	}
	return start
}

// deploy pushes files, and waits until the GitRepo is Ready and its work is done.
func (g *gitRepo) deploy(files map[string]string, deployments int) {
	commit := g.repo.Commit(files)
	g.announce(commit)
	g.awaitReady(commit, deployments)
	g.settle()
}

// rollOut pushes files, and times them from the webhook until the GitRepo is Ready.
func (g *gitRepo) rollOut(m *meter, files map[string]string, deployments int) (took time.Duration) {
	commit := g.repo.Commit(files)
	m.during(func() {
		start := g.announce(commit)
		took = g.awaitReady(commit, deployments).Sub(start)
	})
	g.settle()
	return took
}
