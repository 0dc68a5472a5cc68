package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"k8s.io/utils/clock"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/pushboat/pushboat/internal/chartrepo"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/netguard"
	"github.com/pushboat/pushboat/internal/notify"
	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/program"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/registration"
	"github.com/pushboat/pushboat/internal/report"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/sandbox"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/tunnel"
	"github.com/pushboat/pushboat/internal/watch"
	"github.com/pushboat/pushboat/internal/worker"
)

// Worker runs jobs, the sweep and the watches.
type Worker struct {
	// Listen is the address for health and metrics; empty for none.
	Listen string

	settings          worker.Settings
	retryMax          time.Duration
	clusters          kube.Options
	rendering         sandbox.Options
	renderMiB         int64
	memoryMiB         int64
	localNamespaces   []string
	dashboardURL      string
	gatewayURL        string
	replyMiB          int64
	cacheDir          string
	cacheMiB          int64
	gitTimeout        time.Duration
	grace             time.Duration
	concurrency       int
	perTarget         int
	watchClusters     bool
	noRemoteKustomize bool
}

// Flags registers the settings, except for Listen.
func (w *Worker) Flags(f *pflag.FlagSet) {
	s := &w.settings
	f.StringVar(&s.Installation, "installation", "pushboat", "this installation's name in the owner's mark; installations that share a cluster need different ones")
	f.StringVar(&w.dashboardURL, "dashboard-url", "", "where people reach the dashboard, for the links in commit statuses and alerts")
	f.StringVar(&w.cacheDir, "cache-dir", "", "folder for downloads (default: under the user's cache folder)")
	f.Int64Var(&w.cacheMiB, "cache-size", source.DefaultMaxBytes>>20, "limit of the git cache, and of the chart cache, in MiB")
	f.DurationVar(&s.Lease, "lease", 15*time.Second, "how long a silent worker keeps its jobs")
	f.DurationVar(&w.retryMax, "retry-max", time.Minute, "longest delay between retries")
	f.DurationVar(&s.DriftInterval, "drift-interval", 5*time.Minute, "time between checks of each cluster")
	f.BoolVar(&w.watchClusters, "watch-clusters", true, "watch clusters, so that what breaks or drifts shows at once and not at the next check")
	f.DurationVar(&w.gitTimeout, "git-timeout", 0, "limit for each git request (default: 30s to list refs, 5m to download)")
	f.DurationVar(&w.clusters.Timeout, "cluster-timeout", 10*time.Second, "how long a cluster may take to start answering a read")
	f.DurationVar(&w.grace, "shutdown-grace", 20*time.Second, "how long running jobs may go on after SIGTERM")
	f.IntVar(&w.concurrency, "concurrency", 32, "jobs at work in each of the three lanes")
	f.IntVar(&w.perTarget, "target-concurrency", 16, "how many of a lane's jobs may share one cluster or git server")
	f.DurationVar(&s.Safety.Delay, "removal-delay", 10*time.Second, "how long a removal waits when no commit asked for it")
	f.IntVar(&s.Safety.MassCount, "mass-removal-count", 5, "removing more deployments than this, and more than --mass-removal-percent, needs approval")
	f.IntVar(&s.Safety.MassPercent, "mass-removal-percent", 50, "share of a GitRepo's deployments that may be removed without approval")
	f.DurationVar(&w.rendering.Timeout, "render-timeout", time.Minute, "how long one bundle may take to render")
	f.Int64Var(&w.memoryMiB, "memory-limit", 0, "how much memory the worker and its rendering processes may take together, in MiB (default: the container's limit, or else 4096)")
	f.Int64Var(&w.renderMiB, "render-memory", 0, "how much memory rendering one bundle may take, in MiB (default: a quarter of --memory-limit, up to 1024)")
	f.BoolVar(&s.WidenTargets, "allow-override-targets", false, "let overrideTargets in fleet.yaml reach clusters that the GitRepo does not target")
	f.StringSliceVar(&w.localNamespaces, "local-namespaces", nil, "namespaces whose Cluster \"local\" is the one that Pushboat runs in (default: its own, default and fleet-local)")
	f.BoolVar(&s.ChartDNS, "allow-chart-dns", false, "let charts look up host names")
	f.BoolVar(&w.noRemoteKustomize, "disable-remote-kustomize", false, "refuse kustomizations that name remote files or bases, instead of downloading those")
	f.StringSliceVar(&w.clusters.AllowedCommands, "allow-exec-command", nil, "an exec plugin that kubeconfig Secrets may run; repeatable")
	f.BoolVar(&w.clusters.CrossNamespace, "allow-cross-namespace-kubeconfig", false, "let a Cluster use a kubeconfig Secret of another namespace")
	f.StringVar(&w.gatewayURL, "gateway-url", "", "where agents reach the gateway, for the tokens of ClusterRegistrationTokens")
	f.Int64Var(&w.replyMiB, "tunnel-reply-limit", 128, "how much memory the replies from one cluster's tunnel may take at a time, in MiB")
}

