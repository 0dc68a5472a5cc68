package watch

import (
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/model"
)

func TestAnObjectThatNeverRestsCostsLittleAndHidesNoOther(t *testing.T) {
	const restless, other apply.ObjectKey = 1, 2
	s, id := newSuspects(), model.Deployment{Slot: model.Slot{Bundle: "web"}}
	runsAt := func(at time.Time, changed apply.ObjectKey) int {
		s.add(id, event{object: changed}, at)
		due := s.takeDue(at, 10)
		for _, queued := range due {
			s.charge(queued, at)
		}
		return len(due)
	}

	runs, at := 0, now
	for ; at.Before(now.Add(time.Hour)); at = at.Add(100 * time.Millisecond) {
		runs += runsAt(at, restless)
	}
	if want := burst + int(time.Hour/refill) - 1; runs != want {
		t.Errorf("ten changes a second for an hour caused %d runs, want %d", runs, want)
	}
	if next, waits := s.next(); !waits || next.Sub(at) > refill {
		t.Errorf("its last change is due in %s (%v)", next.Sub(at), waits)
	}

	at = at.Add(-50 * time.Millisecond)
	if runsAt(at, other) != 1 {
		t.Error("a change of another object has to wait")
	}
	if s.takeDue(at.Add((burst+1)*refill), 10); len(s.refilledAt) != 0 {
		t.Errorf("whole budgets are still stored: %v", s.refilledAt)
	}
}
