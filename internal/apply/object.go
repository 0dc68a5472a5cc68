package apply

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// object is one object of a bundle, as wanted and as found.
type object struct {
	ref   model.Ref
	place string // where it is defined
	want  *unstructured.Unstructured
	hash  string
	live  *unstructured.Unstructured // nil if absent
	// previous is what the set's Previous declared for it, or nil.
	previous *unstructured.Unstructured
	// guessed means that something tolerated was left alone, though git may have changed it.
	guessed bool
	// written means that this change has applied it, and before is what it was until then.
	written bool
	before  *unstructured.Unstructured
	// shared objects come from a chart's crds/ folder, which other releases of
	// the chart hold too. One that is another's is borrowed, and left alone.
	shared, borrowed bool
	// copied objects are among a set's Copies.
	copied bool
	// unread means that its kind failed when the change was staged.
	unread bool
}

// prepare copies an object, tidies it and adds the owner's marks.
func prepare(source manifest.Object, owner model.Owner, release *Release) (*object, error) {
	o := &object{want: source.DeepCopy(), ref: manifest.RefOf(source.Unstructured), place: source.Source()}
	tidy(o.want, o.ref)
	o.hash = model.Hash(o.want.Object, release)[:16]

	ownerKey, hashKey := markKeys(owner, o.ref)
	marks := map[string]map[string]string{
		"annotations": {ownerKey: owner.String(), hashKey: o.hash},
		"labels":      {clusterLabel(owner.Installation, owner.ClusterName()): "true"},
	}
	if release != nil && !isNamespace(o.ref) {
		marks["annotations"][helmNameAnnotation] = release.Name
		marks["annotations"][helmNamespaceAnnotation] = release.Namespace
		marks["labels"][helmManagedLabel] = "Helm"
	}
	for field, entries := range marks {
		for key, value := range entries {
			if err := unstructured.SetNestedField(o.want.Object, value, "metadata", field, key); err != nil {
				return nil, o.fail(fmt.Errorf("metadata.%s must be a map", field))
			}
		}
	}
	return o, nil
}

// fail says where the object is defined.
func (o *object) fail(err error) error {
	err = o.withoutValues(err)
	if o.place == "" {
		return fmt.Errorf("%s: %w", o.ref, err)
	}
	return fmt.Errorf("%s: %s: %w", o.place, o.ref, err)
}

func (o *object) entry() Entry {
	_, expires, _ := unstructured.NestedFieldNoCopy(o.want.Object, "spec", "ttlSecondsAfterFinished")
	return Entry{Ref: o.ref, Transient: expires && o.ref.Is("batch", "Job")}
}

// tidy removes what belongs to the server or to controllers, and so must
// neither be applied nor compared.
func tidy(u *unstructured.Unstructured, ref model.Ref) {
	delete(u.Object, "status")
	if metadata, ok := u.Object["metadata"].(map[string]any); ok {
		for _, field := range []string{"creationTimestamp", "resourceVersion", "uid", "generation", "managedFields", "selfLink"} {
			delete(metadata, field)
		}
		for _, field := range []string{"labels", "annotations"} {
			if metadata[field] == nil {
				delete(metadata, field)
			}
		}
	}
	mirrorServiceAccount(u, ref)
	dropEmptyCAs(u, ref)
	switch {
	case ref.Is("", "Secret"):
		foldStringData(u)
	case ref.Is("rbac.authorization.k8s.io", "ClusterRole") && u.Object["aggregationRule"] != nil:
		delete(u.Object, "rules")
	}
}

// mirrorServiceAccount declares the old spelling of serviceAccountName too. The
// server fills each in from the other, so neither would go when git drops one.
func mirrorServiceAccount(u *unstructured.Unstructured, ref model.Ref) {
	path := []string{"spec", "template", "spec"}
	switch {
	case ref.Is("batch", "CronJob"):
		path = slices.Concat([]string{"spec", "jobTemplate"}, path)
	case ref.Group != "apps":
		return
	}
	found, _, _ := unstructured.NestedFieldNoCopy(u.Object, path...)
	pod, _ := found.(map[string]any)
	for _, field := range []string{"serviceAccountName", "serviceAccount"} {
		if name, _ := pod[field].(string); name != "" {
			pod["serviceAccountName"], pod["serviceAccount"] = name, name
			return
		}
	}
}

// foldStringData moves stringData into data. The server does the same, but
// then forgets who wrote the keys, and would never remove one.
func foldStringData(secret *unstructured.Unstructured) {
	plain, _ := secret.Object["stringData"].(map[string]any)
	data, ok := secret.Object["data"].(map[string]any)
	if !ok && secret.Object["data"] != nil {
		return
	}
	for key, value := range plain {
		if text, ok := value.(string); ok || value == nil {
			if data == nil {
				data = map[string]any{}
				secret.Object["data"] = data
			}
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(plain, key)
		}
	}
	if plain != nil && len(plain) == 0 {
		delete(secret.Object, "stringData")
	}
}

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

func waveOf(ref model.Ref) int {
	// A custom resource may be called Service or Role too, and must go before its operator does.
	builtIn := !strings.Contains(ref.Group, ".") || strings.HasSuffix(ref.Group, ".k8s.io")
	if i := slices.IndexFunc(waves, func(kinds []string) bool { return slices.Contains(kinds, ref.Kind) }); i >= 0 && builtIn {
		return i
	}
	return slices.IndexFunc(waves, func(kinds []string) bool { return len(kinds) == 0 })
}

// inWaves groups items by the wave of their kind.
func inWaves[T any](items []T, ref func(T) model.Ref) [][]T {
	groups := make([][]T, len(waves))
	for _, item := range items {
		wave := waveOf(ref(item))
		groups[wave] = append(groups[wave], item)
	}
	return groups
}