func (w *Worker) secrets() []string { return nil }

func (w *Worker) validate() error {
	var problems []error
	need := func(ok bool, message string) {
		if !ok {
			problems = append(problems, errors.New(message))
		}
	}
	s := w.settings
	need(len(validation.IsDNS1123Label(s.Installation)) == 0, "--installation must be lower-case letters, digits and dashes")
	need(s.Lease >= 500*time.Millisecond, "--lease must be at least 500ms")
	need(w.retryMax >= 100*time.Millisecond, "--retry-max must be at least 100ms")
	need(s.DriftInterval >= 100*time.Millisecond, "--drift-interval must be at least 100ms")
	need(w.clusters.Timeout > 0, "--cluster-timeout must be positive")
	need(w.rendering.Timeout > 0 && w.renderMiB >= 0, "--render-timeout and --render-memory must be positive")
	need(w.memoryMiB == 0 || w.memoryMiB >= memory.MinTotal>>20, fmt.Sprintf("--memory-limit must be at least %d, in MiB", memory.MinTotal>>20))
	need(w.cacheMiB > 0, "--cache-size must be positive")
	need(w.replyMiB > 0, "--tunnel-reply-limit must be positive")
	need(w.concurrency > 0 && w.perTarget > 0, "--concurrency and --target-concurrency must be positive")
	need(w.gitTimeout >= 0 && w.grace >= 0 && s.Safety.Delay >= 0, "--git-timeout, --shutdown-grace and --removal-delay must not be negative")
	need(s.Safety.MassCount >= 0, "--mass-removal-count must not be negative")
	need(s.Safety.MassPercent >= 0 && s.Safety.MassPercent <= 100, "--mass-removal-percent must be from 0 to 100")
	if w.dashboardURL != "" {
		if base, err := outbound.ParseBase(w.dashboardURL); err != nil {
			problems = append(problems, fmt.Errorf("--dashboard-url %w", err))
		} else {
			w.dashboardURL = base.String()
		}
	}
	if w.gatewayURL != "" {
		var err error
		if w.gatewayURL, err = tunnel.ParseURL(w.gatewayURL); err != nil {
			problems = append(problems, fmt.Errorf("--gateway-url %w", err))
		}
	}
	return errors.Join(problems...)
}

// tools returns the parts that reach git, charts and clusters, and that render. The caller must closeTools.
func (w *Worker) tools() (worker.Parts, error) {
	if err := w.validate(); err != nil {
		return worker.Parts{}, err
	}
	budget := memory.Divide(cmp.Or(w.memoryMiB<<20, memory.DefaultTotal()), w.renderMiB<<20)
	jobMemory := budget.JobPool(collector.SetHeavy)
	guard := netguard.Default()
	network := outbound.Network{Dial: guard.Dial, Proxy: guard.Proxy(http.ProxyFromEnvironment)}
	w.clusters.Guard, w.clusters.Gateways.ReplyLimit = guard, w.replyMiB<<20
	git, err := source.NewGit(source.GitOptions{
		Dir: w.cacheDir, MaxBytes: w.cacheMiB << 20, ListTimeout: w.gitTimeout, FetchTimeout: w.gitTimeout, Network: network, Memory: jobMemory,
	})
	if err != nil {
		return worker.Parts{}, fmt.Errorf("--cache-dir: %w", err)
	}
	charts, err := chartrepo.New(chartrepo.Options{
		Dir: w.cacheDir, MaxBytes: w.cacheMiB << 20, Git: git, Network: network, Memory: jobMemory, DisableRemoteKustomize: w.noRemoteKustomize,
	})
	if err != nil {
		return worker.Parts{}, fmt.Errorf("--cache-dir: %w", err)
	}
	w.rendering.MemoryBytes, w.rendering.Memory = budget.OneRender, budget.RenderPool()
	return worker.Parts{
		Git: git, Charts: charts, Renderer: sandbox.New(w.rendering), Clusters: kube.NewPool(w.clusters), Budget: budget, Memory: jobMemory,
	}, nil
}

func closeTools(parts worker.Parts) {
	parts.Charts.Close()
	parts.Git.Close()
	parts.Renderer.Close()
}

