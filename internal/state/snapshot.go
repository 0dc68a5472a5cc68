package state

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
)

// Deployments are the plans and observations of one GitRepo, which readers share.
type Deployments struct {
	Desired  model.Table[model.Desired]
	Observed model.Table[model.Observed]
	// unreadable holds the fields of the stored plans that do not decode.
	unreadable map[string]bool
	derived    *derived
}

// With returns the deployments as they will be once some plans have been stored, or deleted if they are nil.
func (d Deployments) With(plans map[model.Slot]*model.Desired) Deployments {
	if len(plans) == 0 {
		return d
	}
	return Deployments{Desired: d.Desired.With(plans), Observed: d.Observed, derived: &derived{}}
}

// mirrored is a GitRepo's deployments as this process last read them.
type mirrored struct {
	// turn is held by whoever is bringing them up to date, so that a large GitRepo is read once.
	turn     chan struct{}
	desired  mirror[model.Table[model.Desired]]
	observed mirror[model.Table[model.Observed]]
	derived  *derived
	// lagsUntil is when a Store that allows lag next asks for the observations that have changed.
	lagsUntil time.Time
}

func (m *mirrored) size() int { return max(m.desired.values.Len(), m.observed.values.Len()) }

func (m *mirrored) deployments() Deployments {
	return Deployments{Desired: m.desired.values, Observed: m.observed.values, unreadable: m.desired.unreadable, derived: m.derived}
}

// A Freshness is how far a reader trusts this process's copy of a GitRepo's deployments.
//
// Every change is noticed at once. Damage is not, so the whole is read again from time to time: the less often, the larger it is.
type Freshness struct {
	maxAge, perField time.Duration
}

func (f Freshness) ageFor(fields int) time.Duration {
	return f.maxAge + time.Duration(fields)*f.perField
}

// The kinds of reader.
var (
	// Thorough is for work that nobody waits for, and Prompt for the rest.
	Thorough   = Freshness{maxAge: 10 * time.Second, perField: 10 * time.Millisecond}
	Prompt     = Freshness{maxAge: 10 * time.Second, perField: time.Second}
	forShowing = Freshness{maxAge: 5 * time.Minute, perField: 100 * time.Millisecond}
)

// deployments reads a GitRepo's deployments, and whatever else rest queues, at one moment. rest may be called several times.
func (s *Store) deployments(ctx context.Context, repo model.Name, f Freshness, rest func(redis.Pipeliner)) (Deployments, error) {
	m := s.mirrorOf(repo)
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return Deployments{}, failure(context.Cause(ctx))
	}

	lags := time.Now().Before(m.lagsUntil)
	changed, err := s.catchUp(ctx, repo, m, f, rest, lags)
	// The plan may have dropped the last deployment that kept the GitRepo from being Ready.
	if err == nil && lags && changed.desired > 0 && !m.deployments().someUnavailable() {
		m.lagsUntil = time.Time{}
		changed, err = s.catchUp(ctx, repo, m, f, rest, false)
	}
	if err != nil {
		return Deployments{}, err
	}
	if s.allowsLag && changed.observed > 0 && m.size() >= manyDeployments && m.deployments().someUnavailable() {
		m.lagsUntil = time.Now().Add(lagAfter(changed.observed, m.size()))
	}
	return m.deployments(), nil
}

// changeCounts say how many plans and observations a read has found changed.
type changeCounts struct{ desired, observed int }

// catchUp brings m up to date, apart from its observations if those may lag. The caller holds m's turn.
func (s *Store) catchUp(ctx context.Context, repo model.Name, m *mirrored, f Freshness, rest func(redis.Pipeliner), lags bool) (changeCounts, error) {
	maxAge := f.ageFor(m.desired.values.Len())
	desired := follow(key(desiredKind, repo), parseSharedSlot, decodeSharedDesired, m.desired, maxAge)
	observed := follow(key(observedKind, repo), parseSharedSlot, decodeSharedObserved, m.observed, maxAge)
	readers := []reader{desired, observed}
	if lags {
		observed.mirror = m.observed
		readers = readers[:1]
	}
	if err := s.read(ctx, rest, readers...); err != nil {
		return changeCounts{}, err
	}

	m.desired, m.observed = desired.mirror, observed.mirror
	if desired.changed+observed.changed > 0 {
		m.derived = &derived{}
		s.mirrors.Put(repo, m, 1000+m.size()*model.DeploymentBytes)
	}
	return changeCounts{desired.changed, observed.changed}, nil
}

func (s *Store) mirrorOf(repo model.Name) *mirrored {
	s.creating.Lock()
	defer s.creating.Unlock()
	m, known := s.mirrors.Get(repo)
	if !known {
		m = &mirrored{turn: make(chan struct{}, 1)}
		s.mirrors.Put(repo, m, 1000)
	}
	return m
}

// manyDeployments is the number from which a GitRepo counts as large.
const manyDeployments = 2000

// someUnavailable reports whether the GitRepo is sure not to be Ready. Only then may its observations lag.
func (d Deployments) someUnavailable() bool {
	for slot, desired := range d.Desired.All() {
		if desired.Action == model.Deploy && !d.Observed.At(slot).Available(desired) {
			return true
		}
	}
	return false
}

// lagAfter keeps the summing up of a large GitRepo's status to a small share of the time while results pour in.
func lagAfter(changed, size int) time.Duration {
	return min(time.Duration(changed)*5*time.Millisecond, time.Duration(size)*75*time.Microsecond)
}

// WorthFollowing returns the large ones among the GitRepos, as far as the Store has room for their deployments beside the others'.
func (s *Store) WorthFollowing(repos []model.Name, heads []Head) (large []model.Name) {
	room := s.mirrorMemory / 4 * 3
	for i, repo := range repos {
		if size := heads[i].Entries * model.DeploymentBytes; heads[i].Entries >= manyDeployments && size <= room {
			room -= size
			large = append(large, repo)
		}
	}
	return large
}

// OnCluster reads, for each GitRepo, its Head and only its deployments on one of their namespace's Clusters.
func (s *Store) OnCluster(ctx context.Context, cluster string, repos []model.Name) ([]Repo, error) {
	all := make([]Repo, len(repos))
	for i, repo := range repos {
		var head func() Head
		whole, err := s.deployments(ctx, repo, forShowing, func(p redis.Pipeliner) { head = readHead(ctx, p, repo) })
		if err != nil {
			return nil, err
		}
		all[i] = Repo{Head: head(), Deployments: Deployments{Desired: whole.Desired.On(cluster), Observed: whole.Observed.On(cluster)}}
	}
	return all, nil
}

// derived holds what has been worked out from one state of a GitRepo's deployments.
type derived struct {
	mu    sync.Mutex
	basis string
	value any
}

// Derive caches the result of compute for as long as the deployments do not change.
// basis must change whenever anything else that compute reads does.
func Derive[T any](d Deployments, basis string, compute func() T) T {
	if d.derived == nil {
		return compute()
	}
	d.derived.mu.Lock()
	defer d.derived.mu.Unlock()
	value, ok := d.derived.value.(T)
	if !ok || d.derived.basis != basis {
		value = compute()
		d.derived.basis, d.derived.value = basis, value
	}
	return value
}
