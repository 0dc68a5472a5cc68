package resync

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

const (
	// Each tick notices whether Redis has lost everything; each sweep, whether it has lost anything.
	tickEvery  = time.Second
	sweepEvery = 10 * time.Second
	// spacing is the mean gap between jobs that are revived together.
	spacing = 10 * time.Millisecond
)

// Sweeper queues whatever the configuration asks for and the stored state does
// not reflect, and whatever has no job and no due time. Every worker runs one.
type Sweeper struct {
	Config   *config.Live
	Queue    *queue.Queue
	Store    *state.Store
	Clusters *kube.Pool
	Log      *slog.Logger

	stale  staleness
	agreed atomic.Pointer[agreement]
	large  atomic.Pointer[[]model.Name] // the GitRepos that keepUp follows
	lost   atomic.Bool                  // Redis may have lost work, so the next tick sweeps
	swept  *config.Snapshot             // the configuration of the last sweep that succeeded
	probed atomic.Int64                 // see Probed
	// rewound is set from when Redis is found to have gone back until everything has been queued.
	rewound bool
}

// Run sweeps at once, on every change of the configuration, and periodically, until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	s.large.Store(new([]model.Name))
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { s.keepUp(ctx) })

	changed := make(chan struct{}, 1)
	s.Config.OnChange(func(*config.Snapshot) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	var last time.Time
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-ticker.C:
		}
		snapshot := s.Config.Current()
		// The runner reports Redis' failures.
		if err := s.Agree(ctx, snapshot); err != nil {
			continue
		}
		if err := s.noticeRewind(ctx, snapshot); err != nil {
			continue
		}
		lost := s.lost.Swap(false)
		if !lost && snapshot == s.swept && time.Since(last) < sweepPause(snapshot) {
			continue
		}
		err := s.sweep(ctx, snapshot)
		if err == nil {
			s.swept = snapshot
			last = time.Now()
		} else {
			s.lost.Store(true)
			if !failing && ctx.Err() == nil {
				s.Log.Warn("cannot sweep for forgotten work; retrying", "error", err)
			}
		}
		failing = err != nil
	}
}

// sweepPause grows with what a sweep reads, so that a large installation is quiet when idle.
func sweepPause(snapshot *config.Snapshot) time.Duration {
	return min(max(time.Duration(snapshot.Size())*sweepEvery/300, sweepEvery), 3*sweepEvery)
}

func (s *Sweeper) sweep(ctx context.Context, snapshot *config.Snapshot) error {
	s.Clusters.Trim(snapshot)
	return errors.Join(s.sweepClusters(ctx, snapshot), s.sweepRepos(ctx, snapshot), s.sweepControls(ctx, snapshot), s.sweepKeys(ctx, snapshot))
}

func (s *Sweeper) sweepClusters(ctx context.Context, snapshot *config.Snapshot) error {
	checks, err := s.Store.Checks(ctx)
	if err != nil {
		return err
	}
	changedAgents, err := s.changedAgents(ctx, checks)
	if err != nil {
		return err
	}
	var now, due []string
	var probed int64
	changed := snapshot.ChangedData(s.swept) // a bundle may copy any of it
	for _, name := range snapshot.ClusterNames() {
		check, checked := checks[name]
		unchecked := !checked || check.Endpoint != s.Clusters.Endpoint(snapshot, name)
		mayHaveOldCopies := changed[name.Namespace] && !check.Unanswered
		switch {
		case unchecked, s.mayBeMended(snapshot, name, check), mayHaveOldCopies, changedAgents[name]:
			now = append(now, state.CheckKey(name))
		case check.Failure.Unreachable() && time.Now().Before(check.Failure.Retry): // if its due time is lost, a later sweep finds it overdue
		default:
			due = append(due, state.CheckKey(name))
		}
		if check.Failure.Unreachable() && !check.AwaitsAgent() {
			probed++
		}
	}
	s.probed.Store(probed)
	for name := range checks {
		if snapshot.Cluster(name) == nil {
			now = append(now, state.CheckKey(name))
		}
	}
	if err := s.Queue.Add(ctx, queue.Background, now...); err != nil {
		return err
	}
	_, err = s.Queue.Revive(ctx, queue.Background, due, func() time.Duration { return 0 })
	return err
}

// Probed counts the Clusters that were down at the last sweep, and whose return only a probe can tell.
func (s *Sweeper) Probed() int { return int(s.probed.Load()) }

// mayBeMended reports whether a change of the configuration may have ended a check's failure.
func (s *Sweeper) mayBeMended(snapshot *config.Snapshot, name model.Name, check model.Check) bool {
	if check.Failure == nil || !s.configChanged(snapshot) {
		return false
	}
	return !check.Unanswered || s.Clusters.RouteChanged(s.swept, snapshot, name)
}

