package apply

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/kube"
)

// WithClaimFacts adds to rules what it takes to judge the unbound PersistentVolumeClaims
// among objects, which may be nil. It makes no request if there are none.
func WithClaimFacts(ctx context.Context, client *kube.Client, rules health.Rules, objects ...*unstructured.Unstructured) (health.Rules, error) {
	known := map[string]health.ClaimFacts{}
	for _, object := range objects {
		if object == nil || !health.MayAwaitConsumer(object) {
			continue
		}
		namespace := object.GetNamespace()
		if _, done := known[namespace]; done {
			continue
		}
		facts, err := readClaimFacts(ctx, client, namespace)
		if err != nil {
			return rules, fmt.Errorf("find out why the PersistentVolumeClaim %s/%s is not bound: %w", namespace, object.GetName(), err)
		}
		known[namespace] = facts
	}
	return rules.WithClaimFacts(known), nil
}

// readClaimFacts does without whatever the account may not list.
func readClaimFacts(ctx context.Context, client *kube.Client, namespace string) (facts health.ClaimFacts, err error) {
	list := func(resource schema.GroupVersionResource, namespace, fields string) (items []unstructured.Unstructured, forbidden bool, err error) {
		found, err := client.Dynamic.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{FieldSelector: fields})
		switch {
		case apierrors.IsForbidden(err):
			return nil, true, nil
		case err != nil:
			return nil, false, err
		}
		return found.Items, false, nil
	}
	facts.Classes, facts.ClassesUnknown, err = list(storagev1.SchemeGroupVersion.WithResource("storageclasses"), "", "")
	if facts.ClassesUnknown {
		facts.Events, _, err = list(corev1.SchemeGroupVersion.WithResource("events"), namespace, "involvedObject.kind=PersistentVolumeClaim")
	}
	if err != nil {
		return facts, err
	}
	facts.PendingPods, _, err = list(corev1.SchemeGroupVersion.WithResource("pods"), namespace, "status.phase=Pending")
	return facts, err
}
