package plan

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

const (
	// A plan that starts more jobs than bulkOver uses the bulk lane, so that it does not delay small changes.
	bulkOver = 20
	// A backlog of more jobs than largeBacklog is searched for lost ones only about as often as the plan is made by itself.
	largeBacklog = 200
	// readTogether bounds the deployments that one call of Redis reads.
	readTogether = 500
)

// work is the deployments that have something to do.
type work struct {
	// starting have something new to do. unfinished have something left to do, and should have a job already.
	starting, unfinished []model.Slot
}

// findWork decides which deployments start. One whose Cluster is not configured can do nothing.
// After a plan that was interrupted, all do: it may have stored their entries, and not their jobs.
func findWork(stored state.Planning, desired map[model.Slot]model.Desired, configured func(model.Slot) bool) work {
	var w work
	for slot, d := range desired {
		switch {
		case !configured(slot):
		case stored.Plan.Partial, starts(stored.Desired.At(slot), d):
			w.starting = append(w.starting, slot)
		case unfinished(d, stored.Observed.At(slot)):
			w.unfinished = append(w.unfinished, slot)
		}
	}
	return w
}

// starts reports whether a new entry gives its deploy job something to do that the old one did not.
func starts(old, d model.Desired) bool {
	switch {
	case d.Generation != old.Generation, d.Signers != old.Signers:
		return true
	case d.Hold == nil && old.Hold != nil:
		return true
	case d.Closed == nil && old.Closed != nil, d.Rollback && !old.Rollback:
		return true
	case d.AwaitsDependency && !old.AwaitsDependency:
		return true // while it waits, it gives up the objects that its dependency may adopt
	case d.Prune.Allowed && d.Prune != old.Prune:
		return true
	}
	return d.Rejected().Digest != old.Rejected().Digest // its record keeps a rollback too
}

// unfinished reports whether a deployment should have a job or a due time.
func unfinished(d model.Desired, o model.Observed) bool {
	if o.Generation == d.Generation && o.Failure.Unreachable() {
		return false // every check that reaches its cluster queues it
	}
	if o.Generation == d.Generation && o.WindowClosed && d.MayWrite() {
		retries := o.Failure != nil && !o.Failure.AwaitsWindow()
		return d.Closed == nil || retries || o.Health.State == model.Progressing
	}
	if o.Generation != d.Generation || o.Failure != nil {
		return true
	}
	if o.Unconfirmed(d) {
		return false // only a new entry moves it on
	}
	if d.Hold != nil {
		// The same holds here, once a job has looked at the version that runs meanwhile. The first release's did not.
		return d.Readable() && o.Recorded && !o.Applied(d) && o.Outgoing == nil
	}
	toApply := d.Action == model.Deploy && !o.Applied(d)
	toPrune := o.Dropped > 0 && d.Prune.Allowed
	return toApply || toPrune || o.Health.State == model.Progressing
}

// queueWork starts deployments, and revives the jobs that Redis has lost. It returns the new model.Plan.RevivedAt.
func (p *planning) queueWork(ctx context.Context, w work, desired map[model.Slot]model.Desired, revivedAt time.Time) (time.Time, error) {
	now := p.Clock.Now()
	searchedLately := now.Sub(revivedAt).Abs() < busyDelay(len(w.unfinished))*2/3
	if err := p.start(ctx, w.starting); err != nil {
		return revivedAt, err
	}
	if len(w.starting) > largeBacklog {
		revivedAt = now // what was just queued need not be searched yet
	}
	if len(w.unfinished) > largeBacklog {
		if searchedLately {
			return revivedAt, nil
		}
		revivedAt = now
	}
	return revivedAt, p.revive(ctx, w.unfinished, desired)
}

// start queues deploy jobs.
func (p *planning) start(ctx context.Context, slots []model.Slot) error {
	lane := queue.Changes
	if len(slots) > bulkOver {
		lane = queue.Bulk
	}
	return inBatches(ctx, p, startOrder(slots), func(slot model.Slot) { p.Tx.Add(lane, state.DeployKey(p.deployment(slot))) })
}

// groupSize is about how many clusters a rollout works on at a time.
const groupSize = 250

// startOrder goes by bundle and then by cluster, so that consecutive jobs go to different clusters. A large fleet is taken in groups,
// which keeps few clusters half updated, and their connections busy. A group has clusters from all over the list, as neighbours may fail together.
func startOrder(slots []model.Slot) []model.Slot {
	clusters := sets.New[string]()
	for _, slot := range slots {
		clusters.Insert(slot.Cluster)
	}
	groups := make([][]model.Slot, max(len(clusters)/groupSize, 1))
	groupOf := map[string]int{}
	for i, cluster := range sets.List(clusters) {
		groupOf[cluster] = i % len(groups)
	}
	for _, slot := range slots {
		groups[groupOf[slot.Cluster]] = append(groups[groupOf[slot.Cluster]], slot)
	}
	for _, group := range groups {
		slices.SortFunc(group, model.Slot.Compare)
	}
	return slices.Concat(groups...)
}

// revive queues those of the unfinished deployments that have no job and no due time.
func (p *planning) revive(ctx context.Context, slots []model.Slot, desired map[model.Slot]model.Desired) error {
	keys := make([]string, len(slots))
	for i, slot := range slots {
		keys[i] = state.DeployKey(p.deployment(slot))
	}
	idle, err := p.Queue.Idle(ctx, keys)
	if len(idle) == 0 || err != nil {
		return err
	}
	ids := make([]model.Deployment, len(idle))
	for i, at := range idle {
		ids[i] = p.deployment(slots[at])
	}
	// Most have ended since the plan read their results, and must not cost their clusters another run.
	var lost []string
	for batch := range slices.Chunk(ids, readTogether) {
		newer, err := p.Store.Deployments(ctx, batch...)
		if err != nil {
			return err
		}
		for i, s := range newer {
			if unfinished(desired[batch[i].Slot], s.Observed) {
				lost = append(lost, state.DeployKey(batch[i]))
			}
		}
	}
	return inBatches(ctx, p, lost, func(key string) { p.Tx.Revive(queue.Bulk, key) })
}
