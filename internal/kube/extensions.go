package kube

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// An extension server, such as a metrics server, serves a group behind an
// APIService. While it is down, the group is listed and its kinds are unknown.

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// notAutomanaged leaves out the APIServices that the API server keeps for its own groups and for CRDs.
const notAutomanaged = "!kube-aggregator.kubernetes.io/automanaged"

// extensionVersions lists the "group/version" of each extension server.
func (c *Client) extensionVersions(ctx context.Context) ([]string, error) {
	list, err := c.Metadata.Resource(apiServices).List(As(ctx, ""), metav1.ListOptions{LabelSelector: notAutomanaged})
	if err != nil {
		return nil, err
	}
	var versions []string
	for _, item := range list.Items {
		version, group, _ := strings.Cut(item.Name, ".")
		versions = append(versions, path.Join(group, version))
	}
	return versions, nil
}

// confirmAbsent follows a 404 for a version's kinds. It fails if that may have come from an extension server.
func (c *Client) confirmAbsent(ctx context.Context, gv schema.GroupVersion) error {
	if gv.Group == "" {
		return nil
	}
	var group metav1.APIGroup
	if err := c.discover(ctx, path.Join("/apis", gv.Group), &group); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if !slices.ContainsFunc(group.Versions, func(v metav1.GroupVersionForDiscovery) bool { return v.Version == gv.Version }) {
		return nil
	}
	// The version of a CRD is listed too, before that is established.
	extensions, err := c.extensionVersions(ctx)
	if apierrors.IsForbidden(err) || slices.Contains(extensions, gv.String()) {
		return fmt.Errorf("the cluster lists %s, but answers 404 for its kinds; its extension server may be down", gv)
	}
	return err
}

// ExtensionKinds returns each "group/version/Kind" of s that an extension server serves, for Served.With.
func (c *Client) ExtensionKinds(ctx context.Context, s Served) ([]string, error) {
	versions, err := c.extensionVersions(ctx)
	return kindsIn(s.APIVersions, versions), err
}

// With fills in the unknown versions from the kinds that they were last seen to have.
func (s Served) With(lastSeen []string) Served {
	kinds := kindsIn(lastSeen, s.Unknown)
	if len(kinds) == 0 {
		return s
	}
	s.APIVersions = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.APIVersions, kinds))))
	s.Unknown = slices.DeleteFunc(slices.Clone(s.Unknown), func(version string) bool { return len(kindsIn(kinds, []string{version})) > 0 })
	return s
}

// kindsIn returns those of apis that are a kind in one of versions.
func kindsIn(apis, versions []string) (kinds []string) {
	for _, api := range apis {
		if slices.Contains(versions, path.Dir(api)) {
			kinds = append(kinds, api)
		}
	}
	return kinds
}
