package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apidiscovery "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"

	"github.com/pushboat/pushboat/internal/outside"
)

// Served is what a cluster offers to charts.
type Served struct {
	KubeVersion string
	// APIVersions holds each "group/version" and "group/version/Kind", sorted.
	APIVersions []string
	// Unknown lists each "group/version" that failed discovery, and so has no kinds
	// in APIVersions. It is no part of an applied digest.
	Unknown []string `json:"-"`
}

// answer is the last that a cluster gave to one question.
type answer[T any] struct {
	mu    sync.Mutex
	value T
	began time.Time
}

// since asks again, unless the answer was asked for after notBefore. Callers that come meanwhile share the new one.
func (a *answer[T]) since(notBefore time.Time, ask func() (T, error)) (T, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.began.After(notBefore) {
		return a.value, nil
	}
	began := time.Now()
	value, err := ask()
	if err == nil {
		a.value, a.began = value, began
	}
	return value, err
}

// Version returns the version of Kubernetes, as the cluster gave it no earlier than notBefore.
func (c *Client) Version(ctx context.Context, notBefore time.Time) (string, error) {
	defer outside.Wait(ctx)() // also for another job's answer
	return c.version.since(notBefore, func() (string, error) {
		var info version.Info
		if err := c.discover(ctx, "/version", &info); err != nil {
			return "", fmt.Errorf("read the cluster's version: %w", err)
		}
		return info.GitVersion, nil
	})
}

// Served returns an answer that the cluster gave no earlier than notBefore.
func (c *Client) Served(ctx context.Context, notBefore time.Time) (Served, error) {
	defer outside.Wait(ctx)() // also for another job's answer
	return c.served.since(notBefore, func() (Served, error) {
		var kubeVersion string
		var versionErr error
		var beside sync.WaitGroup
		beside.Go(func() { kubeVersion, versionErr = c.Version(ctx, time.Now()) })
		found, err := c.readAPIs(As(ctx, ""))
		beside.Wait()
		if err != nil {
			err = fmt.Errorf("read the cluster's API versions: %w", err)
		}
		if err := cmp.Or(versionErr, err); err != nil {
			return Served{}, err
		}
		return found.served(kubeVersion)
	})
}

// apis is the result of discovery. An extension server that is down still has its group listed.
type apis struct {
	groups []metav1.APIGroup
	lists  []*metav1.APIResourceList
	failed map[schema.GroupVersion]error
}

func (a apis) served(kubeVersion string) (Served, error) {
	served := Served{KubeVersion: kubeVersion}
	for _, group := range a.groups {
		for _, v := range group.Versions {
			served.APIVersions = append(served.APIVersions, v.GroupVersion)
		}
	}
	for gv, cause := range a.failed {
		if Unreachable(cause) != nil {
			return Served{}, cause
		}
		served.Unknown = append(served.Unknown, gv.String())
	}
	slices.Sort(served.Unknown)
	served.APIVersions = append(served.APIVersions, served.Unknown...)
	for _, list := range a.lists {
		for _, r := range list.APIResources {
			served.APIVersions = append(served.APIVersions, list.GroupVersion+"/"+r.Kind)
		}
	}
	slices.Sort(served.APIVersions)
	served.APIVersions = slices.Compact(served.APIVersions)
	return served, nil
}

// readAPIs asks for the core group and the others side by side, which client-go does in turn.
func (c *Client) readAPIs(ctx context.Context) (apis, error) {
	var core *apidiscovery.APIGroupDiscoveryList
	var coreErr error
	var beside sync.WaitGroup
	beside.Go(func() { core, coreErr = c.readAggregated(ctx, "/api") })
	others, err := c.readAggregated(ctx, "/apis")
	beside.Wait()
	if err := cmp.Or(coreErr, err); err != nil {
		return apis{}, err
	}
	if core == nil || others == nil {
		return c.readEachVersion(ctx)
	}
	groups, lists, failed := discovery.SplitGroupsAndResources(apidiscovery.APIGroupDiscoveryList{Items: slices.Concat(core.Items, others.Items)})
	return apis{groups: groups.Groups, lists: slices.Collect(maps.Values(lists)), failed: failed}, nil
}

// readAggregated returns nil if the cluster has no aggregated discovery at that path, as before Kubernetes 1.30.
func (c *Client) readAggregated(ctx context.Context, path string) (*apidiscovery.APIGroupDiscoveryList, error) {
	var contentType string
	body, err := c.discovery.RESTClient().Get().AbsPath(path).SetHeader("Accept", discovery.AcceptV2+","+discovery.AcceptV1).Do(ctx).ContentType(&contentType).Raw()
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	aggregated, _ := discovery.ContentTypeIsGVK(contentType, apidiscovery.SchemeGroupVersion.WithKind("APIGroupDiscoveryList"))
	if err != nil || !aggregated {
		return nil, nil //nolint:nilerr // the path is absent
	}
	var list apidiscovery.APIGroupDiscoveryList
	return &list, json.Unmarshal(body, &list)
}

// readEachVersion is client-go's discovery, which asks an older cluster for the kinds of each group and version.
func (c *Client) readEachVersion(ctx context.Context) (apis, error) {
	groups, lists, err := c.discovery.ServerGroupsAndResourcesWithContext(ctx)
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return apis{}, err
	}
	found := apis{lists: lists}
	found.failed, _ = discovery.GroupDiscoveryFailedErrorGroups(err)
	for _, group := range groups {
		found.groups = append(found.groups, *group)
	}
	return found, nil
}
