package helm

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/manifest"
)

// output holds a chart's objects and hooks in a form that compares, by the names that messages give them.
type output map[string]outputItem

type outputItem struct {
	Kind, File string
	Content    any
	IsHook     bool
	// position is its place among all that the chart made.
	position int
}

func newOutput(objects, hooks []manifest.Object) output {
	all := output{}
	add := func(name string, o manifest.Object) {
		all[all.unusedName(name)] = outputItem{Kind: o.GetKind(), File: o.File, Content: o.Object, IsHook: o.IsHook(), position: len(all)}
	}
	for _, o := range objects {
		o = normalized(o)
		add(manifest.RefOf(o.Unstructured).String(), o)
	}
	for _, o := range slices.DeleteFunc(slices.Clone(hooks), templating.OnlyForTests) {
		o = normalized(o)
		o.SetNamespace("") // Helm stores a hook with the one that its template gave it, if any
		name := fmt.Sprintf("the %s hook %s %s", o.GetAnnotations()[manifest.HookAnnotation], o.GetKind(), o.DisplayName())
		if repeated := reflect.DeepEqual(all[name].Content, o.Object); !repeated { // a rendering has one of two equal hooks, and Helm stores both
			add(name, o)
		}
	}
	return all
}

// normalized returns a copy, less what programs store differently.
func normalized(o manifest.Object) manifest.Object {
	o.Unstructured = withoutToolMarks(o)
	manifest.DropServerFields(o.Unstructured)
	trimEnds(o.Object)
	return o
}

// trimEnds takes the white space off the end of each string, in place. Versions of Helm end a document's last block scalar differently.
func trimEnds(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			value[key] = trimEnds(item)
		}
	case []any:
		for i, item := range value {
			value[i] = trimEnds(item)
		}
	case string:
		return strings.TrimRight(value, " \t\r\n")
	}
	return value
}

// unusedName numbers a name that is taken.
func (all output) unusedName(name string) string {
	key := name
	for n := 2; all[key].Content != nil; n++ {
		key = fmt.Sprintf("%s (%d)", name, n)
	}
	return key
}

func (all output) rename(from, to string) {
	all[to] = all[from]
	delete(all, from)
}

// missingFrom lists the names that another output lacks, in the order in which the chart made them.
func (all output) missingFrom(other output) []string {
	names := slices.SortedFunc(maps.Keys(all), func(a, b string) int { return all[a].position - all[b].position })
	return slices.Clip(slices.DeleteFunc(names, func(name string) bool { return other[name].Content != nil }))
}

// find returns the first of names that the output still has and whose item matches, or "".
func (all output) find(names []string, matches func(outputItem) bool) string {
	for _, name := range names {
		if item, ok := all[name]; ok && matches(item) {
			return name
		}
	}
	return ""
}
