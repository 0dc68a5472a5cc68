package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"github.com/pushboat/pushboat/internal/app"
	"github.com/pushboat/pushboat/internal/testenv"
)

// installation is Pushboat with a Redis and a configuration of its own.
type installation struct {
	*stage
	config string
	redis  *testenv.RedisServer
	keys   *redis.Client
	// ownTraffic is what this program has asked of Redis.
	ownTraffic trafficCounter
	receiver   *member
	workers    []*member
	// gateway and agent are nil unless a case starts them.
	gateway, agent *member
}

// member is one of Pushboat's programs.
type member struct {
	*testenv.Process
	name string
	// These are addresses. Only a receiver has api, and only a gateway has workerListen and metrics.
	listen, api, workerListen, metrics, pprof string
	// command starts it again at the same addresses.
	command testenv.Command
}

// newInstallation starts only Redis.
func (s *stage) newInstallation() *installation {
	in := &installation{stage: s, config: s.t.TempDir(), redis: testenv.Redis(s.t)}
	in.keys = in.newRedisClient()
	in.configure(secretYAML("hook", "token", hookSecret))
	return in
}

// configure adds a file to the configuration.
func (in *installation) configure(documents ...string) {
	in.configureFile(in.newName("config"), documents...)
}

// configureFile adds or replaces a file of the configuration, in one step.
func (in *installation) configureFile(name string, documents ...string) {
	path := filepath.Join(in.config, name)
	in.must(os.WriteFile(path, []byte(strings.Join(documents, "")), 0o600))
	in.must(os.Rename(path, path+".yaml"))
}

func secretYAML(name, key, value string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {%s: %q}}\n", name, key, value)
}

// clusterYAML is a Cluster named after its namespace, with the label "group", and further labels such as "tier: gold".
func clusterYAML(p place, group string, labels ...string) string {
	return secretYAML(p.namespace, "value", p.kubeconfig()) + fmt.Sprintf(
		"---\n{apiVersion: pushboat.dev/v1alpha1, kind: Cluster, metadata: {name: %[1]s, labels: {%[2]s}}, spec: {kubeConfigSecret: %[1]s}}\n",
		p.namespace, strings.Join(append([]string{"group: " + group}, labels...), ", "))
}

// configureClusters adds a Cluster to a group for each place.
func (in *installation) configureClusters(group string, places []place) {
	var documents []string
	for _, p := range places {
		documents = append(documents, clusterYAML(p, group))
	}
	in.configure(documents...)
}

func gitRepoYAML(name, url, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: pushboat.dev/v1alpha1, kind: GitRepo, metadata: {name: %s}, spec: {repo: %q, branch: main, webhookSecret: hook, %s}}\n",
		name, url, spec)
}

func (in *installation) startReceiver() {
	m := &member{name: "receiver"}
	in.serve(m, "receiver", func() []string {
		m.api = testenv.FreeAddr(in.t)
		return []string{"--api-listen", m.api}
	})
	in.receiver = m
}

// workerCount is the chart's default.
const workerCount = 2

func (in *installation) startWorkers(flags ...string) {
	for range workerCount {
		in.startWorker(flags...)
	}
}

// replaceWorkers stops the workers, and starts new ones with empty caches and further flags.
func (in *installation) replaceWorkers(flags ...string) {
	for _, w := range in.workers {
		in.must(w.Stop())
	}
	in.workers = nil
	in.startWorkers(flags...)
}

func (in *installation) startWorker(flags ...string) {
	m := &member{name: fmt.Sprint("worker-", len(in.workers)+1)}
	in.serve(m, "worker", func() []string { return slices.Concat([]string{"--cache-dir", in.t.TempDir()}, in.workerFlags, flags) })
	in.workers = append(in.workers, m)
}

func (in *installation) serve(m *member, program string, ownFlags func() []string) {
	m.Process = testenv.Serve(in.t, func() testenv.Command {
		m.listen = testenv.FreeAddr(in.t)
		args := []string{"--config", in.config, "--redis-url", in.redis.URL, "--listen", m.listen}
		if in.profile != "" {
			m.pprof = testenv.FreeAddr(in.t)
			args = append(args, "--pprof-listen", m.pprof)
		}
		m.command = in.command(program, append(args, ownFlags()...))
		return m.command
	}, func() error { return testenv.GetOK("http://" + m.listen + "/readyz") })
}

// command leaves a program its own settings of the garbage collector. A shell
// that tunes those for the compiler would otherwise change the figures.
func (in *installation) command(program string, args []string) testenv.Command {
	home := in.t.TempDir()
	return testenv.Command{Path: filepath.Join(in.programs, program), Args: args, Dir: home, Env: []string{"HOME=" + home, "GOGC=", "GOMEMLIMIT="}}
}

// members lists the programs that have been started.
func (in *installation) members() []*member {
	all := append([]*member{in.receiver, in.gateway, in.agent}, in.workers...)
	return slices.DeleteFunc(all, func(m *member) bool { return m == nil })
}

// stop ends the installation before its stage, so that it disturbs no later figure.
func (in *installation) stop() {
	for _, m := range in.members() {
		m.Kill()
	}
	in.redis.Stop()
}

// driftInterval returns the workers' time between checks, given their flags.
func driftInterval(workerFlags []string) (time.Duration, error) {
	flags := pflag.NewFlagSet("worker", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	new(app.Common).Flags(flags)
	new(app.Worker).Flags(flags)
	if err := flags.Parse(workerFlags); err != nil {
		return 0, err
	}
	return flags.GetDuration("drift-interval")
}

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
	in.configure(gitRepoYAML(name, g.repo.URL, "paths: [apps/*], pollingInterval: 1h, targets: [{clusterSelector: {matchLabels: {group: "+group+"}}}]"))
	return g
}

// shopName is the GitRepo that a case is about, and the group of its Clusters.
const shopName = "shop"

// newShop returns once a new installation has deployed files to one new Cluster.
func (s *stage) newShop(files map[string]string, bundles int) (*gitRepo, place) {
	in, p := s.newInstallation(), s.newPlace(s.apis[0])
	in.configure(clusterYAML(p, shopName))
	return in.openShop(files, bundles), p
}

// openShop starts a receiver and the workers, and returns once files are on the shop's Clusters.
func (in *installation) openShop(files map[string]string, deployments int, workerFlags ...string) *gitRepo {
	g := in.addGitRepo(shopName, shopName, files)
	in.startReceiver()
	in.startWorkers(workerFlags...)
	g.awaitReady(g.repo.Head(), deployments)
	g.settle()
	return g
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
