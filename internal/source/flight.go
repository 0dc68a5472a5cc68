package source

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A flight is work that many callers wait for and none of them owns, so that
// one caller's cancellation cannot fail the others.
type flight[T any] struct {
	began time.Time
	done  chan struct{}
	value T
	err   error
}

// launch runs work until it ends, the timeout passes or g is closed, then
// calls landed before it wakes the waiters. The caller holds g.mu.
func launch[T any](g *Git, repo *repository, timeout time.Duration, work func(context.Context) (T, error), landed func(*flight[T])) (*flight[T], error) {
	if g.lifetime.Err() != nil {
		return nil, errors.New("the git client is closed")
	}
	f := &flight[T]{began: time.Now(), done: make(chan struct{})}
	g.running.Go(func() {
		ctx, cancel := context.WithTimeout(g.lifetime, timeout)
		defer cancel()
		defer func() {
			// No caller could recover a panic raised on this goroutine.
			if p := recover(); p != nil {
				f.err = fmt.Errorf("read the answer from %s: panic: %v", repo, p)
			}
			g.mu.Lock()
			landed(f)
			g.mu.Unlock()
			close(f.done)
		}()
		f.value, f.err = work(ctx)
		if f.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			f.err = &UnavailableError{Host: repo.host, Err: fmt.Errorf("%s %w after %s", repo, errTimeout, timeout)}
		}
	})
	return f, nil
}

func (f *flight[T]) wait(ctx context.Context) (T, error) {
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}
