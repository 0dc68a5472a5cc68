// Package shared runs a download once for all the callers that want it.
//
// No caller owns the work: it goes on when they stop waiting, so one caller's
// cancellation cannot fail the others, and a later one may collect the result.
//
// x/sync/singleflight is not enough for this. Its callers cannot refuse a call
// that began too early, it forgets every result, and a panic in it ends the process.
package shared

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/lru"
)

var errClosed = errors.New("the downloader is closed")

// A Task says what to run, and when an earlier call will do instead.
type Task[V any] struct {
	// Key covers all that the result depends on, credentials too.
	Key string
	// Run does the work. Its context ends only when the Group is closed.
	Run func(context.Context) (V, error)
	// BegunAfter refuses a call that began earlier, whether or not it has ended.
	BegunAfter time.Time
	// Stale, if set, refuses a remembered call by its result and the time since it ended.
	Stale func(value V, err error, age time.Duration) bool
	// Cost says how much of the Group's budget it takes to remember a result for
	// later callers. If it is nil or returns zero, the result is not remembered.
	Cost func(value V, err error) int
}

// A Call is one run of a Task. Its callers share the value, and must not change it.
type Call[V any] struct {
	began, ended time.Time
	done         chan struct{}
	value        V
	err          error
}

// Done is closed when the call has ended.
func (c *Call[V]) Done() <-chan struct{} { return c.done }

// Ended reports whether Wait would return at once.
func (c *Call[V]) Ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// Wait returns the call's result, or the context's error if that ends first.
func (c *Call[V]) Wait(ctx context.Context) (V, error) {
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	if !c.Ended() {
		var zero V
		return zero, ctx.Err()
	}
	return c.value, c.err
}

// A Group holds the latest call for each key. It is safe for concurrent use.
type Group[V any] struct {
	lifetime context.Context
	stop     context.CancelFunc
	workers  sync.WaitGroup

	mu         sync.Mutex
	running    map[string]*Call[V]
	remembered *lru.Cache[string, *Call[V]]
}

// NewGroup returns a Group that remembers results up to a total Cost of budget.
func NewGroup[V any](budget int) *Group[V] {
	lifetime, stop := context.WithCancel(context.Background())
	return &Group[V]{lifetime: lifetime, stop: stop, running: map[string]*Call[V]{}, remembered: lru.New[string, *Call[V]](budget)}
}

// Close cancels the calls that are running, and waits for them. Later ones fail.
func (g *Group[V]) Close() {
	g.mu.Lock()
	g.stop()
	g.mu.Unlock()
	g.workers.Wait()
}

// Find returns a call, running or remembered, that the task accepts. It returns nil if there is none.
func (g *Group[V]) Find(task Task[V]) *Call[V] {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.find(task)
}

func (g *Group[V]) find(task Task[V]) *Call[V] {
	call, ok := g.running[task.Key]
	if !ok {
		call, ok = g.remembered.Get(task.Key)
	}
	if !ok || call.began.Before(task.BegunAfter) {
		return nil
	}
	if call.Ended() && task.Stale != nil && task.Stale(call.value, call.err, time.Since(call.ended)) {
		return nil
	}
	return call
}

// Start returns the call that Find would, or else begins one. It does not wait.
func (g *Group[V]) Start(task Task[V]) *Call[V] {
	g.mu.Lock()
	defer g.mu.Unlock()
	if call := g.find(task); call != nil {
		return call
	}
	call := &Call[V]{began: time.Now(), done: make(chan struct{})}
	if g.lifetime.Err() != nil {
		call.err = errClosed
		close(call.done)
		return call
	}
	g.remembered.Delete(task.Key)
	g.running[task.Key] = call
	g.workers.Go(func() {
		call.value, call.err = run(g.lifetime, task)
		g.end(task, call)
	})
	return call
}

// run turns a panic into an error, as no caller could recover it on this goroutine.
func run[V any](ctx context.Context, task Task[V]) (value V, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("read the server's answer: panic: %v", p)
		}
	}()
	return task.Run(ctx)
}

func (g *Group[V]) end(task Task[V], call *Call[V]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	call.ended = time.Now()
	close(call.done)
	if g.running[task.Key] != call {
		return // A later call has replaced it.
	}
	delete(g.running, task.Key)
	if task.Cost == nil {
		return
	}
	if cost := task.Cost(call.value, call.err); cost > 0 {
		g.remembered.Put(task.Key, call, cost)
	}
}

// Forget drops the result that is remembered for a key, if there is one.
func (g *Group[V]) Forget(key string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.remembered.Delete(key)
}
