package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	cached, asked := c.kinds.Get(gv)
	if kind, ok := stableKind(ref); ok && !asked {
		return kind, nil
	}
	if kind, ok := cached.kinds[ref.Kind]; ok && time.Since(cached.at) < kindTTL {
		return kind, nil
	}

	var list metav1.APIResourceList
	if isSegment(gv.Version) && (gv.Group == "" || isSegment(gv.Group)) {
		err := c.discover(ctx, pathOf(gv), &list)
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
		c.ForgetKind(ref)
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
	gv := schema.GroupVersion{Group: ref.Group, Version: ref.Version}
	if stableKinds[gv] != nil {
		c.kinds.Put(gv, groupVersion{}, 1) // this cluster is asked for those too, from now on
	} else {
		c.kinds.Delete(gv)
	}
}

func pathOf(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return path.Join("/api", gv.Version)
	}
	return path.Join("/apis", gv.String())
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
