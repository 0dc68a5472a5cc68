package webhook

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"
)

// budget shares out a fixed amount of memory. Unlike a semaphore it serves the
// smallest request first, and under pressure it evicts senders that have held
// memory for longer than grace without finishing.
type budget struct {
	grace time.Duration

	mu      sync.Mutex
	free    int
	waiting []*reservation // smallest first
	reading []*reservation // oldest first; these may be evicted
}

type reservation struct {
	budget  *budget
	size    int
	evict   func()
	granted chan struct{}
	since   time.Time
}

func newBudget(size int, grace time.Duration) *budget {
	return &budget{free: size, grace: grace}
}

// reserve waits for size bytes. Until the reservation is protected or released,
// evict may be called, and must make its holder release it soon.
func (b *budget) reserve(ctx context.Context, size int, evict func()) (*reservation, error) {
	r := &reservation{budget: b, size: size, evict: evict, granted: make(chan struct{})}
	b.mu.Lock()
	at := sort.Search(len(b.waiting), func(i int) bool { return b.waiting[i].size > size })
	b.waiting = slices.Insert(b.waiting, at, r)
	b.grant()
	b.mu.Unlock()

	check := time.NewTicker(b.grace / 4)
	defer check.Stop()
	for {
		select {
		case <-r.granted:
			return r, nil
		case <-check.C:
			b.evictFor(size)
		case <-ctx.Done():
			r.release()
			return nil, ctx.Err()
		}
	}
}

// grant needs b.mu held.
func (b *budget) grant() {
	for len(b.waiting) > 0 && b.waiting[0].size <= b.free {
		r := b.waiting[0]
		b.waiting = slices.Delete(b.waiting, 0, 1)
		b.free -= r.size
		r.since = time.Now()
		b.reading = append(b.reading, r)
		close(r.granted)
	}
}

func (b *budget) evictFor(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for size > b.free && len(b.reading) > 0 && time.Since(b.reading[0].since) > b.grace {
		r := b.reading[0]
		b.reading = slices.Delete(b.reading, 0, 1)
		size -= r.size
		r.evict()
	}
}

// protect ends the risk of eviction. Like release, it accepts a nil reservation.
func (r *reservation) protect() {
	if r == nil {
		return
	}
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.budget.reading = r.removeFrom(r.budget.reading)
}

// release gives the memory back, or withdraws the request. Call it once.
func (r *reservation) release() {
	if r == nil {
		return
	}
	b := r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting, b.reading = r.removeFrom(b.waiting), r.removeFrom(b.reading)
	if !r.since.IsZero() {
		b.free += r.size
	}
	b.grant()
}

func (r *reservation) removeFrom(list []*reservation) []*reservation {
	return slices.DeleteFunc(list, func(other *reservation) bool { return other == r })
}
