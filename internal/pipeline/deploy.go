package pipeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/sandbox"
	"github.com/pushboat/pushboat/internal/state"
)

// deploying is a deploy job: make one cluster match the plan for one bundle, and report what it shows.
type deploying struct {
	*task
	id      model.Deployment
	stored  state.Deployment
	desired model.Desired
	next    model.Observed
	started time.Time

	client  *kube.Client
	session *apply.Session
	change  *apply.Change // set once it has been applied in full
	wrote   atomic.Bool
	secrets []string // values read from the cluster or rendered into Secrets
	// trialVersion is that of an unfinished record which noteTrial has written past the session.
	trialVersion string
}

// errIncomplete means that Redis lacks something the plan refers to, and that its return has been asked for.
var errIncomplete = errors.New("waiting for lost state to be rebuilt")

func (t *task) deploy(ctx context.Context, id model.Deployment) error {
	stored, err := t.Store.Deployment(ctx, id)
	if err != nil {
		return err
	}
	if !stored.Planned || t.Config.Cluster(id.ClusterName()) == nil ||
		(t.Config.Repo(id.Repo) == nil && stored.Desired.Action != model.Orphan && !stored.Desired.Approved) {
		t.Tx.AddWithin(queue.Changes, state.PlanKey(id.Repo), time.Second) // the plan is behind the configuration
		return t.Finish(ctx)
	}
	d := &deploying{task: t, id: id, stored: stored, desired: stored.Desired, next: stored.Observed, started: time.Now()}
	d.next.InFlight = stillInFlight(d.next.InFlight, d.Lease)
	d.next.PruneWait = model.PruneWait{}
	if d.next.Generation != d.desired.Generation {
		d.next.Generation, d.next.Digest, d.next.Removed = d.desired.Generation, "", false
		d.next.Failure, d.next.Health, d.next.Unready = d.next.Failure.Afresh(), model.Condition{}, nil
		d.next.Leftover = nil
	}

	err = t.Guard(func() error { return d.run(kube.WithCaller(ctx, kube.Caller{Lease: d.mayWrite})) })
	stop := t.Interrupted(ctx, err)
	switch {
	case stop != nil:
	case errors.Is(err, errIncomplete) || errors.Is(err, sandbox.ErrBusy):
		t.Tx.AddWithin(queue.Bulk, t.Job.Key, time.Second)
		stop = t.Finish(ctx)
	default:
		if stop = d.conclude(ctx, err); stop == nil {
			stop = t.Finish(ctx)
		}
	}
	if stop != nil && d.wrote.Load() {
		d.askRedo(ctx)
	}
	return stop
}

func (d *deploying) mayWrite() error {
	err := d.Job.Check()
	if err == nil {
		d.wrote.Store(true)
	}
	return err
}

func (d *deploying) run(ctx context.Context) (err error) {
	if d.client, err = d.Clusters.Get(d.Config, d.id.ClusterName()); err != nil {
		return err
	}
	if waiting, err := d.stillUnready(ctx); waiting || err != nil {
		return err
	}
	session, err := apply.Open(ctx, d.client, d.owner())
	if err != nil {
		return err
	}
	d.session = session
	return d.act(ctx)
}

func (d *deploying) owner() model.Owner {
	return model.Owner{Installation: d.Installation, Deployment: d.id}
}

// act does what the plan asks, with the session that is open.
func (d *deploying) act(ctx context.Context) error {
	defer d.noteRecord()
	d.session.Orphaned = d.orphaned
	if err := d.checkRecordIsKnown(); err != nil {
		return err
	}
	d.noticeInterruption()
	err := d.carryOut(ctx)
	if renamed, ok := errors.AsType[*apply.RenamedError](err); ok {
		if err = d.inherit(ctx, renamed.Former); err == nil {
			err = d.carryOut(ctx)
		}
	}
	if d.desired.Action == model.Deploy {
		d.noteTrial(ctx, err)
		return err
	}
	return cmp.Or(err, d.noteLeftover(kube.As(ctx, d.session.Record.User)))
}

func (d *deploying) carryOut(ctx context.Context) error {
	record := d.session.Record
	ctx = kube.As(ctx, record.User)
	switch {
	case d.desired.Action == model.Remove && (d.desired.PassesPause || !d.paused()):
		return d.remove(ctx)
	case d.desired.Dependent && record.Exists() && record.Digest != d.desired.Digest:
		return cmp.Or(d.letGo(ctx), d.observe(ctx))
	case d.desired.Action != model.Deploy || (d.held() && record.Digest != d.desired.Digest):
		return d.observe(ctx)
	case record.Digest != d.desired.Digest:
		if err := d.checkConfirmedSince(ctx, d.stored.RewoundAt); err != nil {
			return err
		}
	}
	return d.converge(ctx)
}

