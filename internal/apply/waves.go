package apply

import (
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/model"
)

// waves lists kinds in the order they are applied; they are deleted in reverse.
// The empty entry stands for all other kinds. Admission webhooks come last, as
// they would refuse the objects that bring their own server up.
var waves = [][]string{
	{"CustomResourceDefinition", "Namespace"},
	{
		"PriorityClass", "RuntimeClass", "StorageClass", "IngressClass", "NetworkPolicy", "ResourceQuota", "LimitRange",
		"ServiceAccount", "ClusterRole", "Role", "PersistentVolume",
	},
	{"ClusterRoleBinding", "RoleBinding", "Secret", "ConfigMap", "PersistentVolumeClaim", "Service", "PodDisruptionBudget"},
	{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Pod", "Job", "CronJob"},
	{},
	{"APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicyBinding"},
}

var otherKindsWave = slices.IndexFunc(waves, func(kinds []string) bool { return len(kinds) == 0 })

func waveOf(ref model.Ref) int {
	// A custom resource may be called Service or Role too, and must go before its operator does.
	builtIn := !strings.Contains(ref.Group, ".") || strings.HasSuffix(ref.Group, ".k8s.io")
	if i := slices.IndexFunc(waves, func(kinds []string) bool { return slices.Contains(kinds, ref.Kind) }); i >= 0 && builtIn {
		return i
	}
	return otherKindsWave
}

// inWaves groups items by the wave of their kind.
func inWaves[T interface{ reference() model.Ref }](items []T) [][]T {
	groups := make([][]T, len(waves))
	for _, item := range items {
		wave := waveOf(item.reference())
		groups[wave] = append(groups[wave], item)
	}
	return groups
}
