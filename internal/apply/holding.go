package apply

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// holding is what some field managers hold of one place in an object.
type holding struct {
	below *fieldpath.Set
	// atomic means that they hold the place as one value, and inAtomic that they so hold a place above it.
	atomic, inAtomic bool
	// keys are the fields that identify a list's item, and identifies is set for such a field.
	keys       value.FieldList
	identifies bool
}

// holdingsOf divides an object's fields between manager, with its predecessors, and all others.
func holdingsOf(live *unstructured.Unstructured, manager string) (ours, theirs holding) {
	ours.below, theirs.below = &fieldpath.Set{}, &fieldpath.Set{}
	for _, entry := range live.GetManagedFields() {
		fields, err := fieldsOf(entry)
		switch {
		case err != nil:
			continue
		case entry.Manager == manager || isPredecessor(entry):
			ours.below = ours.below.Union(fields)
		default:
			theirs.below = theirs.below.Union(fields)
		}
	}
	return ours, theirs
}

func (h holding) holds() bool { return h.atomic || !h.below.Empty() }

func (h holding) enter(step fieldpath.PathElement) holding {
	below := h.below.WithPrefix(step)
	return holding{below: below, atomic: h.atomic || (h.below.Members.Has(step) && below.Empty()), inAtomic: h.atomic}
}

func (h holding) field(name string) holding {
	child := h.enter(fieldpath.PathElement{FieldName: &name})
	child.identifies = slices.ContainsFunc(h.keys, func(key value.Field) bool { return key.Name == name })
	return child
}

// item finds a list's live item by its keys.
func (h holding) item(live any) holding {
	fields, _ := live.(map[string]any)
	differs := func(key value.Field) bool { return !value.Equals(key.Value, value.NewValueInterface(fields[key.Name])) }
	found := holding{below: &fieldpath.Set{}, atomic: h.atomic, inAtomic: h.atomic}
	h.below.Children.Iterate(func(step fieldpath.PathElement) {
		if step.Key != nil && !slices.ContainsFunc(*step.Key, differs) {
			found = h.enter(step)
			found.keys = *step.Key
			found.identifies = true
		}
	})
	return found
}
