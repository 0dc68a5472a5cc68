// Package app assembles the receiver, the worker and the gateway from their flags.
package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/metrics"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/program"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/redisconn"
	"github.com/pushboat/pushboat/internal/sandbox"
	"github.com/pushboat/pushboat/internal/server"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/tunnel"
)

// Main is program.Main for a program that may be started as its own child, to render a bundle.
func Main(root *cobra.Command) {
	sandbox.Serve()
	program.Main(root)
}

// Common holds the settings of every process.
type Common struct {
	ConfigDir string
	// Static, if set, is the configuration, in place of a folder.
	Static *config.Snapshot
	Redis  redisconn.Options
	Log    program.Logging
	// Tunnels is only for a process that has a worker or a gateway.
	Tunnels GatewaySecrets
	// OnlyGateway means that the process runs nothing else, and so reads only Clusters from Kubernetes.
	OnlyGateway bool

	kubeconfig string
	gathered   model.Name
	profiler   profiler
}

// Flags registers the settings.
func (c *Common) Flags(f *pflag.FlagSet) {
	f.StringVar(&c.ConfigDir, "config", "", "folder of *.yaml files with GitRepos, Clusters, ClusterGroups and Secrets (default: read them from Kubernetes)")
	c.RedisFlags(f)
	c.Log.Flags(f)
	f.StringVar(&c.profiler.listen, "pprof-listen", "", "loopback address for Go's profiles, under /debug/pprof/ (default: off)")
}

// RedisFlags registers those of the settings that lead to Redis.
func (c *Common) RedisFlags(f *pflag.FlagSet) {
	f.StringVar(&c.Redis.URL, "redis-url", "", "redis://[user:password@]host:port[/db]; rediss:// for TLS; the host may be a node of a Redis Cluster; add ?master_name=NAME for Sentinel")
	f.StringVar(&c.Redis.Password, "redis-password", "", "Redis' password, if it is not in the URL")
	f.StringVar(&c.Redis.CAFile, "redis-ca-file", "", "PEM certificates to trust for Redis")
}

// Service is a part of a process.
type Service interface {
	// prepare checks the settings and opens ports, and returns the tasks to run.
	prepare(*process) ([]func(context.Context) error, error)
	// secrets lists the settings that must never be shown.
	secrets() []string
}

// process is what services share.
type process struct {
	server.Base
	config  *config.Live
	queue   *queue.Queue
	store   *state.Store
	metrics *metrics.Metrics
	// folder is nil unless the configuration is kept in one.
	folder *config.Folder
	// kubernetes and home are nil unless the configuration is kept in a cluster.
	kubernetes *config.Kubernetes
	home       *rest.Config
	gathered   model.Name
	// gatewaySecrets is empty unless tunnels are in use.
	gatewaySecrets tunnel.Secrets
	// working is done once the worker, if there is one, has finished its jobs.
	working sync.WaitGroup
}

func isWorker(s Service) bool {
	_, is := s.(*Worker)
	return is
}

// collector paces the process's garbage collections.
var collector memory.Collector

// Run runs the services until ctx ends or one of them fails.
func Run(ctx context.Context, c Common, services ...Service) error {
	collector.SetHeavy(c.OnlyGateway) // A gateway's heap is mostly its tunnels, which stay.
	secrets := &redact.Redactor{}
	log, err := c.logger(secrets)
	if err != nil {
		return err
	}
	p := &process{metrics: metrics.New()}
	if p.gatewaySecrets, err = c.Tunnels.parse(); err != nil {
		return err
	}
	watch, err := c.openConfig(p)
	if err != nil {
		return err
	}
	fixed := c.secrets()
	for _, service := range services {
		fixed = append(fixed, service.secrets()...)
	}
	secrets.Set(fixed)
	var warned []string
	p.config.OnChange(func(s *config.Snapshot) {
		secrets.Set(slices.Concat(fixed, s.SecretValues()))
		for _, warning := range s.Warnings {
			if !slices.Contains(warned, warning) {
				log.Warn(warning)
			}
		}
		warned = s.Warnings
	})
	rdb, err := c.openRedis()
	if err != nil {
		return err
	}
	defer rdb.Close()

	p.queue, p.store = queue.New(rdb), state.New(rdb)
	if !slices.ContainsFunc(services, isWorker) { // A worker decides by what it reads, and has a budget of its own.
		p.store.AllowLag()
		p.store.KeepDeployments(memory.DefaultTotal() / 4)
	}
	p.Base = server.Base{Secrets: secrets, Log: log, Ready: func(ctx context.Context) error {
		if p.config.Current() == nil {
			return p.kubernetes.Ready()
		}
		return p.store.Ping(ctx)
	}}
	var tasks []func(context.Context) error
	for _, service := range append([]Service{c.profiler}, services...) {
		more, err := service.prepare(p)
		if err != nil {
			return err
		}
		tasks = append(tasks, more...)
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { watch(ctx, log); return nil })
	group.Go(func() error { p.config.FollowClock(ctx); return nil })
	group.Go(func() error { collector.Run(ctx); return nil })
	group.Go(func() error {
		if err := p.store.Ping(ctx); err != nil && ctx.Err() == nil {
			log.Error("cannot reach Redis; retrying", "error", err)
		}
		return nil
	})
	for _, task := range tasks {
		group.Go(func() error { return task(ctx) })
	}
	err = group.Wait()
	log.Info("stopped")
	return err
}

func (c Common) logger(secrets *redact.Redactor) (*slog.Logger, error) {
	log, err := c.Log.Logger(secrets.Attr)
	if err != nil {
		return nil, err
	}
	slog.SetDefault(log)
	redisconn.LogTo(log)
	// client-go also returns the errors that it logs, and jobs report those themselves.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	return log, nil
}

// openConfig sets the process's configuration, and returns what keeps it current.
func (c Common) openConfig(p *process) (watch func(context.Context, *slog.Logger), err error) {
	switch {
	case c.Static != nil:
		p.config = &config.Live{}
		p.config.Set(c.Static)
		return func(context.Context, *slog.Logger) {}, nil
	case c.ConfigDir != "":
		folder, err := config.OpenFolder(c.ConfigDir)
		if err != nil {
			return nil, err
		}
		p.config, p.folder = &folder.Live, folder
		return folder.Watch, nil
	}
	p.kubernetes, p.home, err = c.openKubernetes()
	if err != nil {
		return nil, err
	}
	p.config = &p.kubernetes.Live
	p.gathered = c.gathered
	return p.kubernetes.Watch, nil
}

// onceConfigured delays a task until there is a configuration.
func (p *process) onceConfigured(task func(context.Context)) func(context.Context) error {
	configured := make(chan struct{})
	signal := sync.OnceFunc(func() { close(configured) })
	p.config.OnChange(func(*config.Snapshot) { signal() })
	return func(ctx context.Context) error {
		select {
		case <-configured:
			task(ctx)
		case <-ctx.Done():
		}
		return nil
	}
}

func (c Common) openRedis() (redis.UniversalClient, error) {
	if c.Redis.URL == "" {
		return nil, errors.New("--redis-url is required, such as redis://127.0.0.1:6379")
	}
	return redisconn.Open(c.Redis)
}

func (c Common) secrets() []string {
	values := append([]string{c.Redis.Password, c.Tunnels.Current}, c.Tunnels.previous...)
	if u, err := url.Parse(c.Redis.URL); err == nil {
		password, _ := u.User.Password()
		values = append(values, password, u.Query().Get("password"))
	}
	return values
}

func listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	return listener, nil
}
