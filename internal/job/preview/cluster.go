package preview

import (
	"context"
	"errors"
	"slices"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/state"
)

// clusterPreview is a preview's work on one cluster.
type clusterPreview struct {
	run      *previewing
	name     string
	proposed proposal
	stored   state.Planning
	// closed is set while a Schedule holds the GitRepo's changes there.
	closed *model.Condition

	client   *kube.Client // nil until a bundle needs it
	forecast apply.Forecast
	bundles  []*bundlePreview
}

// preview drafts every bundle that would change, and then asks what each would do.
// It returns only an error that concerns the whole cluster.
func (c *clusterPreview) preview(ctx context.Context, slots []model.Slot) error {
	sources := map[model.Slot][]prepare.ValuesKey{}
	for _, slot := range slots {
		sources[slot] = prepare.ValuesFrom(c.proposed.options(ctx, slot), "")
	}
	// Bundles with valuesFrom go last, as the others may change what they read.
	slices.SortStableFunc(slots, func(a, b model.Slot) int { return min(len(sources[a]), 1) - min(len(sources[b]), 1) })

	for _, slot := range slots {
		desired := c.proposed.desired[slot]
		valuesChange := slices.ContainsFunc(sources[slot], func(from prepare.ValuesKey) bool { return c.forecast.WritesLike(from.Ref) })
		if !valuesChange && alreadyRuns(desired, c.stored.Desired.At(slot), c.stored.Observed.At(slot)) {
			continue
		}
		b := newBundlePreview(c, slot)
		c.bundles = append(c.bundles, b)
		if b.change.Step == diff.Leave {
			b.done = true
			continue
		}
		if err := c.connect(); err != nil {
			return err
		}
		if err := c.attempt(ctx, b, func() error { return b.makeDraft(ctx, valuesChange) }); err != nil {
			return err
		}
	}

	for _, b := range c.bundles {
		if b.draft == nil {
			continue
		}
		if err := c.attempt(ctx, b, func() error { return b.foresee(ctx) }); err != nil {
			return err
		}
		b.done = true
	}
	return nil
}

// alreadyRuns reports whether Redis knows that the cluster runs the very digest that is proposed.
func alreadyRuns(proposed, planned model.Desired, o model.Observed) bool {
	samePlan := proposed.Digest == planned.Digest && proposed.Endpoint == planned.Endpoint
	carriedOut := o.Generation == planned.Generation && o.Digest == planned.Digest && o.Dropped == 0
	return proposed.Action == model.Deploy && proposed.Definition != "" && samePlan && carriedOut
}

func (c *clusterPreview) connect() (err error) {
	p := c.run
	if c.client, err = p.handler.Clusters.Get(p.Config, model.Name{Namespace: p.repo.Namespace, Name: c.name}); err != nil {
		return err
	}
	if !p.repo.Binding.Namespace {
		c.forecast.Spare = c.client.Namespace
	}
	return nil
}

// attempt makes a step's error the bundle's, unless it concerns the whole cluster.
func (c *clusterPreview) attempt(ctx context.Context, b *bundlePreview, step func() error) error {
	err := c.run.Guard(step)
	if err == nil || kube.Unreachable(err) != nil || ctx.Err() != nil || errors.As(err, new(*state.Error)) {
		return err
	}
	b.change.Errors = append(b.change.Errors, err.Error())
	b.done = true
	if b.draft == nil && b.change.Step != diff.Uninstall {
		b.change.Step = diff.Leave
	}
	return nil
}