// inherit carries on what the bundle deployed under its Cluster's former name, which is then no orphan.
func (d *deploying) inherit(ctx context.Context, former model.Owner) error {
	if err := d.session.Inherit(ctx, former); err != nil {
		return err
	}
	d.Log.Info("carried on under the Cluster's new name", "deployment", d.id.String(), "former", former.Cluster)
	state.PutObserved(&d.Tx, former.Deployment, model.Observed{At: time.Now(), Removed: true})
	d.Tx.Add(queue.Changes, state.PlanKey(d.id.Repo))
	return nil
}

func (t *task) orphaned(d model.Deployment) bool {
	return t.Config.Repo(d.Repo) == nil || t.Config.Cluster(d.ClusterName()) == nil
}

func (d *deploying) held() bool { return d.desired.Hold != nil || d.paused() }

// paused asks the configuration, so that a pause works while no plan can be made.
// A GitRepo that has vanished is only ever removed on request, which passes a pause.
func (d *deploying) paused() bool {
	repo := d.Config.Repo(d.id.Repo)
	return repo != nil && (repo.Spec.Paused || repo.Refusal != "" || d.Config.Cluster(d.id.ClusterName()).Spec.Paused)
}

func (d *deploying) noteRecord() {
	r := d.session.Record
	d.next.Recorded, d.next.RemovalHeld = r.Exists() && !d.next.Removed, r.Held
	d.next.UnfinishedRecord = cmp.Or(d.trialVersion, r.Unfinished())
	d.next.Dir, d.next.Dropped, d.next.RecordRead, d.next.Tried = r.Dir, r.Leftovers(), true, r.Tried
	d.next.Needs = r.Needs
	// A bundle of another GitRepo is told by no plan that its objects have been adopted.
	for _, owner := range d.session.Yielded() {
		if owner.Repo != d.id.Repo && d.change != nil {
			d.Tx.Add(queue.Changes, state.DeployKey(owner.Deployment))
		}
	}
	for _, note := range d.session.Kept {
		d.Log.Warn("kept an object", "deployment", d.id.String(), "note", note)
		state.NoteKept(&d.Tx, d.id.Repo, fmt.Sprintf("bundle %s on cluster %s: %s", d.id.Bundle, d.id.Cluster, note))
	}
}

// askRedo follows a result that could not be stored. A write of this job may
// have landed after another worker's, so everything is applied once more.
func (d *deploying) askRedo(ctx context.Context) {
	redo := state.Redo{ID: rand.Text()}
	for _, e := range d.session.Record.Objects {
		redo.Objects = append(redo.Objects, e.Ref)
	}
	var tx queue.Tx
	state.PutRedo(&tx, d.id, redo)
	tx.Add(queue.Changes, d.Job.Key)
	// A request that was cut off may land later still, which the check would notice.
	tx.AddWithin(queue.Background, state.CheckKey(d.id.ClusterName()), time.Minute)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := d.Queue.Commit(ctx, &tx); err != nil {
		d.Log.Warn("could not ask for a full re-apply; the next check of the cluster stands in for it", "job", d.Job.Key, "error", err)
	}
}

var (
	errSiblingBusy = errors.New("a sibling has yet to apply")
	errSuperseded  = errors.New("a newer change has taken its place")
)

// siblingBusy reports whether the owner of a contested object is a sibling that
// has not yet acted on its plan, or did so only while this job ran.
func (d *deploying) siblingBusy(ctx context.Context, owner model.Owner) (bool, error) {
	if owner.Installation != d.Installation || owner.Repo != d.id.Repo || owner.Cluster != d.id.Cluster {
		return false, nil
	}
	s, err := d.Store.Deployment(ctx, owner.Deployment)
	if err != nil {
		return false, err
	}
	leaving := (s.Desired.Action != model.Deploy && !s.Desired.RemoveAt.IsZero()) || s.Desired.Behind()
	return !s.Planned || s.Observed.Generation != s.Desired.Generation || leaving || s.Observed.At.After(d.started), nil
}

// superseded returns errSuperseded once the plan has moved on, which cuts a wait short.
func (d *deploying) superseded(ctx context.Context) error {
	s, err := d.Store.Deployment(ctx, d.id)
	if err == nil && s.Planned && s.Desired.Digest != d.desired.Digest && s.Desired.Hold == nil {
		return errSuperseded
	}
	return err
}

func (d *deploying) redact(text string) string {
	if text == "" {
		return ""
	}
	return d.Secrets.With(d.secrets).Text(text)
}
