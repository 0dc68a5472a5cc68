// Package worker hands each job to the handler of its kind.
package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/job/ancestry"
	"github.com/pushboat/pushboat/internal/job/check"
	"github.com/pushboat/pushboat/internal/job/control"
	"github.com/pushboat/pushboat/internal/job/deploy"
	"github.com/pushboat/pushboat/internal/job/describe"
	"github.com/pushboat/pushboat/internal/job/fetch"
	planjob "github.com/pushboat/pushboat/internal/job/plan"
	"github.com/pushboat/pushboat/internal/job/preview"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/outside"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/state"
)

// Worker runs jobs. It keeps nothing between them but its handlers' caches.
type Worker struct {
	parts          Parts
	handlers       map[state.JobKind]handler
	metUnknownKind sync.Once
}

// handler runs the jobs of one kind. subject is the job's key, less the kind.
type handler func(ctx context.Context, run *job.Run, subject string) error

// New returns a Worker with empty caches.
func New(p Parts, s Settings) *Worker {
	fetches := fetch.New(p.Git, p.Charts, p.Memory, s.WidenTargets)
	plans := planjob.New(p.Clusters, s.Safety, s.WidenTargets, p.Budget.Deployments)
	deploys := &deploy.Handler{
		Clusters: p.Clusters, Renderer: p.Renderer, Cache: deploy.NewCache(p.Budget.Caches), Started: p.Clock.Now(),
		Installation: s.Installation, Lease: s.Lease, DriftInterval: s.DriftInterval, ChartDNS: s.ChartDNS,
	}
	checks := &check.Handler{Clusters: p.Clusters, Installation: s.Installation, DriftInterval: s.DriftInterval, Probed: p.Sweeper.Probed}
	descriptions := &describe.Handler{
		Clusters: p.Clusters, Renderer: p.Renderer, Installation: s.Installation, DriftInterval: s.DriftInterval, ChartDNS: s.ChartDNS,
	}
	controls := &control.Handler{Config: p.Config, Sweeper: p.Sweeper, Fetch: fetches, Reporter: p.Reporter}
	ancestries := &ancestry.Handler{Fetch: fetches}
	previews := Previews(p, s, fetches)

	w := &Worker{parts: p}
	w.handlers = map[state.JobKind]handler{
		state.FetchJob:    parsed(model.ParseName, fetches.Run),
		state.PlanJob:     parsed(model.ParseName, plans.Run),
		state.DeployJob:   parsed(model.ParseDeployment, deploys.Run),
		state.CheckJob:    parsed(model.ParseName, checks.Run),
		state.DescribeJob: parsed(model.ParseDeployment, descriptions.Run),
		state.ControlJob:  call(controls.Run),
		state.PreviewJob:  call(previews.Run),
		state.NotifyJob:   parsed(model.ParseName, w.notify),
		state.AncestryJob: parsed(model.ParseName, ancestries.Run),
		state.ReportJob:   w.report,
	}
	return w
}

// Previews returns the handler of previews, which `pushboat import fleet --check` also uses without a worker.
func Previews(p Parts, s Settings, fetches *fetch.Handler) *preview.Handler {
	return &preview.Handler{
		Fetch: fetches, Clusters: p.Clusters, Renderer: p.Renderer,
		Installation: s.Installation, Safety: s.Safety, DriftInterval: s.DriftInterval, WidenTargets: s.WidenTargets, ChartDNS: s.ChartDNS,
	}
}

