package prepare

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// Cluster answers the questions that preparing a bundle asks. Live asks a real
// cluster, and Offline stands in where there is none.
type Cluster interface {
	// DefaultNamespace is for a bundle that names none.
	DefaultNamespace() string
	NamespaceLabels(ctx context.Context, name string) (map[string]string, error)
	// User returns the user name of a service account. An empty name asks for the
	// default account, and gives an empty result if there is none.
	User(ctx context.Context, namespace, account string) (string, error)
	// Served returns the version and the APIs. Unless fresh is set, an earlier answer will do.
	Served(ctx context.Context, fresh bool) (kube.Served, error)
	// Version is Served without the APIs, for which an earlier answer will do.
	Version(ctx context.Context) (string, error)
	// Values returns one key of a Secret or ConfigMap, and the version of that object.
	Values(ctx context.Context, from ValuesKey) (data []byte, version string, err error)
	// Kind finds ref's kind in its exact version, and AnyKind in any. Both may fail with kube.ErrNotServed.
	Kind(ctx context.Context, ref model.Ref) (kube.Kind, error)
	AnyKind(ctx context.Context, ref model.Ref) (kube.Kind, error)
	// Get returns nil if there is no such object.
	Get(ctx context.Context, ref model.Ref) (*unstructured.Unstructured, error)
	// List returns the objects of ref's kind in its namespace, or in all if that is empty.
	List(ctx context.Context, kind kube.Kind, ref model.Ref) (*unstructured.UnstructuredList, error)
}

// Live is a real cluster.
type Live struct {
	*kube.Client
	// AskedAt is when the work was asked for. A fresh answer is one that the cluster gave since.
	AskedAt time.Time
	// AccountMaxAge is how old the knowledge may be that there is a default service account.
	AccountMaxAge time.Duration
	// LastUser and ExtensionKinds come from the deployment's record. They stand in for what the cluster will not say.
	LastUser       string
	ExtensionKinds []string
}

// DefaultNamespace is that of the kubeconfig's context.
func (l Live) DefaultNamespace() string { return l.Namespace }

// NamespaceLabels reads as the kubeconfig's own user, since the policy is not the bundle's business.
func (l Live) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	namespace, err := l.Core.Namespaces().Get(kube.As(ctx, ""), name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return namespace.Labels, nil
}

// User implements Cluster.
func (l Live) User(ctx context.Context, namespace, account string) (string, error) {
	if account != "" {
		return l.Client.User(ctx, namespace, account)
	}
	return l.DefaultUser(ctx, namespace, l.LastUser, l.AccountMaxAge)
}

// recent is the age up to which an earlier answer will do.
const recent = time.Minute

// Version implements Cluster.
func (l Live) Version(ctx context.Context) (string, error) {
	return l.Client.Version(ctx, time.Now().Add(-recent))
}

// Served implements Cluster.
func (l Live) Served(ctx context.Context, fresh bool) (kube.Served, error) {
	notBefore := l.AskedAt
	if !fresh {
		notBefore = time.Now().Add(-recent)
	}
	served, err := l.Client.Served(ctx, notBefore)
	return served.With(l.ExtensionKinds), err
}

// Values implements Cluster.
func (l Live) Values(ctx context.Context, from ValuesKey) (data []byte, version string, err error) {
	ref := from.Ref
	object, err := l.Dynamic.Resource(valuesResource(ref)).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, "", fmt.Errorf("the %s does not exist", ref)
	case err != nil:
		return nil, "", fmt.Errorf("read the %s: %w", ref, err)
	}
	return from.In(object)
}

// Get implements Cluster.
func (l Live) Get(ctx context.Context, ref model.Ref) (*unstructured.Unstructured, error) {
	return l.Client.Get(ctx, ref, l.Kind)
}

// List implements Cluster.
func (l Live) List(ctx context.Context, kind kube.Kind, ref model.Ref) (*unstructured.UnstructuredList, error) {
	list, err := l.Objects(kind, ref.Namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		l.ForgetKind(ref) // the next try finds out whether the kind is gone
		return nil, fmt.Errorf("list %s: the cluster answers 404", kind.Resource.Resource)
	}
	return list, err
}
