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
	// What was stale at one look is read in the next, along with a probe of the other.
	for staleDesired, staleObserved := !known, !known; ; {
		desired, observed := func() *mirror[model.Slot, model.Desired] { return m.desired }, func() *mirror[model.Slot, model.Observed] { return m.observed }
		desiredCurrent, observedCurrent := func() bool { return true }, func() bool { return true }
		start := time.Now()
		err := s.together(ctx, func(p redis.Pipeliner) {
			if rest(p); staleDesired {
				desired = m.desired.reread(ctx, p, desiredKey, model.ParseSlot)
			} else {
				desiredCurrent = m.desired.probe(ctx, p, desiredKey, f.maxAge)
			}
			if staleObserved {
				observed = m.observed.reread(ctx, p, observedKey, model.ParseSlot)
			} else {
				observedCurrent = m.observed.probe(ctx, p, observedKey, f.maxAge)
			}
		})
		if err != nil {
			return Deployments{}, err
		}
		recent := f.lenient && known && !staleDesired && len(m.observed.texts) >= manyDeployments && time.Since(m.observed.readAt) < min(10*m.took, 2*time.Second)
		if !desiredCurrent() || (!observedCurrent() && !recent) {
			staleDesired, staleObserved = staleDesired || !desiredCurrent(), staleObserved || !observedCurrent()
			continue
		}
		if staleDesired || staleObserved {
			m = mirrored{desired: desired(), observed: observed(), derived: &derived{}, took: m.took}
			if staleObserved {
				m.took = time.Since(start)
			}
			s.mirrors.Put(repo, m, 1000+m.desired.size+m.observed.size)
		}
		return Deployments{Desired: m.desired.values, Observed: m.observed.values, derived: m.derived}, nil
	}
}
