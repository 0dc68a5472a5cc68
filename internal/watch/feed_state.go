package watch

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// phase says how far a feed's objects can be trusted.
type phase int

const (
	// starting means that they are about to be listed.
	starting phase = iota
	watching
	// unserved means that the cluster does not know their kind, so there are none.
	unserved
	// failing means that changes are being missed.
	failing
)

// isCurrent reports whether the feed's objects are as the cluster has them.
func (p phase) isCurrent() bool { return p == watching || p == unserved }

// feedState is how a feed fares.
type feedState struct {
	phase phase
	since time.Time
	// failures counts the tries since a watch last worked, and cause is why the last of them failed.
	failures int
	cause    error
}

const (
	// shortWatch is the least that a watch must last to count as one that works.
	shortWatch = time.Second
	// briefFailures is how often a feed may fail in a row before people are told.
	briefFailures = 3
	firstRetry    = 200 * time.Millisecond
)

func (s feedState) works(now time.Time) bool {
	return s.phase == unserved || (s.phase == watching && now.Sub(s.since) >= shortWatch)
}

// isGap reports whether the feed's failure is one to tell people of.
func (s feedState) isGap(now time.Time) bool {
	return !s.works(now) && (s.failures > briefFailures || apierrors.IsForbidden(s.cause))
}

// retryDelay doubles with each failure. Rights take a person to change, so a refusal is tried less often.
func (s feedState) retryDelay() time.Duration {
	first, limit := firstRetry, time.Minute
	if apierrors.IsForbidden(s.cause) {
		first, limit = 10*time.Second, 5*time.Minute
	}
	return min(first<<min(s.failures-1, 10), limit)
}
