package pipeline

import (
	"context"
	"fmt"
	"time"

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
	deployed := release.Deployed(c.placer(ctx))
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

	input := c.input
	input.Revision, input.Upgrade = release.Next(c.applied.AppliedDigest)
	out, err := c.render(ctx, input)
	if err != nil {
		return nil, err
	}
	revision := helm.Revision{
		Number: input.Revision, Chart: chart, Values: out.Values, Objects: out.Objects, Hooks: out.Hooks, Notes: out.Notes,
		Commit: c.desired.Commit, AppliedDigest: c.applied.AppliedDigest,
		Inputs: model.Hash(c.spec.Content, c.spec.Options.Kustomize, c.spec.ForceSync, out.Values),
	}
	reuse := intact
	if !reuse && deployed != nil {
		if reuse, err = release.Serves(deployed, revision, func() ([]manifest.Object, error) { return c.rerender(ctx, input, deployed) }); err != nil {
			return nil, err
		}
	}
	c.set.Helm, c.set.CRDs, c.set.Objects, c.applied.Revision = true, out.CRDs, out.Objects, revision.Number
	if reuse {
		c.set.Objects, c.applied.Revision = deployed.Objects, deployed.Number
	}

	change, err := c.session.Stage(ctx, c.set)
	if err == nil {
		err = release.Claim(ctx)
	}
	if err != nil {
		return nil, err
	}
	c.warnOfStrays(ctx, release)
	if reuse {
		if err := release.Adopt(ctx, deployed, revision); err != nil {
			return nil, err
		}
		return change, c.steps(ctx, change).Apply()
	}
	if err := change.ApplyCRDs(ctx); err != nil {
		return nil, err
	}
	return change, release.Deploy(ctx, revision, c.steps(ctx, change))
}

// rerender renders as for the deployed revision, a second later. What comes out
// differently is random, or depends on the time or on the revision.
func (c *converging) rerender(ctx context.Context, input render.Input, deployed *helm.Deployed) ([]manifest.Object, error) {
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	input.Revision = deployed.Number
	out, err := c.render(ctx, input)
	return out.Objects, err
}

// retireRelease disarms the release under which Fleet installed a bundle that is no chart.
func (c *converging) retireRelease(ctx context.Context) error {
	release, err := helm.OpenRelease(ctx, c.session, c.set.Adoption)
	if err != nil {
		return err
	}
	c.warnOfStrays(ctx, release)
	return release.Retire(ctx)
}

func (c *converging) warnOfStrays(ctx context.Context, release *helm.Release) {
	for _, ref := range release.Strays(c.placer(ctx)) {
		c.session.Kept = append(c.session.Kept, ref.String()+" was kept: it is in the Helm release that was taken over, but not in git")
	}
}
