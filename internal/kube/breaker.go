package kube

import (
	"context"
	"errors"
	"sync"
	"time"
)

// UnreachableError means that the cluster as a whole cannot be used just now.
type UnreachableError struct {
	// Cause is text, so that client-go does not retry on finding a network error in it.
	Cause string
}

func (e *UnreachableError) Error() string { return "the cluster is unreachable: " + e.Cause }

// Unreachable returns the UnreachableError in err, or nil.
func Unreachable(err error) *UnreachableError {
	unreachable, _ := errors.AsType[*UnreachableError](err)
	return unreachable
}

// noAnswerError means that one request got no answer, from a cluster that answers others.
type noAnswerError struct{ cause string }

func (e *noAnswerError) Error() string {
	return e.cause + ", though the cluster answers other requests"
}

// Unanswered reports whether a request ended without the cluster's reply, so that a write may yet be carried out.
func Unanswered(err error) bool {
	return Unreachable(err) != nil || errors.As(err, new(*noAnswerError))
}

const (
	// probeEvery is the least time between requests to a cluster that is down.
	probeEvery = 800 * time.Millisecond
	// patience is how long requests wait out 429s before they fail.
	patience = 5 * time.Second
	// maxPause bounds the Retry-After that is obeyed.
	maxPause = 5 * time.Minute
)

// breaker fails requests at once while a cluster is down. Only a probe opens
// or closes it, because any other request may fail for a reason of its own.
type breaker struct {
	// ask sends the probe's request. It returns nil if the cluster answers.
	ask func() *fault

	mu             sync.Mutex
	contact        time.Time
	down           *UnreachableError
	probing        *probe
	notBefore      time.Time
	throttledSince time.Time
	// awaitsAgent means that the cluster is down for want of a tunnel. A probe then only asks Redis, and is
	// answered at once. So every request waits for one, and none fails after the agent has come back.
	awaitsAgent bool
	// silent means that the cluster is down because the last probe timed out.
	silent bool
}

// probe is one request of the breaker's own, which all who wait for it share.
type probe struct {
	done chan struct{}
	diagnosis
}

// diagnosis is what a probe found. The zero value means that the cluster answers.
type diagnosis struct {
	down *UnreachableError
	// silent means that it is down because the probe timed out.
	silent bool
	// busy means that it has begun to throttle all requests, and they are to wait.
	busy bool
}

func (b *breaker) lastContact() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.contact
}

// admit returns nil when a request may be sent.
func (b *breaker) admit(ctx context.Context) error {
	b.mu.Lock()
	pause := time.Until(b.notBefore)
	down := b.down
	failsAtOnce := (b.probing != nil || pause > 0) && !b.awaitsAgent
	b.mu.Unlock()
	switch {
	case down != nil && failsAtOnce:
		return down
	case down != nil:
		_, err := b.diagnose(ctx)
		return err
	case pause > 0:
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// silence returns the last probe's error if that probe timed out, and otherwise nil.
func (b *breaker) silence() *UnreachableError {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.silent {
		return nil
	}
	return b.down
}

// ProbeIfSilent returns nil unless the cluster's last probe timed out. Otherwise it returns that probe's
// error, and sends another without waiting for it. If that one does not time out, it calls changed.
func (c *Client) ProbeIfSilent(changed func()) error {
	down := c.breaker.silence()
	if down == nil {
		return nil
	}
	p := c.breaker.startProbe()
	go func() {
		<-p.done
		if c.breaker.silence() == nil {
			changed()
		}
	}()
	return down
}

// Probe returns an UnreachableError if the cluster is down.
func (c *Client) Probe(ctx context.Context) error {
	_, err := c.breaker.diagnose(ctx)
	return err
}

// diagnose waits for a probe. The error is the context's, or an UnreachableError.
func (b *breaker) diagnose(ctx context.Context) (diagnosis, error) {
	p := b.startProbe()
	select {
	case <-p.done:
	case <-ctx.Done():
		return diagnosis{}, context.Cause(ctx)
	}
	if p.down != nil {
		return p.diagnosis, p.down
	}
	return p.diagnosis, nil
}

// startProbe returns the probe that is under way, or the finding of one that has just failed, or else a new one.
func (b *breaker) startProbe() *probe {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.probing != nil {
		return b.probing
	}
	p := &probe{done: make(chan struct{})}
	if time.Now().Before(b.notBefore) {
		p.diagnosis = diagnosis{down: b.down, busy: b.down == nil}
		close(p.done)
		return p
	}
	b.probing = p
	go func() {
		defer close(p.done)
		started := time.Now()
		p.diagnosis = b.conclude(b.ask(), started)
	}()
	return p
}

// conclude opens or closes the breaker, by the outcome of a probe.
func (b *breaker) conclude(f *fault, started time.Time) diagnosis {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.probing, b.silent = nil, false
	if f == nil {
		b.contact = now
	}
	// Another request that was answered meanwhile is as good as the probe.
	if !b.contact.Before(started) {
		b.down = nil
		b.throttledSince = time.Time{}
		return diagnosis{}
	}
	if f.retryAfter > 0 && b.down == nil {
		if b.throttledSince.IsZero() {
			b.throttledSince = now
		}
		if isBrief(b.throttledSince, f.retryAfter) {
			b.notBefore = now.Add(f.retryAfter)
			return diagnosis{busy: true}
		}
	}
	b.down = &UnreachableError{Cause: f.cause}
	b.awaitsAgent, b.silent = f.noTunnel, f.timedOut
	if !b.awaitsAgent {
		b.notBefore = now.Add(max(f.retryAfter, probeEvery))
	}
	return diagnosis{down: b.down, silent: f.timedOut}
}

// answered notes a reply that shows the cluster to be up.
func (b *breaker) answered() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.contact = time.Now()
	b.throttledSince = time.Time{}
}