func (w *Worker) prepare(p *process) ([]func(context.Context) error, error) {
	if w.gatewayURL != "" && len(p.gatewaySecrets) == 0 {
		return nil, errors.New("--gateway-url needs --gateway-secret")
	}
	w.clusters.Gateways.Secrets, w.clusters.Gateways.Find = p.gatewaySecrets, p.store.Tunnels
	parts, err := w.tools()
	if err != nil {
		return nil, err
	}
	w.keepToBudget(p, parts)
	if p.folder != nil {
		p.folder.Delay = w.settings.Safety.Delay
	}
	sweeper := &resync.Sweeper{Config: p.config, Queue: p.queue, Store: p.store, Clusters: parts.Clusters, Log: p.Log}
	services := job.Services{Clock: clock.RealClock{}, Queue: p.queue, Store: p.store, Secrets: p.Secrets, Metrics: p.metrics, Log: p.Log, RetryMax: w.retryMax}
	reporter, err := newReporter(p, services)
	if err != nil {
		return nil, err
	}
	notifier := &notify.Notifier{Services: services, Installation: w.settings.Installation, DashboardURL: w.dashboardURL, Config: p.config, Guard: w.clusters.Guard}
	parts.Services, parts.Config, parts.Sweeper = services, p.config, sweeper
	parts.Notifier, parts.Reporter = notifier, reporter
	jobs := worker.New(parts, w.settings)
	host, _ := os.Hostname() // the name is only for people
	runner := &queue.Runner{
		Queue: p.queue, Resource: jobs.Resource, Paused: sweeper.Stale, Name: fmt.Sprintf("%s-%d", host, os.Getpid()),
		Lease: w.settings.Lease, Grace: w.grace, Concurrency: w.concurrency, PerResource: w.perTarget, Log: p.Log,
		Handle: func(ctx context.Context, queued *queue.Job) error {
			kind, _ := state.SplitKey(queued.Key)
			defer func(start time.Time) { p.metrics.Job(kind, time.Since(start)) }(time.Now())
			return jobs.Handle(ctx, queued)
		},
	}
	runJobs := p.onceConfigured(func(ctx context.Context) { runner.Run(ctx); closeTools(parts) })
	p.working.Add(1)
	tasks := []func(context.Context) error{
		p.onceConfigured(sweeper.Run),
		p.onceConfigured(notifier.Run),
		func(ctx context.Context) error { defer p.working.Done(); return runJobs(ctx) },
	}
	if w.watchClusters {
		watcher := &watch.Watcher{
			Services: services, Config: p.config, Clusters: parts.Clusters,
			Installation: w.settings.Installation, Lease: w.settings.Lease, Stale: sweeper.Stale,
		}
		tasks = append(tasks, p.onceConfigured(watcher.Run))
	}
	if reporter != nil {
		p.kubernetes.LocalNamespaces = w.localNamespaces
		if len(w.localNamespaces) == 0 {
			p.kubernetes.LocalNamespaces = []string{p.gathered.Namespace, "default", "fleet-local"}
		}
		tasks = append(tasks, p.onceConfigured(reporter.Run))
	}
	if reporter != nil && len(p.gatewaySecrets) > 0 {
		tokens := registration.NewTokens(p.kubernetes.Client, p.Log)
		issuer := &registration.Issuer{Tokens: tokens, Core: reporter.Core, GatewayURL: w.gatewayURL, Secret: p.gatewaySecrets[0], Log: p.Log}
		tasks = append(tasks, p.onceConfigured(tokens.Run), p.onceConfigured(issuer.Run))
	}
	if w.Listen != "" {
		port, err := listen("listen", w.Listen)
		if err != nil {
			return nil, err
		}
		base := p.Base
		base.Ready = func(ctx context.Context) error {
			if p.config.Current() == nil {
				return p.Ready(ctx)
			}
			return sweeper.Ready(ctx)
		}
		tasks = append(tasks, func(ctx context.Context) error { return p.Serve(ctx, port, base.Monitor(p.metrics)) })
	}
	p.Log.Info("worker started", "version", program.Version(), "name", runner.Name, "memoryLimitMiB", parts.Budget.Total>>20)
	return tasks, nil
}

// keepToBudget limits the heap, and shows the budget to operators.
func (w *Worker) keepToBudget(p *process, parts worker.Parts) {
	budget := parts.Budget
	budget.LimitHeap()
	p.store.KeepDeployments(budget.Deployments)
	p.metrics.Memory(budget.Total, map[string]*memory.Pool{"jobs": parts.Memory, "renders": w.rendering.Memory})
	if w.renderMiB<<20 > budget.OneRender {
		p.Log.Warn("--render-memory is lowered to half of --memory-limit", "MiB", budget.OneRender>>20)
	}
}

// newReporter returns nil unless the configuration is in Kubernetes.
func newReporter(p *process, services job.Services) (*report.Reporter, error) {
	if p.home == nil {
		return nil, nil
	}
	core, err := typedcore.NewForConfig(p.home)
	if err != nil {
		return nil, err
	}
	return &report.Reporter{Services: services, Config: p.kubernetes, Core: core, Gathered: p.gathered}, nil
}
