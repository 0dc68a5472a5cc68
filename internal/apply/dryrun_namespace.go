package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

func namespaceRef(name string) model.Ref {
	return model.Ref{Version: "v1", Kind: "Namespace", Name: name}
}

// createsNamespace reports whether a missing namespace would be there in time: some bundle declares it, or is installed in it.
func (d *Draft) createsNamespace(name string) bool {
	return d.forecast.wanting(namespaceRef(name)) != nil ||
		slices.ContainsFunc(d.forecast.drafts, func(other *Draft) bool { return other.change.set.Adoption.Release.Namespace == name })
}

// validateElsewhere returns only faults of the object's own fields, as the spare namespace may have other rules.
func (d *Draft) validateElsewhere(ctx context.Context, kind kube.Kind, o *object) error {
	if d.forecast.Spare == "" {
		return nil
	}
	moved := o.want.DeepCopy()
	moved.SetNamespace(d.forecast.Spare)
	err := d.change.tryCreate(ctx, kind, moved)
	namesField := slices.ContainsFunc(causesOf(err), func(c metav1.StatusCause) bool { return c.Field != "" })
	if apierrors.IsInvalid(err) && namesField && !d.forecast.writesCRDOf(o.ref) {
		return err
	}
	return nil
}

// NamespaceEffects says what would become of the bundle's own namespace: it
// may be created, and LabelNamespace may change it, and the one labelled before.
func (d *Draft) NamespaceEffects(ctx context.Context, labels, annotations map[string]string) ([]Effect, error) {
	s, set := d.change.session, d.change.set
	name := set.Adoption.Release.Namespace
	labels = settable(labels)
	labelled := len(labels)+len(annotations) > 0
	createsObject := slices.ContainsFunc(d.change.objects, func(o *object) bool { return o.live == nil && o.ref.Namespace == name })
	needed := createsObject || (set.Helm && !s.Record.Installed)
	mayCreate := needed && !d.wanted[namespaceRef(name).ID()] // one that is declared has an effect of its own

	var effects []Effect
	for _, namespace := range slices.Compact([]string{name, s.Record.Labelled}) {
		relabel := namespace == s.Record.Labelled || labelled
		if namespace == "" || (!relabel && !mayCreate) {
			continue
		}
		want := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
		want.SetName(namespace)
		if namespace == name {
			want.SetLabels(labels)
			want.SetAnnotations(annotations)
		}
		live, err := Get(ctx, s.Client, namespaceRef(namespace))
		e := Effect{Object: diff.Object{Ref: namespaceRef(namespace), Action: diff.Update}, Before: live}
		switch {
		case apierrors.IsForbidden(err) && !relabel: // a bundle need not be allowed to read its namespace
			continue
		case err != nil:
			return effects, err
		case e.Before == nil && namespace == name && (labelled || needed):
			e.Action, e.After = diff.Create, want
		case e.Before == nil || !relabel:
			continue
		}
		after, err := s.Client.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Apply(ctx, namespace, want, s.labelOptions(dryRun))
		if err != nil {
			return effects, fmt.Errorf("%s: %w", e.Ref, err)
		}
		e.After = cmp.Or(e.After, after)
		effects = append(effects, e)
	}
	return effects, nil
}
