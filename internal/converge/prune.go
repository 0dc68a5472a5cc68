package converge

import (
	"context"
	"slices"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// Withdraw begins a removal. It lets go of all objects, so that other bundles can adopt them, and deletes none.
func (d *Deployment) Withdraw(ctx context.Context) error {
	d.Session.MarkDropped(d.LateObjects)
	return d.Session.Withdraw(ctx, d.Desired.Hold != nil)
}

// Pruning says what Prune may do with the objects that the record has dropped.
func (d *Deployment) Pruning() apply.Pruning {
	repo := d.Config.Repo(d.Session.Owner.Repo)
	return choosePruning(d.Desired, d.Session.Record, repo != nil && repo.Spec.KeepResources)
}

// choosePruning honours keepResources when something is uninstalled: the whole
// bundle, or a Helm release that has changed its name or namespace.
func choosePruning(desired model.Desired, record *apply.Record, repoKeepsResources bool) apply.Pruning {
	if desired.Action == model.Remove {
		return apply.Pruning{KeepAll: record.KeepResources || repoKeepsResources, OnlyForget: desired.Hold != nil}
	}
	return apply.Pruning{KeepAll: record.KeepResources && len(record.OldReleases) > 0}
}

// Prune deletes the dropped objects, and the releases that held them, as far as it can without waiting.
func (d *Deployment) Prune(ctx context.Context) (apply.Obstacle, error) {
	record, pruning := d.Session.Record, d.Pruning()
	var obstacle apply.Obstacle
	pruneObjects := func() (done bool, err error) {
		found, err := d.Session.Prune(ctx, pruning)
		if err == nil {
			obstacle = found
		}
		return len(record.Dropped) == 0, err
	}
	for _, name := range slices.Clone(record.OldReleases) {
		done, err := d.endRelease(ctx, name, pruning, pruneObjects)
		if !done || err != nil {
			return obstacle, err
		}
		record.OldReleases = slices.DeleteFunc(record.OldReleases, func(r apply.Release) bool { return r == name })
	}
	_, err := pruneObjects()
	return obstacle, err
}

// endRelease prunes the objects of a release that the bundle no longer has, and reports whether it is done with that release.
func (d *Deployment) endRelease(ctx context.Context, name apply.Release, pruning apply.Pruning, pruneObjects func() (bool, error)) (bool, error) {
	agentNamespace := d.Config.Cluster(d.Session.Owner.ClusterName()).Spec.AgentNamespace
	release, err := helm.OpenRelease(ctx, d.Session, apply.Adoption{Release: name, AgentNamespace: agentNamespace})
	if err != nil {
		return false, err
	}
	if pruning.OnlyForget {
		done, err := pruneObjects()
		return done && !release.Owned(), err
	}
	// A renamed release loses its history even with keepResources: `helm uninstall` of it would delete its successor's objects.
	removing := d.Session.Record.Removing
	keepHistory := pruning.KeepAll && removing
	if !keepHistory && release.Owned() {
		if keepHistory, err = d.Session.ReleaseHasAdopter(ctx, name); err != nil {
			return false, err
		}
	}
	if keepHistory {
		return pruneObjects()
	}
	return release.Uninstall(ctx, removing, pruneObjects)
}

// maxLeftovers bounds the objects that are named for one deployment.
const maxLeftovers = 200

// Leftover says what removing the deployment would delete, for a person who may ask for that.
func (d *Deployment) Leftover(ctx context.Context) (*model.Leftover, error) {
	objects, awaited, err := d.removable(ctx)
	if err != nil {
		return nil, err
	}
	slices.Sort(objects)
	named := min(len(objects), maxLeftovers)
	return &model.Leftover{Objects: objects[:named], More: len(objects) - named, Awaited: awaited, KeepResources: d.Session.Record.KeepResources}, nil
}

// removable also reports whether it has left out objects that another bundle is about to adopt.
func (d *Deployment) removable(ctx context.Context) (objects []string, awaited bool, err error) {
	if d.Desired.Hold != nil {
		effects, err := d.Session.ForeseeRemoval(ctx)
		if kube.Unreachable(err) != nil {
			return nil, false, err
		}
		if err == nil {
			for _, e := range effects {
				if e.Action == diff.Delete {
					objects = append(objects, e.String())
				}
				awaited = awaited || e.Action == diff.HandOver
			}
			return objects, awaited, nil
		}
	}
	// The removal is under way, or the objects cannot be read: all that remain may go.
	for _, entry := range slices.Concat(d.Session.Record.Objects, d.Session.Record.Dropped) {
		objects = append(objects, entry.String())
	}
	return objects, false, nil
}
