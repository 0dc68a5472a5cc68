package apply

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/pushboat/pushboat/internal/manifest"
)

// An apply removes a field only if no other manager holds it. So the fields that Helm or Fleet
// wrote, and those that the bundle wrote by a patch, are made the bundle's own first.

// predecessors are the field managers of tools that Pushboat takes over from.
var predecessors = []string{"fleetagent", "helm"}

func isPredecessor(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && entry.FieldsV1 != nil && slices.Contains(predecessors, entry.Manager)
}

func isOurs(entry metav1.ManagedFieldsEntry) bool { return isOf(entry, fieldManager) }

func isOf(entry metav1.ManagedFieldsEntry, manager string) bool {
	return entry.Subresource == "" && entry.FieldsV1 != nil && entry.Manager == manager
}

// heldByPredecessor reports whether live may have fields that git does not, as after `helm rollback`.
func heldByPredecessor(live *unstructured.Unstructured) bool {
	return !isNamespace(manifest.RefOf(live)) && slices.ContainsFunc(live.GetManagedFields(), isPredecessor)
}

func fieldsOf(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	fields := &fieldpath.Set{}
	if err := fields.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
		return nil, fmt.Errorf("read the fields of manager %s: %w", entry.Manager, err)
	}
	return fields, nil
}

func setFields(entry *metav1.ManagedFieldsEntry, fields *fieldpath.Set) error {
	raw, err := fields.ToJSON()
	entry.FieldsV1 = metav1.NewFieldsV1(string(raw))
	return err
}

// inheritFields returns the object's managers with the predecessors' fields given to
// manager, and whether there were any to give.
func inheritFields(o *object, manager string) (entries []metav1.ManagedFieldsEntry, inherited bool, err error) {
	entries = o.live.GetManagedFields()
	for i, entry := range entries {
		if !isPredecessor(entry) {
			continue
		}
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, false, err
		}
		if isNamespace(o.ref) {
			// Only the keys that the bundle declares are taken: the rest may be other bundles'.
			rest := fields.Difference(declaredKeys(o.want))
			inherited, fields = inherited || !rest.Equals(fields), rest
		} else {
			inherited, entries[i].Manager = true, manager
			if entry.Operation != metav1.ManagedFieldsOperationApply {
				fields = declaredAmong(fields, o)
			}
			fields = withAliases(o.ref, fields)
		}
		if err := setFields(&entries[i], fields); err != nil {
			return nil, false, err
		}
	}
	entries, err = joinEntries(entries, manager)
	return entries, inherited, err
}

// asApplied returns entries in which all that manager holds counts as applied.
func asApplied(entries []metav1.ManagedFieldsEntry, manager string) ([]metav1.ManagedFieldsEntry, error) {
	entries = slices.Clone(entries)
	for i, entry := range entries {
		if isOf(entry, manager) {
			entries[i].Operation = metav1.ManagedFieldsOperationApply
		}
	}
	return joinEntries(entries, manager)
}

// holdDeclared has manager hold, as applied, the fields of merged that body declares. The server gives a patch only the
// fields that it changes. One that had git's value already would stay when git drops it, and go when its holder does.
func holdDeclared(merged, body *unstructured.Unstructured, manager string) error {
	applied := metav1.ManagedFieldsEntry{Manager: manager, Operation: metav1.ManagedFieldsOperationApply, FieldsType: "FieldsV1"}
	held := &fieldpath.Set{}
	var others []metav1.ManagedFieldsEntry
	for _, entry := range merged.GetManagedFields() {
		fields, err := fieldsOf(entry)
		if err != nil {
			return err
		}
		held = held.Union(fields)
		if isOf(entry, manager) && entry.Operation == applied.Operation {
			applied = entry
		} else {
			others = append(others, entry)
		}
	}
	declared := fieldsWhere(held, func(path fieldpath.Path) bool { return hasPath(body.Object, path) })
	if declared.Empty() {
		return nil
	}
	applied.APIVersion = body.GetAPIVersion()
	if err := setFields(&applied, declared); err != nil {
		return err
	}
	merged.SetManagedFields(append(others, applied))
	return nil
}

func fieldsWhere(fields *fieldpath.Set, keep func(fieldpath.Path) bool) *fieldpath.Set {
	kept := &fieldpath.Set{}
	fields.Iterate(func(path fieldpath.Path) {
		if keep(path) {
			kept.Insert(path)
		}
	})
	return kept
}

// joinEntries leaves manager one entry for each operation, since the server would keep only the last.
func joinEntries(entries []metav1.ManagedFieldsEntry, manager string) ([]metav1.ManagedFieldsEntry, error) {
	var joined []metav1.ManagedFieldsEntry
	for _, entry := range entries {
		i := slices.IndexFunc(joined, func(other metav1.ManagedFieldsEntry) bool {
			return isOf(entry, manager) && isOf(other, manager) && other.Operation == entry.Operation
		})
		if i < 0 {
			joined = append(joined, entry)
			continue
		}
		earlier, err := fieldsOf(joined[i])
		if err != nil {
			return nil, err
		}
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, err
		}
		joined[i] = entry
		if err := setFields(&joined[i], fields.Union(earlier)); err != nil {
			return nil, err
		}
	}
	return joined, nil
}

// declaredAmong picks out of a client-side manager's fields those that were declared. The others are left
// as they are, with no manager. They are defaults, or what Helm has failed to remove, and pods may rely on them.
//
// If nothing tells what was declared, only imagePullPolicy is left out. Its default depends
// on the image of its day: were it dropped and defaulted again, pods could restart.
func declaredAmong(fields *fieldpath.Set, o *object) *fieldpath.Set {
	return fieldsWhere(fields, func(path fieldpath.Path) bool {
		if o.previous != nil {
			return hasPath(o.previous.Object, path) || hasPath(o.want.Object, path)
		}
		name := path[len(path)-1].FieldName
		return name == nil || *name != "imagePullPolicy"
	})
}

// hasPath reports whether a declared value has a field.
func hasPath(declared any, path fieldpath.Path) bool { return declaredAt(declared, path) != nil }

// declaredAt returns a field of a declared value, or nil.
func declaredAt(declared any, path fieldpath.Path) any {
	if len(path) == 0 || declared == nil {
		return declared
	}
	step := path[0]
	if step.FieldName != nil {
		return declaredAt(valueAt(declared, *step.FieldName), path[1:])
	}
	var keys []string
	var item any
	if step.Key != nil {
		fields := map[string]any{}
		for _, key := range *step.Key {
			keys, fields[key.Name] = append(keys, key.Name), key.Value.Unstructured()
		}
		item = fields
	} else if step.Value != nil {
		item = (*step.Value).Unstructured()
	}
	items, _ := declared.([]any)
	for _, other := range items {
		if found := declaredAt(other, path[1:]); found != nil && sameItem(other, item, keys) {
			return found
		}
	}
	return nil
}

// declaredKeys returns the fields of an object's labels and annotations.
func declaredKeys(u *unstructured.Unstructured) *fieldpath.Set {
	declared := &fieldpath.Set{}
	for field, keys := range map[string]map[string]string{"labels": u.GetLabels(), "annotations": u.GetAnnotations()} {
		for key := range keys {
			declared.Insert(fieldpath.MakePathOrDie("metadata", field, key))
		}
	}
	return declared
}
