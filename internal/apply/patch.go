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

// patch merges metadata and spec into an object, on condition that it is still as it was read.
func (s *Session) patch(ctx context.Context, kind kube.Kind, live *unstructured.Unstructured, metadata, spec map[string]any) (*unstructured.Unstructured, error) {
	metadata["resourceVersion"] = live.GetResourceVersion()
	body := map[string]any{"metadata": metadata}
	if spec != nil {
		body["spec"] = spec
	}
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return s.Client.Objects(kind, live.GetNamespace()).Patch(ctx, live.GetName(), types.MergePatchType, data, metav1.PatchOptions{FieldManager: fieldManager})
}

// patch patches one of the change's objects, and keeps the result as its live state.
func (c *Change) patch(ctx context.Context, kind kube.Kind, o *object, metadata, spec map[string]any) error {
	live, err := c.session.patch(ctx, kind, o.live, metadata, spec)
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
	_, err = s.patch(ctx, kind, live, metadata, nil)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
