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
	"sync/atomic"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/outside"
	"github.com/pushboat/pushboat/internal/render"
)

// Limits on one render, besides those in Options.
const (
	MaxLookups   = 10_000
	MaxStackSize = 128 << 20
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

// ErrTimeLimit is found in the bundle.Problem of a render that took too long.
var ErrTimeLimit = errors.New("rendering passed the time limit")

var errClosed = errors.New("the sandbox is closed")

// Options configure a Pool. A field left zero has its default.
type Options struct {
	// Timeout limits one render, less its time in lookups. The default is a minute.
	Timeout time.Duration
	// MemoryBytes limits one process. The default is 1 GiB.
	MemoryBytes int64
	// Memory is what all processes share. It must grant a claim of MemoryBytes. The default has room for a few such.
	Memory *memory.Pool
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
	// awaitingMemory counts the renders that wait for a process's memory.
	awaitingMemory atomic.Int32

	mu   sync.Mutex
	idle []*process
}

// New starts nothing yet. The program's main must call Serve.
func New(o Options) *Pool {
	o.Timeout = cmp.Or(max(o.Timeout, 0), time.Minute)
	o.MemoryBytes = cmp.Or(max(o.MemoryBytes, 0), 1<<30)
	if o.Memory == nil {
		o.Memory = memory.NewPool(memory.Limits{Size: 4 * o.MemoryBytes, Reserve: o.MemoryBytes, Small: o.MemoryBytes / 4})
	}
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
	p.mu.Unlock()
	p.stopIdle()
	p.running.Wait()
}

func (p *Pool) stopIdle() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, child := range idle {
		child.expiry.Stop()
		child.stop()
	}
}

// Render is render.Render within the pool's limits. Passing one gives a
// bundle.Problem that names it. lookup runs on the caller's goroutine, and
// should return when ctx ends. See also ErrBusy and ClaimOutput, which it calls.
func (p *Pool) Render(ctx context.Context, in render.Input, lookup render.Lookup) (render.Output, error) {
	out, err := p.render(ctx, in, lookup)
	if _, isProblem := errors.AsType[bundle.Problem](err); err == nil || isProblem {
		return out, err
	}
	if errors.As(err, new(limitError)) || errors.As(err, new(*memory.LimitError)) {
		return render.Output{}, problem{bundle.Problem{File: in.Dir, Message: err.Error()}, err}
	}
	return render.Output{}, fmt.Errorf("rendering %s: %w", in.Name, err)
}

// problem is a bundle.Problem that keeps its cause.
type problem struct {
	bundle.Problem
	cause error
}

func (p problem) Unwrap() []error { return []error{p.Problem, p.cause} }

func (p *Pool) render(ctx context.Context, in render.Input, lookup render.Lookup) (render.Output, error) {
	if cost, here := costHere(in); here {
		return parseHere(ctx, in, cost)
	}
	// A job that has to give way had better do so before it has rendered.
	if err := ClaimOutput(ctx, in.Name, render.GuessSize(in)); err != nil {
		return render.Output{}, err
	}
	if err := p.enter(); err != nil {
		return render.Output{}, err
	}
	defer p.running.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.life, func() { cancel(errClosed) })()
	return p.renderInTurn(ctx, in, lookup)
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

// task is one render, ready to be sent to a process.
type task struct {
	bundle  string
	request request
	lookup  render.Lookup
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

	out, err := p.runGrowing(ctx, task{bundle: in.Name, request: request, lookup: func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		// A cluster that hangs must not hold up the bundle's other clusters.
		defer time.AfterFunc(slowAfter, turn.release).Stop()
		return lookup(apiVersion, kind, namespace, name)
	}})
	if ctx.Err() == nil {
		_, passedLimit := errors.AsType[limitError](err)
		turn.finish(!passedLimit)
	}
	return out, err
}

// takePlace waits for a place among the quick renders, and trades it for one
// among the slow if the render lasts. A slow one may never end, so its job is not at work meanwhile.
func (p *Pool) takePlace(ctx context.Context) (leave func(), err error) {
	if len(p.slow) == maxSlow {
		defer outside.Wait(ctx)()
	}
	select {
	case p.quick <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	done := make(chan struct{})
	timer := time.AfterFunc(slowAfter, func() {
		select {
		case p.slow <- struct{}{}:
			defer outside.Wait(ctx)()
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

// runInPlace waits for a place, and renders in an idle process or else a new one.
func (p *Pool) runInPlace(ctx context.Context, t task) (render.Output, error) {
	leave, err := p.takePlace(ctx)
	if err != nil {
		return render.Output{}, err
	}
	defer leave()
	if child := p.takeIdle(); child != nil {
		out, err := p.runIn(ctx, child, t)
		// The process may have been killed while it was idle, so a new one gets a try.
		if !errors.Is(err, errDied) {
			return out, err
		}
	}
	return p.runInNew(ctx, t, firstClaim)
}

// runInNew renders in a new process, once size bytes are free for it.
func (p *Pool) runInNew(ctx context.Context, t task, size int64) (render.Output, error) {
	claim, err := p.claim(ctx, size)
	if err != nil {
		return render.Output{}, err
	}
	child, err := start(p.options, claim)
	if err != nil {
		claim.Release()
		return render.Output{}, err
	}
	return p.runIn(ctx, child, t)
}

func (p *Pool) runIn(ctx context.Context, child *process, t task) (render.Output, error) {
	result, err := child.render(ctx, t)
	if err != nil {
		return render.Output{}, err
	}
	if result.Problem != nil {
		p.keep(child)
		return render.Output{}, *result.Problem
	}
	out, err := child.sent.decode(result)
	if err != nil {
		child.stop()
		return render.Output{}, err
	}
	p.keep(child)
	return out, nil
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

// keep saves a process for reuse, unless it has grown large, is not needed, or has memory that another render needs.
func (p *Pool) keep(child *process) {
	size := child.memory()
	small := size < p.options.MemoryBytes/4 && child.claim.TryResize(max(size, min(firstClaim, p.options.MemoryBytes)))
	p.mu.Lock()
	kept := small && p.life.Err() == nil && len(p.idle) < p.options.Processes && p.awaitingMemory.Load() == 0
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
