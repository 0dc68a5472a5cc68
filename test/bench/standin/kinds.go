package standin

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/version"
)

type kind struct {
	schema.GroupVersionKind
	resource   string
	namespaced bool
	// root is the path of its group and version.
	root   string
	fields *managedfields.FieldManager
}

var namespaces = newKind("", "Namespace", "namespaces")

var kinds = []*kind{
	newKind("", "ConfigMap", "configmaps"),
	newKind("", "Secret", "secrets"),
	namespaces,
	newKind("", "ServiceAccount", "serviceaccounts"),
	newKind("", "Service", "services"),
	newKind("apps", "Deployment", "deployments"),
	newKind("rbac.authorization.k8s.io", "Role", "roles"),
	newKind("rbac.authorization.k8s.io", "RoleBinding", "rolebindings"),
}

func newKind(group, name, resource string) *kind {
	k := &kind{GroupVersionKind: schema.GroupVersionKind{Group: group, Version: "v1", Kind: name}, resource: resource, namespaced: name != "Namespace", root: "api/v1"}
	if group != "" {
		k.root = "apis/" + group + "/v1"
	}
	var err error
	k.fields, err = managedfields.NewDefaultFieldManager(managedfields.NewDeducedTypeConverter(), untyped{}, untyped{}, untyped{}, k.GroupVersionKind, k.GroupVersion(), "", nil)
	if err != nil {
		panic(err) // no argument depends on input
	}
	return k
}

func (k *kind) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.resource}
}

func emptyObject(gvk schema.GroupVersionKind) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(gvk)
	return u
}

// untyped is the field manager's scheme, in which each kind has one version and no defaults.
type untyped struct{ runtime.ObjectConvertor }

func (untyped) New(gvk schema.GroupVersionKind) (runtime.Object, error) { return emptyObject(gvk), nil }

func (untyped) Default(runtime.Object) {}

func (untyped) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

// discovery holds the documents that describe a cluster, by path.
var discovery = func() map[string]any {
	groups := &metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}}
	documents := map[string]any{
		"version": version.Info{Major: "1", Minor: "34", GitVersion: "v1.34.0"},
		"api":     metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}},
		"apis":    groups,
	}
	for _, k := range kinds {
		list, known := documents[k.root].(*metav1.APIResourceList)
		if !known {
			list = &metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: k.GroupVersion().String()}
			documents[k.root] = list
		}
		if !known && k.Group != "" {
			only := metav1.GroupVersionForDiscovery{GroupVersion: list.GroupVersion, Version: k.Version}
			group := metav1.APIGroup{Name: k.Group, Versions: []metav1.GroupVersionForDiscovery{only}, PreferredVersion: only}
			groups.Groups, documents["apis/"+k.Group] = append(groups.Groups, group), group
		}
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: k.resource, Kind: k.Kind, Namespaced: k.namespaced, Verbs: []string{"create", "delete", "get", "list", "patch", "update", "watch"},
		})
	}
	return documents
}()
