package model

import (
	"iter"
	"maps"
)

// A Table holds a value for each of a GitRepo's deployments, in one row for each cluster. It never
// changes, so readers share it. With makes the next one, which shares every row that it leaves alone.
// The zero Table is empty.
type Table[V any] struct {
	rows map[string]map[string]*V
	size int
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
	next := Table[V]{rows: make(map[string]map[string]*V, len(t.rows)), size: t.size}
	maps.Copy(next.rows, t.rows)
	copied := map[string]bool{}
	for slot, value := range changes {
		if !copied[slot.Cluster] {
			copied[slot.Cluster] = true
			next.rows[slot.Cluster] = make(map[string]*V, len(t.rows[slot.Cluster]))
			maps.Copy(next.rows[slot.Cluster], t.rows[slot.Cluster])
		}
		row := next.rows[slot.Cluster]
		next.size -= len(row)
		if value == nil {
			delete(row, slot.Bundle)
		} else {
			row[slot.Bundle] = value
		}
		next.size += len(row)
	}
	for cluster := range copied {
		if len(next.rows[cluster]) == 0 {
			delete(next.rows, cluster)
		}
	}
	return next
}

// Len counts the slots that have a value.
func (t Table[V]) Len() int { return t.size }

// Has reports whether a slot has a value.
func (t Table[V]) Has(slot Slot) bool { return t.rows[slot.Cluster][slot.Bundle] != nil }

// At returns a slot's value, which is zero if it has none.
func (t Table[V]) At(slot Slot) V {
	if value := t.rows[slot.Cluster][slot.Bundle]; value != nil {
		return *value
	}
	var zero V
	return zero
}

// On returns the part of the Table that is about one cluster.
func (t Table[V]) On(cluster string) Table[V] {
	row := t.rows[cluster]
	return Table[V]{rows: map[string]map[string]*V{cluster: row}, size: len(row)}
}

// Slots yields the slots that have a value, in no particular order.
func (t Table[V]) Slots() iter.Seq[Slot] {
	return func(yield func(Slot) bool) {
		for cluster, row := range t.rows {
			for bundle := range row {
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
			for bundle, value := range row {
				if !yield(Slot{cluster, bundle}, *value) {
					return
				}
			}
		}
	}
}
