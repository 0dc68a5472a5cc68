// Package fleetimport turns the objects of a Rancher Fleet installation into a
// configuration folder that deploys the same things to the same places.
package fleetimport

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Source holds Fleet's objects. It has no way to change them.
type Source interface {
	// List returns the objects of one of Fleet's kinds, from all namespaces.
	List(ctx context.Context, kind string) ([]*unstructured.Unstructured, error)
	// Get returns a Secret or a ConfigMap, or nil if there is none.
	Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error)
}

// Ref names an object.
type Ref struct{ Kind, Namespace, Name string }

func (r Ref) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

func refOf(u *unstructured.Unstructured) Ref { return Ref{u.GetKind(), u.GetNamespace(), u.GetName()} }

const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
)

// resources gives the resource name of each of Fleet's kinds that is read.
var resources = map[string]string{
	"GitRepo":                "gitrepos",
	"Cluster":                "clusters",
	"ClusterGroup":           "clustergroups",
	"Bundle":                 "bundles",
	"GitRepoRestriction":     "gitreporestrictions",
	"Policy":                 "policies",
	"BundleNamespaceMapping": "bundlenamespacemappings",
	"HelmOp":                 "helmops",
	"Schedule":               "schedules",
	"ImageScan":              "imagescans",
}

// text returns the string at a path, or "".
func text(u *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(u.Object, path...)
	return value
}
