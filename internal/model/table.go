package model

import (
	"iter"
	"maps"
)

// A Table holds a value for each of a GitRepo's deployments, in one row for each cluster. It never
// changes, so readers share it. With makes the next one, which shares every row that it leaves alone.
// The zero Table is empty.
type Table[V any] struct {
	rows map[string]*row[V]
	size int
}

// DeploymentBytes is about how much memory a deployment takes in a Table of Desired and one of Observed.
const DeploymentBytes = 1600

// A row holds one cluster's values, by bundle. A nil row is empty.
type row[V any] struct{ values map[string]*V }

func (r *row[V]) all() map[string]*V {
	if r == nil {
		return nil
	}
	return r.values
}

// TableOf returns a Table with copies of the values.
func TableOf[V any](values map[Slot]V) Table[V] {
	changes := make(map[Slot]*V, len(values))
	for slot, value := range values {
		changes[slot] = &value
	}
	return Table[V]{}.With(changes)
}

// With returns the Table after some changes, whose values it keeps. A nil value deletes its slot.
func (t Table[V]) With(changes map[Slot]*V) Table[V] {
	if len(changes) == 0 {
		return t
	}
	next := Table[V]{rows: make(map[string]*row[V], len(t.rows)), size: t.size}
	maps.Copy(next.rows, t.rows)
	for slot, value := range changes {
		r, shared := next.rows[slot.Cluster], t.rows[slot.Cluster]
		if r == shared {
			r = &row[V]{values: make(map[string]*V, len(shared.all()))}
			maps.Copy(r.values, shared.all())
			next.rows[slot.Cluster] = r
		}
		next.size -= len(r.values)
		if value == nil {
			delete(r.values, slot.Bundle)
		} else {
			r.values[slot.Bundle] = value
		}
		next.size += len(r.values)
	}
	maps.DeleteFunc(next.rows, func(_ string, r *row[V]) bool { return len(r.all()) == 0 })
	return next
}

// Len counts the slots that have a value.
func (t Table[V]) Len() int { return t.size }

// Has reports whether a slot has a value.
func (t Table[V]) Has(slot Slot) bool { return t.rows[slot.Cluster].all()[slot.Bundle] != nil }

// At returns a slot's value, which is zero if it has none.
func (t Table[V]) At(slot Slot) V {
	if value := t.rows[slot.Cluster].all()[slot.Bundle]; value != nil {
		return *value
	}
	var zero V
	return zero
}

// On returns the part of the Table that is about one cluster.
func (t Table[V]) On(cluster string) Table[V] {
	r := t.rows[cluster]
	return Table[V]{rows: map[string]*row[V]{cluster: r}, size: len(r.all())}
}

// Slots yields the slots that have a value, in no particular order.
func (t Table[V]) Slots() iter.Seq[Slot] {
	return func(yield func(Slot) bool) {
		for cluster, row := range t.rows {
			for bundle := range row.all() {
				if !yield(Slot{cluster, bundle}) {
					return
				}
			}
		}
	}
}

// All yields the slots with their values, in no particular order.
func (t Table[V]) All() iter.Seq2[Slot, V] {
	return func(yield func(Slot, V) bool) {
		for cluster, row := range t.rows {
			for bundle, value := range row.all() {
				if !yield(Slot{cluster, bundle}, *value) {
					return
				}
			}
		}
	}
}

// Changed yields the slots whose value is not the very one that an earlier Table has. Its cost follows the rows that differ.
func (t Table[V]) Changed(earlier Table[V]) iter.Seq[Slot] {
	return func(yield func(Slot) bool) {
		for cluster, row := range t.rows {
			was := earlier.rows[cluster]
			if row == was {
				continue
			}
			for bundle, value := range row.all() {
				if was.all()[bundle] != value && !yield(Slot{cluster, bundle}) {
					return
				}
			}
		}
		for cluster, was := range earlier.rows {
			row := t.rows[cluster]
			if row == was {
				continue
			}
			for bundle := range was.all() {
				if row.all()[bundle] == nil && !yield(Slot{cluster, bundle}) {
					return
				}
			}
		}
	}
}
