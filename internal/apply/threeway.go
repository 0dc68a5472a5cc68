package apply

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// This file works out what an object becomes when it is patched instead of applied. As in Helm's
// three-way merge, what git declares is set, what git has dropped goes, and all else stays.
//
// Helm knows what git has dropped from the previous revision. A plain bundle has none, so the
// object's field managers count too. They also say how a list's items are told apart.

// threeWay merges one object.
type threeWay struct {
	// keepUndeclared removes nothing, for a comparison: only what git declares can drift.
	keepUndeclared bool
	// dropAdditions also removes the items that a person has added to a list which git declares.
	dropAdditions bool
	// beyondApply is set once the merge has done something that an apply would not.
	beyondApply bool
}

// spot is one place in the three versions of an object. A nil value is absent.
type spot struct {
	name                 string
	want, live, previous any
	// wasNull means that the previous version had the field, with no value.
	wasNull bool
	managers
}

// merge returns live as it would be after want is written. previous may be nil. The result shares maps and lists with its inputs.
func (m *threeWay) merge(want, live, previous *unstructured.Unstructured, held managers) *unstructured.Unstructured {
	root := spot{want: want.Object, live: live.Object, managers: held}
	if previous != nil {
		root.previous = previous.Object
	}
	return &unstructured.Unstructured{Object: m.fields(root)}
}

func (s spot) field(name string) spot {
	previous, _ := s.previous.(map[string]any)
	before, had := previous[name]
	return spot{
		name: name, want: valueAt(s.want, name), live: valueAt(s.live, name), previous: before, wasNull: had && before == nil,
		managers: s.enter(fieldpath.PathElement{FieldName: &name}),
	}
}

// declaredValue merges a value that git declares.
func (m *threeWay) declaredValue(s spot) any {
	_, wantsMap := s.want.(map[string]any)
	_, hasMap := s.live.(map[string]any)
	_, wantsList := s.want.([]any)
	switch {
	case wantsMap && hasMap && !s.isWhole():
		fields := m.fields(s)
		m.noteEmptied(s, len(fields))
		return fields
	case wantsList && s.isDivided():
		items := m.items(s)
		m.noteEmptied(s, len(items))
		return items
	}
	return s.want
}

// noteEmptied is told how many parts are left of a map or list that git declares.
// An apply would remove it along with its last part, though an empty one may have a meaning.
func (m *threeWay) noteEmptied(s spot, left int) {
	m.beyondApply = m.beyondApply || (left == 0 && s.isDivided())
}

// fields merges a map, key by key.
func (m *threeWay) fields(s spot) map[string]any {
	want, _ := s.want.(map[string]any)
	live, _ := s.live.(map[string]any)
	merged := map[string]any{}
	for name, value := range want {
		merged[name] = value // a null too, which the server drops, defaults or keeps as it does at creation
		if fields, isMap := value.(map[string]any); isMap && len(fields) == 0 && s.field(name).wasNull {
			m.beyondApply = true // an apply would take the empty map for what is left of the null
		}
	}
	for name := range live {
		child := s.field(name)
		if child.want != nil {
			merged[name] = m.declaredValue(child)
		} else if rest, stays := m.undeclaredValue(child); stays {
			merged[name] = rest
		} else {
			_, isNull := want[name]
			m.beyondApply = m.beyondApply || child.outlastsApply(isNull)
		}
	}
	return merged
}

// outlastsApply reports whether an apply would leave something of a field that is to go: the defaults
// within one that git sets to null, or all of one that git drops while it is null or an empty list.
func (s spot) outlastsApply(isNull bool) bool {
	if isNull {
		return s.isDivided()
	}
	items, isList := s.live.([]any)
	return s.wasDeclared() && (s.live == nil || (isList && len(items) == 0))
}

func (s spot) wasDeclared() bool {
	storesNull := s.live == nil || s.live == "" // as a null label is stored
	return s.applied.any() || s.previous != nil || (s.wasNull && storesNull)
}

// sharedFields are the maps and lists to which anyone may add. They are never replaced or removed whole.
var sharedFields = []string{"metadata", "labels", "annotations", "finalizers", "ownerReferences", "data", "binaryData"}

// isWhole reports whether a map is replaced as one value.
func (s spot) isWhole() bool { return s.isAtomic() && !slices.Contains(sharedFields, s.name) }

