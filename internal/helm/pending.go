package helm

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/kube"
)

const pendingSelector = "owner=helm,status in (pending-install,pending-upgrade,pending-rollback)"

// Pending returns the owners of the records whose release has a pending revision,
// from one list. A revision that lands after its worker has died changes no
// object and no record, so nothing else would notice it.
func Pending(ctx context.Context, client *kube.Client, records []*apply.Record) (map[string]bool, error) {
	owners := map[apply.Release]string{}
	var namespaces []string
	for _, r := range records {
		if r.Release == nil {
			continue
		}
		owners[*r.Release] = r.Owner
		if !slices.Contains(namespaces, r.Release.Namespace) {
			namespaces = append(namespaces, r.Release.Namespace)
		}
	}
	pending := map[string]bool{}
	list := func(namespace string) error {
		secrets, err := client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(namespace).
			List(ctx, metav1.ListOptions{LabelSelector: pendingSelector})
		if err != nil {
			return fmt.Errorf("list pending Helm releases: %w", err)
		}
		for _, secret := range secrets.Items {
			if owner, ok := owners[apply.Release{Name: secret.Labels["name"], Namespace: secret.Namespace}]; ok {
				pending[owner] = true
			}
		}
		return nil
	}
	if len(namespaces) > 1 {
		if err := list(""); !apierrors.IsForbidden(err) {
			return pending, err
		}
	}
	for _, namespace := range namespaces {
		// Only the bundle's own service account may be allowed to read its release.
		if err := list(namespace); err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	return pending, nil
}
