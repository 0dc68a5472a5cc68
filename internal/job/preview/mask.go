package preview

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/converge"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/state"
)

// addEarlierValues has the valuesFrom of what is deployed masked too. They stand on the "-" side of a
// diff, also when the commit no longer names their source, or that has been changed or deleted.
func (b *bundlePreview) addEarlierValues(ctx context.Context) error {
	c, session := b.cluster, b.deployment.Session
	record := session.Record
	for _, ref := range record.Inputs {
		source, err := apply.Get(ctx, c.client, ref)
		if kube.Unreachable(err) != nil {
			return err
		}
		if source != nil {
			b.secrets.AddSource(source)
		}
	}
	// A record that was left half applied no longer says whether it had any.
	hadNone := len(record.Inputs) == 0 && record.Digest != ""
	if record.Release == nil || hadNone {
		return nil
	}
	release, err := helm.OpenRelease(ctx, session, apply.Adoption{Release: *record.Release})
	if err != nil {
		return err
	}
	earlier, _, err := state.Part[plan.Definition](ctx, c.run.Store, session.Owner.Repo, c.stored.Desired[b.slot].Definition)
	inGit := []map[string]any{earlier.Options.Helm.Values, c.proposed.options(ctx, b.slot).Helm.Values}
	for _, values := range release.StoredValues() {
		b.secrets.AddValues(values, inGit)
	}
	return err
}

// conclude masks what was found on a cluster, and hands it to the collector.
func (c *clusterPreview) conclude(ctx context.Context, failure error) diff.Cluster {
	mask := c.masker()
	namespace := ""
	if c.client != nil {
		namespace = c.client.Namespace
	}
	for _, b := range c.bundles {
		if b.done {
			c.run.changes.Add(c.name, namespace, b.masked(mask))
		}
	}
	cluster := diff.Cluster{Name: c.name}
	if failure == nil {
		return cluster
	}
	cluster.Outcome = diff.Failed
	if cause := kube.Unreachable(failure); cause != nil {
		cluster.Outcome, failure = diff.Unreachable, cause
	}
	cluster.Error = model.Clip(mask.Text(cmp.Or(context.Cause(ctx), failure).Error()))
	return cluster
}

// masker pools the bundles' secrets, as an object may pass from one bundle to another.
func (c *clusterPreview) masker() *diff.Masker {
	var pooled prepare.Secrets
	for _, b := range c.bundles {
		pooled.Values = append(pooled.Values, b.secrets.Values...)
		pooled.Data = append(pooled.Data, b.secrets.Data...)
		for _, e := range b.effects {
			for _, object := range []*unstructured.Unstructured{e.Before, e.After} {
				if object != nil {
					pooled.AddObject(object)
				}
			}
		}
	}
	return diff.NewMasker(c.run.Secrets, pooled.Values, pooled.All())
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
	deletes := slices.ContainsFunc(change.Objects, func(o diff.Object) bool { return o.Action == diff.Delete })
	if deletes && len(change.Errors) > 0 {
		change.Notes = append(change.Notes, "nothing of this bundle is deleted until its errors are mended")
	}
	change.Notes = append(change.Notes, converge.Messages(b.decision.Warnings)...)
	slices.Sort(change.Errors)
	slices.Sort(change.Notes)
	change.Errors = job.Abridge(change.Errors, mask.Text, "")
	change.Notes = job.Abridge(change.Notes, mask.Text, "")
	return change
}
