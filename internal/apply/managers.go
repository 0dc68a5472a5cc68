package apply

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// managers says which sorts of field manager hold one place in an object.
type managers struct {
	// applied is what the bundle has declared in an apply. patched is what it has changed
	// in another way, which includes the defaults that the server filled in then.
	applied, patched share
	// people work with kubectl, and controllers are all others.
	people, controllers share
}

// share is what one sort of manager holds of a place.
type share struct {
	itself bool
	below  *fieldpath.Set
}

func (s share) any() bool { return s.itself || !s.below.Empty() }

func (s share) enter(step fieldpath.PathElement) share {
	return share{itself: s.below.Members.Has(step), below: s.below.WithPrefix(step)}
}

// untrackedManager gets all fields of an object that had no managers when it was first applied.
const untrackedManager = "before-first-apply"

func isKubectl(manager string) bool { return strings.HasPrefix(manager, "kubectl") }

// managersOf sorts an object's managers, of which manager is the bundle's.
func managersOf(entries []metav1.ManagedFieldsEntry, manager string) managers {
	none := share{below: &fieldpath.Set{}}
	m := managers{applied: none, patched: none, people: none, controllers: none}
	for _, entry := range entries {
		fields, err := fieldsOf(entry)
		if err != nil {
			continue
		}
		sort := &m.controllers
		switch {
		case entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply:
			sort = &m.applied
		case entry.Manager == manager:
			sort = &m.patched
		case isKubectl(entry.Manager) || entry.Manager == untrackedManager:
			sort = &m.people
		}
		sort.below = sort.below.Union(fields)
	}
	return m
}

func (m managers) enter(step fieldpath.PathElement) managers {
	return managers{
		applied: m.applied.enter(step), patched: m.patched.enter(step),
		people: m.people.enter(step), controllers: m.controllers.enter(step),
	}
}

func (m managers) all() []share { return []share{m.applied, m.patched, m.people, m.controllers} }
func (m managers) ours() bool   { return m.applied.any() || m.patched.any() }
func (m managers) theirs() bool { return m.people.any() || m.controllers.any() }

// isDivided reports whether the parts of a map or list have managers of their own.
func (m managers) isDivided() bool {
	return slices.ContainsFunc(m.all(), func(s share) bool { return !s.below.Empty() })
}

// isAtomic reports whether a map or list is held as one value.
func (m managers) isAtomic() bool { return !m.isDivided() && (m.ours() || m.theirs()) }

// itemKeys names, in order, the fields that tell a list's items apart. A list of plain values has none.
func (m managers) itemKeys() []string {
	var keys []string
	add := func(step fieldpath.PathElement) {
		if step.Key != nil {
			for _, key := range *step.Key {
				keys = append(keys, key.Name)
			}
		}
	}
	for _, s := range m.all() {
		s.below.Members.Iterate(add)
		s.below.Children.Iterate(add)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// holders names the managers of a field.
func holders(live *unstructured.Unstructured, path fieldpath.Path) []string {
	return managersWith(live.GetManagedFields(), func(fields *fieldpath.Set) bool { return fields.Has(path) })
}

// othersWithin names the managers, other than manager, that hold a field or a part of it.
func othersWithin(entries []metav1.ManagedFieldsEntry, path []string, manager string) []string {
	names := managersWith(entries, func(fields *fieldpath.Set) bool {
		s := share{below: fields}
		for _, name := range path {
			s = s.enter(fieldpath.PathElement{FieldName: &name})
		}
		return s.any()
	})
	return slices.DeleteFunc(names, func(name string) bool { return name == manager })
}

func managersWith(entries []metav1.ManagedFieldsEntry, match func(*fieldpath.Set) bool) []string {
	var names []string
	for _, entry := range entries {
		if fields, err := fieldsOf(entry); err == nil && match(fields) {
			names = append(names, entry.Manager)
		}
	}
	return names
}

// setByKubectl reports whether an annotation was last written with kubectl.
// `kubectl rollout undo` brings back the annotations of an earlier apply.
func setByKubectl(live *unstructured.Unstructured, annotation string) bool {
	names := holders(live, fieldpath.MakePathOrDie("metadata", "annotations", annotation))
	return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return !isKubectl(name) })
}

// hasEditedList reports whether a person holds, as one value, a list that body declares. Its items
// may then have fields that git's lack, which a comparison of the declared fields would not show.
func hasEditedList(live, body *unstructured.Unstructured) bool {
	edited := false
	for _, entry := range live.GetManagedFields() {
		if !isKubectl(entry.Manager) {
			continue
		}
		if fields, err := fieldsOf(entry); err == nil {
			fields.Leaves().Iterate(func(path fieldpath.Path) {
				_, isList := declaredAt(body.Object, path).([]any)
				edited = edited || isList
			})
		}
	}
	return edited
}
