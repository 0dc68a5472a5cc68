package config

import (
	"sync"
	"sync/atomic"
)

// Live is the newest Snapshot. The zero value has none until Set is called.
type Live struct {
	current atomic.Pointer[Snapshot]

	mu        sync.Mutex
	listeners []func(*Snapshot)
}

// Current returns the newest Snapshot.
func (l *Live) Current() *Snapshot { return l.current.Load() }

// OnChange calls f with the current Snapshot, and with each later one just
// after it becomes current. f must not block.
func (l *Live) OnChange(f func(*Snapshot)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listeners = append(l.listeners, f)
	if s := l.Current(); s != nil {
		f(s)
	}
}

// Set replaces the Snapshot.
func (l *Live) Set(s *Snapshot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current.Store(s)
	for _, f := range l.listeners {
		f(s)
	}
}
