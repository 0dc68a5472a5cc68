package render

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/bundle"
)

// Place gives the objects in out their namespaces, in place. o.Namespace overwrites;
// otherwise an object that names none gets o.DefaultNamespace, or else namespace.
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
		if inCRDsFolder || !object.IsHook() {
			if err := object.CheckNamed(); err != nil {
				return err
			}
		}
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
