package pipeline

import (
	"context"
	"encoding/base64"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/state"
)

// noteEarlierValues has the valuesFrom of what is deployed masked too. They
// stand on the "-" side of a diff, also when the commit no longer names their
// source, or that has been changed or deleted.
func (b *bundlePreview) noteEarlierValues(ctx context.Context) error {
	record := b.session.Record
	for _, ref := range record.Inputs {
		source, err := apply.Get(ctx, b.client, ref)
		if kube.Unreachable(err) != nil {
			return err
		} else if source == nil {
			continue
		}
		for _, data := range entriesOf(source) {
			b.noteValuesIn(data)
		}
	}
	// A record that was left half applied no longer says whether it had any.
	if record.Release == nil || (len(record.Inputs) == 0 && record.Digest != "") {
		return nil
	}
	release, err := helm.OpenRelease(ctx, b.session, apply.Adoption{Release: *record.Release})
	if err != nil {
		return err
	}
	spec, _, err := state.Spec[plan.Spec](ctx, b.Store, b.id.Repo, b.earlierSpec)
	next, _ := unstoredPart[plan.Spec](b.unstored, b.desired.Spec) // a removal has none
	inGit := slices.Concat(leaves(spec.Options.Helm.Values), leaves(next.Options.Helm.Values))
	for _, values := range release.StoredValues() {
		for _, value := range leaves(values) {
			if !slices.Contains(inGit, value) {
				b.noteValues(value)
			}
		}
	}
	return err
}

// leaves returns the scalars in a tree of values.
func leaves(tree any) (all []any) {
	switch tree := tree.(type) {
	case map[string]any:
		for _, value := range tree {
			all = append(all, leaves(value)...)
		}
	case []any:
		for _, value := range tree {
			all = append(all, leaves(value)...)
		}
	default:
		return []any{tree}
	}
	return all
}

// entriesOf returns what a Secret or ConfigMap holds, by key.
func entriesOf(source *unstructured.Unstructured) map[string][]byte {
	entries := map[string][]byte{}
	for field, encoded := range map[string]bool{"data": source.GetKind() == "Secret", "binaryData": true} {
		data, _, _ := unstructured.NestedStringMap(source.Object, field)
		for key, text := range data {
			if entries[key] = []byte(text); encoded {
				entries[key], _ = base64.StdEncoding.DecodeString(text) // if not, the server refuses the object itself
			}
		}
	}
	return entries
}

// valuesSources returns what a spec's valuesFrom names. A namespace that it leaves to the default is empty.
func (u *unstored) valuesSources(hash string) (refs []model.Ref) {
	spec, _ := unstoredPart[plan.Spec](u, hash) // a bundle that is broken or removed has none
	for _, from := range spec.Options.Helm.ValuesFrom {
		for kind, ref := range map[string]bundle.KeyRef{"ConfigMap": from.ConfigMapKeyRef, "Secret": from.SecretKeyRef} {
			if ref.Name != "" {
				refs = append(refs, model.Ref{Kind: kind, Namespace: ref.Namespace, Name: ref.Name})
			}
		}
	}
	return refs
}

// plannedValues returns, in a preview, a source of values as the commit would
// leave it: one of the bundle's copies, or an object of a sibling.
func (c *converging) plannedValues(ref model.Ref) (map[string][]byte, bool) {
	if c.unstored == nil {
		return nil, false
	}
	for _, o := range c.set.Copies {
		if manifest.RefOf(o.Unstructured) == ref {
			return entriesOf(o.Unstructured), true
		}
	}
	if planned := c.unstored.forecast.Written(ref); planned != nil {
		return entriesOf(planned), true
	}
	return nil, false
}
