package apply

import (
	"context"
	"fmt"
	"maps"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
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
	s.Record.Labelled = name
	if name == "" {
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

// settable leaves out the labels that a bundle never sets. A bundle could otherwise lift its own pod security limits.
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
