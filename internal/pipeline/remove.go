package pipeline

import (
	"context"
	"slices"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/model"
)

// remove uninstalls a deployment in two runs. The first lets go of its objects,
// so that siblings can adopt them; the second, once the plan allows, deletes the rest.
func (d *deploying) remove(ctx context.Context) error {
	record, held := d.session.Record, d.desired.Hold != nil
	d.next.Health, d.next.Unready, d.next.Fingerprint = model.Condition{}, nil, ""
	for _, redo := range d.stored.Redos {
		d.session.Remember(redo.Objects)
	}
	if err := d.session.Withdraw(ctx, held); err != nil {
		return err
	}
	if record.Leftovers() > 0 {
		if !d.desired.Prune.Allowed || d.awaitsLateWrites() {
			return nil
		}
		repo := d.config.Repo(d.id.Repo)
		done, err := d.prune(ctx, apply.Pruning{
			OnlyForget: held,
			KeepAll:    record.KeepResources || (repo != nil && repo.Spec.KeepResources),
		}, true)
		if !done || err != nil {
			return err
		}
	}
	if err := d.session.Forget(ctx); err != nil {
		return err
	}
	d.next.Removed = true
	d.Log.Info("removed", "deployment", d.id.String())
	return nil
}

// prune deletes the dropped objects, and the releases that held them. It reports whether nothing is left.
func (d *deploying) prune(ctx context.Context, p apply.Pruning, deleteHooks bool) (bool, error) {
	record := d.session.Record
	// A release that has changed its name or namespace is uninstalled, which keepResources governs.
	p.KeepAll = p.KeepAll || (record.KeepResources && len(record.OldReleases) > 0)
	objects := func() (bool, error) {
		err := d.session.Prune(ctx, p)
		return len(record.Dropped) == 0, err
	}
	for _, name := range slices.Clone(record.OldReleases) {
		release, err := helm.OpenRelease(ctx, d.session, apply.Adoption{Release: name, AgentNamespace: d.config.Cluster(d.id.ClusterName()).Spec.AgentNamespace})
		if err != nil {
			return false, err
		}
		var done bool
		// A renamed release loses its history even so: `helm uninstall` of it would delete its successor's objects.
		if (p.KeepAll && record.Removing) || p.OnlyForget {
			done, err = objects()
			done = done && (!p.OnlyForget || !release.Owned())
		} else {
			done, err = release.Uninstall(ctx, deleteHooks, objects)
		}
		if !done || err != nil {
			return false, err
		}
		record.OldReleases = slices.DeleteFunc(record.OldReleases, func(r apply.Release) bool { return r == name })
	}
	return objects()
}
