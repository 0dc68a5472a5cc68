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
// Pod security labels are never set: they are the cluster's say over the bundle.
func (s *Session) LabelNamespace(ctx context.Context, name string, labels, annotations map[string]string) error {
	labels = maps.Clone(labels)
	maps.DeleteFunc(labels, func(key, _ string) bool {
		return strings.HasPrefix(key, "pod-security.kubernetes.io/") || key == "kubernetes.io/metadata.name"
	})
	if len(labels)+len(annotations) == 0 {
		name = ""
	}
	namespaces := s.Client.Core.Namespaces()
	options := metav1.ApplyOptions{FieldManager: fieldManager + "-labels-" + ownerHash(s.Owner), Force: true}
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
