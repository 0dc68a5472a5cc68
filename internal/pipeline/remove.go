package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// remove uninstalls a deployment over several runs. The first lets go of its objects, so
// that other bundles can adopt them. The later ones, once the plan allows, delete the rest.
func (d *deploying) remove(ctx context.Context) error {
	record, held := d.session.Record, d.desired.Hold != nil
	d.next.Health, d.next.Unready, d.next.Fingerprint = model.Condition{}, nil, ""
	for _, redo := range d.stored.Redos {
		d.session.Remember(redo.Objects)
	}
	if err := d.session.Withdraw(ctx, held); err != nil {
		return err
	}
	if record.Leftovers() > 0 && d.desired.Prune.Allowed && !d.awaitsLateWrites() {
		repo := d.Config.Repo(d.id.Repo)
		keepAll := record.KeepResources || (repo != nil && repo.Spec.KeepResources)
		if err := d.prune(ctx, apply.Pruning{OnlyForget: held, KeepAll: keepAll}); err != nil {
			return err
		}
	}
	if record.Leftovers() > 0 {
		return nil
	}
	if err := d.session.Forget(ctx); err != nil {
		return err
	}
	d.next.Removed = true
	d.Log.Info("removed", "deployment", d.id.String())
	return nil
}

// prune deletes the dropped objects, and the releases that held them, as far as it can without waiting.
func (d *deploying) prune(ctx context.Context, p apply.Pruning) error {
	record := d.session.Record
	if record.Leftovers() == 0 {
		return nil
	}
	switch err := d.checkConfirmedSince(ctx, model.Later(d.Started, d.stored.RewoundAt)); {
	case errors.Is(err, errAwaitsGit):
		d.follow(apply.Obstacle{Message: "pruning: " + err.Error()})
		return nil
	case err != nil:
		return err
	}
	// A release that has changed its name or namespace is uninstalled, which keepResources governs.
	p.KeepAll = p.KeepAll || (record.KeepResources && len(record.OldReleases) > 0)
	objects := func() (bool, error) {
		obstacle, err := d.session.Prune(ctx, p)
		if err == nil {
			d.follow(obstacle)
		}
		return len(record.Dropped) == 0, err
	}
	for _, name := range slices.Clone(record.OldReleases) {
		if done, err := d.endRelease(ctx, name, p, objects); !done || err != nil {
			return err
		}
		record.OldReleases = slices.DeleteFunc(record.OldReleases, func(r apply.Release) bool { return r == name })
	}
	_, err := objects()
	return err
}

// endRelease prunes the objects of a release that the bundle no longer has, and reports whether it is done with that release.
func (d *deploying) endRelease(ctx context.Context, name apply.Release, p apply.Pruning, objects func() (bool, error)) (bool, error) {
	removing := d.session.Record.Removing
	release, err := helm.OpenRelease(ctx, d.session, apply.Adoption{Release: name, AgentNamespace: d.Config.Cluster(d.id.ClusterName()).Spec.AgentNamespace})
	if err != nil {
		return false, err
	}
	if p.OnlyForget {
		done, err := objects()
		return done && !release.Owned(), err
	}
	// A renamed release loses its history even with keepResources: `helm uninstall` of it would delete its successor's objects.
	keepHistory := p.KeepAll && removing
	if !keepHistory && release.Owned() {
		if keepHistory, err = d.session.ReleaseHasHeir(ctx, name); err != nil {
			return false, err
		}
	}
	if keepHistory {
		return objects()
	}
	return release.Uninstall(ctx, removing, objects)
}

// follow has the job come back for what a pruning waits for: soon at first, and seldom once it is stuck.
func (d *deploying) follow(obstacle apply.Obstacle) {
	if obstacle.Message == "" {
		return
	}
	wait := model.PruneWait{Message: model.Clip(d.redact(obstacle.Message)), Since: time.Now()}
	if was := d.stored.Observed.PruneWait; was.Message == wait.Message {
		wait.Since = was.Since
	} else if obstacle.Heir != (model.Owner{}) {
		d.Tx.Add(queue.Bulk, state.DeployKey(obstacle.Heir.Deployment)) // it has been refused until now, and may be backing off
	}
	d.next.PruneWait = wait
	d.Tx.AddWithin(queue.Bulk, d.Job.Key, min(100*time.Millisecond+time.Since(wait.Since).Abs()/4, d.RetryMax))
}

// maxLeftovers bounds the objects that are named for one deployment.
const maxLeftovers = 200

// noteLeftover says what removing the deployment would delete, for a person who may ask for that.
func (d *deploying) noteLeftover(ctx context.Context) error {
	record := d.session.Record
	leftover := &model.Leftover{KeepResources: record.KeepResources}
	var effects []apply.Effect
	var err error
	if d.desired.Hold != nil {
		effects, err = d.session.ForeseeRemoval(ctx)
	}
	if kube.Unreachable(err) != nil {
		return err
	}
	var objects []string
	if d.desired.Hold == nil || err != nil {
		// It is under way, or its objects cannot be read: all that remain may go.
		for _, e := range slices.Concat(record.Objects, record.Dropped) {
			objects = append(objects, e.String())
		}
		effects = nil
	}
	for _, e := range effects {
		if e.Action == diff.Delete {
			objects = append(objects, e.String())
		}
		leftover.Awaited = leftover.Awaited || e.Action == diff.HandOver
	}
	slices.Sort(objects)
	leftover.Objects, leftover.More = objects[:min(len(objects), maxLeftovers)], max(len(objects)-maxLeftovers, 0)
	d.next.Leftover = leftover
	return nil
}
