package render

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
)

// Place gives the objects in out their namespaces, in place, and then checks
// that none is defined twice. o.Namespace overwrites; otherwise an object that
// names none gets o.DefaultNamespace, or else namespace.
//
// A kind's scope comes from a CRD in out, else from clusterScoped, which may
// be nil, else from a table of built-in kinds. Any other kind is namespaced.
func Place(out Output, o bundle.Options, namespace string, clusterScoped func(schema.GroupKind) (scoped, known bool)) error {
	scopes := scopes{ask: clusterScoped, known: map[schema.GroupKind]bool{}}
	all := slices.Concat(out.CRDs, out.Objects, out.Hooks)
	for _, object := range all {
		if crd, ok := object.AsCRD(); ok {
			scopes.known[crd.GroupKind] = crd.ClusterScoped
		}
	}
	for i, object := range all {
		inCRDsFolder := i < len(out.CRDs)
		switch {
		case !scopes.clusterScoped(object.GroupVersionKind().GroupKind()):
			object.SetNamespace(cmp.Or(o.Namespace, object.GetNamespace(), o.DefaultNamespace, namespace, "default"))
		case o.Namespace != "" && !inCRDsFolder:
			return object.Problemf("%s %s is cluster-scoped, but the bundle is confined to the namespace %q; use defaultNamespace to allow it",
				object.GetKind(), object.GetName(), o.Namespace)
		default:
			object.SetNamespace("")
		}
	}
	return checkDistinct(all)
}

// checkDistinct lets a hook share its name with an ordinary object, and with hooks of other events.
func checkDistinct(objects []manifest.Object) error {
	type identity struct {
		kind                    schema.GroupKind
		namespace, name, events string
	}
	seen := make(map[identity]manifest.Object, len(objects))
	for _, o := range objects {
		if o.IsHook() && o.GetName() == "" {
			continue // It gets a new name for each run.
		}
		if err := o.CheckNamed(); err != nil {
			return err
		}
		id := identity{kind: o.GroupVersionKind().GroupKind(), namespace: o.GetNamespace(), name: o.GetName()}
		if o.IsHook() {
			id.events = o.GetAnnotations()[manifest.HookAnnotation]
		}
		if first, ok := seen[id]; ok {
			name := strings.TrimPrefix(id.namespace+"/"+id.name, "/")
			return o.Problemf("%s %s is already defined at %s", o.GetKind(), name, first.Source())
		}
		seen[id] = o
	}
	return nil
}

type scopes struct {
	ask   func(schema.GroupKind) (scoped, known bool)
	known map[schema.GroupKind]bool
}

func (s scopes) clusterScoped(kind schema.GroupKind) bool {
	scoped, known := s.known[kind]
	if !known && s.ask != nil {
		scoped, known = s.ask(kind)
	}
	if !known {
		scoped = slices.Contains(builtInClusterScoped[kind.Group], kind.Kind)
	}
	s.known[kind] = scoped
	return scoped
}

var builtInClusterScoped = map[string][]string{
	"": {"ComponentStatus", "Namespace", "Node", "PersistentVolume"},
	"admissionregistration.k8s.io": {
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	},
	"apiextensions.k8s.io":         {"CustomResourceDefinition"},
	"apiregistration.k8s.io":       {"APIService"},
	"certificates.k8s.io":          {"CertificateSigningRequest", "ClusterTrustBundle"},
	"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
	"internal.apiserver.k8s.io":    {"StorageVersion"},
	"networking.k8s.io":            {"IPAddress", "IngressClass", "ServiceCIDR"},
	"node.k8s.io":                  {"RuntimeClass"},
	"policy":                       {"PodSecurityPolicy"},
	"rbac.authorization.k8s.io":    {"ClusterRole", "ClusterRoleBinding"},
	"resource.k8s.io":              {"DeviceClass", "DeviceTaintRule", "ResourceSlice"},
	"scheduling.k8s.io":            {"PriorityClass"},
	"storage.k8s.io":               {"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"},
	"storagemigration.k8s.io":      {"StorageVersionMigration"},
}
