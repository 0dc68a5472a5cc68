package queue

import (
	"context"
	"sync"
	"time"
)

// slowAfter is how long a job waits for something outside the worker, in all, before it is slow.
const slowAfter = 2 * time.Second

// slots limits concurrent jobs. A slow job does not count against the limit
// while it waits, so those that hang or wait for a hook do not hold up the rest.
// The ceiling bounds all of them together.
type slots struct {
	limit, ceiling int

	mu            sync.Mutex
	active, total int
	taken         time.Time     // when a slot was last taken
	freed         chan struct{} // closed and replaced when room appears
}

func newSlots(limit, ceiling int) *slots {
	return &slots{limit: limit, ceiling: ceiling, freed: make(chan struct{})}
}

// wait blocks until there is room, and returns how much; zero if ctx ends first.
func (s *slots) wait(ctx context.Context) int {
	for {
		s.mu.Lock()
		room, freed := s.room(), s.freed
		s.mu.Unlock()
		if room > 0 {
			return room
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return 0
		}
	}
}

func (s *slots) room() int { return min(s.limit-s.active, s.ceiling-s.total) }

// full reports whether only the end of a slow job can make room.
func (s *slots) full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total >= s.ceiling
}

// still is how long it has been since a slot was taken.
func (s *slots) still() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.taken)
}

// take returns nil if there is no room.
func (s *slots) take() *slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room() <= 0 {
		return nil
	}
	return s.occupy()
}

// takeClaimed is for a job that was claimed while there was room. A slow job may have gone back to work since.
func (s *slots) takeClaimed() *slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.occupy()
}

func (s *slots) occupy() *slot {
	s.active++
	s.total++
	s.taken = time.Now()
	return &slot{of: s, active: true}
}

// slot is one job's place. The lock of its slots guards it.
type slot struct {
	of               *slots
	active, released bool
}

// setSlow takes the job out of the limit, or puts it back, even if that passes the limit.
func (s *slot) setSlow(slow bool) {
	s.of.mu.Lock()
	defer s.of.mu.Unlock()
	s.setActive(!slow && !s.released)
}

func (s *slot) release() {
	s.of.mu.Lock()
	defer s.of.mu.Unlock()
	s.released = true
	s.of.total--
	s.setActive(false)
}

func (s *slot) setActive(active bool) {
	switch {
	case active && !s.active:
		s.of.active++
	case !active && s.active:
		s.of.active--
	}
	s.active = active
	close(s.of.freed)
	s.of.freed = make(chan struct{})
}

// gates holds the slots of each resource that is in use.
type gates struct {
	limit int

	mu   sync.Mutex
	open map[string]*gate
}

type gate struct {
	*slots
	users int
}

// gateWait is how long a resource may stand still before the jobs that wait for it step aside.
const gateWait = 400 * time.Millisecond

// enter takes a slot of the named resource, or returns nil if none frees up soon.
func (g *gates) enter(ctx context.Context, name string) (taken *slot, release func()) {
	g.mu.Lock()
	entry := g.open[name]
	if entry == nil {
		entry = &gate{slots: newSlots(g.limit, 4*g.limit)}
		g.open[name] = entry
	}
	entry.users++
	g.mu.Unlock()
	leave := func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		entry.users--
		if entry.users == 0 {
			delete(g.open, name)
		}
	}

	// A waiting job holds a slot of its lane, so none waits for a resource that has stopped moving.
	for start := time.Now(); !entry.full() && ctx.Err() == nil && time.Since(start) < slowAfter; {
		if taken := entry.take(); taken != nil {
			return taken, func() { taken.release(); leave() }
		}
		patience := gateWait - entry.still()
		if patience <= 0 {
			break
		}
		waiting, cancel := context.WithTimeout(ctx, patience)
		entry.wait(waiting)
		cancel()
	}
	leave()
	return nil, nil
}
