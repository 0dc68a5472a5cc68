package resync

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/state"
)

// staleFor is how long a worker remembers that others held a newer
// configuration, once Redis no longer says so. It gives them time to say it again.
const staleFor = 10 * time.Second

// ErrStale is why a worker with an outdated configuration takes no jobs.
var ErrStale = errors.New("another worker holds a newer configuration, so this one takes no jobs until it has the same")

// errExpired refuses one snapshot, and not the worker, whose next is ready at once.
var errExpired = fmt.Errorf("a pause or an override has just expired: %w", ErrStale)

// Stale reports whether this worker's configuration is known to be outdated.
func (s *Sweeper) Stale() bool { return s.stale.holds(s.Config.Current().Hash, time.Now()) }

// Agree returns ErrStale if working from snapshot could undo another worker's work.
func (s *Sweeper) Agree(ctx context.Context, snapshot *config.Snapshot) error {
	agreement, laterExpiry, err := s.Store.Agree(ctx, offerOf(snapshot))
	if err != nil {
		return err
	}
	if agreement == state.First {
		s.lost.Store(true)
	}
	if snapshot == s.Config.Current() {
		news := s.stale.note(snapshot.Hash, agreement, time.Now())
		if news {
			s.Log.Warn(ErrStale.Error())
		}
	}
	if agreement == state.Stale || s.stale.holds(snapshot.Hash, time.Now()) {
		return ErrStale
	}
	if !laterExpiry.IsZero() {
		// Another worker's clock is ahead. This one follows it, so that a pause which has ended cannot come back.
		if s.Config.Current().Hash == snapshot.Hash {
			s.Config.Advance(laterExpiry)
		}
		return errExpired
	}
	return nil
}

// Ready says why this worker cannot take jobs, or returns nil.
func (s *Sweeper) Ready(ctx context.Context) error {
	err := s.Agree(ctx, s.Config.Current())
	if errors.Is(err, errExpired) {
		return nil
	}
	return err
}

func offerOf(snapshot *config.Snapshot) state.Offer {
	return state.Offer{Hash: snapshot.Hash, Modified: snapshot.Modified, LastExpiry: snapshot.LastExpiry()}
}

// agreedFor is how long AgreedLately trusts an agreement.
const agreedFor = 250 * time.Millisecond

// AgreedLately is Agree for jobs that plan nothing, and come by the thousand: it seldom asks Redis.
func (s *Sweeper) AgreedLately(ctx context.Context, snapshot *config.Snapshot) error {
	last := s.agreed.Load()
	recent := last != nil && last.snapshot == snapshot && time.Since(last.at) < agreedFor
	if recent && !s.Stale() {
		return nil
	}
	asked := time.Now()
	err := s.Agree(ctx, snapshot)
	if err == nil {
		s.agreed.Store(&agreement{snapshot, asked})
	}
	return err
}

type agreement struct {
	snapshot *config.Snapshot
	at       time.Time
}

// staleness remembers the configuration that Redis last called outdated. Only an
// answer of Redis starts to clear that: after an outage that cost Redis its
// data, the worker that is behind may well be the first to ask.
type staleness struct {
	mu      sync.Mutex
	hash    string
	cleared time.Time // when Redis first stopped saying so
}

// note takes in an answer of Redis, and reports whether it is news that hash is outdated.
func (s *staleness) note(hash string, agreement state.Agreement, now time.Time) bool {
	known := s.holds(hash, now)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case agreement == state.Stale:
		s.hash, s.cleared = hash, time.Time{}
		return !known
	case s.cleared.IsZero():
		s.cleared = now
	}
	return false
}

func (s *staleness) holds(hash string, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hash != "" && s.hash == hash && (s.cleared.IsZero() || now.Sub(s.cleared) < staleFor)
}
