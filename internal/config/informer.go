package config

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

// NewInformer follows the objects that filter, which may be nil, selects. The
// package dynamicinformer would do, but compiles an informer for every built-in kind.
func NewInformer(objects dynamic.ResourceInterface, filter func(*metav1.ListOptions)) cache.SharedInformer {
	filtered := func(options metav1.ListOptions) metav1.ListOptions {
		if filter != nil {
			filter(&options)
		}
		return options
	}
	return cache.NewSharedInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return objects.List(ctx, filtered(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
			return objects.Watch(ctx, filtered(options))
		},
	}, &unstructured.Unstructured{}, 0)
}
