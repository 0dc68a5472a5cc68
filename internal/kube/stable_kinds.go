package kube

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/model"
)

type resource struct {
	name       string
	namespaced bool
}

// stableKinds are served by every conformant cluster, so they need no discovery.
var stableKinds = map[schema.GroupVersion]map[string]resource{
	{Version: "v1"}: {
		"ConfigMap": {"configmaps", true}, "Secret": {"secrets", true}, "Service": {"services", true},
		"ServiceAccount": {"serviceaccounts", true}, "Pod": {"pods", true}, "LimitRange": {"limitranges", true},
		"ResourceQuota": {"resourcequotas", true}, "PersistentVolumeClaim": {"persistentvolumeclaims", true},
		"PersistentVolume": {"persistentvolumes", false}, "Namespace": {"namespaces", false},
	},
	{Group: "apps", Version: "v1"}: {
		"Deployment": {"deployments", true}, "StatefulSet": {"statefulsets", true}, "DaemonSet": {"daemonsets", true},
	},
	{Group: "batch", Version: "v1"}: {"Job": {"jobs", true}, "CronJob": {"cronjobs", true}},
	{Group: "rbac.authorization.k8s.io", Version: "v1"}: {
		"Role": {"roles", true}, "RoleBinding": {"rolebindings", true},
		"ClusterRole": {"clusterroles", false}, "ClusterRoleBinding": {"clusterrolebindings", false},
	},
	{Group: "networking.k8s.io", Version: "v1"}: {
		"Ingress": {"ingresses", true}, "NetworkPolicy": {"networkpolicies", true}, "IngressClass": {"ingressclasses", false},
	},
	{Group: "policy", Version: "v1"}: {"PodDisruptionBudget": {"poddisruptionbudgets", true}},
	{Group: "admissionregistration.k8s.io", Version: "v1"}: {
		"MutatingWebhookConfiguration":   {"mutatingwebhookconfigurations", false},
		"ValidatingWebhookConfiguration": {"validatingwebhookconfigurations", false},
	},
	{Group: "apiextensions.k8s.io", Version: "v1"}: {"CustomResourceDefinition": {"customresourcedefinitions", false}},
}

func stableKind(ref model.Ref) (Kind, bool) {
	gv := schema.GroupVersion{Group: ref.Group, Version: ref.Version}
	r, ok := stableKinds[gv][ref.Kind]
	return Kind{Resource: gv.WithResource(r.name), Namespaced: r.namespaced}, ok
}
