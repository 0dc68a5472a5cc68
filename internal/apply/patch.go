package apply

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
)

// patchMetadata merges metadata into an object's, on condition that it is still as it was read.
func (s *Session) patchMetadata(ctx context.Context, kind kube.Kind, live *unstructured.Unstructured, metadata map[string]any) (*unstructured.Unstructured, error) {
	metadata["resourceVersion"] = live.GetResourceVersion()
	data, err := json.Marshal(map[string]any{"metadata": metadata})
	if err != nil {
		return nil, err
	}
	return s.Client.Objects(kind, live.GetNamespace()).Patch(ctx, live.GetName(), types.MergePatchType, data, metav1.PatchOptions{FieldManager: fieldManager})
}

// patchMetadata patches one of the change's objects, and keeps the result as its live state.
func (c *Change) patchMetadata(ctx context.Context, kind kube.Kind, o *object, metadata map[string]any) error {
	live, err := c.session.patchMetadata(ctx, kind, o.live, metadata)
	if err == nil {
		o.live = live
	}
	return err
}

// patchMarks patches the metadata of an object that is in no change. One that is gone needs no patch.
func (s *Session) patchMarks(ctx context.Context, live *unstructured.Unstructured, metadata map[string]any) error {
	kind, err := s.Client.Kind(ctx, manifest.RefOf(live))
	if err != nil {
		return err
	}
	_, err = s.patchMetadata(ctx, kind, live, metadata)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
