package manifest

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/model"
)

// RefOf names an object.
func RefOf(u *unstructured.Unstructured) model.Ref {
	gvk := u.GroupVersionKind()
	return model.Ref{Group: gvk.Group, Version: gvk.Version, Kind: gvk.Kind, Namespace: u.GetNamespace(), Name: u.GetName()}
}
