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

// addEarlierValues has the secret values of what is deployed masked too. They stand on the "-" side of a
// diff, also when the commit no longer names their source, or that has been changed or deleted.
func (b *bundlePreview) addEarlierValues(ctx context.Context) error {
	c, session := b.cluster, b.deployment.Session
	if err := b.deployment.AddRecordedSources(ctx, &b.secrets); err != nil {
		return err
	}
	proposed := c.proposed.options(ctx, b.slot).Helm
	// The record knows nothing of an upgrade that brought the first encrypted file, and failed.
	mayHoldSecrets := b.deployment.ReleaseMayHoldSecrets() || len(proposed.EncryptedFiles) > 0
	if session.Record.Release == nil || !mayHoldSecrets {
		return nil
	}
	release, err := helm.OpenRelease(ctx, session, apply.Adoption{Release: *session.Record.Release})
	if err != nil {
		return err
	}
	var earlier plan.Definition
	if hash := c.stored.Desired.At(b.slot).Definition; hash != "" {
		earlier, _, err = state.Part[plan.Definition](ctx, c.run.Store, session.Owner.Repo, hash)
	}
	inGit := []map[string]any{earlier.Options.Helm.Values, proposed.Values}
	for _, values := range release.StoredValues() {
		b.secrets.AddValues(values, inGit)
	}
	return err
}

// addInheritedValues is addEarlierValues for a release that is taken over. Fleet does not deploy again when
// a source of values changes, so the release may hold secrets that the source no longer has. It also holds its
// subcharts' defaults, which would hide the names of objects, so these values are masked as a Secret's data is.
func (b *bundlePreview) addInheritedValues() {
	if !b.bundle.HasSecretValues() {
		return
	}
	var stored prepare.Secrets
	for _, values := range b.inherited.Values {
		stored.AddValues(values, []map[string]any{b.bundle.Options.Helm.Values})
	}
	b.secrets.Data = append(b.secrets.Data, stored.Values...)
}

// collect masks what was found on a cluster, and hands it to the collector.
func (c *clusterPreview) collect(mask *diff.Masker) {
	namespace := ""
	if c.client != nil {
		namespace = c.client.Namespace
	}
	for _, b := range c.bundles {
		if b.done {
			c.run.changes.Add(c.name, namespace, b.masked(mask))
		}
	}
}

// outcome gives a cluster the failure that concerns all of it, if there is one.
func (c *clusterPreview) outcome(ctx context.Context, mask *diff.Masker, failure error) diff.Cluster {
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

// maskEffect also reports whether anything happens to the object beyond a change of its marks.
func maskEffect(mask *diff.Masker, e apply.Effect) (o diff.Object, differs bool) {
	o, differs = e.Object, true
	if e.After != nil {
		o.Diff, differs = mask.Compare(e.Before, e.After)
	}
	o.Name, o.Namespace, o.Note = mask.Name(o.Name), mask.Name(o.Namespace), mask.Name(o.Note)
	return o, differs
}

func (b *bundlePreview) masked(mask *diff.Masker) diff.Change {
	change := b.change
	for _, e := range b.effects {
		if e.Err != nil {
			change.Errors = append(change.Errors, e.Err.Error())
			continue
		}
		if o, differs := maskEffect(mask, e); differs || o.Action != diff.Update {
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
