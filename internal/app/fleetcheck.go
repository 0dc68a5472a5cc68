package app

import (
	"context"
	"log/slog"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/fleetcheck"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/job/fetch"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/worker"
)

// CheckFlags returns those of the worker's flags on which CheckTakeover depends. The other settings get their defaults.
func (w *Worker) CheckFlags() *pflag.FlagSet {
	var all, chosen pflag.FlagSet
	w.Flags(&all)
	for _, name := range []string{
		"installation", "cache-dir", "git-timeout", "cluster-timeout", "render-timeout", "render-memory",
		"allow-override-targets", "allow-chart-dns", "allow-exec-command", "allow-cross-namespace-kubeconfig",
	} {
		chosen.AddFlag(all.Lookup(name))
	}
	return &chosen
}

// CheckTakeover says what this worker would do, if it were started with the configuration. It uses no Redis.
func (w *Worker) CheckTakeover(ctx context.Context, snapshot *config.Snapshot) (fleetcheck.Report, error) {
	parts, err := w.tools()
	if err != nil {
		return fleetcheck.Report{}, err
	}
	defer closeTools(parts)
	secrets := &redact.Redactor{}
	secrets.Set(snapshot.SecretValues())
	log := slog.New(slog.DiscardHandler) // every fault is in the report
	klog.SetSlogLogger(log)

	run := &job.Run{
		Services: job.Services{Clock: clock.RealClock{}, Secrets: secrets, Log: log},
		Job:      &queue.Job{QueuedAt: time.Now()}, Config: snapshot,
	}
	previews := worker.Previews(parts, w.settings, fetch.New(parts.Git, parts.Charts, w.settings.WidenTargets))
	return fleetcheck.Check(ctx, run, previews), context.Cause(ctx)
}
