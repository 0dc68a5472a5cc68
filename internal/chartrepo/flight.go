package chartrepo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// moment is how long a failure stands before the server is asked again.
	moment = time.Second
	// A server that hangs is tried again every probeInterval, and waited for
	// only until that try is probePatience old.
	probeInterval = 3 * time.Second
	probePatience = 500 * time.Millisecond
	// Results stay in memory up to a total of maxWeight. An index adds its
	// number of versions to baseWeight.
	maxWeight  = 1 << 19
	baseWeight = 128
)

// A task is a download that callers can share.
type task struct {
	key      string
	host     string // for messages
	server   string // the host, as seen with one set of credentials
	remember bool   // whether later callers get the result too
}

// A flight is a task under way. No caller owns it, so one caller's
// cancellation cannot fail the others.
type flight struct {
	key    string
	done   chan struct{}
	value  any
	err    error
	landed time.Time
	weight int
}

// hang records that a server timed out.
type hang struct {
	err     error
	expires time.Time
	probed  time.Time
	over    chan struct{}
}

// flights shares downloads, and keeps callers from queueing up behind a server
// that hangs.
type flights struct {
	timeout  time.Duration
	lifetime context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu     sync.Mutex
	byKey  map[string]*flight
	kept   []*flight // landed, oldest first
	weight int
	hangs  map[string]*hang
}

func newFlights(timeout time.Duration) *flights {
	lifetime, stop := context.WithCancel(context.Background())
	return &flights{timeout: timeout, lifetime: lifetime, stop: stop, byKey: map[string]*flight{}, hangs: map[string]*hang{}}
}

func (s *flights) close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.running.Wait()
}

// share returns the result of work, which runs once for all callers with the
// task's key. They must not change the result.
func share[T any](ctx context.Context, s *flights, t task, work func(context.Context) (T, error)) (T, error) {
	var zero T
	for {
		f, hung, patience, err := s.join(t, func(ctx context.Context) (any, error) { return work(ctx) })
		if err != nil {
			return zero, err
		}
		var done, over <-chan struct{}
		var giveUp <-chan time.Time
		if f != nil {
			done = f.done
		}
		if hung != nil {
			over, giveUp = hung.over, time.After(patience)
		}
		for waiting := true; waiting; {
			select {
			case <-done:
				if f.err != nil {
					return zero, f.err
				}
				return f.value.(T), nil
			case <-over:
				over, giveUp, waiting = nil, nil, f != nil
			case <-giveUp:
				return zero, hung.err
			case <-ctx.Done():
				return zero, ctx.Err()
			}
		}
	}
}

// consult is share for a listing, with use to read it. If use fails on a
// listing that is more than a moment old, it gets a new one: the version that
// was missing may have been published since.
func consult[T, R any](ctx context.Context, s *flights, t task, list func(context.Context) (T, error), use func(T) (R, error)) (R, error) {
	for retried := false; ; retried = true {
		var result R
		listing, err := share(ctx, s, t, list)
		if err != nil {
			return result, err
		}
		result, err = use(listing)
		if err == nil || retried || ctx.Err() != nil || unavailable(err) || !s.expire(t.key) {
			return result, err
		}
	}
}

// join finds or starts the task's flight. If the server hangs it returns that
// too, with how long to wait, and perhaps no flight.
func (s *flights) join(t task, work func(context.Context) (any, error)) (*flight, *hang, time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifetime.Err() != nil {
		return nil, nil, 0, errors.New("the chart downloader is closed")
	}
	now := time.Now()
	f := s.byKey[t.key]
	if f != nil && !f.landed.IsZero() {
		if f.err == nil || now.Sub(f.landed) < moment {
			return f, nil, 0, nil
		}
		s.forget(f)
		f = nil
	}
	hung := s.hangs[t.server]
	if hung == nil || now.After(hung.expires) {
		if f == nil {
			f = s.launch(t, work)
		}
		return f, nil, 0, nil
	}
	if f == nil && now.Sub(hung.probed) >= probeInterval {
		hung.probed = now
		f = s.launch(t, work)
	}
	return f, hung, probePatience - now.Sub(hung.probed), nil
}

func (s *flights) launch(t task, work func(context.Context) (any, error)) *flight {
	f := &flight{key: t.key, done: make(chan struct{})}
	s.byKey[t.key] = f
	s.running.Go(func() {
		ctx, cancel := context.WithTimeout(s.lifetime, s.timeout)
		defer cancel()
		defer func() {
			// No caller could recover a panic raised on this goroutine.
			if p := recover(); p != nil {
				f.err = fmt.Errorf("read the answer from %s: panic: %v", t.host, p)
			}
			s.land(t, f)
		}()
		f.value, f.err = work(ctx)
		if f.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			f.err = &UnavailableError{Host: t.host, Err: fmt.Errorf("%w after %s", errTimeout, s.timeout)}
		}
	})
	return f
}

func (s *flights) land(t task, f *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer close(f.done)
	f.landed = time.Now()
	s.noteHang(t.server, f)
	if f.err != nil {
		f.value = nil
	} else if !t.remember {
		delete(s.byKey, f.key)
		return
	}
	f.weight = baseWeight
	if big, ok := f.value.(interface{ weight() int }); ok {
		f.weight += big.weight()
	}
	s.kept, s.weight = append(s.kept, f), s.weight+f.weight
	for s.weight > maxWeight && len(s.kept) > 1 {
		s.forget(s.kept[0])
	}
}

func (s *flights) noteHang(server string, f *flight) {
	hung := s.hangs[server]
	var network net.Error
	timedOut := errors.Is(f.err, errTimeout) || errors.As(f.err, &network) && network.Timeout()
	expires := f.landed.Add(max(s.timeout, 2*probeInterval))
	switch {
	case timedOut && hung != nil:
		hung.expires = expires
	case timedOut:
		maps.DeleteFunc(s.hangs, func(_ string, old *hang) bool { return f.landed.After(old.expires) })
		firstProbe := f.landed.Add(moment)
		s.hangs[server] = &hang{err: f.err, expires: expires, probed: firstProbe.Add(-probeInterval), over: make(chan struct{})}
	case hung != nil:
		close(hung.over)
		delete(s.hangs, server)
	}
}

// expire drops a result unless it is new, and reports whether asking again
// may give another.
func (s *flights) expire(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.byKey[key]
	if f == nil || f.landed.IsZero() {
		return true
	}
	if time.Since(f.landed) < moment {
		return false
	}
	s.forget(f)
	return true
}

func (s *flights) forget(f *flight) {
	delete(s.byKey, f.key)
	s.kept = slices.DeleteFunc(s.kept, func(other *flight) bool { return other == f })
	s.weight -= f.weight
}
