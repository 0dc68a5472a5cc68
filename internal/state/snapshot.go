package state

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
)

// Deployments are the plans and observations of one GitRepo. Readers share the maps, and must not change them.
type Deployments struct {
	Desired  map[model.Slot]model.Desired
	Observed map[model.Slot]model.Observed

	derived *derived
}

// mirrored is a GitRepo's deployments as this process last read them.
type mirrored struct {
	desired  *mirror[model.Slot, model.Desired]
	observed *mirror[model.Slot, model.Observed]
	derived  *derived
	// took is how long the last read of the observations took.
	took time.Duration
}

// freshness is how far a reader trusts a mirror.
type freshness struct {
	maxAge time.Duration
	// lenient takes observations that are a little old, if there are very many.
	lenient bool
}

var (
	forPlanning = freshness{maxAge: 10 * time.Second}
	forShowing  = freshness{maxAge: 5 * time.Minute, lenient: true}
)

// manyDeployments is the number from which reading them all at every look would slow a rollout.
const manyDeployments = 2000

// deployments reads a GitRepo's deployments, and whatever else rest queues, at one moment. rest may be called twice.
func (s *Store) deployments(ctx context.Context, repo model.Name, f freshness, rest func(redis.Pipeliner)) (Deployments, error) {
	desiredKey, observedKey := key(desiredKind, repo), key(observedKind, repo)
	m, known := s.mirrors.Get(repo)
	// Each round rereads the hashes that are known to be stale, and probes the others.
	staleDesired, staleObserved := !known, !known
	for {
		var desired slotRead[model.Desired]
		var observed slotRead[model.Observed]
		start := time.Now()
		err := s.together(ctx, func(p redis.Pipeliner) {
			rest(p)
			desired = readOrProbe(ctx, p, m.desired, desiredKey, staleDesired, f.maxAge)
			observed = readOrProbe(ctx, p, m.observed, observedKey, staleObserved, f.maxAge)
		})
		if err != nil {
			return Deployments{}, err
		}
		mayLag := f.lenient && !staleDesired && m.tooSoonToReread()
		if !desired.current() || (!observed.current() && !mayLag) {
			staleDesired = staleDesired || !desired.current()
			staleObserved = staleObserved || !observed.current()
			continue
		}
		if staleDesired || staleObserved {
			m = mirrored{desired: desired.mirror(), observed: observed.mirror(), derived: &derived{}, took: m.took}
			if staleObserved {
				m.took = time.Since(start)
			}
			s.mirrors.Put(repo, m, 1000+m.desired.size+m.observed.size)
		}
		return Deployments{Desired: m.desired.values, Observed: m.observed.values, derived: m.derived}, nil
	}
}

// tooSoonToReread keeps the reading of very many observations to about a tenth of the time.
func (m mirrored) tooSoonToReread() bool {
	return len(m.observed.texts) >= manyDeployments && time.Since(m.observed.readAt) < min(10*m.took, 2*time.Second)
}

// slotRead decodes the replies for one hash, once its transaction has run.
type slotRead[V any] struct {
	current func() bool
	mirror  func() *mirror[model.Slot, V]
}

// readOrProbe queues the reads of a stale mirror's successor, or else those that tell whether it is current.
func readOrProbe[V any](ctx context.Context, p redis.Pipeliner, m *mirror[model.Slot, V], key string, stale bool, maxAge time.Duration) slotRead[V] {
	if stale {
		return slotRead[V]{current: func() bool { return true }, mirror: m.reread(ctx, p, key, model.ParseSlot)}
	}
	return slotRead[V]{current: m.probe(ctx, p, key, maxAge), mirror: func() *mirror[model.Slot, V] { return m }}
}
