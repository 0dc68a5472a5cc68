package prepare

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// Offline stands in for a cluster that cannot be asked. It holds nothing, and
// leaves it to rendering to assume a recent Kubernetes.
type Offline struct {
	// Namespace is that of the kubeconfig's context, if it is known.
	Namespace string
}

// DefaultNamespace implements Cluster.
func (o Offline) DefaultNamespace() string { return cmp.Or(o.Namespace, metav1.NamespaceDefault) }

// NamespaceLabels finds none.
func (Offline) NamespaceLabels(context.Context, string) (map[string]string, error) { return nil, nil }

// User is nobody.
func (Offline) User(context.Context, string, string) (string, error) { return "", nil }

// Served knows of nothing.
func (Offline) Served(context.Context, bool) (kube.Served, error) { return kube.Served{}, nil }

// Version knows of none.
func (Offline) Version(context.Context) (string, error) { return "", nil }

// Values finds every key empty.
func (Offline) Values(context.Context, ValuesKey) (data []byte, version string, err error) {
	return nil, "", nil
}

// Kind finds none.
func (Offline) Kind(context.Context, model.Ref) (kube.Kind, error) {
	return kube.Kind{}, kube.ErrNotServed
}

// AnyKind finds none.
func (o Offline) AnyKind(ctx context.Context, ref model.Ref) (kube.Kind, error) {
	return o.Kind(ctx, ref)
}

// Get finds nothing.
func (Offline) Get(context.Context, model.Ref) (*unstructured.Unstructured, error) { return nil, nil }

// List finds nothing.
func (Offline) List(context.Context, kube.Kind, model.Ref) (*unstructured.UnstructuredList, error) {
	return &unstructured.UnstructuredList{}, nil
}
