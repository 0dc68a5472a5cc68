package converge

import (
	"cmp"
	"context"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/prepare"
)

// beginRelease widens the record, and checks that the bundle may write both the objects and the release.
func (d *Deployment) beginRelease(ctx context.Context, b prepare.Bundle, decision Decision) (*apply.Change, error) {
	change, err := d.begin(ctx, b, decision.Set)
	if err != nil {
		return nil, err
	}
	if err := decision.Release.Claim(ctx); err != nil {
		return nil, err
	}
	return change, d.keepStrays(ctx, b, decision.Release)
}

// keepRevision applies the deployed revision in place of an equal new one.
func (d *Deployment) keepRevision(ctx context.Context, b prepare.Bundle, decision Decision) (*apply.Change, error) {
	change, err := d.beginRelease(ctx, b, decision)
	if err != nil {
		return nil, err
	}
	if err := decision.Release.Adopt(ctx, decision.deployed, decision.Revision); err != nil {
		return nil, err
	}
	if !d.Held {
		if err := decision.Release.TidyKept(ctx); err != nil {
			return nil, err
		}
	}
	return change, d.steps(ctx, b.Options, decision.Set, change).Apply()
}

func (d *Deployment) newRevision(ctx context.Context, b prepare.Bundle, decision Decision) (*apply.Change, error) {
	change, err := d.beginRelease(ctx, b, decision)
	if err != nil {
		return nil, err
	}
	return change, d.deployRevision(ctx, b, decision, change)
}

// adoptObjects stores objects that run already as the release's first revision.
func (d *Deployment) adoptObjects(ctx context.Context, b prepare.Bundle, decision Decision) (*apply.Change, error) {
	change, err := d.beginRelease(ctx, b, decision)
	if err != nil {
		return nil, err
	}
	if err := decision.Release.StoreTakeover(ctx, decision.Revision); err != nil {
		return nil, err
	}
	return change, d.steps(ctx, b.Options, decision.Set, change).Apply()
}

// deployRevision installs or upgrades the release, with its hooks.
func (d *Deployment) deployRevision(ctx context.Context, b prepare.Bundle, decision Decision, change *apply.Change) error {
	if err := change.ApplyCRDs(ctx); err != nil {
		return err
	}
	base := d.steps(ctx, b.Options, decision.Set, change)
	steps := base
	steps.Superseded = func() error { return d.Superseded(ctx) }
	if decision.Revision.RunsHooksFirst() {
		steps.Apply = func() error {
			if err := change.Refresh(ctx); err != nil { // hooks delete and edit the release's objects
				return err
			}
			return base.Apply()
		}
	}
	if base.Undo != nil {
		steps.Undo = func() error {
			undoErr := base.Undo()
			previous, err := decision.Release.Running(placer(ctx, b))
			if err == nil {
				err = change.Restore(ctx, previous)
			}
			return cmp.Or(undoErr, err)
		}
	}
	return decision.Release.Deploy(ctx, decision.Revision, steps)
}

// retireFleetRelease marks as uninstalled the release under which Fleet installed a bundle that is no chart.
func (d *Deployment) retireFleetRelease(ctx context.Context, b prepare.Bundle, set apply.Set) error {
	release, err := helm.OpenRelease(ctx, d.Session, set.Adoption)
	if err != nil {
		return err
	}
	if err := d.keepStrays(ctx, b, release); err != nil {
		return err
	}
	return release.Retire(ctx)
}

// keepStrays reports the objects that someone else's revision holds and git does not. They are never pruned.
func (d *Deployment) keepStrays(ctx context.Context, b prepare.Bundle, release *helm.Release) error {
	strays, err := release.Strays(placer(ctx, b))
	for _, ref := range strays {
		d.Session.Keep(ref, "it is in the Helm release that was taken over, but not in git")
	}
	return err
}
