package pipeline

import (
	"context"
	"fmt"
	"slices"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// clusterPreview is a preview's work on one cluster.
type clusterPreview struct {
	*previewing
	name     string
	client   *kube.Client // nil until a bundle needs it
	forecast apply.Forecast
	bundles  []*bundlePreview
	// local is the job as this cluster's bundles see it.
	local task
}

func (p *previewing) onCluster(name string) *clusterPreview {
	c, unstored := &clusterPreview{previewing: p, name: name, local: *p.task}, *p.unstored
	c.local.unstored, unstored.forecast = &unstored, &c.forecast
	return c
}

// run drafts every bundle that would change, and then asks what each would do.
// It returns only what keeps it from the whole cluster.
func (c *clusterPreview) run(ctx context.Context, slots []model.Slot, desired map[model.Slot]model.Desired) (err error) {
	// Those with valuesFrom go last, as the others may change what they read.
	sources := map[model.Slot][]model.Ref{}
	for _, slot := range slots {
		sources[slot] = c.unstored.valuesSources(desired[slot].Spec)
	}
	slices.SortStableFunc(slots, func(a, b model.Slot) int { return min(len(sources[a]), 1) - min(len(sources[b]), 1) })
	for _, slot := range slots {
		d, fed := desired[slot], slices.ContainsFunc(sources[slot], c.forecast.WritesLike)
		if c.settled(slot, d) && !fed {
			continue
		}
		b := c.begin(slot, d)
		if b.fed = fed; b.change.Step == diff.Leave {
			b.done = true
			continue
		}
		if c.client, err = c.Clusters.Get(c.Config, b.id.ClusterName()); err != nil {
			return err
		}
		if b.client = c.client; !c.repo.Binding.Namespace {
			c.forecast.Spare = c.client.Namespace
		}
		if err := b.attempt(ctx, func() error { return b.prepare(ctx, &c.forecast) }); err != nil {
			return err
		}
	}
	for _, b := range c.bundles {
		if b.draft != nil {
			if err := b.attempt(ctx, func() error { return b.foresee(ctx, &c.forecast) }); err != nil {
				return err
			}
			b.done = true
		}
	}
	return nil
}

// settled reports whether the cluster is known to run this very digest.
func (c *clusterPreview) settled(slot model.Slot, d model.Desired) bool {
	old, o := c.stored.Desired[slot], c.stored.Observed[slot]
	return d.Action == model.Deploy && d.Spec != "" && o.Digest == d.Digest && o.Dropped == 0 &&
		old.Digest == d.Digest && old.Endpoint == d.Endpoint && o.Generation == old.Generation
}

// begin says what the plan alone knows of a bundle.
func (c *clusterPreview) begin(slot model.Slot, d model.Desired) *bundlePreview {
	b := &bundlePreview{change: diff.Change{Bundle: slot.Bundle, Step: diff.Upgrade}, earlierSpec: c.stored.Desired[slot].Spec}
	var hold model.Condition
	if d.Hold != nil {
		hold = *d.Hold
	}
	switch {
	case d.Action == model.Remove:
		b.change.Step, b.change.NeedsApproval = diff.Uninstall, d.Hold != nil
		if d.Hold != nil {
			b.change.Notes = []string{hold.Message}
		}
	case d.Action != model.Deploy:
		b.change.Step, b.change.Notes = diff.Leave, []string{hold.Message}
	case d.Spec == "" || hold.State == model.Failed:
		b.change.Step, b.change.Errors = diff.Leave, []string{hold.Message}
	case hold.State == model.Paused:
		b.change.Notes = []string{hold.Message}
	}
	// What is held is read and rendered as ever, but nothing is provided for it.
	d.Hold = &model.Condition{State: model.Paused, Message: "this is a preview"}
	b.converging = &converging{deploying: &deploying{task: &c.local, id: model.Deployment{Repo: c.repo.Key(), Slot: slot}, desired: d}}
	c.bundles = append(c.bundles, b)
	return b
}

// conclude masks what was found, and hands it to the collector. Secrets are
// pooled, as an object may pass from one bundle to another.
func (c *clusterPreview) conclude(ctx context.Context, failure error) diff.Cluster {
	var values, secrets []string
	for _, b := range c.bundles {
		for _, e := range b.effects {
			if e.Before != nil {
				b.noteSecret(e.Before)
			}
			if e.After != nil {
				b.noteSecret(e.After)
			}
		}
		values, secrets = append(values, b.values...), append(secrets, b.secrets...)
	}
	mask, namespace := diff.NewMasker(c.Secrets, values, secrets), ""
	if c.client != nil {
		namespace = c.client.Namespace
	}
	for _, b := range c.bundles {
		if b.done {
			c.changes.Add(c.name, namespace, b.masked(mask))
		}
	}
	cluster := diff.Cluster{Name: c.name}
	if failure != nil {
		cluster.Outcome = diff.Failed
		if unreachable := kube.Unreachable(failure); unreachable != nil {
			cluster.Outcome, failure = diff.Unreachable, unreachable
		}
		cluster.Error = model.Clip(mask.Text(timedOut(ctx, failure).Error()))
	}
	return cluster
}

func (b *bundlePreview) masked(mask *diff.Masker) diff.Change {
	change := b.change
	for _, e := range b.effects {
		if e.Err != nil {
			change.Errors = append(change.Errors, e.Err.Error())
			continue
		}
		o, differs := e.Object, true
		if e.After != nil {
			o.Diff, differs = mask.Compare(e.Before, e.After)
		}
		if differs || o.Action != diff.Update {
			o.Name, o.Namespace, o.Note = mask.Name(o.Name), mask.Name(o.Namespace), mask.Name(o.Note)
			change.Objects = append(change.Objects, o)
		}
	}
	if len(change.Errors) > 0 && slices.ContainsFunc(change.Objects, func(o diff.Object) bool { return o.Action == diff.Delete }) {
		change.Notes = append(change.Notes, "nothing of this bundle is deleted until its errors are mended")
	}
	change.Errors, change.Notes = shown(mask, change.Errors), shown(mask, append(change.Notes, b.warned...))
	return change
}

func shown(mask *diff.Masker, messages []string) []string {
	slices.Sort(messages)
	var out []string
	for _, message := range messages[:min(len(messages), maxWarnings)] {
		out = append(out, model.Clip(mask.Text(message)))
	}
	if len(messages) > maxWarnings {
		out = append(out, fmt.Sprintf("and %d more", len(messages)-maxWarnings))
	}
	return out
}
