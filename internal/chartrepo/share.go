package chartrepo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/shared"
)

const (
	// askAgainAfter is how long a failure stands, or a listing that lacks a version.
	askAgainAfter = time.Second
	// Each group remembers results up to resultBudget. One costs resultCost, and
	// a listing adds its number of versions.
	resultBudget = 1 << 19
	resultCost   = 128
)

// A task is a download that callers can share.
type task struct {
	key, host string
	// remember gives the result to later callers too.
	remember bool
	// refresh refuses a remembered result that is older than askAgainAfter.
	refresh bool
	// maxAge, if set, refuses one that is older than that.
	maxAge time.Duration
}

// refuses reports whether a remembered result is too old for the task.
func (t task) refuses(err error, age time.Duration) bool {
	return ((err != nil || t.refresh) && age >= askAgainAfter) || (t.maxAge > 0 && age >= t.maxAge)
}

// lookup is a task whose result serves the whole epoch.
func (c *call) lookup(host, key string) task {
	return task{key: digest("lookup", key, c.epoch), host: host, remember: c.epoch != "", maxAge: c.maxAge}
}

// share returns the result of work, which runs once for all callers with the
// task's key. They must not change the result.
func share[T any](ctx context.Context, c *call, group *shared.Group[T], t task, work func(context.Context) (T, error)) (T, error) {
	server := digest(c.grant.key, t.host)
	sharedTask := shared.Task[T]{
		Key: t.key,
		Run: func(ctx context.Context) (T, error) {
			ctx, cancel := context.WithTimeout(ctx, c.opts.Timeout)
			defer cancel()
			claim := c.opts.Memory.NewClaim()
			defer claim.Release()
			value, err := obeying(memory.WithClaim(ctx, claim), &c.pauses, server, work)
			if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				err = &UnavailableError{Host: t.host, Err: fmt.Errorf("%w after %s", errTimeout, c.opts.Timeout)}
			}
			c.hangs.note(server, err, c.opts.Timeout)
			if err != nil {
				return *new(T), err // A failure is remembered, so it must hold no data.
			}
			return value, nil
		},
		Stale: func(_ T, err error, age time.Duration) bool { return t.refuses(err, age) },
		Cost: func(value T, err error) int {
			if err == nil && !t.remember {
				return 0
			}
			if listing, ok := any(value).(interface{ size() int }); ok && err == nil {
				return resultCost + listing.size()
			}
			return resultCost
		},
	}
	if hung := c.hangs.of(server); hung != nil {
		return awaitDespiteHang(ctx, hung, group, sharedTask)
	}
	return group.Start(sharedTask).Wait(ctx)
}

// consult is share for a listing, with use to read it. If use fails, it gets a
// recent listing and runs again: the missing version may have been published since.
func consult[T, R any](ctx context.Context, c *call, group *shared.Group[T], t task, list func(context.Context) (T, error), use func(T) (R, error)) (R, error) {
	listing, err := share(ctx, c, group, t, list)
	if err != nil {
		return *new(R), err
	}
	result, err := use(listing)
	if err == nil || ctx.Err() != nil || unavailable(err) {
		return result, err
	}
	t.refresh = true
	listing, err = share(ctx, c, group, t, list)
	if err != nil {
		return *new(R), err
	}
	return use(listing)
}
