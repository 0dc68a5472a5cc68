package memory

import (
	"slices"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/lru"
)

const (
	// A job that waits holds a slot of its lane. So one that can be put off waits only if
	// fewer than maxWaiting claims of its size do, and fewer than maxWaitingForKey of its key.
	maxWaiting       = 8
	maxWaitingForKey = 2
	// maxKeys is for how many keys a Pool remembers a need.
	maxKeys = 4096
	// Jobs that were put off come back after retryAfter, and those of one key retryApart from each other.
	retryAfter = time.Second
	retryApart = 25 * time.Millisecond
)

// Limits describe a Pool, in bytes.
type Limits struct {
	// Total is the worker's whole budget, which errors name.
	Total int64
	Size  int64
	// Reserve is the part of Size that only claims of up to Small may use.
	Reserve, Small int64
	// Share is the most that the claims of one key may hold, unless that is a single claim.
	Share int64
	// Crowded, if set, reports that memory is short whatever the claims say. Large ones then run one at a time.
	Crowded func() bool
	// OnLarge, if set, is told when the first large claim is granted, and when the last is released.
	OnLarge func(held bool)
}

// Pool grants claims on an amount of memory.
//
// Small and large claims wait in separate lines, each in order, and each is sure of its own part of the
// pool. So a large claim holds up no small one, and small ones cannot keep a large one out for ever.
type Pool struct {
	limits Limits

	mu           sync.Mutex
	small, large int64 // what is held
	heldByKey    map[string]int64
	line         []*request
	history      *lru.Cache[string, history]
}

// history is what a Pool knows of a key's earlier claims.
type history struct {
	need int64
	// lastRetry is when the last of its jobs that were put off comes back.
	lastRetry time.Time
}

// request asks that a claim hold size in all.
type request struct {
	claim   *Claim
	size    int64
	granted chan struct{}
}

// NewPool returns a Pool of which nothing is claimed.
func NewPool(limits Limits) *Pool {
	return &Pool{limits: limits, heldByKey: map[string]int64{}, history: lru.New[string, history](maxKeys)}
}

// Usage is how a Pool stands.
type Usage struct {
	Size, Claimed int64
	Waiting       int
}

// Usage returns the present figures.
func (p *Pool) Usage() Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Usage{Size: p.limits.Size, Claimed: p.small + p.large, Waiting: len(p.line)}
}

// largest is the most that one claim can hold.
func (p *Pool) largest() int64 { return p.limits.Size - p.limits.Reserve }

func (p *Pool) isLarge(size int64) bool { return size > p.limits.Small }

// passesShare reports whether a request would give its key more than its share.
func (p *Pool) passesShare(r *request) bool {
	others := p.heldByKey[r.claim.key] - r.claim.held
	return r.claim.canPutOff() && others > 0 && others+r.size > p.limits.Share
}

// waitingIn reports which of the two lines have a request, among those given, that only lacks room.
func (p *Pool) waitingIn(line []*request) (small, large bool) {
	for _, r := range line {
		if !p.passesShare(r) {
			small, large = small || !p.isLarge(r.size), large || p.isLarge(r.size)
		}
	}
	return small, large
}

// mayGrant decides on a request that has others ahead of it. A claim
// that grows within its line goes first, since it frees nothing until it ends.
func (p *Pool) mayGrant(r *request, ahead []*request) bool {
	held := r.claim.held
	if p.passesShare(r) || p.small+p.large-held+r.size > p.limits.Size {
		return false
	}
	smallIsAhead, largeIsAhead := p.waitingIn(ahead)
	if !p.isLarge(r.size) {
		hasTurn := held > 0 || !smallIsAhead
		return hasTurn && (!largeIsAhead || p.small-held+r.size <= p.limits.Reserve)
	}
	others, hasTurn := p.large, !largeIsAhead
	if p.isLarge(held) {
		others, hasTurn = others-held, true
	}
	crowded := others > 0 && p.limits.Crowded != nil && p.limits.Crowded()
	return hasTurn && !crowded && others+r.size <= p.largest()
}

// mustTurnAway reports whether a job that can be put off is to be, instead of waiting.
func (p *Pool) mustTurnAway(r *request) bool {
	if r.claim.held > 0 && p.passesShare(r) {
		return true // The other jobs of its key may be waiting for what it holds.
	}
	var ofSize, ofKey int
	for _, other := range p.line {
		if p.isLarge(other.size) == p.isLarge(r.size) {
			ofSize++
		}
		if other.claim.key == r.claim.key {
			ofKey++
		}
	}
	return ofSize >= maxWaiting || ofKey >= maxWaitingForKey
}

// set changes what a claim holds.
func (p *Pool) set(c *Claim, size int64) {
	hadLarge := p.large > 0
	*p.totalFor(c.held) -= c.held
	*p.totalFor(size) += size
	if hasLarge := p.large > 0; hasLarge != hadLarge && p.limits.OnLarge != nil {
		p.limits.OnLarge(hasLarge)
	}
	p.heldByKey[c.key] += size - c.held
	if p.heldByKey[c.key] == 0 {
		delete(p.heldByKey, c.key)
	}
	c.held = size
}

func (p *Pool) totalFor(size int64) *int64 {
	if p.isLarge(size) {
		return &p.large
	}
	return &p.small
}

// grantWaiting serves the requests that can now be.
func (p *Pool) grantWaiting() {
	for i := 0; i < len(p.line); {
		r := p.line[i]
		if !p.mayGrant(r, p.line[:i]) {
			i++
			continue
		}
		p.set(r.claim, max(r.size, r.claim.held))
		close(r.granted)
		p.line = slices.Delete(p.line, i, i+1)
		i = 0 // An earlier request may now pass its share, and so no longer stand in the way.
	}
}

// withdraw takes a request out of line. It returns false if that has been granted.
func (p *Pool) withdraw(r *request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.line, r)
	if i < 0 {
		return false
	}
	p.line = slices.Delete(p.line, i, i+1)
	p.grantWaiting()
	return true
}
