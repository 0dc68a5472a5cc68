package apply

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
)

// delete deletes exactly the object that was read, and fails with a conflict if it has changed since.
func (s *Session) delete(ctx context.Context, live *unstructured.Unstructured) error {
	ref := manifest.RefOf(live)
	kind, err := s.Client.Kind(ctx, ref)
	if err != nil {
		return err
	}
	uid, version, background := live.GetUID(), live.GetResourceVersion(), metav1.DeletePropagationBackground
	err = s.Client.Objects(kind, ref.Namespace).Delete(ctx, ref.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}, PropagationPolicy: &background,
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete %s: %w", ref, err)
	}
	return nil
}

// mayLinger reports whether an object can outlast the request that deletes it.
func mayLinger(live *unstructured.Unstructured) bool {
	ref := manifest.RefOf(live)
	return len(live.GetFinalizers()) > 0 || ref.Is("", "Pod") || isNamespace(ref) || isCRD(ref)
}

// describeDeletion says what an object that is being deleted waits for.
func describeDeletion(live *unstructured.Unstructured) string {
	message := manifest.RefOf(live).String() + " is being deleted"
	ofNamespace, _, _ := unstructured.NestedStringSlice(live.Object, "spec", "finalizers")
	finalizers := live.GetFinalizers()
	if isNamespace(manifest.RefOf(live)) {
		finalizers = append(finalizers, ofNamespace...)
	}
	if len(finalizers) > 0 {
		message += ", and waits for its finalizer " + strings.Join(finalizers, " and ")
	}
	// A Namespace and a CRD say there which of their objects remain.
	for _, c := range manifest.MapsAt(live.Object, "status", "conditions") {
		kind, _ := c["type"].(string)
		explains := strings.HasPrefix(kind, "Namespace") || kind == "Terminating"
		if text, _ := c["message"].(string); explains && c["status"] == "True" && text != "" {
			message += ". " + text
		}
	}
	return message
}
