package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/render"
	"github.com/pushboat/pushboat/internal/state"
)

// bundlePreview follows a deploy job for one bundle, up to where that would write.
type bundlePreview struct {
	*converging
	// earlierSpec is the hash of the stored plan's Spec.
	earlierSpec string
	// fed means that a sibling would change the source of its values.
	fed bool
	// values are those of secrets that came from valuesFrom.
	values []string
	// user is whom the bundle acts as.
	user    string
	draft   *apply.Draft
	release *helm.Release
	hooks   []helm.HookRun

	change  diff.Change // not yet masked, and without objects
	effects []apply.Effect
	done    bool
}

// attempt makes a step's error the bundle's, unless it concerns the whole cluster.
func (b *bundlePreview) attempt(ctx context.Context, step func() error) error {
	err := b.Guard(step)
	if err == nil || kube.Unreachable(err) != nil || ctx.Err() != nil || errors.As(err, new(*state.Error)) {
		return err
	}
	b.change.Errors, b.done = append(b.change.Errors, err.Error()), true
	if b.draft == nil && b.change.Step != diff.Uninstall {
		b.change.Step = diff.Leave
	}
	return nil
}

// prepare renders the bundle and drafts it. It makes no draft if there is nothing to do.
func (b *bundlePreview) prepare(ctx context.Context, forecast *apply.Forecast) (err error) {
	if b.session, err = apply.Open(ctx, b.client, model.Owner{Installation: b.Installation, Deployment: b.id}); err != nil {
		return err
	}
	b.session.Orphaned = b.orphaned
	record, removing := b.session.Record, b.desired.Action == model.Remove
	if (removing && !record.Exists()) || (!removing && record.Digest == b.desired.Digest && record.Leftovers() == 0 && !b.fed) {
		return nil
	}
	ctx = kube.As(ctx, record.User)
	if err := b.noteEarlierValues(ctx); err != nil {
		return err
	}
	b.values = slices.Clone(b.secrets)
	if removing {
		b.user, b.draft = record.User, forecast.Withdraw(b.session)
		return nil
	}
	if !record.Installed {
		b.change.Step = diff.Install
	}
	ctx, err = b.gather(ctx)
	if b.values = slices.Clone(b.secrets); err != nil {
		return err
	}
	b.user = b.set.Policy.User
	if chart, ok := render.Chart(b.input); ok {
		err = b.renderChart(ctx, chart)
	} else {
		var out render.Output
		out, err = b.render(ctx, b.input)
		b.set.Objects, err = out.Objects, cmp.Or(err, b.readFleetHistory(ctx))
	}
	if err == nil {
		b.draft, err = forecast.Draft(ctx, b.session, b.set)
	}
	return err
}

// renderChart follows deployChart: a deployed revision that can stand for the new one is kept, and no hook runs.
func (b *bundlePreview) renderChart(ctx context.Context, chart map[string][]byte) (err error) {
	if b.release, err = helm.OpenRelease(ctx, b.session, b.set.Adoption); err != nil {
		return err
	}
	if err := b.readHistory(ctx, b.release); err != nil {
		return err
	}
	deployed, err := b.release.Deployed(b.spec.Dir, b.placeStored(ctx))
	if err != nil {
		return err
	}
	number, upgrade := b.release.Next(b.applied.AppliedDigest)
	revision, err := b.renderRevision(ctx, chart, number, upgrade)
	if err != nil {
		return err
	}
	if deployed != nil {
		deployed.FollowCRDPolicy(revision.Objects)
		if serves, err := b.release.Serves(deployed, revision, b.rerender(ctx)); serves || err != nil {
			b.set.Objects, b.set.Settled = deployed.Objects, true
			return err
		}
	}
	b.set.Objects = revision.Objects
	b.hooks, err = revision.HookRuns()
	return err
}

// foresee makes the dry runs, once all of the cluster's bundles are drafted.
func (b *bundlePreview) foresee(ctx context.Context, forecast *apply.Forecast) error {
	ctx = kube.As(ctx, b.user)
	record, removing := b.session.Record, b.desired.Action == model.Remove
	keepAll := record.KeepResources && (removing || len(record.OldReleases) > 0) || removing && b.Config.Repo(b.id.Repo).Spec.KeepResources
	add := func(effects []apply.Effect, err error) error {
		b.effects = append(b.effects, effects...)
		return err
	}
	err := add(b.draft.Prunings(ctx, keepAll))
	switch {
	case err != nil:
	case !removing:
		o := b.spec.Options
		err = errors.Join(add(b.draft.Effects(ctx)), add(b.draft.NamespaceEffects(ctx, o.NamespaceLabels, o.NamespaceAnnotations)), b.claim(ctx, forecast))
	case !keepAll && !slices.ContainsFunc(b.effects, func(e apply.Effect) bool { return e.Action == diff.HandOver }):
		err = b.findDeleteHooks(ctx)
	}
	for _, hook := range b.hooks {
		b.effects = append(b.effects, apply.Effect{Object: diff.Object{Ref: hook.Ref, Action: diff.Hook, Note: "would run at " + hook.Event}})
	}
	return err
}

// claim fails if another bundle would still own the Helm release.
func (b *bundlePreview) claim(ctx context.Context, forecast *apply.Forecast) error {
	if b.release == nil {
		return nil
	}
	err := b.release.Claim(ctx)
	if forecast.LetsGo(err, func(r *apply.Record) bool { return r.Release != nil && *r.Release == b.set.Adoption.Release }) {
		return nil
	}
	return err
}

func (b *bundlePreview) findDeleteHooks(ctx context.Context) error {
	for _, name := range b.session.Record.OldReleases {
		release, err := helm.OpenRelease(ctx, b.session, apply.Adoption{Release: name})
		if err != nil {
			return err
		}
		b.hooks = append(b.hooks, release.DeleteHookRuns()...)
	}
	return nil
}
