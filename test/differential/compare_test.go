package differential

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// views are all that is known of one place in an object, after a step. A view is nil where it has nothing.
type views struct {
	kind, path string
	// parent is the place that holds this one. It is nil for a whole object.
	parent *views
	// takeover means that this is Pushboat's first step, and editedByHand that someone has ever edited the object.
	takeover, editedByHand bool
	// helm and pushboat are the results.
	helm, pushboat any
	// live is what both twins held when the commit came, with the edits by hand.
	live any
	// oldChart and chart are the manifests before and after the commit, and oldFresh and fresh what a first install makes of them.
	oldChart, chart any
	oldFresh, fresh any
	// earlier are the views of the same place after the steps before, for the report.
	earlier []views
}

// null is the view of a field that is there, and null.
type null struct{}

func (null) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

func (v views) descend(path string, part func(any) any) views {
	v.parent = new(v)
	v.path += path
	for _, view := range []*any{&v.helm, &v.pushboat, &v.live, &v.oldChart, &v.chart, &v.oldFresh, &v.fresh} {
		*view = part(*view)
	}
	v.earlier = slices.Clone(v.earlier)
	for i, e := range v.earlier {
		v.earlier[i] = e.descend(path, part)
	}
	return v
}

// whole returns the views of the object that holds the place.
func (v views) whole() views {
	if v.parent == nil {
		return v
	}
	return v.parent.whole()
}

// atOrAbove reports whether something is true of the place, or of one that holds it.
func (v views) atOrAbove(is func(views) bool) bool {
	return is(v) || v.parent != nil && v.parent.atOrAbove(is)
}

func (v views) field(name string) views {
	return v.descend("."+name, func(parent any) any {
		value, there := asMap(parent)[name]
		if there && value == nil {
			return null{}
		}
		return value
	})
}

func (v views) item(key string) views {
	return v.descend("["+key+"]", func(value any) any { return itemOf(value, key) })
}

func same(a, b any) bool { return reflect.DeepEqual(a, b) }

func fieldsOf(values ...any) []string {
	all := object{}
	for _, value := range values {
		maps.Copy(all, asMap(value))
	}
	return slices.Sorted(maps.Keys(all))
}

// differences returns the smallest places in which the results differ. A list whose
// items differ in their keys or their order is one place, and so is one with a repeated key or port number.
func (v views) differences() (found []views) {
	if same(v.helm, v.pushboat) {
		return nil
	}
	keys := keysOf(asList(v.helm))
	switch {
	case asMap(v.helm) != nil && asMap(v.pushboat) != nil:
		for _, name := range fieldsOf(v.helm, v.pushboat) {
			found = append(found, v.field(name).differences()...)
		}
	case slices.Equal(keys, keysOf(asList(v.pushboat))) && !v.repeatsKey() && !v.sharesPortNumber():
		for _, key := range keys {
			found = append(found, v.item(key).differences()...)
		}
	}
	if found == nil {
		return []views{v}
	}
	return found
}

// repeatsKey reports whether the place is a list that has or had a key twice.
func (v views) repeatsKey() bool {
	return slices.ContainsFunc([]any{v.oldChart, v.live, v.chart, v.pushboat}, func(list any) bool { return hasRepeats(keysOf(asList(list))) })
}

func (v views) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s%s differs", v.kind, v.path)
	for _, e := range v.earlier {
		if !same(e.oldChart, e.chart) || !same(e.live, e.pushboat) {
			fmt.Fprintf(&text, "\n  earlier, the chart's %s turned %s into %s", showView(e.chart), showView(e.live), showView(e.pushboat))
		}
	}
	for _, line := range []struct {
		label string
		value any
	}{{"old chart", v.oldChart}, {"live", v.live}, {"new chart", v.chart}, {"first install", v.fresh}, {"Helm", v.helm}, {"Pushboat", v.pushboat}} {
		fmt.Fprintf(&text, "\n  %-14s %s", line.label+":", showView(line.value))
	}
	return text.String()
}

func showView(view any) string {
	if view == nil {
		return "nothing"
	}
	return show(view)
}
