// Package watch notices changes in clusters as they happen.
//
// An event is only a hint. It makes a deployment a suspect, whose checksum is then compared with the one
// that its job last stored. If they differ, the job is queued, and it reads the cluster and decides.
// So Pushboat's own writes queue nothing, and a new watch finds whatever happened while there was none.
//
// A Watcher has a cluster for each Cluster of its share, and a cluster has a feed for its records and for each kind that they list.
package watch

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/timing"
)

// Watcher watches one worker's share of the clusters, under a lease. Every worker runs one.
type Watcher struct {
	job.Services
	Config   *config.Live
	Clusters *kube.Pool
	// Installation is part of the owner's mark on every object.
	Installation string
	// Lease is how long a silent worker keeps its clusters.
	Lease time.Duration
	// Stale reports whether the worker's configuration is outdated. If that lasts for a Lease, it watches nothing.
	Stale func() bool

	token string
	// watchers are the tokens of all workers that watch, as of the last claim.
	watchers []string
	watched  map[model.Name]*cluster
	running  sync.WaitGroup
	// listing and judging bound the clusters that download a list, and that read Redis, and so the memory that a start takes.
	listing, judging *semaphore.Weighted
	// urgent bounds the jobs that go in the lane of small changes.
	urgent *rate.Limiter
}

const (
	claimEvery      = time.Second
	maxListing      = 16
	maxJudging      = 8
	urgentPerSecond = 20
)

// Run watches until ctx ends, and then hands its clusters to the other workers.
func (w *Watcher) Run(ctx context.Context) {
	w.token, w.watched = rand.Text(), map[model.Name]*cluster{}
	w.listing, w.judging = semaphore.NewWeighted(maxListing), semaphore.NewWeighted(maxJudging)
	w.urgent = rate.NewLimiter(urgentPerSecond, urgentPerSecond)
	defer w.resign(ctx)

	var leaseEnd, lastCurrent time.Time
	for pause := time.Duration(0); timing.Sleep(ctx, pause); pause = w.claimPause() {
		if !w.Stale() {
			lastCurrent = time.Now()
		}
		// At every edit, some worker is behind for a moment. Whoever took its clusters would have to list them all.
		if time.Since(lastCurrent) > w.Lease {
			w.resign(ctx)
			continue
		}
		asked := time.Now()
		// The runner reports Redis' failures.
		if err := w.claim(ctx); err == nil {
			leaseEnd = asked.Add(w.Lease)
		} else if time.Now().After(leaseEnd) {
			w.keepOnly(nil)
		}
	}
}

// claimPause grows with the clusters, as the cost of a claim does.
func (w *Watcher) claimPause() time.Duration {
	clusters := len(w.Config.Current().ClusterNames())
	return min(max(claimEvery, time.Duration(clusters)*2*time.Millisecond), w.Lease/4)
}

// claim renews the lease, and starts and stops watches to match the worker's share.
func (w *Watcher) claim(ctx context.Context) error {
	attempt, cancel := context.WithTimeout(ctx, w.Lease/2)
	defer cancel()
	checks, err := w.Store.Checks(attempt)
	if err != nil {
		return err
	}
	clients := w.share(checks)
	w.keepOnly(clients)

	gaps := make(map[model.Name]string, len(clients))
	for name := range clients {
		gaps[name] = checks[name].Unwatched // until this worker has found out for itself
		if gap, known := w.watched[name].gap(); known {
			gaps[name] = model.Clip(w.Secrets.Text(gap))
		}
	}
	claim, err := w.Store.ClaimWatches(attempt, w.token, w.Lease, gaps)
	if err != nil {
		return err
	}
	w.watchers = claim.Watchers
	for name := range claim.Refused {
		delete(clients, name)
	}
	w.keepOnly(clients)

	var tx queue.Tx
	for name, client := range clients {
		if w.watched[name] == nil {
			w.start(ctx, name, client)
		}
		if gaps[name] != checks[name].Unwatched { // the check puts it in the Cluster's status
			tx.Add(queue.Background, state.CheckKey(name))
		}
	}
	return w.Queue.Commit(attempt, &tx)
}

// share returns the clients of the Clusters that this worker is to watch. One that
// has failed its check is left to the next checks, so that being offline costs nothing more.
func (w *Watcher) share(checks map[model.Name]model.Check) map[model.Name]*kube.Client {
	snapshot, clients := w.Config.Current(), map[model.Name]*kube.Client{}
	for _, name := range snapshot.ClusterNames() {
		if checks[name].Failure != nil || watcherOf(name, w.watchers) != w.token {
			continue
		}
		if client, err := w.Clusters.Get(snapshot, name); err == nil { // the check reports why not
			clients[name] = client
		}
	}
	return clients
}

// watcherOf picks a Cluster's watcher by rendezvous hashing: a worker that comes or goes moves only its own share.
func watcherOf(name model.Name, watchers []string) (chosen string) {
	var highest uint64
	for _, token := range watchers {
		if score := xxhash.Sum64String(token + name.String()); score >= highest {
			chosen, highest = token, score
		}
	}
	return chosen
}

func (w *Watcher) start(ctx context.Context, name model.Name, client *kube.Client) {
	ctx, stop := context.WithCancel(kube.WithCaller(ctx, kube.Caller{UserAgent: "pushboat-watch"}))
	c := newCluster(w, name, client, stop)
	w.watched[name] = c
	w.Metrics.Watched(len(w.watched))
	w.running.Go(func() { c.run(ctx) })
}

// keepOnly stops the watches that use none of these clients.
func (w *Watcher) keepOnly(clients map[model.Name]*kube.Client) {
	for name, c := range w.watched {
		if clients[name] != c.client {
			c.stop()
			delete(w.watched, name)
		}
	}
	w.Metrics.Watched(len(w.watched))
}

// resign stops all watches, and ends the lease so that no other worker has to wait for that.
func (w *Watcher) resign(ctx context.Context) {
	w.keepOnly(nil)
	w.running.Wait()
	if !slices.Contains(w.watchers, w.token) {
		return
	}
	w.watchers = nil
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = w.Store.ClaimWatches(ctx, w.token, 0, nil) // if this fails, the lease runs out to the same effect
}
