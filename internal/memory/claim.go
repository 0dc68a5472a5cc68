package memory

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A claim that holds memory waits only so long for more, since others may be waiting for what it holds.
const (
	shortPatience = 2 * time.Second
	longPatience  = 30 * time.Second
)

// ErrBusy means that other work has the memory. It is no fault of the input: release the claim, and try again later.
var ErrBusy = errors.New("the worker is short of memory just now; try again")

// LimitError means that a job would not fit even if it ran alone.
type LimitError struct{ Need, Largest, Total int64 }

func (e *LimitError) Error() string {
	return fmt.Sprintf("it needs about %d MiB of memory, and the limit for one job is %d MiB of the worker's %d MiB (--memory-limit)",
		e.Need>>20+1, e.Largest>>20, e.Total>>20)
}

// Claim is what one job or process holds of a Pool. A nil Claim is granted whatever it asks.
type Claim struct {
	pool *Pool
	key  string

	// The pool's lock guards these.
	parts map[string]int64
	// total is the sum of parts, and peak the most that it has been.
	total, peak int64
	held        int64
	refused     bool
}

// NewClaim returns a claim that holds nothing yet, for work that would rather wait than run again.
// It is nil if the pool is.
func (p *Pool) NewClaim() *Claim {
	if p == nil {
		return nil
	}
	return &Claim{pool: p}
}

// NewRepeatableClaim is NewClaim for a job that can be put off, which gets ErrBusy in place
// of a long wait. key must not be empty, and is the same for jobs that need about as much.
func (p *Pool) NewRepeatableClaim(key string) *Claim {
	if p == nil {
		return nil
	}
	return &Claim{pool: p, key: key}
}

// Beside returns a new claim on the same pool, for one of several pieces of a job that run side by side.
func (c *Claim) Beside() *Claim {
	if c == nil {
		return nil
	}
	return c.pool.NewClaim()
}

func (c *Claim) canPutOff() bool { return c.key != "" }

// Need says how many bytes one part of the job takes from now on, and waits until the claim holds all its parts.
// At first it asks for as much as its key has lately needed, so that it seldom has to wait while it holds memory.
// The error is ErrBusy, a LimitError, or that of ctx. The part then stays as it was.
func (c *Claim) Need(ctx context.Context, part string, bytes int64) error {
	if c == nil {
		return nil
	}
	p := c.pool
	p.mu.Lock()
	size := c.total - c.parts[part] + bytes
	if size > p.largest() {
		p.mu.Unlock()
		return &LimitError{Need: size, Largest: p.largest(), Total: p.limits.Total}
	}
	c.peak = max(c.peak, size)
	if c.held == 0 {
		earlier, _ := p.history.Get(c.key)
		size = max(size, earlier.need)
	}
	p.mu.Unlock()

	err := c.Grow(ctx, size)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		c.refused = c.canPutOff()
		return err
	}
	if c.parts == nil {
		c.parts = map[string]int64{}
	}
	c.total += bytes - c.parts[part]
	c.parts[part] = bytes
	return nil
}

// TryGrow makes the claim hold at least size, if that takes no wait.
func (c *Claim) TryGrow(size int64) bool {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.tryGrow(&request{claim: c, size: size})
}

// TryResize is TryGrow that also gives back what the claim holds beyond size.
func (c *Claim) TryResize(size int64) bool {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if size < c.held {
		c.pool.set(c, size)
		c.pool.grantWaiting()
	}
	return c.tryGrow(&request{claim: c, size: size})
}

func (c *Claim) tryGrow(r *request) bool {
	if r.size > c.held && c.pool.mayGrant(r, c.pool.line) {
		c.pool.set(c, r.size)
	}
	return r.size <= c.held
}

// Grow waits until the claim holds at least size, which must be no more than one claim can hold.
func (c *Claim) Grow(ctx context.Context, size int64) error {
	r, patience, err := c.enqueue(size)
	if r == nil {
		return err
	}
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, patience, ErrBusy)
		defer cancel()
	}
	select {
	case <-r.granted:
	case <-ctx.Done():
		if c.pool.withdraw(r) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// enqueue returns no request if there is nothing to wait for. A patience of zero has no end.
func (c *Claim) enqueue(size int64) (_ *request, patience time.Duration, _ error) {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &request{claim: c, size: size}
	switch {
	case c.refused:
		return nil, 0, ErrBusy
	case c.tryGrow(r):
		return nil, 0, nil
	case c.canPutOff() && p.mustTurnAway(r):
		return nil, 0, ErrBusy
	case c.held > 0 && c.canPutOff():
		patience = shortPatience
	case c.held > 0:
		patience = longPatience
	}
	r.granted = make(chan struct{})
	p.line = append(p.line, r)
	return r, patience, nil
}

// Refused reports whether a repeatable claim has failed to get memory that it could have had at another time.
// It then gets no more, and its job is to be put off, whatever has become of the error.
func (c *Claim) Refused() bool {
	if c == nil {
		return false
	}
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.refused
}

// RetryDelay says when a job that has to be put off is to come back. The more of its key are, the later.
func (c *Claim) RetryDelay() time.Duration {
	if c == nil {
		return retryAfter
	}
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	h, _ := p.history.Get(c.key)
	delay := max(time.Until(h.lastRetry)+retryApart, retryAfter)
	h.lastRetry = time.Now().Add(delay)
	p.history.Put(c.key, h, 1)
	return delay
}

// Release gives back all that the claim holds. It may be called more than once.
func (c *Claim) Release() {
	if c == nil {
		return
	}
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.canPutOff() && c.held > 0 {
		c.noteNeed()
	}
	p.set(c, 0)
	c.parts, c.total, c.peak = nil, 0, 0
	p.grantWaiting()
}

// noteNeed lowers a key's need only by half at a time, since a job that fails early needs less than the others.
func (c *Claim) noteNeed() {
	p := c.pool
	h, known := p.history.Get(c.key)
	h.need = max(c.peak, h.need/2)
	if known || p.isLarge(h.need) {
		p.history.Put(c.key, h, 1)
	}
}

// ForgetNeed says that the key's next job is unlike this one, which has got all that it needs.
func (c *Claim) ForgetNeed() {
	if c == nil {
		return
	}
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.peak = 0
	c.pool.history.Delete(c.key)
}

type claimKey struct{}

// WithClaim returns a context whose work counts against c.
func WithClaim(ctx context.Context, c *Claim) context.Context {
	return context.WithValue(ctx, claimKey{}, c)
}

// ClaimOf returns the claim of the job that ctx belongs to. It is nil outside a worker.
func ClaimOf(ctx context.Context) *Claim {
	c, _ := ctx.Value(claimKey{}).(*Claim)
	return c
}
