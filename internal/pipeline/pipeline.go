// Package pipeline holds the job handlers, and so the order of the steps from a
// ref in git to objects in clusters: fetch, plan, deploy, and the periodic check.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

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

	downloads      downloads
	hosts          hosts
	metUnknownKind sync.Once
}

// task is one job, with the configuration that it works from throughout.
type task struct {
	*Pipeline
	job    *queue.Job
	config *config.Snapshot
	tx     queue.Tx // the job's result
	// unstored is set for a preview, whose specs and files are not in Redis.
	unstored *unstored
}

// Handle runs one job. A fault of the job's subject is stored as its result;
// an error is returned only when nothing could be stored.
func (p *Pipeline) Handle(ctx context.Context, job *queue.Job) error {
	t := &task{Pipeline: p, job: job, config: p.Config.Current()}
	kind, subject := state.SplitKey(job.Key)
	if !kind.Known() {
		return p.leaveForNewer(ctx, job)
	}
	agree := p.Sweeper.Agree
	if kind == state.DeployJob {
		agree = p.Sweeper.AgreedLately
	}
	if err := agree(ctx, t.config); errors.Is(err, resync.ErrStale) {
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
		return t.control(ctx, errand)
	case asked && kind == state.PreviewJob:
		return t.preview(ctx, errand)
	case kind == state.ReportJob && p.Reporter != nil:
		return p.Reporter.Handle(ctx, job)
	case ok && kind == state.FetchJob:
		return t.fetch(ctx, name)
	case ok && kind == state.PlanJob:
		return t.plan(ctx, name)
	case ok && kind == state.CheckJob:
		return t.check(ctx, name)
	case ok && kind == state.NotifyJob:
		return t.notify(ctx, name)
	}
	p.Log.Warn("dropped a job that cannot be run", "job", job.Key)
	return t.finish(ctx)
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

func (t *task) notify(ctx context.Context, name model.Name) error {
	if repo := t.config.Repo(name); notify.Wanted(repo) {
		return t.Notifier.Handle(ctx, t.job, t.config, repo, caBundleOf(t.config, repo))
	}
	state.DeleteLedger(&t.tx, name)
	return t.finish(ctx)
}

// finish stores the job's result, and has it written to the subject's Kubernetes
// object and told to whoever the GitRepo names.
func (t *task) finish(ctx context.Context) error {
	kind, subject := state.SplitKey(t.job.Key)
	if name, ok := model.ParseName(subject); ok && t.Reporter != nil && kind != state.ControlJob && kind != state.PreviewJob {
		plural := "gitrepos"
		if kind == state.CheckJob {
			plural = "clusters"
		}
		t.tx.AddWithin(queue.Changes, state.ReportKey(plural, name), report.Pace)
	}
	repo, _ := model.ParseName(subject)
	if d, ok := model.ParseDeployment(subject); ok {
		repo = d.Repo
	}
	if (kind == state.FetchJob || kind == state.PlanJob || kind == state.DeployJob) && notify.Wanted(t.config.Repo(repo)) {
		t.tx.AddWithin(queue.Background, state.NotifyKey(repo), notify.Pace)
	}
	return t.job.Finish(ctx, &t.tx)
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

// guard makes a panic in step that step's error.
func (t *task) guard(step func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			t.Log.Error("job panicked", "job", t.job.Key, "panic", v, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: panic: %v", v)
		}
	}()
	return step()
}

// interrupted returns the reason if err is not the subject's fault, but comes
// of the job's losing Redis, its lease or its worker.
func (t *task) interrupted(ctx context.Context, err error) error {
	var redis *state.Error
	if errors.As(err, &redis) {
		return err
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return t.job.Check()
}

// failure returns what follows the previous failure, and logs it if it is news.
func (t *task) failure(previous *model.Failure, s model.State, message string) *model.Failure {
	kind, _ := state.SplitKey(t.job.Key)
	t.Metrics.Failure(kind)
	f := previous.Again(model.Condition{State: s, Message: t.Secrets.Text(message)}, time.Now(), t.RetryMax)
	if previous == nil || previous.Message != f.Message {
		t.Log.Error("job failed", "job", t.job.Key, "state", string(s), "error", f.Message, "failures", f.Count)
	}
	return f
}

func lastContact(at time.Time) string {
	if at.IsZero() {
		return "last contact: none on record"
	}
	return "last contact " + at.UTC().Format(time.RFC3339)
}

const maxWarnings = 50

// warnings bounds and redacts what is about to be stored.
func (t *task) warnings(all []string) []string {
	var shown []string
	for _, w := range all[:min(len(all), maxWarnings)] {
		shown = append(shown, model.Clip(t.Secrets.Text(w)))
	}
	if len(all) > maxWarnings {
		shown = append(shown, fmt.Sprintf("and %d more warnings", len(all)-maxWarnings))
	}
	return shown
}
