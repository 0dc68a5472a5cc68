package manifest

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// CRD is what a CustomResourceDefinition says about the kind that it adds.
type CRD struct {
	schema.GroupKind
	ClusterScoped bool
	// Served lists the versions that the API server will offer.
	Served []string
}

// AsCRD reads the object as a CustomResourceDefinition, if it is one.
func (o Object) AsCRD() (CRD, bool) {
	if o.GroupVersionKind().GroupKind() != (schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}) {
		return CRD{}, false
	}
	var crd CRD
	crd.Group, _, _ = unstructured.NestedString(o.Object, "spec", "group")
	crd.Kind, _, _ = unstructured.NestedString(o.Object, "spec", "names", "kind")
	scope, _, _ := unstructured.NestedString(o.Object, "spec", "scope")
	crd.ClusterScoped = scope == "Cluster"
	for _, version := range MapsAt(o.Object, "spec", "versions") {
		if name, ok := version["name"].(string); ok && version["served"] == true {
			crd.Served = append(crd.Served, name)
		}
	}
	return crd, true
}
