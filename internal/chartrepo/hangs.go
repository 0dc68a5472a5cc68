package chartrepo

import (
	"context"
	"errors"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/shared"
)

// A server that has timed out gets one request, a probe, every probeInterval.
// Callers wait for it only until that probe is probePatience old.
const (
	probeInterval = 3 * time.Second
	probePatience = 500 * time.Millisecond
)

// hangs keeps callers from each waiting out the timeout of a server that hangs.
type hangs struct {
	mu       sync.Mutex
	byServer map[string]*hang // by host and credentials
}

// hang records that a server timed out.
type hang struct {
	err     error
	over    chan struct{} // closed when the server answers again
	expires time.Time     // guarded by hangs.mu

	mu       sync.Mutex
	probedAt time.Time
}

// of returns nil unless the server has timed out lately.
func (h *hangs) of(server string) *hang {
	h.mu.Lock()
	defer h.mu.Unlock()
	if hung := h.byServer[server]; hung != nil && time.Now().Before(hung.expires) {
		return hung
	}
	return nil
}

// note records how a request to the server ended.
func (h *hangs) note(server string, err error, timeout time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	hung := h.byServer[server]
	expires := now.Add(max(timeout, 2*probeInterval))
	switch {
	case timedOut(err) && hung != nil:
		hung.expires = expires
	case timedOut(err):
		maps.DeleteFunc(h.byServer, func(_ string, old *hang) bool { return now.After(old.expires) })
		firstProbe := now.Add(askAgainAfter)
		h.byServer[server] = &hang{err: err, over: make(chan struct{}), expires: expires, probedAt: firstProbe.Add(-probeInterval)}
	case hung != nil:
		close(hung.over)
		delete(h.byServer, server)
	}
}

func timedOut(err error) bool {
	var network net.Error
	return errors.Is(err, errTimeout) || errors.As(err, &network) && network.Timeout()
}

// awaitDespiteHang starts the task only if a probe is due, or the server turns
// out to answer. Otherwise it soon returns the earlier timeout.
func awaitDespiteHang[T any](ctx context.Context, hung *hang, group *shared.Group[T], task shared.Task[T]) (T, error) {
	call := group.Find(task)
	hung.mu.Lock()
	if call == nil && time.Since(hung.probedAt) >= probeInterval {
		hung.probedAt = time.Now()
		call = group.Start(task)
	}
	patience := time.Until(hung.probedAt.Add(probePatience))
	hung.mu.Unlock()

	var done <-chan struct{}
	if call != nil {
		done = call.Done()
	}
	select {
	case <-done:
	case <-hung.over:
		if call == nil {
			call = group.Start(task)
		}
	case <-time.After(patience):
		if call == nil || !call.Ended() {
			return *new(T), hung.err
		}
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
	return call.Wait(ctx)
}
