package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/render"
)

// deployChart applies a chart as a Helm release. It returns no change, and no
// error, if it has reported on the deployment and left it as it is.
func (c *converging) deployChart(ctx context.Context, chart map[string][]byte) (*apply.Change, error) {
	release, err := helm.OpenRelease(ctx, c.session, c.set.Adoption)
	if err != nil {
		return nil, err
	}
	deployed, err := release.Deployed(c.spec.Dir, c.placeStored(ctx))
	if err != nil {
		return nil, err
	}
	if err := c.readHistory(ctx, release); err != nil {
		return nil, err
	}
	intact := deployed != nil && deployed.Ours && (deployed.AppliedDigest == c.applied.AppliedDigest ||
		(c.session.Record.AppliedDigest == c.applied.AppliedDigest && c.session.Record.Revision == deployed.Number))
	if c.unchanged && !intact {
		if c.held() || (!release.Touched() && !c.spec.Options.CorrectDrift.Enabled) {
			name := c.set.Adoption.Release
			return nil, c.report(ctx, model.Condition{State: model.Drifted, Message: fmt.Sprintf(
				"the Helm release %s/%s is no longer at revision %d", name.Namespace, name.Name, c.session.Record.Revision)})
		}
		c.unchanged = false
	}

	number, upgrade := release.Next(c.applied.AppliedDigest)
	if intact {
		number, upgrade = deployed.Number, deployed.Upgrade // a chart may refuse to render as an upgrade
	}
	revision, err := c.renderRevision(ctx, chart, number, upgrade)
	if err != nil {
		return nil, err
	}
	if deployed != nil {
		deployed.FollowCRDPolicy(revision.Objects)
		serves := intact
		if !serves {
			if serves, err = release.Serves(deployed, revision, c.rerender(ctx)); err != nil {
				return nil, err
			}
		}
		if serves {
			return c.keepRevision(ctx, release, deployed, revision)
		}
	}
	if err := release.Resume(&revision, c.placeStored(ctx), c.rerender(ctx)); err != nil {
		return nil, err
	}
	change, err := c.stageRelease(ctx, release, revision.Number, revision.Objects)
	if err != nil {
		return nil, err
	}
	if release.Unrecorded() && change.Installed() {
		return c.takeOver(ctx, release, change, revision)
	}
	return change, c.makeRevision(ctx, release, change, revision)
}

// readHistory tells the set what the release's earlier revisions declared.
func (c *converging) readHistory(ctx context.Context, release *helm.Release) (err error) {
	c.set.FirstInstall = sync.OnceValue(release.FirstInstall)
	if len(c.set.Tolerance) > 0 {
		c.set.Previous, err = release.Running(c.placeStored(ctx))
	}
	return err
}

// readFleetHistory is readHistory for a bundle that is no chart, whose only release is one that Fleet left.
func (c *converging) readFleetHistory(ctx context.Context) error {
	if c.session.Record.Installed || len(c.set.Tolerance) == 0 {
		return nil
	}
	release, err := helm.OpenRelease(ctx, c.session, c.set.Adoption)
	if apierrors.IsForbidden(err) {
		return nil // such a bundle needs no right to read Secrets
	}
	if err != nil {
		return err
	}
	return c.readHistory(ctx, release)
}

// renderRevision also gives the set the chart's CRDs.
func (c *converging) renderRevision(ctx context.Context, chart map[string][]byte, number int, upgrade bool) (helm.Revision, error) {
	input := c.input
	input.Revision, input.Upgrade = number, upgrade
	out, err := c.render(ctx, input)
	c.set.Helm, c.set.CRDs = true, out.CRDs
	return helm.Revision{
		Number: number, Upgrade: upgrade, Chart: chart, Values: out.Values, Objects: out.Objects, Hooks: out.Hooks, Notes: out.Notes,
		Commit: c.desired.Commit, AppliedDigest: c.applied.AppliedDigest,
		Inputs: model.Hash(c.spec.Content, chart, c.spec.Options.Kustomize, c.spec.ForceSync, out.Values),
	}, err
}

func (c *converging) stageRelease(ctx context.Context, release *helm.Release, number int, objects []manifest.Object) (*apply.Change, error) {
	c.set.Objects, c.set.Unchanged, c.applied.Revision = objects, c.unchanged, number
	change, err := c.session.Stage(ctx, c.set)
	if err == nil {
		err = release.Claim(ctx)
	}
	if err == nil {
		err = c.warnOfStrays(ctx, release)
	}
	return change, err
}

