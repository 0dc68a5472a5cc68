package apply

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// LabelNamespace gives a namespace labels and annotations, and takes back those
// that the bundle gave earlier and no longer lists. Other keys are left alone.
func (s *Session) LabelNamespace(ctx context.Context, name string, labels, annotations map[string]string) error {
	labels = settable(labels)
	if len(labels)+len(annotations) == 0 {
		name = ""
	}
	namespaces := s.Client.Core.Namespaces()
	options := s.labelOptions(nil)
	if old := s.Record.Labelled; old != "" && old != name {
		live, err := namespaces.Get(ctx, old, metav1.GetOptions{})
		if err == nil {
			_, err = namespaces.Apply(ctx, applycore.Namespace(old).WithUID(live.UID), options)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("take labels off the namespace %s: %w", old, err)
		}
	}
	if s.Record.Labelled = name; name == "" {
		return nil
	}
	if err := s.Save(ctx); err != nil {
		return err
	}
	if _, err := namespaces.Apply(ctx, applycore.Namespace(name).WithLabels(labels).WithAnnotations(annotations), options); err != nil {
		return fmt.Errorf("label the namespace %s: %w", name, err)
	}
	return nil
}

// settable leaves out the labels that a bundle never sets. Those for pod security are the cluster's say over it.
func settable(labels map[string]string) map[string]string {
	labels = maps.Clone(labels)
	maps.DeleteFunc(labels, func(key, _ string) bool {
		return strings.HasPrefix(key, "pod-security.kubernetes.io/") || key == "kubernetes.io/metadata.name"
	})
	return labels
}

func (s *Session) labelOptions(dryRun []string) metav1.ApplyOptions {
	return metav1.ApplyOptions{FieldManager: fieldManager + "-labels-" + ownerHash(s.Owner), Force: true, DryRun: dryRun}
}

func lacksNamespace(err error, namespace string) bool {
	details := detailsOf(err)
	return apierrors.IsNotFound(err) && details.Kind == "namespaces" && details.Name == namespace
}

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
	err := d.change.session.tryCreate(ctx, kind, moved)
	if apierrors.IsInvalid(err) && slices.ContainsFunc(causesOf(err), func(c metav1.StatusCause) bool { return c.Field != "" }) &&
		!d.forecast.writes(func(crd *object) bool { return definesKind(crd, o.ref) }) {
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
	fills := !s.Record.Installed && set.Helm ||
		slices.ContainsFunc(d.change.objects, func(o *object) bool { return o.live == nil && o.ref.Namespace == name })

	var effects []Effect
	for _, namespace := range slices.Compact([]string{name, s.Record.Labelled}) {
		relabel := namespace == s.Record.Labelled || labelled
		if namespace == "" || (!relabel && (!fills || d.wanted[namespaceRef(name).ID()])) {
			continue
		}
		want := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
		if want.SetName(namespace); namespace == name {
			want.SetLabels(labels)
			want.SetAnnotations(annotations)
		}
		e := Effect{Object: diff.Object{Ref: namespaceRef(namespace), Action: diff.Update}}
		var err error
		switch e.Before, err = Get(ctx, s.Client, e.Ref); {
		case apierrors.IsForbidden(err) && !relabel: // a bundle need not be allowed to read its namespace
			continue
		case err != nil:
			return effects, err
		case e.Before == nil && namespace == name && (labelled || fills):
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
