package differential

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// A mutation is one way to change a place.
type mutation struct {
	name string
	// weight is how many times likelier it is than the rarest.
	weight int
	// byHand means that a person does this to a live object too, and not only to a chart.
	byHand bool
	// change returns the place's new value. If the mutation does not suit the place, that is the old one.
	change func(r *rand.Rand, p place, old any) any
}

// absent is the value of a field that is left out, as nil is that of one that is null.
type absent struct{}

var mutations = []mutation{
	{"set", 8, true, setValue},
	{"remove", 2, true, func(*rand.Rand, place, any) any { return absent{} }},
	{"set to null", 1, false, func(*rand.Rand, place, any) any { return nil }},
	{"empty", 1, false, empty},
	{"add an item to", 5, true, onList(0, addItem)},
	{"remove an item from", 3, true, onList(1, removeItem)},
	{"reorder", 3, true, onList(2, reorder)},
	{"change a key in", 3, true, onList(1, changeKey)},
	{"change an item in", 4, true, onList(1, changeBody)},
	{"repeat a key in", 2, false, onList(1, repeatKey)},
	{"drop a repeated key from", 6, false, onList(2, dropRepeat)},
}

// apply changes o, and reports whether that made a difference.
func (m mutation) apply(r *rand.Rand, p place, o object) bool {
	before := show(o)
	var old any = absent{}
	if parent, name := parentOf(o, p.path); slices.Contains(slices.Collect(maps.Keys(parent)), name) {
		old = parent[name]
	}
	if value := m.change(r, p, old); value == (absent{}) {
		unset(o, p.path)
	} else {
		set(o, p.path, value)
	}
	return show(o) != before
}

func pickMutation(r *rand.Rand, byHand bool) mutation {
	var weighted []mutation
	for _, m := range mutations {
		if m.byHand || !byHand {
			weighted = append(weighted, slices.Repeat([]mutation{m}, m.weight)...)
		}
	}
	return pick(r, weighted)
}

func pick[T any](r *rand.Rand, choices []T) T { return choices[r.IntN(len(choices))] }

func setValue(r *rand.Rand, p place, old any) any {
	if p.values == nil {
		return old
	}
	return parse(pick(r, p.values))
}

func empty(_ *rand.Rand, p place, old any) any {
	switch {
	case p.keys != nil:
		return []any{}
	case asMap(parse(p.values[0])) != nil:
		return object{}
	}
	return old
}

// onList makes a change that suits only a list of at least so many items.
func onList(least int, change func(*rand.Rand, place, []any) []any) func(*rand.Rand, place, any) any {
	return func(r *rand.Rand, p place, old any) any {
		if p.keys == nil || len(asList(old)) < least {
			return old
		}
		return change(r, p, slices.Clone(asList(old)))
	}
}

func addItem(r *rand.Rand, p place, items []any) []any {
	item := replacePart(parse(pick(r, p.keys)), r, p.bodies)
	if itemOf(items, keyOf(item)) != nil {
		return items
	}
	return slices.Insert(items, r.IntN(len(items)+1), item)
}

func removeItem(r *rand.Rand, _ place, items []any) []any {
	i := r.IntN(len(items))
	return slices.Delete(items, i, i+1)
}

func reorder(r *rand.Rand, _ place, items []any) []any {
	r.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// changeKey renames an item, or changes a port's number or protocol.
func changeKey(r *rand.Rand, p place, items []any) []any {
	i := r.IntN(len(items))
	if item := replacePart(items[i], r, p.keys); itemOf(items, keyOf(item)) == nil {
		items[i] = item
	}
	return items
}

// changeBody also switches unions, such as an env variable's value for a valueFrom.
func changeBody(r *rand.Rand, p place, items []any) []any {
	i := r.IntN(len(items))
	items[i] = replacePart(items[i], r, p.bodies)
	return items
}

func repeatKey(r *rand.Rand, p place, items []any) []any {
	if hasRepeats(keysOf(items)) && len(items) > 3 {
		return items
	}
	return append(items, replacePart(pick(r, items), r, p.bodies))
}

func dropRepeat(r *rand.Rand, _ place, items []any) []any {
	keys := keysOf(items)
	for _, i := range r.Perm(len(items)) {
		if slices.Contains(keys[:i], keys[i]) || slices.Contains(keys[i+1:], keys[i]) {
			return slices.Delete(items, i, i+1)
		}
	}
	return items
}

// replacePart returns a copy of an item that has the fields of one of the parts, in place of those of any other.
func replacePart(item any, r *rand.Rand, parts []string) any {
	if parts == nil {
		return clone(item)
	}
	chosen := parse(pick(r, parts))
	fields := clone(asMap(item))
	if fields == nil {
		return chosen
	}
	for _, part := range parts {
		for name := range asMap(parse(part)) {
			delete(fields, name)
		}
	}
	maps.Copy(fields, asMap(chosen))
	return fields
}
