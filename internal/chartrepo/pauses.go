package chartrepo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"
)

const (
	maxRetryAfter = time.Hour
	// A download sits out a Retry-After of up to shortPause, and does so up to maxShortPauses times.
	shortPause     = 3 * time.Second
	maxShortPauses = 2
)

// pauses keeps requests from the servers that have asked, with Retry-After, to be left alone.
type pauses struct {
	mu       sync.Mutex
	byServer map[string]*UnavailableError // by host and credentials, as limits are set for each account
}

// obeying runs work unless the server has asked for a pause. It waits for a short pause
// to end and tries again. A long one is an error at once, so that no caller is held up.
func obeying[T any](ctx context.Context, p *pauses, server string, work func(context.Context) (T, error)) (T, error) {
	for attempt := 0; ; attempt++ {
		if err := p.await(ctx, server); err != nil {
			return *new(T), err
		}
		value, err := work(ctx)
		pause := p.note(server, err)
		if pause == nil {
			return value, err
		}
		if attempt == maxShortPauses {
			return *new(T), pause
		}
	}
}

func (p *pauses) await(ctx context.Context, server string) error {
	p.mu.Lock()
	pause := p.byServer[server]
	p.mu.Unlock()
	if pause == nil {
		return nil
	}
	left := time.Until(pause.RetryAt)
	if left > shortPause {
		return pause
	}
	select {
	case <-time.After(left):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// note returns the pause that err asks for, or nil.
func (p *pauses) note(server string, err error) *UnavailableError {
	down, ok := errors.AsType[*UnavailableError](err)
	if !ok || down.RetryAt.IsZero() {
		return nil
	}
	pause := &UnavailableError{
		Host: down.Host, RetryAt: down.RetryAt,
		Err: fmt.Errorf("%w, and it wants no request before %s", down.Err, down.RetryAt.UTC().Format("15:04:05 MST")),
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.byServer, func(_ string, old *UnavailableError) bool { return time.Now().After(old.RetryAt) })
	if other := p.byServer[server]; other == nil || other.RetryAt.Before(pause.RetryAt) {
		p.byServer[server] = pause
	}
	return pause
}

// retryAt turns a server's Retry-After into the value for an UnavailableError.
func retryAt(wait time.Duration) time.Time {
	if wait <= 0 {
		return time.Time{}
	}
	return time.Now().Add(wait)
}
