package model

import (
	"math/rand/v2"
	"time"
)

// Cause is a kind of failure.
type Cause string

// The causes: the bundle's files make no objects, or the API server answered with an error.
const (
	CauseRender  Cause = "render"
	CauseRefused Cause = "refused"
)

// NoClusterMatches starts the message of a plan that fails because its targets choose no Cluster.
const NoClusterMatches = "no cluster matches"

// Failure is an error that stays until a success replaces it.
type Failure struct {
	Condition
	// Cause is set for the kinds of failure that are told apart.
	Cause Cause `json:"cause,omitempty"`
	// Count is the number of consecutive failures. Tries counts only those since the input last changed, and sets the backoff.
	Tries int `json:"tries"`
	Count int `json:"count"`
	// Since is when they began. For a server that is Unreachable, it is when that stopped answering.
	Since time.Time `json:"since"`
	Retry time.Time `json:"retry"`
	// Deferred means that the retry waits for a window. Retry is then zero.
	Deferred bool `json:"deferred,omitempty"`
	// RetryAfter is set if a git or chart server has asked that the retry wait.
	RetryAfter RetryAfter `json:"retryAfter,omitzero"`
}

// Again returns the failure that follows f, which is nil after a success. Its
// retry is one second away at first, and then twice as far each time, up to limit.
func (f *Failure) Again(c Condition, now time.Time, limit time.Duration) *Failure {
	next := &Failure{Condition: Condition{State: c.State, Message: Clip(c.Message), Problem: c.Problem}, Count: 1, Tries: 1, Since: now}
	if f != nil {
		next.Count, next.Tries = f.Count+1, f.Tries+1
	}
	outageBegins := next.Unreachable() && !f.Unreachable()
	if f != nil && !outageBegins {
		next.Since = f.Since
	}
	next.Retry = now.Add(OnBeat(now, Backoff(next.Tries, limit)))
	return next
}

// Unreachable reports whether f, which may be nil, is that of a server which does not answer.
func (f *Failure) Unreachable() bool { return f != nil && f.State == Unreachable }

// Afresh returns f with its backoff started again, for when the input has changed.
func (f *Failure) Afresh() *Failure {
	if f == nil {
		return nil
	}
	fresh := *f
	fresh.Tries = 0
	return &fresh
}

// Backoff is the delay after the given number of consecutive failures. Its
// jitter only shortens it, so that limit is a true bound.
func Backoff(failures int, limit time.Duration) time.Duration {
	delay := min(time.Second<<min(max(failures, 1)-1, 20), limit)
	return delay - rand.N(delay/10+1)
}

// OnBeat shortens a long delay so that it ends on an even second. Jobs that fall due
// together are queued and claimed together, which costs much less than one at a time.
func OnBeat(now time.Time, delay time.Duration) time.Duration {
	const beat, long = 2 * time.Second, 20 * time.Second
	if delay < long {
		return delay
	}
	return now.Add(delay).Truncate(beat).Sub(now)
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
