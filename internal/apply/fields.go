package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
)

// predecessors are the field managers of tools that Pushboat takes over from.
var predecessors = []string{"fleetagent", "helm"}

func isPredecessor(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && entry.FieldsV1 != nil && slices.Contains(predecessors, entry.Manager)
}

func isOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && entry.FieldsV1 != nil && entry.Manager == fieldManager
}

// heldByPredecessor reports whether live may have fields that git does not, as after `helm rollback`.
func heldByPredecessor(live *unstructured.Unstructured) bool {
	return !isNamespace(manifest.RefOf(live)) && slices.ContainsFunc(live.GetManagedFields(), isPredecessor)
}

// takeFields makes the predecessors' fields the bundle's own. Otherwise a field
// that is later removed in git would stay, since they would still hold it.
func (c *Change) takeFields(ctx context.Context, kind kube.Kind, o *object) error {
	if o.live == nil {
		return nil
	}
	reassign := mergeManagers
	if isNamespace(o.ref) {
		reassign = freeDeclaredKeys
	}
	entries, err := reassign(o)
	if entries == nil || err != nil {
		return err
	}
	if err := c.patch(ctx, kind, o, map[string]any{"managedFields": entries}, nil); err != nil {
		return fmt.Errorf("take over its fields: %w", err)
	}
	return nil
}

func fieldsOf(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	fields := &fieldpath.Set{}
	if err := fields.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
		return nil, fmt.Errorf("read the fields of manager %s: %w", entry.Manager, err)
	}
	return fields, nil
}

// mergeManagers returns the object's managers with the predecessors folded into Pushboat, or nil if there are none.
func mergeManagers(o *object) ([]metav1.ManagedFieldsEntry, error) {
	entries := o.live.GetManagedFields()
	if !slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return isPredecessor(e) || (isOurs(e) && e.Operation != metav1.ManagedFieldsOperationApply)
	}) {
		return nil, nil
	}
	var others []metav1.ManagedFieldsEntry
	ours := &fieldpath.Set{}
	merged := metav1.ManagedFieldsEntry{Manager: fieldManager, Operation: metav1.ManagedFieldsOperationApply, FieldsType: "FieldsV1"}
	for _, entry := range entries {
		if !isPredecessor(entry) && !isOurs(entry) {
			others = append(others, entry)
			continue
		}
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, err
		}
		if entry.Operation != metav1.ManagedFieldsOperationApply {
			fields = withoutPullPolicies(fields)
		}
		ours = ours.Union(fields)
		merged.APIVersion, merged.Time = entry.APIVersion, entry.Time
	}
	raw, err := ours.ToJSON()
	merged.FieldsV1 = metav1.NewFieldsV1(string(raw))
	return append(others, merged), err
}

// withoutPullPolicies leaves out imagePullPolicy. A client-side manager holds
// defaults too, and this one depends on the image of its day: were it dropped
// and defaulted again, pods could restart.
func withoutPullPolicies(fields *fieldpath.Set) *fieldpath.Set {
	rest := &fieldpath.Set{}
	fields.Iterate(func(path fieldpath.Path) {
		if name := path[len(path)-1].FieldName; name == nil || *name != "imagePullPolicy" {
			rest.Insert(path)
		}
	})
	return rest
}

// freeDeclaredKeys takes from a Namespace's predecessors only the labels and
// annotations that the bundle declares: the rest may be other bundles'. It
// returns nil if they hold none.
func freeDeclaredKeys(o *object) ([]metav1.ManagedFieldsEntry, error) {
	declared := &fieldpath.Set{}
	for field, keys := range map[string]map[string]string{"labels": o.want.GetLabels(), "annotations": o.want.GetAnnotations()} {
		for key := range keys {
			declared.Insert(fieldpath.MakePathOrDie("metadata", field, key))
		}
	}
	var changed []metav1.ManagedFieldsEntry
	entries := o.live.GetManagedFields()
	for i, entry := range entries {
		if !isPredecessor(entry) {
			continue
		}
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, err
		}
		if rest := fields.Difference(declared); !rest.Equals(fields) {
			raw, err := rest.ToJSON()
			if err != nil {
				return nil, err
			}
			entries[i].FieldsV1 = metav1.NewFieldsV1(string(raw))
			changed = entries
		}
	}
	return changed, nil
}

// holders names the managers of a field.
func holders(live *unstructured.Unstructured, path fieldpath.Path) []string {
	var managers []string
	for _, entry := range live.GetManagedFields() {
		if fields, err := fieldsOf(entry); err == nil && fields.Has(path) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

// setByKubectl reports whether an annotation was last written with kubectl.
// `kubectl rollout undo` brings back the annotations of an earlier apply.
func setByKubectl(live *unstructured.Unstructured, annotation string) bool {
	managers := holders(live, fieldpath.MakePathOrDie("metadata", "annotations", annotation))
	return len(managers) > 0 && !slices.ContainsFunc(managers, func(m string) bool { return !strings.HasPrefix(m, "kubectl") })
}
