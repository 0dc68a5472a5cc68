// Package pipeline holds the job handlers, and so the order of the steps from a
// ref in git to objects in clusters: fetch, plan, deploy, and the periodic check.
package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/job/control"
	"github.com/pushboat/pushboat/internal/job/fetch"
	planjob "github.com/pushboat/pushboat/internal/job/plan"

	"github.com/pushboat/pushboat/internal/chartrepo"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/metrics"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/notify"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/report"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/sandbox"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
)

// Settings are an operator's choices.
type Settings struct {
	// Installation is part of the owner's mark on every object.
	Installation string
	// Lease is how long a silent worker keeps its jobs.
	Lease time.Duration
	// RetryMax caps the delay between retries.
	RetryMax time.Duration
	// DriftInterval is the time between checks of a cluster.
	DriftInterval time.Duration
	Safety        plan.Safety
	// WidenTargets lets overrideTargets reach clusters that the GitRepo does not.
	WidenTargets bool
	// ChartDNS lets charts look up host names.
	ChartDNS bool
}

// Pipeline runs jobs. It keeps nothing between them but caches.
type Pipeline struct {
	Settings
	Config   *config.Live
	Queue    *queue.Queue
	Store    *state.Store
	Sweeper  *resync.Sweeper
	Git      *source.Git
	Charts   *chartrepo.Downloader
	Renderer *sandbox.Pool
	Clusters *kube.Pool
	Secrets  *redact.Redactor
	Metrics  *metrics.Metrics
	Notifier *notify.Notifier
	Memory   *Memory
	// Started is when this worker began.
	Started time.Time
	// Reporter is nil unless the configuration is in Kubernetes.
	Reporter *report.Reporter
	Log      *slog.Logger

	fetch          *fetch.Handler
	plan           *planjob.Handler
	once           sync.Once
	metUnknownKind sync.Once
}

// task is one job, with the configuration that it works from throughout.
type task struct {
	*job.Run
	Settings
	Renderer *sandbox.Pool
	Clusters *kube.Pool
	Memory   *Memory
	Started  time.Time
	fetch    *fetch.Handler
	RetryMax time.Duration
	// unstored is set for a preview, whose specs and files are not in Redis.
	unstored *unstored
}

// Handle runs one job. A fault of the job's subject is stored as its result;
// an error is returned only when nothing could be stored.
func (p *Pipeline) Handle(ctx context.Context, queued *queue.Job) error {
	p.once.Do(func() {
		p.fetch, p.plan = fetch.New(p.Git, p.Charts, p.WidenTargets), planjob.New(p.Clusters, p.Safety, p.WidenTargets)
	})
	run := &job.Run{Job: queued, Config: p.Config.Current(), Services: job.Services{
		Clock: clock.RealClock{}, Queue: p.Queue, Store: p.Store, Secrets: p.Secrets, Metrics: p.Metrics, Log: p.Log, RetryMax: p.RetryMax,
	}}
	run.FollowUps = p.followUps(run)
	t := &task{Run: run, Settings: p.Settings, Renderer: p.Renderer, Clusters: p.Clusters, Memory: p.Memory, Started: p.Started, fetch: p.fetch, RetryMax: p.RetryMax}
	job := queued
	kind, subject := state.SplitKey(job.Key)
	if !kind.Known() {
		return p.leaveForNewer(ctx, job)
	}
	agree := p.Sweeper.Agree
	if kind == state.DeployJob {
		agree = p.Sweeper.AgreedLately
	}
	if err := agree(ctx, t.Config); errors.Is(err, resync.ErrStale) {
		return job.Postpone(ctx, 0)
	} else if err != nil {
		return err
	}
	if d, ok := model.ParseDeployment(subject); ok && kind == state.DeployJob {
		return t.deploy(ctx, d)
	}
	name, ok := model.ParseName(subject)
	errand, asked := state.ParseErrand(job.Key)
	switch {
	case asked && kind == state.ControlJob:
		return (&control.Handler{Config: p.Config, Sweeper: p.Sweeper, Fetch: p.fetch, Reporter: p.Reporter}).Run(ctx, run, errand)
	case asked && kind == state.PreviewJob:
		return t.preview(ctx, errand)
	case kind == state.ReportJob && p.Reporter != nil:
		return p.Reporter.Handle(ctx, job)
	case ok && kind == state.FetchJob:
		return p.fetch.Run(ctx, run, name)
	case ok && kind == state.PlanJob:
		return p.plan.Run(ctx, run, name)
	case ok && kind == state.CheckJob:
		return t.check(ctx, name)
	case ok && kind == state.NotifyJob:
		return p.notify(ctx, run, name)
	}
	p.Log.Warn("dropped a job that cannot be run", "job", job.Key)
	return t.Finish(ctx)
}

// unknownKindDelay is how long a job waits, after a worker that does not know its kind, for the next.
const unknownKindDelay = 5 * time.Second

// leaveForNewer puts back a job that a newer version has queued, as during an upgrade.
func (p *Pipeline) leaveForNewer(ctx context.Context, job *queue.Job) error {
	p.metUnknownKind.Do(func() {
		p.Log.Warn("leaving jobs of unknown kinds for a newer worker", "first", job.Key)
	})
	return job.Postpone(ctx, unknownKindDelay)
}

func (p *Pipeline) notify(ctx context.Context, t *job.Run, name model.Name) error {
	if repo := t.Config.Repo(name); notify.Wanted(repo) {
		return p.Notifier.Handle(ctx, t.Job, t.Config, repo, fetch.CABundleOf(t.Config, repo))
	}
	state.DeleteLedger(&t.Tx, name)
	return t.Finish(ctx)
}

// finish stores the job's result, and has it written to the subject's Kubernetes
// object and told to whoever the GitRepo names.
func (p *Pipeline) followUps(t *job.Run) (next []job.Next) {
	kind, subject := state.SplitKey(t.Job.Key)
	if name, ok := model.ParseName(subject); ok && p.Reporter != nil && kind != state.ControlJob && kind != state.PreviewJob {
		plural := "gitrepos"
		if kind == state.CheckJob {
			plural = "clusters"
		}
		next = append(next, job.Next{Lane: queue.Changes, Key: state.ReportKey(plural, name), Within: report.Pace})
	}
	repo, _ := model.ParseName(subject)
	if d, ok := model.ParseDeployment(subject); ok {
		repo = d.Repo
	}
	if (kind == state.FetchJob || kind == state.PlanJob || kind == state.DeployJob) && notify.Wanted(t.Config.Repo(repo)) {
		next = append(next, job.Next{Lane: queue.Background, Key: state.NotifyKey(repo), Within: notify.Pace})
	}
	return next
}

// Resource names the git server or cluster that a job will be busy with.
func (p *Pipeline) Resource(key string) string {
	kind, subject := state.SplitKey(key)
	if d, ok := model.ParseDeployment(subject); ok && kind == state.DeployJob {
		return "cluster " + d.ClusterName().String()
	}
	name, _ := model.ParseName(subject)
	if repo := p.Config.Current().Repo(name); repo != nil && kind == state.FetchJob {
		return "git " + source.Host(repo.Spec.Repo)
	} else if repo != nil && kind == state.NotifyJob {
		return "notify " + source.Host(repo.Spec.Repo)
	}
	return ""
}

const replanBusy = 15 * time.Second

const maxWarnings = 50
