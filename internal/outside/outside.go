// Package outside tells when a job waits for something outside its worker, such as a cluster.
// Such a job uses no CPU, so it need not count against the number of jobs at work.
package outside

import (
	"context"
	"sync"
	"time"
)

type trackerKey struct{}

// tracker follows the waits of one job.
type tracker struct {
	onChange func(slow bool)

	mu    sync.Mutex
	waits int       // that are open
	since time.Time // when the first of those began
	// left is how much longer the job may wait, in all, before it is slow.
	left  time.Duration
	timer *time.Timer
	slow  bool
}

// Track returns a context under which Wait counts. Once the waits add up to slowAfter, onChange is
// called with true whenever the job waits, and with false whenever it works again. It must not block.
func Track(ctx context.Context, slowAfter time.Duration, onChange func(slow bool)) context.Context {
	return context.WithValue(ctx, trackerKey{}, &tracker{onChange: onChange, left: slowAfter})
}

// Wait says that the job of ctx, if there is one, is waiting until end is called. Waits may overlap.
func Wait(ctx context.Context) (end func()) {
	t, tracked := ctx.Value(trackerKey{}).(*tracker)
	if !tracked {
		return func() {}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waits++; t.waits == 1 {
		t.since = time.Now()
		t.timer = time.AfterFunc(t.left, t.check)
	}
	return t.end
}

func (t *tracker) check() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.set(t.waits > 0 && time.Since(t.since) >= t.left)
}

func (t *tracker) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waits--; t.waits == 0 {
		t.timer.Stop()
		t.left -= time.Since(t.since)
		t.set(false)
	}
}

func (t *tracker) set(slow bool) {
	if slow != t.slow {
		t.slow = slow
		t.onChange(slow)
	}
}
