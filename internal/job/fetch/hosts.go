package fetch

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/source"
)

// tripAfter is how many GitRepos must fail, with no success between, for their git server to count as down.
const tripAfter = 3

// hosts is a circuit breaker for each git server. While one is down, a single
// GitRepo goes on retrying with the usual backoff, and the others only at the
// cap; its success wakes them all. No GitRepo is ever kept from its own poll,
// since a few broken repositories must not silence the rest of their server.
// Only a Retry-After stops every request.
type hosts struct {
	mu   sync.Mutex
	down map[string]*outage
}

type outage struct {
	failed    map[model.Name]bool
	retrier   model.Name // the first to fail, which retries for all
	notBefore time.Time
	cause     error
}

// admit returns an error while the server has asked to be left alone.
func (h *hosts) admit(host string, now time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if o := h.down[host]; o != nil && now.Before(o.notBefore) {
		return &source.UnavailableError{Host: host, RetryAfter: o.notBefore.Sub(now), Err: o.cause}
	}
	return nil
}

// failed reports whether the GitRepo should leave the retrying to another.
func (h *hosts) failed(host string, repo model.Name, err *source.UnavailableError, now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	o := h.down[host]
	if o == nil {
		if h.down == nil {
			h.down = map[string]*outage{}
		}
		o = &outage{failed: map[model.Name]bool{}, retrier: repo}
		h.down[host] = o
	}
	o.failed[repo] = true
	if err.RetryAfter > 0 && !now.Before(o.notBefore) {
		o.notBefore = now.Add(err.RetryAfter)
		o.cause = err.Err
	}
	return len(o.failed) >= tripAfter && repo != o.retrier
}

// answered returns the GitRepos to wake, if the answer ends an outage. One from
// a GitRepo that never failed only shows that there was none.
func (h *hosts) answered(host string, repo model.Name, now time.Time) []model.Name {
	h.mu.Lock()
	defer h.mu.Unlock()
	o := h.down[host]
	if o == nil || now.Before(o.notBefore) {
		return nil
	}
	delete(h.down, host)
	if !o.failed[repo] {
		return nil
	}
	delete(o.failed, repo)
	return slices.Collect(maps.Keys(o.failed))
}
