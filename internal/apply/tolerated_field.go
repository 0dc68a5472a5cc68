package apply

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
)

// field is one place in an object. A nil value is absent.
type field struct {
	path         string
	want, live   any
	ours, theirs holding
	// besideTheirs means that others hold something in the map that the field is in.
	besideTheirs bool
}

func rootField(want, live *unstructured.Unstructured, manager string) field {
	root := field{want: want.Object, live: live.DeepCopy().Object}
	root.ours, root.theirs = holdingsOf(live, manager)
	return root
}

func (f field) child(key string) field {
	want, _ := f.want.(map[string]any)
	live, _ := f.live.(map[string]any)
	return field{
		path: health.Below(f.path, key), want: want[key], live: live[key],
		ours: f.ours.field(key), theirs: f.theirs.field(key), besideTheirs: f.theirs.holds(),
	}
}

// item pairs a declared item of a list with the live one of its name, or else of its position.
func (f field) item(i int) field {
	want, _ := f.want.([]any)
	live, _ := f.live.([]any)
	item := field{path: health.Below(f.path, strconv.Itoa(i)), want: want[i]}
	nameOf := func(item any) any { return valueAt(item, "name") }
	name, named := nameOf(item.want).(string)
	if i < len(live) && (!named || nameOf(live[i]) == name) {
		item.live = live[i]
	} else if j := slices.IndexFunc(live, func(other any) bool { return named && nameOf(other) == name }); j >= 0 {
		item.live = live[j]
	}
	item.ours, item.theirs = f.ours.item(item.live), f.theirs.item(item.live)
	return item
}

// inAtomic reports whether the field is part of a list or map that an apply replaces whole.
func (f field) inAtomic() bool { return f.ours.inAtomic || f.theirs.inAtomic }

// staysIfOmitted reports whether only others hold the field. To send it would share it, and have their applies refused.
func (f field) staysIfOmitted() bool {
	return f.theirs.holds() && !f.ours.holds() && !f.inAtomic() && !f.theirs.identifies
}

// withTheirs returns f.want, with the live values that it omits and only others hold. It may edit f.want.
func (f field) withTheirs() any {
	if f.want == nil && f.staysIfOmitted() {
		return f.live
	}
	if want, isMap := f.want.(map[string]any); isMap {
		live, _ := f.live.(map[string]any)
		for key := range live {
			with(want, key, f.child(key).withTheirs())
		}
	}
	return f.want
}

// along goes down steps, and returns f.want with what choose gives for the field at their end. It may edit f.want.
func (f field) along(steps []string, choose func(field) any) any {
	if len(steps) == 0 {
		return choose(f)
	}
	switch want := f.want.(type) {
	case map[string]any:
		return with(want, steps[0], f.child(steps[0]).along(steps[1:], choose))
	case []any:
		return f.alongList(want, steps, choose)
	case nil:
		if value := f.child(steps[0]).along(steps[1:], choose); value != nil {
			return map[string]any{steps[0]: value}
		}
	}
	return f.want
}

func (f field) alongList(want []any, steps []string, choose func(field) any) []any {
	live, _ := f.live.([]any)
	i, err := strconv.Atoi(steps[0])
	switch {
	case err != nil || i < 0:
		return want
	case i < len(want):
		if item := f.item(i); item.live != nil {
			if value := item.along(steps[1:], choose); value != nil {
				want[i] = value
			}
		}
	case len(steps) == 1 && i == len(want) && i < len(live) && f.theirs.atomic:
		return append(want, live[i]) // an item that someone added, to a list that an apply replaces whole
	}
	return want
}

// with sets a key, or deletes it if value is nil.
func with(fields map[string]any, key string, value any) map[string]any {
	if value == nil {
		delete(fields, key)
	} else {
		fields[key] = value
	}
	return fields
}
