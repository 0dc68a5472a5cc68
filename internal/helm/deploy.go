package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

const (
	// DefaultTimeout is how long a hook, or an atomic change, is waited for.
	DefaultTimeout    = 5 * time.Minute
	defaultMaxHistory = 2
)

// Steps are the parts of an install or upgrade that lie outside the release.
type Steps struct {
	Apply func() error
	// Wait, if set, waits for readiness. It runs only where something depends on it.
	Wait func() error
	// Undo, if set, is called after a failure, to put the objects back.
	Undo func() error
	// Superseded, if set, fails once a newer change has taken this one's place.
	Superseded func() error
	Timeout    time.Duration
	MaxHistory int
}

// Deploy stores a new revision, and runs its hooks around steps.Apply. A
// revision that an earlier worker left pending is no obstacle.
func (r *Release) Deploy(ctx context.Context, revision Revision, steps Steps) error {
	previous, action := r.running(), revision.action()
	next, err := r.build(revision)
	if err != nil {
		return err
	}
	if previous != nil {
		next.Info.FirstDeployed = previous.Info.FirstDeployed
	}
	hooks := hookRunner{
		Release: r, progress: r.progressFor(revision), holder: next,
		interrupted: r.latest() != nil && r.latest().Info.Status.IsPending(),
		timeout:     cmp.Or(steps.Timeout, DefaultTimeout), superseded: steps.Superseded,
	}
	next.SetStatus(action.pending, action.underway)
	if err := hooks.saveProgress(ctx); err != nil {
		return err
	}

	err = applyWithHooks(ctx, next, action, steps, hooks)
	if err == nil {
		next.SetStatus(release.StatusDeployed, action.name+" complete")
		delete(next.Chart.Metadata.Annotations, progressMark)
	} else {
		next.SetStatus(release.StatusFailed, model.Clip(fmt.Sprintf("%s failed: %v", action.name, err)))
	}
	// If this fails, the release may be another worker's by now, and is not to be undone or tidied.
	if saveErr := r.save(ctx, next); saveErr != nil {
		return errors.Join(err, saveErr)
	}
	if err != nil && steps.Undo != nil {
		err = Undone(err, r.rollBack(ctx, previous, steps.Undo, hooks))
	}
	// A failure to tidy is met again, and reported, once the change succeeds.
	return cmp.Or(err, r.tidy(ctx, cmp.Or(max(steps.MaxHistory, 0), defaultMaxHistory)))
}

// action holds what differs between an install and an upgrade.
type action struct {
	name, underway string
	pending        release.Status
	before, after  release.HookEvent
}

func (r Revision) action() action {
	if r.Upgrade {
		return action{
			name: "Upgrade", underway: "Preparing upgrade", pending: release.StatusPendingUpgrade,
			before: release.HookPreUpgrade, after: release.HookPostUpgrade,
		}
	}
	return action{
		name: "Install", underway: "Initial install underway", pending: release.StatusPendingInstall,
		before: release.HookPreInstall, after: release.HookPostInstall,
	}
}

// RunsHooksFirst reports whether a hook may run before the revision's objects are applied.
func (r Revision) RunsHooksFirst() bool {
	isFirst := func(hook manifest.Object) bool {
		return slices.Contains(words(hook.GetAnnotations()[release.HookAnnotation]), r.action().before.String())
	}
	return (r.resumes != nil && len(r.resumes.Hooks) > 0) || slices.ContainsFunc(r.Hooks, isFirst)
}

func applyWithHooks(ctx context.Context, next *release.Release, action action, steps Steps, hooks hookRunner) error {
	if err := hooks.run(ctx, next, action.before); err != nil {
		return err
	}
	if err := steps.Apply(); err != nil {
		return err
	}
	readinessMatters := steps.Undo != nil || len(hooksFor(next, action.after)) > 0
	if steps.Wait != nil && readinessMatters {
		if err := steps.Wait(); err != nil {
			return err
		}
	}
	return hooks.run(ctx, next, action.after)
}

// Undone adds to the cause of a failure how the attempt to undo it went.
func Undone(cause, undo error) error {
	if undo != nil {
		return fmt.Errorf("%w; undoing it failed too: %w", cause, undo)
	}
	return fmt.Errorf("%w; the change was undone, as helm.atomic is set", cause)
}

// rollBack undoes a failed change, and stores the revision that ran before it, if any, as a new one.
func (r *Release) rollBack(ctx context.Context, to *release.Release, undo func() error, hooks hookRunner) error {
	if to == nil {
		return undo()
	}
	hooks.superseded = nil
	if revertsHooks(to) {
		// This progress matches no change, so the next try runs all of its hooks again.
		hooks.progress = newProgress("")
		if err := hooks.saveProgress(ctx); err != nil {
			return err
		}
	}
	back, chart, metadata := *to, *to.Chart, *to.Chart.Metadata
	chart.Metadata = &metadata
	back.Chart = &chart
	back.Version = r.nextVersion()
	back.Info = &release.Info{FirstDeployed: to.Info.FirstDeployed, LastDeployed: helmtime.Now(), Notes: to.Info.Notes}
	r.markAsOurs(&back)
	metadata.Annotations[upgradeMark] = strconv.FormatBool(wasUpgrade(to))
	if err := hooks.run(ctx, &back, release.HookPreRollback); err != nil {
		return err
	}
	if err := undo(); err != nil {
		return err
	}
	back.SetStatus(release.StatusDeployed, fmt.Sprintf("Rollback to %d", to.Version))
	err := hooks.run(ctx, &back, release.HookPostRollback)
	hooks.progress.markOn(&back) // the failed revision may be trimmed before the next try
	return errors.Join(err, r.save(ctx, &back))
}

// TidyKept is for a deployed revision that stays. It forgets the hooks of a change that was
// called off, and gives earlier revisions their final status, in case a worker died before
// it could. If there is neither to do, it makes no request.
func (r *Release) TidyKept(ctx context.Context) error {
	if last := r.latest(); mark(last, progressMark) != "" {
		delete(last.Chart.Metadata.Annotations, progressMark)
		if err := r.save(ctx, last); err != nil {
			return err
		}
	}
	return r.tidy(ctx, len(r.revisions))
}

// tidy deletes the oldest revisions, and meanwhile gives the other earlier ones their final status.
func (r *Release) tidy(ctx context.Context, keep int) error {
	excess := r.takeExcess(keep)
	var deleteErr error
	var beside sync.WaitGroup
	beside.Go(func() { deleteErr = r.deleteRevisions(ctx, excess) })
	err := r.settleEarlier(ctx)
	beside.Wait()
	return cmp.Or(deleteErr, err)
}

func (r *Release) settleEarlier(ctx context.Context) error {
	for _, old := range r.revisions {
		switch {
		case old == r.latest() || old == r.running():
			continue
		case old.Info.Status.IsPending():
			old.SetStatus(release.StatusFailed, "Interrupted")
		case old.Info.Status == release.StatusDeployed || old.Info.Status == release.StatusUninstalling:
			old.Info.Status = release.StatusSuperseded
		default:
			continue
		}
		if err := r.save(ctx, old); err != nil {
			return err
		}
	}
	return nil
}
