package sandbox

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/render"
)

const (
	// trialTurns is how many renders of a bundle run at once before one of them
	// has ended within the limits. With two, one cluster cannot block the rest.
	trialTurns = 2
	// grudge is how long a bundle that passed a limit is remembered.
	grudge = 10 * time.Minute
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
	width int
	// patience is how long callers wait for a bundle that completes no render.
	patience time.Duration

	mu    sync.Mutex
	lines map[uint64]*line
}

// line is the renders of one bundle.
type line struct {
	users, running int
	// proven and failed say how the last render ended; neither, that none has.
	proven, failed bool
	// progress is when the line began, or a render last ended within the limits.
	progress time.Time
	lastUse  time.Time
	changed  chan struct{}
}

// turn is the right to run one render.
type turn struct {
	turns *turns
	line  *line
	// release may be called more than once.
	release func()
}

func newTurns(width int, patience time.Duration) *turns {
	return &turns{width: max(width, trialTurns), patience: patience, lines: map[uint64]*line{}}
}

func (t *turns) take(ctx context.Context, key uint64) (turn, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.lines, func(_ uint64, l *line) bool {
		return l.users == 0 && (!l.failed || time.Since(l.lastUse) > grudge)
	})
	l := t.lines[key]
	if l == nil {
		l = &line{progress: time.Now(), changed: make(chan struct{})}
		t.lines[key] = l
	}
	l.users++
	for l.running >= t.width || (!l.proven && l.running >= trialTurns) {
		if err := t.wait(ctx, l); err != nil {
			l.users--
			return turn{}, err
		}
	}
	l.running++
	return turn{turns: t, line: l, release: sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		l.users, l.running, l.lastUse = l.users-1, l.running-1, time.Now()
		close(l.changed)
		l.changed = make(chan struct{})
	})}, nil
}

// wait unlocks t until the line may have changed.
func (t *turns) wait(ctx context.Context, l *line) error {
	left, changed := t.patience-time.Since(l.progress), l.changed
	if left <= 0 {
		return ErrBusy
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
	t.line.proven, t.line.failed = withinLimits, !withinLimits
	if withinLimits {
		t.line.progress = time.Now()
	}
}
