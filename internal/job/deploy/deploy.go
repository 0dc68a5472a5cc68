// Package deploy is the deploy job: it makes one cluster match the plan for one bundle.
//
// The steps in this file return a result. From that, observe works out what is
// stored about the deployment, and nextJobs what runs next. Both are pure.
package deploy

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/converge"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// Handler runs deploy jobs.
type Handler struct {
	Clusters *kube.Pool
	Renderer prepare.Renderer
	Cache    *Cache
	// Installation is part of the owner's mark on every object.
	Installation string
	// Lease is how long a silent worker keeps its jobs.
	Lease time.Duration
	// DriftInterval is the time between checks of a cluster.
	DriftInterval time.Duration
	// ChartDNS lets charts look up host names.
	ChartDNS bool
	// Started is when this worker began.
	Started time.Time

	records apply.SharedRecords
}

// deploying is one run of the job.
type deploying struct {
	*job.Run
	handler *Handler
	id      model.Deployment
	stored  state.Deployment
	began   time.Time
	// paused is what the configuration says, so that a pause works even while no plan can be made.
	paused bool
	// untrusted means that the GitRepo's present keys have not accepted the plan's commit. That pauses the deployment too.
	untrusted bool
	// closed means that the entry would let the run write, and the cluster's window does not.
	closed bool

	client     *kube.Client
	deployment converge.Deployment
	// interruption identifies the objects of an earlier run that did not end, if the record shows one.
	interruption string
	secrets      prepare.Secrets
	wrote        atomic.Bool
	waits        waitObserver
}

// Run runs the job of one deployment, and stores its result.
func (h *Handler) Run(ctx context.Context, run *job.Run, id model.Deployment) error {
	stored, err := run.Store.Deployment(ctx, id)
	if err != nil {
		return err
	}
	if planIsBehind(run.Config, id, stored) {
		dropUnderway(&run.Tx, id, stored.Observed)
		if !stored.Planned && stored.Entries > 0 {
			state.RereadDesired(&run.Tx, id)
		}
		run.Tx.AddWithin(queue.Changes, state.PlanKey(id.Repo), time.Second)
		return run.Finish(ctx)
	}
	repair, err := askedRepair(ctx, run.Store, id, stored)
	if err != nil {
		return err
	}
	d := h.begin(run, id, stored)
	d.deployment.Repair = repair != nil

	var r result
	err = run.Guard(func() (err error) {
		r, err = d.visit(apply.WithObserver(kube.WithCaller(ctx, kube.Caller{Lease: d.mayWrite, LeaseEnd: d.Job.Deadline}), &d.waits))
		return err
	})
	d.settleRepair(repair, r)
	if err := d.finish(ctx, r, err); err != nil {
		d.askToReapply(ctx)
		return err
	}
	return nil
}

// planIsBehind reports whether the plan has yet to catch up with the configuration.
func planIsBehind(snapshot *config.Snapshot, id model.Deployment, stored state.Deployment) bool {
	needsRepo := stored.Desired.Action != model.Orphan && !stored.Desired.Approved
	return !stored.Planned || snapshot.Cluster(id.ClusterName()) == nil || (needsRepo && snapshot.Repo(id.Repo) == nil)
}

func (h *Handler) begin(run *job.Run, id model.Deployment, stored state.Deployment) *deploying {
	d := &deploying{Run: run, handler: h, id: id, stored: stored, began: run.Clock.Now()}
	d.waits = waitObserver{d: d, observed: stored.Observed}
	// A GitRepo that has vanished is only ever removed on request, which passes a pause.
	if repo := run.Config.Repo(id.Repo); repo != nil {
		d.untrusted = !model.StillTrusted(stored.Desired.Signers, repo.SignersHash)
		d.paused = d.untrusted || repo.Spec.Paused || repo.Refusal != "" || run.Config.Cluster(id.ClusterName()).Spec.Paused
	}
	d.deployment = converge.Deployment{
		Config: run.Config, Desired: stored.Desired, Reapply: len(stored.Redos) > 0,
		PendingSibling: d.pendingSibling, Superseded: d.superseded, Log: run.Log,
	}
	d.checkWindow()
	for _, redo := range stored.Redos {
		d.deployment.LateObjects = append(d.deployment.LateObjects, redo.Objects...)
	}
	return d
}

// mayWrite is asked by the cluster's transport before each write.
func (d *deploying) mayWrite() error {
	err := d.Job.Check()
	if err == nil {
		d.wrote.Store(true)
	}
	return err
}

// visit does all of the run's work on the cluster. The result holds what it got done, also after an error.
func (d *deploying) visit(ctx context.Context) (r result, err error) {
	d.client, err = d.handler.Clusters.Get(d.Config, d.id.ClusterName())
	if err != nil {
		return r, err
	}
	if err := d.checkNotKnownDown(ctx); err != nil {
		return r, err
	}
	r.stillUnready, err = d.recheckUnready(ctx)
	if r.stillUnready != nil || err != nil {
		return r, err
	}
	if err := d.recheckAgent(ctx); err != nil {
		return r, err
	}
	r.generation, err = d.openRecord(ctx)
	if err != nil {
		return r, err
	}
	r.recordAccepted, r.generationIsKnown = true, d.deployment.Session.Plan.Knows(r.generation)

	r.work, err = d.act(ctx)
	if renamed, ok := errors.AsType[*apply.RenamedError](err); ok {
		err = d.followRename(ctx, renamed.Former)
		if err == nil {
			r.work, err = d.act(ctx)
		}
	}

	if d.stored.Desired.Action == model.Deploy {
		r.agentWarning = d.deployment.AgentWarning
		r.trialVersion = d.noteFailedTrial(ctx, err)
		return r, err
	}
	leftover, leftoverErr := d.deployment.Leftover(kube.As(ctx, d.deployment.Session.Record.User))
	r.leftover = leftover
	return r, cmp.Or(err, leftoverErr)
}

