package sandbox

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/outside"
	"github.com/pushboat/pushboat/internal/render"
)

const (
	// trialTurns is how many renders of a bundle run at once before one of them has
	// ended within the limits. It is two, so that one cluster's endless render cannot block the rest.
	trialTurns = 2
	// keepFailedFor is how long the queue of a bundle that passed a limit is kept.
	keepFailedFor = 10 * time.Minute
)

var seed = maphash.MakeSeed()

// keyOf is the same for all clusters that get the same files and options.
func keyOf(in render.Input) uint64 {
	options, _ := json.Marshal(in.Options) // newRequest has marshalled them.
	key := maphash.String(seed, in.Name) + maphash.Bytes(seed, options)
	for _, files := range []bundle.Files{in.Files, in.Chart} {
		for _, data := range files {
			key += maphash.Bytes(seed, data)
		}
	}
	return key
}

// turns keeps one bundle's renders from taking all the processes, and from
// keeping their callers waiting behind a render that may never end.
type turns struct {
	perBundle int
	// maxWait is how long callers wait for a bundle that completes no render.
	maxWait time.Duration

	mu     sync.Mutex
	queues map[uint64]*queue
}

// queue is the running and waiting renders of one bundle.
type queue struct {
	// users counts the renders that run or wait.
	users, running int
	// succeeded and failed say whether the last render ended within the limits. Both are false until one has ended.
	succeeded, failed bool
	// progress is when the queue began, or a render last ended within the limits.
	progress time.Time
	lastUse  time.Time
	changed  chan struct{}
}

// turn is the right to run one render.
type turn struct {
	turns *turns
	queue *queue
	// release may be called more than once.
	release func()
}

func newTurns(perBundle int, maxWait time.Duration) *turns {
	return &turns{perBundle: max(perBundle, trialTurns), maxWait: maxWait, queues: map[uint64]*queue{}}
}

func (t *turns) take(ctx context.Context, key uint64) (turn, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.queues, func(_ uint64, q *queue) bool {
		return q.users == 0 && (!q.failed || time.Since(q.lastUse) > keepFailedFor)
	})
	q := t.queues[key]
	if q == nil {
		q = &queue{progress: time.Now(), changed: make(chan struct{})}
		t.queues[key] = q
	}
	q.users++
	for q.running >= t.limitFor(q) {
		if err := t.wait(ctx, q); err != nil {
			q.users--
			return turn{}, err
		}
	}
	q.running++
	return turn{turns: t, queue: q, release: sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		q.users--
		q.running--
		q.lastUse = time.Now()
		close(q.changed)
		q.changed = make(chan struct{})
	})}, nil
}

func (t *turns) limitFor(q *queue) int {
	if q.succeeded {
		return t.perBundle
	}
	return trialTurns
}

// wait unlocks t until the queue may have changed.
func (t *turns) wait(ctx context.Context, q *queue) error {
	changed := q.changed
	left := t.maxWait - time.Since(q.progress)
	if left <= 0 {
		return ErrBusy
	}
	if !q.succeeded { // The renders that it waits for may never end.
		defer outside.Wait(ctx)()
	}
	t.mu.Unlock()
	defer t.mu.Lock()
	select {
	case <-changed:
	case <-time.After(left):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (t turn) finish(withinLimits bool) {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	t.queue.succeeded, t.queue.failed = withinLimits, !withinLimits
	if withinLimits {
		t.queue.progress = time.Now()
	}
}