// keepRevision applies the deployed revision, in place of an equal new one.
func (c *converging) keepRevision(ctx context.Context, release *helm.Release, deployed *helm.Deployed, as helm.Revision) (*apply.Change, error) {
	c.set.Settled = true
	change, err := c.stageRelease(ctx, release, deployed.Number, deployed.Objects)
	if err == nil {
		err = release.Adopt(ctx, deployed, as)
	}
	if err == nil && !c.held() {
		err = release.Conclude(ctx)
	}
	if err != nil {
		return nil, err
	}
	return change, c.steps(ctx, change).Apply()
}

// takeOver deals with a release whose objects run, and whose history is gone.
// If they are what the chart makes, random values apart, they become its first
// revision. If not, the change is an upgrade.
func (c *converging) takeOver(ctx context.Context, release *helm.Release, change *apply.Change, revision helm.Revision) (*apply.Change, error) {
	same, err := change.InPlace(ctx, revision.Objects)
	if !same && err == nil {
		var again []manifest.Object
		if again, _, err = c.rerender(ctx)(revision.Number+1, false); err == nil {
			revision.Objects = helm.AsLive(revision.Objects, again, change.Live())
			same, err = change.InPlace(ctx, revision.Objects)
		}
	}
	if !same && err == nil {
		revision, err = c.renderRevision(ctx, revision.Chart, revision.Number, true)
	}
	if err != nil {
		return nil, err
	}
	c.set.Settled = same
	if change, err = c.stageRelease(ctx, release, revision.Number, revision.Objects); err != nil {
		return nil, err
	}
	if !same {
		return change, c.makeRevision(ctx, release, change, revision)
	}
	if err := release.Record(ctx, revision); err != nil {
		return nil, err
	}
	return change, c.steps(ctx, change).Apply()
}

// makeRevision installs or upgrades the release.
func (c *converging) makeRevision(ctx context.Context, release *helm.Release, change *apply.Change, revision helm.Revision) error {
	if err := change.ApplyCRDs(ctx); err != nil {
		return err
	}
	base := c.steps(ctx, change)
	steps := base
	steps.Superseded = func() error { return c.superseded(ctx) }
	if len(revision.Hooks) > 0 {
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
			previous, err := release.Running(c.placeStored(ctx))
			if err == nil {
				err = change.Restore(ctx, previous)
			}
			return cmp.Or(undoErr, err)
		}
	}
	return release.Deploy(ctx, revision, steps)
}

// rerender renders a second later. What comes out differently is random, or
// depends on the time or on the revision. An install did not find the release's own
// objects, so its rerendering must not either: charts make up a password until they do.
func (c *converging) rerender(ctx context.Context) helm.Rerender {
	return func(revision int, upgrade bool) (objects, hooks []manifest.Object, err error) {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		}
		input := c.input
		input.Revision, input.Upgrade = revision, upgrade
		out, err := c.renderWithout(ctx, input, func(ref model.Ref) bool { return !upgrade && c.session.Record.Wants(ref) })
		return out.Objects, out.Hooks, err
	}
}

// placeStored places a stored revision's objects as rendered ones are, so that the two compare.
func (c *converging) placeStored(ctx context.Context) helm.Placer {
	return func(objects []manifest.Object) error {
		for _, o := range objects {
			c.noteSecret(o.Unstructured)
		}
		return c.place(ctx, render.Output{Objects: objects})
	}
}

// retireRelease disarms the release under which Fleet installed a bundle that is no chart.
func (c *converging) retireRelease(ctx context.Context) error {
	release, err := helm.OpenRelease(ctx, c.session, c.set.Adoption)
	if err != nil {
		return err
	}
	if err := c.warnOfStrays(ctx, release); err != nil {
		return err
	}
	return release.Retire(ctx)
}

func (c *converging) warnOfStrays(ctx context.Context, release *helm.Release) error {
	strays, err := release.Strays(c.placeStored(ctx))
	for _, ref := range strays {
		c.session.Keep(ref, "it is in the Helm release that was taken over, but not in git")
	}
	return err
}
