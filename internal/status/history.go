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
	if t.Events = append(t.Events, e); e.Step != model.WasApproved {
		t.Outcome = e.Step
	}
}

func (t *Timeline) has(step model.Step) bool {
	return slices.ContainsFunc(t.Events, func(e model.Event) bool { return e.Step == step })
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
		// A held commit may have had its start from its webhook.
		heldAnew := e.Step == model.WasHeld && (latest[e.Commit] == nil || latest[e.Commit].Outcome != model.Announced)
		if e.Step == model.Announced || e.Step == model.Polled || e.Step == model.Restored || heldAnew {
			latest[e.Commit] = &Timeline{Commit: e.Commit, Seen: e.Time}
			all = append(all, latest[e.Commit])
		}
		// Without a timeline, its start has been trimmed away.
		if t := latest[e.Commit]; t != nil {
			t.add(e)
		}
	}
	slices.SortStableFunc(all, func(a, b *Timeline) int { return a.Seen.Compare(b.Seen) })

	timelines := make([]Timeline, 0, len(all))
	var successor *Timeline
	for _, t := range slices.Backward(all) {
		if successor != nil && !t.has(model.BecameReady) && (t.Outcome != model.WasHeld || (successor.Commit != t.Commit && !successor.has(model.Restored))) {
			at := successor.Seen
			if last := t.Events[len(t.Events)-1].Time; last.After(at) {
				at = last
			}
			t.add(model.Event{Time: at, Step: model.Superseded, Message: "by " + successor.Commit})
		}
		if timelines = append(timelines, *t); reached[t.Commit] && !t.has(model.WasHeld) {
			successor = t
		}
	}
	return timelines
}
