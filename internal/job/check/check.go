// Package check is the check job. It reads a cluster's records and objects, with
// one list for each kind, and queues the deployments of which anything has
// changed. It never writes to the cluster.
package check

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/state"
)

// Handler runs check jobs.
type Handler struct {
	Clusters *kube.Pool
	// Installation is part of the owner's mark on every object.
	Installation string
	// DriftInterval is the time between checks of a cluster.
	DriftInterval time.Duration
	// Probed counts the clusters that are down, and are being probed.
	Probed func() int
}

// checking is one run of the job.
type checking struct {
	*job.Run
	handler  *Handler
	name     model.Name
	client   *kube.Client
	previous model.Check
}

// Run checks one Cluster.
func (h *Handler) Run(ctx context.Context, run *job.Run, name model.Name) error {
	if run.Config.Cluster(name) == nil {
		return forget(ctx, run, name)
	}
	previous, err := run.Store.Check(ctx, name)
	if err != nil {
		return err
	}
	began := run.Clock.Now()
	next := model.Check{Endpoint: h.Clusters.Endpoint(run.Config, name), ContactAt: previous.ContactAt}
	if !previous.Unanswered { // nobody watches a cluster that is down
		if next.Unwatched, err = run.Store.WatchGap(ctx, name); err != nil {
			return err
		}
	}
	if next.Unwatched != "" && previous.Unwatched == "" {
		run.Log.Warn("a cluster cannot be watched in full, so the periodic check takes over", "cluster", name.String(), "cause", next.Unwatched)
	}
	client, err := h.Clusters.Get(run.Config, name)
	if err == nil {
		c := &checking{Run: run, handler: h, name: name, client: client, previous: previous}
		err = run.Guard(func() (err error) {
			next.Strays, err = c.check(ctx)
			return err
		})
		next.ContactAt = model.Later(previous.ContactAt, client.LastContact())
		next.Unanswered = kube.Unreachable(err) != nil && client.LastContact().Before(began)
	}
	if err := run.Interrupted(ctx, err); err != nil {
		return err
	}
	if err != nil && !next.Unanswered {
		if err := queueUnreachable(ctx, run, name); err != nil {
			return err
		}
	}

	agent, readErr := h.Clusters.Agent(ctx, run.Config.Cluster(name))
	if readErr != nil {
		return readErr
	}
	next.At, next.Agent = run.Clock.Now(), agent
	if cause := kube.Unreachable(err); cause != nil {
		outage, err := findOutage(ctx, run, name, previous, began, next.ContactAt)
		if err != nil {
			return err
		}
		next.Failure = run.Failure(previous.Failure, model.Unreachable, job.UnreachableMessage(cause, outage.LastContact))
		next.Failure.Since, next.ContactAt = outage.Since, outage.LastContact
	} else if err != nil {
		next.Failure = run.Failure(previous.Failure, model.Failed, err.Error())
	}
	delay := nextDelay(previous, next, h.DriftInterval, h.Probed())
	if next.Failure != nil {
		next.Failure.Retry = next.At.Add(delay)
	}
	if onlyCounts(previous, next) {
		run.FollowUps = nil // the periodic report brings the count up to date
	}
	state.PutCheck(&run.Tx, name, next)
	run.Tx.AddWithin(queue.Background, run.Job.Key, delay)
	return run.Finish(ctx)
}

// forget is the check of a Cluster that is not configured.
func forget(ctx context.Context, run *job.Run, name model.Name) error {
	tunnels, err := run.Store.Tunnels(ctx, name)
	if err != nil {
		return err
	}
	state.DeleteCheck(&run.Tx, name)
	// A gateway may know of a new Cluster before this worker does. It queues another check when the tunnel closes.
	if !tunnels.Agent.Connected {
		state.DeleteAgent(&run.Tx, name)
	}
	return run.Finish(ctx)
}

const (
	// A cluster that is down is probed every probeEvery. When so many are down that this
	// would be more than probesPerSecond, the delay grows, as far as that of any retry.
	probeEvery      = 10 * time.Second
	probesPerSecond = 10
)

// nextDelay decides when the cluster is checked again. probed is as in Handler.
func nextDelay(previous, next model.Check, interval time.Duration, probed int) time.Duration {
	switch {
	case next.AwaitsAgent():
		return resync.Jitter(interval)
	case next.Failure.Unreachable():
		limit := max(probeEvery, time.Duration(probed)*time.Second/probesPerSecond)
		return min(next.Failure.Retry.Sub(next.At), model.OnBeat(next.At, limit))
	case next.Failure != nil:
		return next.Failure.Retry.Sub(next.At)
	case previous.At.IsZero():
		return resync.Spread(interval) // clusters that were added together are not checked together
	}
	return resync.Jitter(interval)
}

// reportedTries is how many failures in a row are each written to the Cluster's object.
const reportedTries = 5

// onlyCounts reports whether a check has nothing to tell but one more try in a long outage.
func onlyCounts(previous, next model.Check) bool {
	continues := previous.Failure.Unreachable() && next.Failure.Unreachable()
	return continues && next.Failure.Count > reportedTries && previous.Failure.Condition == next.Failure.Condition
}