// changedAgents finds the Clusters whose tunnel has gone or come since their last check. A gateway that is killed cannot say so itself.
func (s *Sweeper) changedAgents(ctx context.Context, checks map[model.Name]model.Check) (map[model.Name]bool, error) {
	connected := map[model.Name]bool{}
	for name, check := range checks {
		if check.Agent != nil {
			connected[name] = check.Agent.Connected
		}
	}
	if len(connected) == 0 {
		return nil, nil
	}
	tunnelled, err := s.Store.Tunnelled(ctx)
	changed := map[model.Name]bool{}
	for name, was := range connected {
		changed[name] = tunnelled[name] != was
	}
	return changed, err
}

// configChanged reports whether anything in the configuration has changed since the last sweep. That may mend a failure.
func (s *Sweeper) configChanged(snapshot *config.Snapshot) bool {
	return s.swept != nil && s.swept != snapshot
}

func (s *Sweeper) sweepRepos(ctx context.Context, snapshot *config.Snapshot) error {
	names, err := s.Store.Known(ctx)
	if err != nil {
		return err
	}
	names = append(names, snapshot.RepoNames()...)
	slices.SortFunc(names, model.Name.Compare)
	names = slices.Compact(names)
	heads, err := s.Store.Heads(ctx, names)
	if err != nil {
		return err
	}

	s.large.Store(new(s.Store.WorthFollowing(names, heads)))
	var tx queue.Tx
	var polls, plans, ancestries []string
	endpoints := map[string]string{} // by namespace
	for i, name := range names {
		repo, h := snapshot.Repo(name), heads[i]
		if _, ok := endpoints[name.Namespace]; !ok {
			endpoints[name.Namespace] = model.Hash(s.Clusters.Endpoints(snapshot, name.Namespace))
		}
		switch {
		case s.mustFetch(snapshot, name, h):
			tx.Add(queue.Changes, state.FetchKey(name))
		case repo != nil && h.Source.SourceHash == "":
			// Its next poll may have outlived its state, and be hours away.
			tx.AddWithin(queue.Background, state.FetchKey(name), stagger(len(names)))
		case repo != nil && (!repo.Spec.DisablePolling || h.Source.Failure != nil):
			polls = append(polls, state.FetchKey(name))
		}
		// A GitRepo that is gone has no hash to show that a Schedule has stopped holding its removal.
		if mustPlan(repo, h, endpoints[name.Namespace]) || (repo == nil && s.configChanged(snapshot)) {
			tx.Add(queue.Changes, state.PlanKey(name))
		} else if repo == nil || h.HasScan {
			plans = append(plans, state.PlanKey(name))
		}
		if h.AncestryIsBehind() && !name.IsHelmOp() {
			ancestries = append(ancestries, state.AncestryKey(name))
		}
	}
	if err := s.Queue.Commit(ctx, &tx); err != nil {
		return err
	}
	return errors.Join(s.revive(ctx, polls), s.revive(ctx, plans), s.revive(ctx, ancestries))
}

// mustFetch reports whether a GitRepo must be looked at now, whatever is due.
func (s *Sweeper) mustFetch(snapshot *config.Snapshot, name model.Name, h state.Head) bool {
	repo := snapshot.Repo(name)
	switch {
	case repo == nil:
		return h.Source.SourceHash != ""
	case h.Source.SourceHash == "":
		// Without state it is new, or Redis was lost. Only the first is urgent.
		return s.swept != nil && s.swept.Repo(name) == nil
	case h.Source.SourceHash != repo.SourceHash, h.Source.ScheduleHash != repo.ScheduleHash, h.Source.SignersHash != repo.SignersHash:
		return true
	case h.Source.Failure != nil:
		return s.configChanged(snapshot)
	default:
		return !h.HasScan
	}
}

// mustPlan reports whether a GitRepo's stored plan is out of date or damaged. repo is nil if it has vanished.
func mustPlan(repo *config.Repo, h state.Head, endpoints string) bool {
	if repo == nil {
		return h.Plan.Config != "" || h.Plan.Endpoints != endpoints
	}
	outdated := h.PlanIsBehind(repo.PlanHash) || h.Plan.Endpoints != endpoints || h.Plan.Rules < model.PlanRules
	damaged := h.Plan.Entries != h.Entries || h.Entries-h.Observations > h.Plan.Unobserved
	return h.HasScan && (outdated || damaged)
}

func (s *Sweeper) revive(ctx context.Context, keys []string) error {
	_, err := s.Queue.Revive(ctx, queue.Background, keys, func() time.Duration { return stagger(len(keys)) })
	return err
}

// stagger picks the delay of one among n forgotten jobs, so that a restart or the loss of Redis is no storm.
func stagger(n int) time.Duration {
	return rand.N(min(time.Duration(max(n-10, 0))*spacing, withoutWebhooks/2) + 1)
}
