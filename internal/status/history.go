package status

import (
	"slices"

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
