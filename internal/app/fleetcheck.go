package app

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/fleetcheck"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/job/fetch"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/redisconn"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/worker"
)

// CheckFlags returns those of the worker's flags on which CheckTakeover depends. The other settings get their defaults.
func (w *Worker) CheckFlags() *pflag.FlagSet {
	var all, chosen pflag.FlagSet
	w.Flags(&all)
	for _, name := range []string{
		"installation", "cache-dir", "git-timeout", "cluster-timeout", "render-timeout", "render-memory", "memory-limit",
		"allow-override-targets", "allow-chart-dns", "allow-exec-command", "allow-cross-namespace-kubeconfig",
		"disable-remote-kustomize",
	} {
		chosen.AddFlag(all.Lookup(name))
	}
	return &chosen
}

// CheckTakeover says what this worker would do, if it were started with the configuration. It reads
// Redis only to find the gateways, if c has their secret.
func (w *Worker) CheckTakeover(ctx context.Context, c Common, snapshot *config.Snapshot) (fleetcheck.Report, error) {
	log := slog.New(slog.DiscardHandler) // every fault is in the report
	klog.SetSlogLogger(log)
	redisconn.LogTo(log)
	gatewaySecrets, err := c.Tunnels.parse()
	if err != nil {
		return fleetcheck.Report{}, err
	}
	hasTunnel := func(name model.Name) bool { return snapshot.Cluster(name).Tunnel() != nil }
	if len(gatewaySecrets) > 0 && slices.ContainsFunc(snapshot.ClusterNames(), hasTunnel) {
		rdb, err := c.openRedis()
		if err != nil {
			return fleetcheck.Report{}, fmt.Errorf("to find the gateways: %w", err)
		}
		defer rdb.Close()
		w.clusters.Gateways.Secrets, w.clusters.Gateways.Find = gatewaySecrets, state.New(rdb).Tunnels
	}
	parts, err := w.tools()
	if err != nil {
		return fleetcheck.Report{}, err
	}
	defer closeTools(parts)
	secrets := &redact.Redactor{}
	secrets.Set(append(c.secrets(), snapshot.SecretValues()...))

	run := &job.Run{
		Services: job.Services{Clock: clock.RealClock{}, Secrets: secrets, Log: log},
		Job:      &queue.Job{QueuedAt: time.Now()}, Config: snapshot,
	}
	previews := worker.Previews(parts, w.settings, fetch.New(parts.Git, parts.Charts, parts.Memory, w.settings.WidenTargets))
	return fleetcheck.Check(ctx, run, previews), context.Cause(ctx)
}