// Handle runs one job. A fault of the job's subject is stored as its result;
// an error is returned only when nothing could be stored.
func (w *Worker) Handle(ctx context.Context, queued *queue.Job) error {
	kind, subject := state.SplitKey(queued.Key)
	handle, known := w.handlers[kind]
	if !known {
		return w.leaveForNewer(ctx, queued)
	}
	snapshot := w.parts.Config.Current()
	err := w.checkConfig(ctx, kind, snapshot)
	if errors.Is(err, resync.ErrStale) {
		return queued.Postpone(ctx, 0)
	}
	if err != nil {
		return err
	}
	claim := w.newClaim(kind, subject)
	defer claim.Release()
	ctx = memory.WithClaim(ctx, claim)
	if kind != state.DeployJob { // The others do little but wait for git, Redis or a cluster.
		defer outside.Wait(ctx)()
	}
	return handle(ctx, &job.Run{Services: w.parts.Services, Job: queued, Config: snapshot, FollowUps: w.followUps(snapshot, kind, subject)}, subject)
}

// newClaim returns a job's claim on memory. All deployments of a bundle have one key, since they need about as much.
func (w *Worker) newClaim(kind state.JobKind, subject string) *memory.Claim {
	if d, ok := model.ParseDeployment(subject); ok && kind == state.DeployJob {
		return w.parts.Memory.NewRepeatableClaim(d.Repo.String() + "/" + d.Bundle)
	}
	if kind == state.FetchJob {
		return w.parts.Memory.NewRepeatableClaim(subject)
	}
	return w.parts.Memory.NewClaim()
}

// checkConfig returns resync.ErrStale if other workers have a newer configuration, whose work this one must not undo.
func (w *Worker) checkConfig(ctx context.Context, kind state.JobKind, snapshot *config.Snapshot) error {
	if kind == state.DeployJob || kind == state.CheckJob { // these come by the thousand, so a recent answer will do
		return w.parts.Sweeper.AgreedLately(ctx, snapshot)
	}
	return w.parts.Sweeper.Agree(ctx, snapshot)
}

// unknownKindDelay is how long a job waits, after a worker that does not know its kind, for the next.
const unknownKindDelay = 5 * time.Second

// leaveForNewer puts back a job that a newer version has queued, as during an upgrade.
func (w *Worker) leaveForNewer(ctx context.Context, queued *queue.Job) error {
	w.metUnknownKind.Do(func() {
		w.parts.Log.Warn("leaving jobs of unknown kinds for a newer worker", "first", queued.Key)
	})
	return queued.Postpone(ctx, unknownKindDelay)
}

// parsed makes a handler from one that takes its subject in parsed form.
func parsed[T any](parse func(string) (T, bool), run func(context.Context, *job.Run, T) error) handler {
	return func(ctx context.Context, r *job.Run, text string) error {
		subject, ok := parse(text)
		if !ok {
			return drop(ctx, r)
		}
		return run(ctx, r, subject)
	}
}

// call is parsed for a job that someone waits for, which is named by its whole key.
func call(run func(context.Context, *job.Run, state.Call) error) handler {
	return func(ctx context.Context, r *job.Run, _ string) error {
		return parsed(state.ParseCall, run)(ctx, r, r.Job.Key)
	}
}

func drop(ctx context.Context, run *job.Run) error {
	run.Log.Warn("dropped a job that cannot be run", "job", run.Job.Key)
	return run.Finish(ctx)
}

// Resource names the git server or cluster that a job will be busy with.
func (w *Worker) Resource(key string) string {
	kind, subject := state.SplitKey(key)
	if d, ok := model.ParseDeployment(subject); ok && kind == state.DeployJob {
		return "cluster " + d.ClusterName().String()
	}
	if d, ok := model.ParseDeployment(subject); ok && kind == state.DescribeJob {
		return "viewers of cluster " + d.ClusterName().String() // apart from deploys, so that neither waits for the other
	}
	name, _ := model.ParseName(subject)
	repo := w.parts.Config.Current().Repo(name)
	switch {
	case repo != nil && kind == state.FetchJob:
		return "git " + fetch.Server(repo)
	case repo != nil && kind == state.AncestryJob: // apart from fetches, whose slots it must not take
		return "ancestry " + fetch.Server(repo)
	case repo != nil && kind == state.NotifyJob:
		return "notify " + fetch.Server(repo)
	}
	return ""
}
