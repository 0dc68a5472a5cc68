package main

import (
	"fmt"
	"io"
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
func (in *installation) configureClusters(group string, places []place, labels ...string) {
	var documents []string
	for _, p := range places {
		documents = append(documents, clusterYAML(p, group, labels...))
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
