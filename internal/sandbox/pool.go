// Package sandbox renders bundles in child processes, so that a template that
// never ends, eats memory or overflows the stack costs only its own process.
// It limits resources; a child has the same rights as its parent.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/render"
)

// Limits on one render, besides those in Options.
const (
	MaxLookups    = 10_000
	MaxOutputSize = 128 << 20
	MaxStackSize  = 128 << 20
)

const (
	// A render that has run for slowAfter gives its place to the next, as long
	// as there are no more than maxSlow such renders.
	slowAfter = time.Second
	maxSlow   = 16
	idleLife  = time.Minute
)

// ErrBusy means that a render was not started, because others of the same
// bundle are taking long. It is no fault of the input: try again later.
var ErrBusy = errors.New("other renders of this bundle are taking long")

var errClosed = errors.New("the sandbox is closed")

// Options configure a Pool. A field left zero has its default.
type Options struct {
	// Timeout limits one render, less its time in lookups. The default is a minute.
	Timeout time.Duration
	// MemoryBytes limits one process. The default is 1 GiB.
	MemoryBytes int64
	// Processes is how many renders run at once, not counting up to 16 that
	// have run for over a second. The default is one per CPU, from 2 to 8.
	Processes int
}

// Pool runs renders in processes that it starts as needed, and reuses.
type Pool struct {
	options     Options
	idleLife    time.Duration
	quick, slow chan struct{}
	turns       *turns
	life        context.Context
	end         context.CancelFunc
	running     sync.WaitGroup

	mu   sync.Mutex
	idle []*process
}

// New starts nothing yet. The program's main must call Serve.
func New(o Options) *Pool {
	o.Timeout = cmp.Or(max(o.Timeout, 0), time.Minute)
	o.MemoryBytes = cmp.Or(max(o.MemoryBytes, 0), 1<<30)
	o.Processes = cmp.Or(max(o.Processes, 0), min(max(runtime.GOMAXPROCS(0), 2), 8))
	p := &Pool{
		options:  o,
		idleLife: idleLife,
		quick:    make(chan struct{}, o.Processes),
		slow:     make(chan struct{}, maxSlow),
		turns:    newTurns(o.Processes, o.Timeout/6),
	}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Close ends every render and process, and waits for them.
func (p *Pool) Close() {
	p.mu.Lock()
	p.end()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, child := range idle {
		child.expiry.Stop()
		child.stop()
	}
	p.running.Wait()
}

// Render is render.Render within the pool's limits. Passing one gives a
// bundle.Problem that names it. lookup runs on the caller's goroutine, and
// should return when ctx ends. See also ErrBusy.
func (p *Pool) Render(ctx context.Context, in render.Input, lookup render.Lookup) (render.Output, error) {
	if render.Plain(in) {
		return render.Render(ctx, in, lookup)
	}
	if err := p.enter(); err != nil {
		return render.Output{}, err
	}
	defer p.running.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.life, func() { cancel(errClosed) })()

	out, err := p.renderInTurn(ctx, in, lookup)
	if _, isProblem := errors.AsType[bundle.Problem](err); err == nil || isProblem {
		return out, err
	}
	if limit, ok := errors.AsType[limitError](err); ok {
		return out, bundle.Problem{File: in.Dir, Message: limit.Error()}
	}
	return out, fmt.Errorf("rendering %s: %w", in.Name, err)
}

// enter counts a render as running, so that Close waits for it.
func (p *Pool) enter() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return errClosed
	}
	p.running.Add(1)
	return nil
}

func (p *Pool) renderInTurn(ctx context.Context, in render.Input, lookup render.Lookup) (render.Output, error) {
	request, err := newRequest(in, lookup != nil)
	if err != nil {
		return render.Output{}, err
	}
	turn, err := p.turns.take(ctx, keyOf(in))
	if err != nil {
		return render.Output{}, err
	}
	defer turn.release()
	leave, err := p.takePlace(ctx)
	if err != nil {
		return render.Output{}, err
	}
	defer leave()

	out, err := p.run(ctx, request, func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		// A cluster that hangs must not hold up the bundle's other clusters.
		defer time.AfterFunc(slowAfter, turn.release).Stop()
		return lookup(apiVersion, kind, namespace, name)
	})
	if ctx.Err() == nil {
		_, passedLimit := errors.AsType[limitError](err)
		turn.finish(!passedLimit)
	}
	return out, err
}

// takePlace waits for a place among the quick renders, and trades it for one
// among the slow if the render lasts.
func (p *Pool) takePlace(ctx context.Context) (leave func(), err error) {
	select {
	case p.quick <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	done := make(chan struct{})
	timer := time.AfterFunc(slowAfter, func() {
		select {
		case p.slow <- struct{}{}:
			<-p.quick
			<-done
			<-p.slow
		case <-done:
			<-p.quick
		}
	})
	return func() {
		close(done)
		if timer.Stop() {
			<-p.quick
		}
	}, nil
}

func (p *Pool) run(ctx context.Context, r request, lookup render.Lookup) (render.Output, error) {
	if child := p.takeIdle(); child != nil {
		out, err := p.runIn(ctx, child, r, lookup)
		// The process may have been killed while it was idle, so a new one gets a try.
		if !errors.Is(err, errDied) {
			return out, err
		}
	}
	child, err := start(p.options)
	if err != nil {
		return render.Output{}, err
	}
	return p.runIn(ctx, child, r, lookup)
}

func (p *Pool) runIn(ctx context.Context, child *process, r request, lookup render.Lookup) (render.Output, error) {
	result, err := child.render(ctx, r, lookup)
	if err != nil {
		return render.Output{}, err
	}
	p.keep(child)
	return result.decode()
}

func (p *Pool) takeIdle() *process {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	child := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	child.expiry.Stop()
	return child
}

// keep saves a process for reuse, unless it has grown large or is not needed.
func (p *Pool) keep(child *process) {
	small := child.memory() < p.options.MemoryBytes/4
	p.mu.Lock()
	kept := small && p.life.Err() == nil && len(p.idle) < p.options.Processes
	if kept {
		child.expiry = time.AfterFunc(p.idleLife, func() { p.retire(child) })
		p.idle = append(p.idle, child)
	}
	p.mu.Unlock()
	if !kept {
		child.stop()
	}
}

func (p *Pool) retire(child *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.idle, child); i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
		child.stop()
	}
}
