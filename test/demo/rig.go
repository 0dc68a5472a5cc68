package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pushboat/pushboat/internal/testenv"
)

// demo is everything that runs.
type demo struct {
	ctx context.Context // ends on a signal
	t   testenv.TB
	dir string // configuration, kubeconfigs and logs

	redis    *testenv.RedisServer
	clusters []cluster
	gitea    *testenv.GiteaServer
	repo     *testenv.Repo

	programs         *testenv.Installation
	receiver, worker *testenv.Process
	api              string // the status API's URL
}

type cluster struct {
	*testenv.KubeCluster
	name, kubeconfig string
}

// say prints a line, unless the user has asked to stop.
func (d *demo) say(format string, args ...any) {
	if d.ctx.Err() != nil {
		d.t.Fatalf("interrupted")
	}
	fmt.Printf(format+"\n", args...)
}

func (d *demo) must(err error) {
	if err != nil {
		d.t.Fatalf("%v", err)
	}
}

func (d *demo) write(name string, content []byte) string {
	path := filepath.Join(d.dir, name)
	d.must(os.MkdirAll(filepath.Dir(path), 0o700))
	d.must(os.WriteFile(path, content, 0o600))
	return path
}

func (d *demo) startServers() {
	d.programs = testenv.Binaries(d.t)

	d.say("\n1. Starting real servers, on loopback")
	d.redis = testenv.RedisWith(d.t, testenv.RedisOptions{Password: rand.Text()})
	d.say("   Redis          %s", d.redis.Addr)
	for _, name := range []string{"eu-1", "us-1"} {
		c := testenv.ControlledCluster(d.t)
		d.clusters = append(d.clusters, cluster{c, name, d.write(name+".kubeconfig", c.Kubeconfig(""))})
		d.say("   Cluster %s   %s", name, c.Config.Host)
	}
	d.gitea = testenv.Gitea(d.t)
	d.repo = d.gitea.Repo(d.t, "team/shop")
	d.say("   Gitea          %s", d.gitea.URL)
	d.say("   Each cluster is a real kube-apiserver and kube-controller-manager. A stand-in")
	d.say("   plays the kubelet: it marks Pods ready, and no container runs.")
}

// Polling once an hour leaves the webhook as the only way for a change to arrive.
const gitRepoYAML = `apiVersion: pushboat.dev/v1alpha1
kind: GitRepo
metadata: {name: shop, namespace: default}
spec:
  repo: %q
  branch: main
  pollingInterval: 1h
  webhookSecret: shop-hook
  targets:
  - clusterSelector: {matchLabels: {env: prod}}
---
apiVersion: v1
kind: Secret
metadata: {name: shop-hook, namespace: default}
stringData: {token: %q}
`

const clusterYAML = `apiVersion: pushboat.dev/v1alpha1
kind: Cluster
metadata: {name: %s, namespace: default, labels: {env: prod}}
spec: {kubeConfigFile: %q}
`

func (d *demo) startPushboat() {
	d.say("\n2. Starting Pushboat")
	secret := rand.Text()
	d.write("config/shop.yaml", fmt.Appendf(nil, gitRepoYAML, d.repo.URL, secret))
	for _, c := range d.clusters {
		d.write("config/"+c.name+".yaml", fmt.Appendf(nil, clusterYAML, c.name, c.kubeconfig))
	}

	var hooks, probes string
	d.receiver, hooks = d.serve(d.programs.Receiver, func() []string {
		addr := testenv.FreeAddr(d.t)
		d.api = "http://" + addr
		return []string{"--api-listen", addr}
	})
	d.gitea.AddWebhook(d.repo, hooks+"/webhook", secret)
	d.say("   Receiver       %s/webhook", hooks)
	d.say("   Dashboard      %s/, with the status API under /api/v1", d.api)
	d.worker, probes = d.serve(d.programs.Worker, func() []string {
		return []string{"--cache-dir", filepath.Join(d.dir, "cache")}
	})
	d.say("   Worker         %s", probes)
}

// serve starts the receiver or the worker, and returns the URL it listens on.
func (d *demo) serve(program string, ownArgs func() []string) (process *testenv.Process, url string) {
	log, err := os.Create(filepath.Join(d.dir, filepath.Base(program)+".log"))
	d.must(err)
	d.t.Cleanup(func() { _ = log.Close() })
	process = testenv.Serve(d.t, func() testenv.Command {
		addr := testenv.FreeAddr(d.t)
		url = "http://" + addr
		return testenv.Command{
			Path: program, Dir: d.dir, Output: log,
			Args: append(ownArgs(), "--config", filepath.Join(d.dir, "config"), "--listen", addr),
			Env:  []string{"PUSHBOAT_REDIS_URL=" + d.redis.URL},
		}
	}, func() error {
		d.must(context.Cause(d.ctx))
		return testenv.GetOK(url + "/readyz")
	})
	return process, url
}

// failIfDown fails, with their logs, if the receiver or the worker has ended.
func (d *demo) failIfDown() {
	if d.receiver.Exited() || d.worker.Exited() {
		d.fail("Pushboat stopped by itself")
	}
}

func (d *demo) fail(cause string) {
	d.t.Fatalf("%s\n\nThe receiver's log ends:\n%s\n\nThe worker's log ends:\n%s", cause, d.receiver.Tail(20), d.worker.Tail(40))
}
