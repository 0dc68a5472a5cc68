package templating

import (
	"context"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// Lookup reads the cluster for a chart's lookup function. An empty name asks
// for a list, with the objects under "items"; (nil, nil) means not found. The
// namespace is as the chart gave it, even for a cluster-scoped kind, and the
// chart may change the result. A nil Lookup finds nothing.
type Lookup func(apiVersion, kind, namespace, name string) (map[string]any, error)

// lookupClient presents a Lookup as the client that Helm's engine wants. The
// engine calls only the methods below.
type lookupClient struct {
	dynamic.ResourceInterface
	lookup                      Lookup
	apiVersion, kind, namespace string
}

func (c lookupClient) GetClientFor(apiVersion, kind string) (dynamic.NamespaceableResourceInterface, bool, error) {
	c.apiVersion, c.kind = apiVersion, kind
	return c, true, nil
}

func (c lookupClient) Namespace(namespace string) dynamic.ResourceInterface {
	c.namespace = namespace
	return c
}

func (c lookupClient) Get(_ context.Context, name string, _ metav1.GetOptions, _ ...string) (*unstructured.Unstructured, error) {
	if c.apiVersion == functionsAPI {
		return &unstructured.Unstructured{Object: maps.Clone(helm4Functions)}, nil
	}
	if c.lookup != nil {
		found, err := c.lookup(c.apiVersion, c.kind, c.namespace, name)
		if found != nil || err != nil {
			return &unstructured.Unstructured{Object: found}, err
		}
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{Resource: c.kind}, name)
}

func (c lookupClient) List(ctx context.Context, _ metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	found, err := c.Get(ctx, "", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if found.Object["items"] == nil {
		return &unstructured.UnstructuredList{Object: found.Object}, nil
	}
	return found.ToList()
}
