package fleetimport

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/pushboat/pushboat/api/v1alpha1"
)

// pageSize is small because a Bundle holds all of its files.
const pageSize = 50

type live struct{ client dynamic.Interface }

// Live reads a management cluster. It lists Fleet's kinds, and gets Secrets
// and ConfigMaps one by one, so it needs no right to list those.
func Live(cfg *rest.Config) (Source, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.Burst, cfg.Timeout = 100, 100, time.Minute
	client, err := dynamic.NewForConfig(cfg)
	if err != nil {
		return nil, err
	}
	return live{client}, nil
}

func (l live) List(ctx context.Context, kind string) ([]*unstructured.Unstructured, error) {
	resource := schema.FromAPIVersionAndKind(v1alpha1.FleetAPIVersion, kind).GroupVersion().WithResource(resources[kind])
	var objects []*unstructured.Unstructured
	next := ""
	for {
		page, err := l.client.Resource(resource).List(ctx, metav1.ListOptions{Limit: pageSize, Continue: next})
		absent := apierrors.IsNotFound(err) && next == ""
		switch {
		case absent && kind == "GitRepo":
			return nil, errors.New("the cluster does not serve gitrepos.fleet.cattle.io: choose Fleet's management cluster with --kubeconfig and --context")
		case absent: // Older versions of Fleet lack some kinds.
			return nil, nil
		case err != nil:
			return nil, fmt.Errorf("list %s: %w", resource.GroupResource(), err)
		}
		for _, item := range page.Items {
			unstructured.RemoveNestedField(item.Object, "spec", "resources")
			objects = append(objects, &item)
		}
		next = page.GetContinue()
		if next == "" {
			return objects, nil
		}
	}
}

func (l live) Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	if len(rest.IsValidPathSegmentName(ref.Name))+len(rest.IsValidPathSegmentName(ref.Namespace)) > 0 {
		return nil, nil
	}
	resource := corev1.SchemeGroupVersion.WithResource(strings.ToLower(ref.Kind) + "s")
	object, err := l.client.Resource(resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}
