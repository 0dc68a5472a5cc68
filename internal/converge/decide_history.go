package converge

import (
	"context"
	"slices"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/prepare"
)

// decideWithoutHistory takes a decision to install a release that has no revision. Its objects may run even
// so. If they are what the chart makes, they are adopted. If they are not, the change is an upgrade.
func (d *Deployment) decideWithoutHistory(ctx context.Context, b prepare.Bundle, decision Decision) (Decision, error) {
	found, set, err := d.Session.Look(ctx, decision.Set)
	decision.Set = set
	if err != nil || !found.InheritsInstall() {
		return decision, err
	}
	objects, difference, err := d.objectsInPlace(ctx, b, decision.Revision, found)
	if err != nil {
		return decision, err
	}
	if difference != "" {
		decision.Reason = "its Helm history is gone, and its objects are not what the chart makes: " + difference
		return d.withRendering(ctx, b, decision, prepare.Revision{Number: decision.Revision.Number, Upgrade: true})
	}
	decision.Method = AdoptObjects
	decision.Revision.Objects = objects
	decision.Set.Objects, decision.Set.AppliedBefore = objects, true
	return decision, nil
}

// objectsInPlace says how the cluster differs from a revision's objects, random values apart, or
// returns "". It returns the objects too, with the cluster's values in place of the random ones.
func (d *Deployment) objectsInPlace(ctx context.Context, b prepare.Bundle, revision helm.Revision, found *apply.Change) ([]manifest.Object, string, error) {
	difference, err := found.FirstDifference(ctx, revision.Objects)
	if difference == "" || err != nil {
		return revision.Objects, "", err
	}
	isOwn := func(ref model.Ref) bool {
		return slices.ContainsFunc(revision.Objects, func(o manifest.Object) bool { return o.ID() == ref.ID() })
	}
	again, _, err := d.variants(ctx, b, isOwn)(helm.Variant{Number: revision.Number + 1, Later: true, Lookups: helm.HideOwn})
	if err != nil {
		return nil, "", err
	}
	objects := helm.AsLive(revision.Objects, again, found.Live())
	difference, err = found.FirstDifference(ctx, objects)
	return objects, difference, err
}
