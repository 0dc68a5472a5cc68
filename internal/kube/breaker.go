package kube

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"
)

// UnreachableError means that the cluster as a whole cannot be used just now.
type UnreachableError struct {
	// Cause is text, so that client-go does not retry on finding a network error in it.
	Cause string
}

func (e *UnreachableError) Error() string { return "the cluster is unreachable: " + e.Cause }

// Unreachable returns the UnreachableError in err, or nil.
func Unreachable(err error) *UnreachableError {
	var unreachable *UnreachableError
	errors.As(err, &unreachable)
	return unreachable
}

const (
	// probeEvery is the least time between requests to a cluster that is down.
	probeEvery = 800 * time.Millisecond
	// patience is how long requests wait out 429s before the cluster counts as down.
	patience = 5 * time.Second
	// maxPause bounds the Retry-After that is obeyed.
	maxPause = 5 * time.Minute
)

// breaker fails requests at once while a cluster is down, letting one at a time
// through to see whether it is back.
type breaker struct {
	mu             sync.Mutex
	contact        time.Time
	down           *UnreachableError
	probing        bool
	notBefore      time.Time
	throttledSince time.Time
}

// attempt is one request that the breaker let through.
type attempt struct {
	*breaker
	started time.Time
	probe   bool
}

func (b *breaker) lastContact() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.contact
}

func (b *breaker) admit(ctx context.Context) (*attempt, error) {
	b.mu.Lock()
	pause, down := time.Until(b.notBefore), b.down
	if down != nil && (b.probing || pause > 0) {
		b.mu.Unlock()
		return nil, down
	}
	b.probing = b.probing || down != nil
	b.mu.Unlock()

	a := &attempt{breaker: b, probe: down != nil}
	if pause > 0 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	a.started = time.Now()
	return a, nil
}

func (a *attempt) end() {
	if a.probe {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.probing = false
	}
}

func (a *attempt) succeeded() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.contact, a.throttledSince = time.Now(), time.Time{}
	// A late answer does not lift a long Retry-After: requests would wait it out in their slots.
	if time.Until(a.notBefore) <= patience {
		a.down = nil
	}
}

// unretried rewords the phrases for which client-go repeats a read for ten seconds.
var unretried = strings.NewReplacer(
	"connection reset by peer", "the connection was reset",
	"use of closed network connection", "the connection was closed",
	"http2: server sent GOAWAY and closed the connection", "the server closed the connection",
	"http2: client connection lost", "the connection was lost",
)

// failed opens the breaker, unless the cluster has answered another request since this one began.
func (a *attempt) failed(cause error, pause time.Duration) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	err := &UnreachableError{Cause: unretried.Replace(cause.Error())}
	if a.contact.Before(a.started) {
		pause = max(pause, probeEvery, time.Until(a.notBefore))
		a.down, a.notBefore = err, time.Now().Add(min(pause, maxPause))
	}
	return err
}

// throttled makes all requests wait as the server asks. While the wait is short
// it returns nil, and client-go repeats the request.
func (a *attempt) throttled(retryAfter time.Duration) error {
	a.mu.Lock()
	now := time.Now()
	if a.throttledSince.IsZero() {
		a.throttledSince = now
	}
	brief := a.down == nil && retryAfter > 0 && now.Add(retryAfter).Sub(a.throttledSince) <= patience
	if brief {
		a.notBefore = now.Add(retryAfter)
	}
	a.mu.Unlock()
	if brief {
		return nil
	}
	return a.failed(errors.New("it throttles requests (429 Too Many Requests)"), retryAfter)
}
