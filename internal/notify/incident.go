package notify

import (
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// event is the start or the end of an incident.
type event string

const (
	failure  event = "failure"
	recovery event = "recovery"
)

const (
	// A failure is an incident once it has happened sureAfterTries times, or lasted sureAfter.
	sureAfterTries = 3
	sureAfter      = 10 * time.Second
	// Incidents less than streakGap apart are a streak. From the third on, one
	// ends only after a time without failure that starts at firstQuietPeriod and doubles.
	streakGap        = time.Hour
	firstQuietPeriod = 5 * time.Minute
)

// incident follows a GitRepo from failure to recovery.
type incident struct {
	Open bool `json:"open,omitempty"`
	// Failing is since when it has been failing, and Failed when it was last seen to.
	Failing time.Time `json:"failing,omitzero"`
	Failed  time.Time `json:"failed,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	Streak  int       `json:"streak,omitempty"`
}

// observe returns the event that a GitRepo's state amounts to, if any.
func (i *incident) observe(s model.State, failures int, now time.Time) event {
	if s != model.Failed && s != model.Unreachable {
		i.Failing = time.Time{}
		if !i.Open || s != model.Ready || now.Sub(i.Failed) < i.quietPeriod() {
			return ""
		}
		i.Open = false
		i.Ended = now
		return recovery
	}
	i.Failed = now
	if i.Failing.IsZero() {
		i.Failing = now
	}
	if i.Open || (failures < sureAfterTries && now.Sub(i.Failing) < sureAfter) {
		return ""
	}
	if now.Sub(i.Ended) > streakGap {
		i.Streak = 0
	}
	i.Open = true
	i.Streak++
	return failure
}

// quietPeriod is how long the GitRepo must go without failing for the incident to end.
func (i *incident) quietPeriod() time.Duration {
	if i.Streak < 3 {
		return 0
	}
	return min(firstQuietPeriod<<min(i.Streak-3, 4), streakGap)
}
