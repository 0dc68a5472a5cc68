package model

import "time"

// Underway is what a deploy job waits for in mid-run. The job renews it, and its result drops it.
// It is only shown: no plan depends on it.
type Underway struct {
	// Doing says what the job is at, such as "running the pre-install hook Job shop/migrate".
	Doing string    `json:"doing"`
	Since time.Time `json:"since"`
	Hook  *Hook     `json:"hook,omitempty"`
	// Between means that one wait is over, and the job is at work until the next or its end.
	Between bool `json:"between,omitempty"`
	// Why is what the cluster says of the delay, and Problem the cause that it names, if any.
	Why     string  `json:"why,omitempty"`
	Problem Problem `json:"problem,omitzero"`
	// Until is when it is no longer to be believed, as its worker must have died.
	Until time.Time `json:"until"`
}

// Condition leaves out the time, so that it is the same on every cluster.
func (u Underway) Condition() Condition {
	return Condition{State: Progressing, Message: joinParts(u.Doing, u.Why), Problem: u.Problem}
}

// String includes the time.
func (u Underway) String() string {
	return joinParts(u.Doing+" (since "+u.Since.UTC().Format(time.RFC3339)+")", u.Why)
}
