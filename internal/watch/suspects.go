package watch

import (
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/model"
)

// Some objects never stop changing: one that holds a leader's lease, or a field that correctDrift and a controller
// fight over. So each object has a budget. It may cause a burst of runs at once, and after that one in each refill.
const (
	burst  = 30
	refill = 30 * time.Second
)

// suspect is a deployment that may have changed.
type suspect struct {
	id  model.Deployment
	due time.Time
	// changed holds the objects whose events have made it one. It is empty if events may merely have been missed.
	changed []apply.ObjectKey
	// deleted means that one of those events was a deletion.
	deleted bool
}

// event is a change of one object or record.
type event struct {
	object  apply.ObjectKey
	deleted bool
}

// suspects holds those of one cluster until they are due.
type suspects struct {
	waiting map[model.Deployment]suspect
	// refilledAt is when the budget of each object that has lately caused a run will be whole again.
	refilledAt map[apply.ObjectKey]time.Time
}

func newSuspects() suspects {
	return suspects{waiting: map[model.Deployment]suspect{}, refilledAt: map[apply.ObjectKey]time.Time{}}
}

// add makes a deployment due as soon as the changed object's budget allows.
func (s *suspects) add(id model.Deployment, e event, now time.Time) {
	affordable := s.refilledAt[e.object].Add(-(burst - 1) * refill)
	s.put(suspect{id: id, due: model.Later(now, affordable), changed: []apply.ObjectKey{e.object}, deleted: e.deleted})
}

// put merges a suspect with one that waits.
func (s *suspects) put(next suspect) {
	merged, found := s.waiting[next.id]
	if !found || next.due.Before(merged.due) {
		merged.id, merged.due = next.id, next.due
	}
	for _, key := range next.changed {
		if !slices.Contains(merged.changed, key) {
			merged.changed = append(merged.changed, key)
		}
	}
	merged.deleted = merged.deleted || next.deleted
	s.waiting[next.id] = merged
}

// takeDue removes and returns up to limit of those that are due.
func (s *suspects) takeDue(now time.Time, limit int) (due []suspect) {
	maps.DeleteFunc(s.refilledAt, func(_ apply.ObjectKey, at time.Time) bool { return at.Before(now) })
	for id, waiting := range s.waiting {
		if len(due) < limit && !waiting.due.After(now) {
			due = append(due, waiting)
			delete(s.waiting, id)
		}
	}
	if len(s.waiting) == 0 {
		s.waiting = map[model.Deployment]suspect{} // a map never shrinks, and this one has held all of the cluster's deployments
	}
	return due
}

// next is when the first is due, if any waits.
func (s *suspects) next() (first time.Time, found bool) {
	for _, waiting := range s.waiting {
		if !found || waiting.due.Before(first) {
			first, found = waiting.due, true
		}
	}
	return first, found
}

// charge takes a run out of the budgets of the objects that caused it.
func (s *suspects) charge(queued suspect, now time.Time) {
	empty := now.Add(burst * refill)
	for _, key := range queued.changed {
		// A run that another object has paid for puts this one in no debt.
		if at := model.Later(s.refilledAt[key], now).Add(refill); !at.After(empty) {
			s.refilledAt[key] = at
		}
	}
}
