package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"github.com/pushboat/pushboat/internal/model"
)

// ErrNotServed is found in errors for a kind that the cluster does not know.
var ErrNotServed = errors.New("the cluster does not serve")

// Kind is how the objects of one kind are addressed.
type Kind struct {
	Resource   schema.GroupVersionResource
	Namespaced bool
}

const (
	// kindTTL bounds how long a CRD that was replaced by one of another scope is misjudged.
	kindTTL          = time.Hour
	maxGroupVersions = 4096
)

type groupVersion struct {
	kinds map[string]Kind
	at    time.Time
}

// Kind looks up the kind of ref, in its exact version. Only kinds that are
// found are cached, so a new CRD is seen at once.
func (c *Client) Kind(ctx context.Context, ref model.Ref) (Kind, error) {
	gv := schema.GroupVersion{Group: ref.Group, Version: ref.Version}
	cached, _ := c.kinds.Get(gv)
	if kind, ok := cached.kinds[ref.Kind]; ok && time.Since(cached.at) < kindTTL {
		return kind, nil
	}

	root := "/apis"
	if gv.Group == "" {
		root = "/api"
	}
	var list metav1.APIResourceList
	if isSegment(gv.Version) && (gv.Group == "" || isSegment(gv.Group)) {
		err := c.discover(ctx, path.Join(root, gv.String()), &list)
		if apierrors.IsNotFound(err) {
			err = c.confirmAbsent(ctx, gv)
		}
		if err != nil {
			return Kind{}, fmt.Errorf("look up %s: %w", gv, err)
		}
	}
	fresh := groupVersion{kinds: map[string]Kind{}, at: time.Now()}
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") {
			fresh.kinds[r.Kind] = Kind{Resource: gv.WithResource(r.Name), Namespaced: r.Namespaced}
		}
	}
	if len(fresh.kinds) == 0 {
		c.kinds.Delete(gv)
	} else {
		c.kinds.Put(gv, fresh, 1)
	}
	if kind, ok := fresh.kinds[ref.Kind]; ok {
		return kind, nil
	}
	return Kind{}, fmt.Errorf("%w the kind %s in %s", ErrNotServed, ref.Kind, gv)
}

// AnyKind is like Kind, but accepts another version. It is for objects
// that were applied in a version which may have been removed since.
func (c *Client) AnyKind(ctx context.Context, ref model.Ref) (Kind, error) {
	kind, err := c.Kind(ctx, ref)
	if !errors.Is(err, ErrNotServed) || !isSegment(ref.Group) {
		return kind, err
	}
	var group metav1.APIGroup
	if err := c.discover(ctx, path.Join("/apis", ref.Group), &group); err != nil && !apierrors.IsNotFound(err) {
		return Kind{}, fmt.Errorf("look up %s: %w", ref.Group, err)
	}
	for _, v := range group.Versions {
		other := ref
		other.Version = v.Version
		if other != ref {
			if kind, err := c.Kind(ctx, other); !errors.Is(err, ErrNotServed) {
				return kind, err
			}
		}
	}
	return Kind{}, err
}

// ForgetKind drops what is cached about ref's kind, after a sign that it is out of date.
func (c *Client) ForgetKind(ref model.Ref) {
	c.kinds.Delete(schema.GroupVersion{Group: ref.Group, Version: ref.Version})
}

// Objects addresses a kind's objects in one namespace, or in all if it is empty.
func (c *Client) Objects(kind Kind, namespace string) dynamic.ResourceInterface {
	if !kind.Namespaced {
		namespace = ""
	}
	return c.Dynamic.Resource(kind.Resource).Namespace(namespace)
}

func isSegment(s string) bool {
	return s != "" && s != "." && s != ".." && !strings.ContainsAny(s, "/%?")
}

// discover reads as Pushboat itself, since the answer is cached for all callers.
func (c *Client) discover(ctx context.Context, path string, into any) error {
	body, err := c.discovery.RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").Do(As(ctx, "")).Raw()
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// Served is what a cluster offers to charts.
type Served struct {
	KubeVersion string
	// APIVersions holds each "group/version" and "group/version/Kind", sorted.
	APIVersions []string
	// Unknown lists each "group/version" that failed discovery, and so has no kinds
	// in APIVersions. It is no part of an applied digest.
	Unknown []string `json:"-"`
}

type servedCache struct {
	mu     sync.Mutex
	served Served
	began  time.Time
}

// Served returns an answer that the cluster gave no earlier than notBefore.
func (c *Client) Served(ctx context.Context, notBefore time.Time) (Served, error) {
	c.served.mu.Lock()
	defer c.served.mu.Unlock()
	if c.served.began.After(notBefore) {
		return c.served.served, nil
	}
	began := time.Now()
	var info version.Info
	if err := c.discover(ctx, "/version", &info); err != nil {
		return Served{}, fmt.Errorf("read the cluster's version: %w", err)
	}
	// An extension server that is down still has its group listed.
	groups, lists, err := c.discovery.ServerGroupsAndResourcesWithContext(As(ctx, ""))
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return Served{}, fmt.Errorf("read the cluster's API versions: %w", err)
	}
	served := Served{KubeVersion: info.GitVersion}
	for _, group := range groups {
		for _, v := range group.Versions {
			served.APIVersions = append(served.APIVersions, v.GroupVersion)
		}
	}
	failed, _ := discovery.GroupDiscoveryFailedErrorGroups(err)
	for gv, cause := range failed {
		if Unreachable(cause) != nil {
			return Served{}, cause
		}
		served.Unknown = append(served.Unknown, gv.String())
	}
	slices.Sort(served.Unknown)
	served.APIVersions = append(served.APIVersions, served.Unknown...)
	for _, list := range lists {
		for _, r := range list.APIResources {
			served.APIVersions = append(served.APIVersions, list.GroupVersion+"/"+r.Kind)
		}
	}
	slices.Sort(served.APIVersions)
	served.APIVersions = slices.Compact(served.APIVersions)
	c.served.served = served
	c.served.began = began
	return served, nil
}
