package kube

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/model"
)

// Get reads an object, in the version that find gives: c.Kind or c.AnyKind. It returns
// nil only if the cluster says that there is no such object, or no such kind.
func (c *Client) Get(ctx context.Context, ref model.Ref, find func(context.Context, model.Ref) (Kind, error)) (*unstructured.Unstructured, error) {
	for rediscovered := false; ; rediscovered = true {
		kind, err := find(ctx, ref)
		if errors.Is(err, ErrNotServed) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		live, err := c.Objects(kind, ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		switch {
		case err == nil:
			return live, nil
		case !apierrors.IsNotFound(err):
			return nil, fmt.Errorf("read %s: %w", ref, err)
		case !apierrors.IsUnexpectedServerError(err) && (rediscovered || namesObject(err)):
			return nil, nil
		case rediscovered:
			// Not wrapped, so that no caller takes it for the object's absence.
			return nil, fmt.Errorf("read %s: the cluster lists its kind, but answers 404 for the kind's path", ref)
		}
		// The path itself may be gone: its version is no longer served, or its server is not up.
		used := ref
		used.Version = kind.Resource.Version
		c.ForgetKind(used)
	}
}

// namesObject tells a 404 for an object from one for an unknown path.
func namesObject(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name != ""
}