// undeclaredValue returns what stays of a live value that git does not declare.
func (m *threeWay) undeclaredValue(s spot) (rest any, stays bool) {
	wasDeclared := s.wasDeclared()
	// A count that a person has set, or that has no manager, may be an autoscaler's.
	isOthersCount := s.name == "replicas" && (s.people.any() || !s.ours())
	switch {
	case m.keepUndeclared, isOthersCount, !wasDeclared && !s.patched.any():
		return s.live, true
	case wasDeclared && !s.controllers.any() && !slices.Contains(sharedFields, s.name):
		m.noteRemoval(s) // with all that people have put in it, as in Helm
		return nil, false
	}
	// It is shared with a controller, or may be only a default that came with a patch. Just the bundle's part goes.
	switch s.live.(type) {
	case map[string]any:
		if !s.isWhole() {
			fields := m.fields(s)
			return fields, len(fields) > 0
		}
	case []any:
		if s.isDivided() {
			items := m.items(s)
			return items, len(items) > 0
		}
	}
	return s.live, s.theirs()
}

// noteRemoval is told of a place that goes. An apply removes only what the bundle alone holds.
func (m *threeWay) noteRemoval(s spot) {
	m.beyondApply = m.beyondApply || s.theirs() || !s.ours()
}

// items merges a list whose items have keys. It is in git's order, and each item of
// someone else's follows the one that it followed before.
func (m *threeWay) items(s spot) []any {
	want, _ := s.want.([]any)
	live, _ := s.live.([]any)
	keys := s.itemKeys()
	declared := slices.Clone(want)
	paired := make([]bool, len(want))
	additions := map[int][]any{} // by the index in want of the item before them
	last := -1
	for _, liveItem := range live {
		item := s.item(liveItem, keys)
		isSame := func(declared any) bool { return sameItem(declared, liveItem, keys) }
		for i := range want {
			if !paired[i] && isSame(want[i]) {
				item.want, paired[i], last = want[i], true, i
				break
			}
		}
		switch {
		case item.want != nil:
			if s.name == "volumes" && !m.keepUndeclared {
				item.live = withSourceOf(item.want, liveItem)
			}
			declared[last] = m.declaredValue(item)
		case slices.ContainsFunc(want, isSame): // one repeat too many, which would hide the value that git declares
		case m.dropsItem(item, s.want != nil):
			m.noteRemoval(item)
		default:
			additions[last] = append(additions[last], liveItem)
		}
	}
	merged := append([]any{}, additions[-1]...)
	for i, item := range declared {
		merged = append(append(merged, item), additions[i]...)
	}
	return merged
}

// withSourceOf returns a live volume without any source but the declared one, since a volume can have only one.
func withSourceOf(declared, live any) any {
	want, _ := declared.(map[string]any)
	volume, _ := live.(map[string]any)
	if len(want) < 2 { // it has only a name
		return live
	}
	volume = maps.Clone(volume)
	maps.DeleteFunc(volume, func(name string, _ any) bool { return want[name] == nil })
	return volume
}

// dropsItem decides on a live item that git does not declare. One that git has
// dropped goes with all that others have put in it, which could not stand alone.
func (m *threeWay) dropsItem(item spot, listIsDeclared bool) bool {
	if m.keepUndeclared || item.controllers.itself {
		return false
	}
	return item.ours() || item.previous != nil || (m.dropAdditions && listIsDeclared && item.people.itself)
}

// item returns the place of one of a list's live items, without its want.
func (s spot) item(live any, keys []string) spot {
	item := spot{live: live}
	previous, _ := s.previous.([]any)
	if i := slices.IndexFunc(previous, func(other any) bool { return sameItem(other, live, keys) }); i >= 0 {
		item.previous = previous[i]
	}
	step := fieldpath.PathElement{Value: new(value.NewValueInterface(live))}
	if len(keys) > 0 {
		var fields value.FieldList
		for _, key := range keys {
			if v := valueAt(live, key); v != nil {
				fields = append(fields, value.Field{Name: key, Value: value.NewValueInterface(v)})
			}
		}
		step = fieldpath.PathElement{Key: &fields}
	}
	item.managers = s.enter(step)
	return item
}

// sameItem compares a declared item with a live one, whose keys the server may have filled in.
func sameItem(declared, live any, keys []string) bool {
	if len(keys) == 0 {
		return sameScalar(declared, live)
	}
	return !slices.ContainsFunc(keys, func(key string) bool {
		want, actual := valueAt(declared, key), valueAt(live, key)
		if want == nil {
			return key == "protocol" && (actual == "UDP" || actual == "SCTP") // a port's is TCP by default
		}
		return !sameScalar(want, actual)
	})
}

// sameScalar takes 80 and 80.0 to be equal, since field managers' keys have the latter.
func sameScalar(a, b any) bool {
	return value.Equals(value.NewValueInterface(a), value.NewValueInterface(b))
}