// openRecord reads the record, and returns the generation of its last change. It fails if the plan may be older.
func (d *deploying) openRecord(ctx context.Context) (generation int64, err error) {
	owner := model.Owner{Installation: d.handler.Installation, Deployment: d.id}
	if err := d.deployment.Open(ctx, d.client, owner); err != nil {
		return 0, err
	}
	session := d.deployment.Session
	session.Shared = &d.handler.records
	session.Plan, generation, err = checkRecordIsKnown(session.Record, d.stored, d.Clock.Now())
	if err != nil {
		return 0, err
	}
	d.interruption = findInterruption(session.Record, d.stored.Observed)
	return generation, nil
}

// act chooses what the run does, and does it.
func (d *deploying) act(ctx context.Context) (work, error) {
	record := d.deployment.Session.Record
	ctx = kube.As(ctx, record.User)
	d.checkWindow() // a slow cluster may have taken long to answer
	switch action := converge.ChooseAction(d.stored.Desired, d.brakes(), record.Exists(), record.Digest); action {
	case converge.Remove:
		return d.remove(ctx)
	case converge.LetGo, converge.Observe:
		return d.hold(ctx, action)
	default:
		return d.deploy(ctx)
	}
}

// deploy lists the steps of a deploy.
func (d *deploying) deploy(ctx context.Context) (work, error) {
	w := work{action: converge.Deploy}
	if d.deployment.Session.Record.Digest != d.stored.Desired.Digest {
		if err := d.checkGitWasAsked(ctx, d.stored.RewoundAt); err != nil {
			return w, err
		}
	}
	ctx, bundle, err := d.prepare(ctx)
	if err != nil {
		return w, err
	}
	applied, err := d.deployment.Apply(ctx, bundle)
	if err != nil {
		return w, err
	}
	w.completed = applied.Skipped == nil
	inspection, err := d.deployment.Inspect(ctx, bundle, applied)
	if err != nil {
		return w, err
	}
	if !d.deployment.Held && w.completed {
		w.pruning, err = d.prune(ctx)
	}
	w.assessment = d.assess(ctx, bundle, applied, inspection)
	return w, err
}

// prepare gets the bundle ready to be rendered, and returns the context in which it acts as its own user.
func (d *deploying) prepare(ctx context.Context) (context.Context, prepare.Bundle, error) {
	parts, err := prepare.Load(ctx, d.parts(), d.stored.Desired)
	if err != nil {
		return ctx, prepare.Bundle{}, err
	}
	if err := d.checkChartIsNoOlder(parts.Definition); err != nil {
		return ctx, prepare.Bundle{}, err
	}
	target, err := prepare.Admit(ctx, prepare.Request{
		Repo: d.id.Repo, Name: d.id.Bundle, Parts: parts, Config: d.Config, EnableDNS: d.handler.ChartDNS, Secrets: &d.secrets,
		Cluster: d.deployment.Cluster(d.Job.QueuedAt, d.handler.DriftInterval), Renderer: d.renderer(parts.Definition),
	})
	if err != nil {
		return ctx, prepare.Bundle{}, err
	}
	ctx = kube.As(ctx, target.User)
	if err := d.deployment.WriteCopies(ctx, target); err != nil {
		return ctx, prepare.Bundle{}, err
	}
	bundle, err := prepare.Gather(ctx, target)
	return ctx, bundle, err
}

// remove uninstalls a deployment over several runs. The first lets go of its objects, so
// that other bundles can adopt them. The later ones, once the plan allows, delete the rest.
func (d *deploying) remove(ctx context.Context) (w work, err error) {
	w.action = converge.Remove
	if err := d.deployment.Withdraw(ctx); err != nil {
		return w, err
	}
	session := d.deployment.Session
	w.pruning, err = d.prune(ctx)
	if err != nil || session.Record.Leftovers() > 0 {
		return w, err
	}
	if err := session.DeleteRecord(ctx); err != nil {
		return w, err
	}
	w.completed = true
	d.Log.Info("removed", "deployment", d.id.String())
	return w, nil
}

// letGo tells siblings which objects a waiting change will drop.
func (d *deploying) letGo(ctx context.Context) error {
	ctx, bundle, err := d.prepare(ctx)
	var wanted []manifest.Object
	if err == nil {
		wanted, err = d.deployment.Wanted(ctx, bundle)
	}
	if mustWait(ctx, err) {
		return err
	}
	if err != nil {
		return d.Interrupted(ctx, err) // no failure: the bundle may need its dependency in order to render
	}
	return d.deployment.Session.LetGo(ctx, wanted)
}

// followRename carries on what the bundle deployed under its Cluster's former name, which is then no orphan.
func (d *deploying) followRename(ctx context.Context, former model.Owner) error {
	if err := d.deployment.Session.MigrateFrom(ctx, former); err != nil {
		return err
	}
	d.Log.Info("carried on under the Cluster's new name", "deployment", d.id.String(), "former", former.Cluster)
	state.PutObserved(&d.Tx, former.Deployment, model.Observed{At: d.Clock.Now(), Removed: true})
	d.Tx.Add(queue.Changes, state.PlanKey(d.id.Repo))
	return nil
}
