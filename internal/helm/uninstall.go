package helm

import (
	"context"
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/release"

	"github.com/pushboat/pushboat/internal/apply"
)

// Uninstall deletes the release, with its delete hooks around prune. If prune
// reports that objects remain, so does the release. One that this bundle no
// longer owns is left alone.
func (r *Release) Uninstall(ctx context.Context, hooks bool, prune func() (done bool, err error)) (bool, error) {
	if !r.Owned() {
		return prune()
	}
	if running := r.running(); hooks && running != nil {
		forGood, err := r.endsForGood(ctx, running)
		if err != nil {
			return false, err
		}
		if forGood {
			return r.uninstallWithHooks(ctx, running, prune)
		}
	}
	if done, err := prune(); !done || err != nil {
		return false, err
	}
	return true, r.trim(ctx, 0)
}

// uninstallWithHooks keeps its progress in the running revision, as a removal may take several runs.
func (r *Release) uninstallWithHooks(ctx context.Context, running *release.Release, prune func() (done bool, err error)) (bool, error) {
	hooks := hookRunner{Release: r, progress: progressOf(running, removal), holder: running, timeout: DefaultTimeout}
	if hooks.progress == nil {
		hooks.progress = newProgress(removal)
		if err := hooks.saveProgress(ctx); err != nil {
			return false, err
		}
	}
	if running.Info.Status != release.StatusUninstalling {
		if err := hooks.run(ctx, running, release.HookPreDelete); err != nil {
			return false, err
		}
		running.SetStatus(release.StatusUninstalling, "Deletion in progress")
		if err := r.save(ctx, running); err != nil {
			return false, err
		}
	}
	if done, err := prune(); !done || err != nil {
		return false, err
	}
	if err := hooks.run(ctx, running, release.HookPostDelete); err != nil {
		return false, err
	}
	return true, r.trim(ctx, 0)
}

// endsForGood reports whether the revision has delete hooks, and they may run.
// They often wipe data, which is wrong when its objects live on in another
// bundle, as after a chart's folder was renamed.
func (r *Release) endsForGood(ctx context.Context, running *release.Release) (bool, error) {
	if len(slices.Concat(hooksFor(running, release.HookPreDelete), hooksFor(running, release.HookPostDelete))) == 0 {
		return false, nil
	}
	objects, err := objectsOf(running)
	if err != nil {
		return false, err
	}
	adopter, err := r.session.Adopter(ctx, refsOf(objects))
	if adopter != "" {
		r.session.Kept = append(r.session.Kept, fmt.Sprintf("the delete hooks of the Helm release %s/%s were not run: %s has taken over objects of it", r.name.Namespace, r.name.Name, adopter))
	}
	return adopter == "", err
}

// Owned reports whether the release exists and is this bundle's.
func (r *Release) Owned() bool {
	return r.session.IsOwner(mark(r.latest(), apply.OwnerAnnotation))
}
