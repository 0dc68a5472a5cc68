package status

import (
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// History is a page of a GitRepo's timelines. The first page also has all its Actions.
type History struct {
	Page[Timeline]
	Actions []model.Event `json:"actions,omitempty"`
}

// Actions picks what people have asked for from events, given oldest first, and returns the newest first.
func Actions(events []model.Event) []model.Event {
	var actions []model.Event
	for _, e := range slices.Backward(events) {
		if e.Step.IsControl() || e.Step == model.WasApproved {
			actions = append(actions, e)
		}
	}
	return actions
}

// Timeline is what became of a commit, from when it was first heard of. A
// commit that a force push or a pin brings back has a second one.
type Timeline struct {
	Commit string    `json:"commit"`
	Seen   time.Time `json:"seen"`
	// Outcome is the step of the last event, approvals aside.
	Outcome model.Step    `json:"outcome"`
	Events  []model.Event `json:"events"`
}

func (t *Timeline) add(e model.Event) {
	e.Commit = ""
	t.Events = append(t.Events, e)
	if e.Step != model.WasApproved {
		t.Outcome = e.Step
	}
}

func (t *Timeline) has(step model.Step) bool {
	return slices.ContainsFunc(t.Events, func(e model.Event) bool { return e.Step == step })
}

// supersededBy reports whether the commit that was deployed next took this one's place before it was ready.
func (t *Timeline) supersededBy(next *Timeline) bool {
	if t.has(model.BecameReady) {
		return false
	}
	if t.Outcome == model.WasHeld {
		// A commit that a pin holds is not superseded by its own release, nor by another pin.
		return next.Commit != t.Commit && !next.has(model.Restored)
	}
	return true
}

// Timelines groups a GitRepo's events, given oldest first, and returns the newest first.
// It leaves out controls, which are no part of a commit's progress.
func Timelines(events []model.Event) []Timeline {
	events = slices.DeleteFunc(slices.Clone(events), func(e model.Event) bool { return e.Step.IsControl() })
	reached := map[string]bool{} // the commits that have been the tip
	for _, e := range events {
		reached[e.Commit] = reached[e.Commit] || (e.Step != model.Hinted && e.Step != model.WasHeld)
	}
	var all []*Timeline
	latest := map[string]*Timeline{}
	for _, e := range events {
		if e.Step == model.Hinted {
			if reached[e.Commit] || latest[e.Commit] != nil {
				continue
			}
			e.Step = model.Announced
		}
		// A held commit starts a timeline, unless its webhook has just done so.
		heldAnew := e.Step == model.WasHeld && (latest[e.Commit] == nil || latest[e.Commit].Outcome != model.Announced)
		if e.Step.StartsTurn() || heldAnew {
			latest[e.Commit] = &Timeline{Commit: e.Commit, Seen: e.Time}
			all = append(all, latest[e.Commit])
		}
		// An event has no timeline if the history no longer holds the start of it.
		if t := latest[e.Commit]; t != nil {
			t.add(e)
		}
	}
	slices.SortStableFunc(all, func(a, b *Timeline) int { return a.Seen.Compare(b.Seen) })

	timelines := make([]Timeline, 0, len(all))
	var successor *Timeline
	for _, t := range slices.Backward(all) {
		if successor != nil && t.supersededBy(successor) {
			at := model.Later(t.Events[len(t.Events)-1].Time, successor.Seen)
			t.add(model.Event{Time: at, Step: model.Superseded, Message: "by " + successor.Commit})
		}
		timelines = append(timelines, *t)
		if reached[t.Commit] && !t.has(model.WasHeld) {
			successor = t
		}
	}
	return timelines
}
