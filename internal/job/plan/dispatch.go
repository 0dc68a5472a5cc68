package plan

import (
	"context"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/state"
)

const (
	// A plan that starts more jobs than bulkOver is a rollout, and must not delay small changes.
	bulkOver   = 20
	reviveOver = 200
	// A plan is made again now and then, which revives any of its jobs that Redis has lost.
	replanBusy = 15 * time.Second
	replanIdle = 5 * time.Minute
)

// queueWork starts the deployments that have something new to do, and returns those that have something left to do.
func (p *planning) queueWork(desired map[model.Slot]model.Desired) (open []model.Slot) {
	var fresh []model.Slot
	delay := replanIdle
	for slot, d := range desired {
		old, o := p.stored.Desired[slot], p.stored.Observed[slot]
		switch {
		case p.Config.Cluster(p.deployment(slot).ClusterName()) == nil:
		case d.Generation != old.Generation, d.Hold == nil && old.Hold != nil, d.Dependent && !old.Dependent, d.Prune.Allowed && d.Prune != old.Prune,
			d.Rejected().Digest != old.Rejected().Digest:
			fresh, delay = append(fresh, slot), min(delay, replanBusy)
		case unfinished(d, o):
			open, delay = append(open, slot), min(delay, replanBusy)
		}
		if d.RemoveAt.IsZero() {
			continue
		}
		if wait := time.Until(d.RemoveAt); wait > 0 {
			delay = min(delay, wait)
		} else {
			delay = min(delay, time.Second)
		}
	}
	p.start(fresh)
	if delay >= replanBusy {
		delay = resync.Jitter(delay)
	}
	p.Tx.AddWithin(queue.Background, p.Job.Key, delay)

	// A commit that changes nothing is ready as soon as it is planned.
	p.stored.Desired = desired
	return open
}

func (p *planning) start(fresh []model.Slot) {
	lane := queue.Changes
	if len(fresh) > bulkOver {
		lane = queue.Bulk
	}
	if len(fresh) > reviveOver {
		p.next.RevivedAt = p.Clock.Now()
	}
	// By bundle, then cluster: consecutive jobs go to different clusters.
	slices.SortFunc(fresh, model.Slot.Compare)
	for _, slot := range fresh {
		p.Tx.Add(lane, state.DeployKey(p.deployment(slot)))
	}
}

// revive queues those of the deployments that have lost their job. A large
// rollout is planned for many times, and its backlog is gone through only now and then.
func (p *planning) revive(ctx context.Context, open []model.Slot) error {
	if len(open) > reviveOver {
		if time.Since(p.stored.Plan.RevivedAt).Abs() < replanBusy*2/3 {
			return nil
		}
		p.next.RevivedAt = p.Clock.Now()
	}
	keys := make([]string, len(open))
	for i, slot := range open {
		keys[i] = state.DeployKey(p.deployment(slot))
	}
	idle, err := p.Queue.Idle(ctx, keys)
	if len(idle) == 0 || err != nil {
		return err
	}
	ids := make([]model.Deployment, len(idle))
	for i, at := range idle {
		ids[i] = p.deployment(open[at])
	}
	// Most have ended since the plan read their results, and must not cost their clusters another run.
	newer, err := p.Store.Deployments(ctx, ids...)
	for i, s := range newer {
		if unfinished(p.stored.Desired[ids[i].Slot], s.Observed) {
			p.Tx.Revive(queue.Bulk, state.DeployKey(ids[i]))
		}
	}
	return err
}

// askAround asks for what the plan lacks from other jobs.
func (p *planning) askAround(out plan.Output) {
	// A fetch that fails has its own retries.
	if (out.NeedsChart && p.stored.Source.Failure == nil) || out.Unconfirmed > p.stored.Plan.Unconfirmed {
		p.Tx.Add(queue.Changes, state.FetchKey(p.name))
	} else if out.Unconfirmed > 0 && p.stored.Source.Failure == nil {
		p.Tx.AddWithin(queue.Background, state.FetchKey(p.name), replanBusy/3)
	}
	if out.Unconfirmed > 0 {
		p.Tx.AddWithin(queue.Background, p.Job.Key, replanBusy)
	}
	if !out.UsesPeers && !out.AwaitsPeers {
		return
	}
	// Other GitRepos' results do not wake this plan, so it looks: often at first.
	var newest int64
	for _, d := range out.Desired {
		if d.Dependent || d.Prune.Dependant != "" {
			newest = max(newest, d.Generation)
		}
	}
	delay := min(200*time.Millisecond+time.Since(time.UnixMilli(newest)).Abs()/10, 3*time.Second)
	p.Tx.AddWithin(queue.Background, p.Job.Key, delay)
	if out.Lagging != (model.Name{}) {
		// Either may be the one that has missed a push.
		p.Tx.AddWithin(queue.Background, state.FetchKey(out.Lagging), 5*delay)
		p.Tx.AddWithin(queue.Background, state.FetchKey(p.name), 5*delay)
	}
}

// unfinished reports whether a deployment should have a job or a due time.
func unfinished(d model.Desired, o model.Observed) bool {
	if o.Generation != d.Generation || o.Failure != nil {
		return true
	}
	if d.Hold != nil || o.Unconfirmed(d) {
		return false
	}
	return o.Health.State == model.Progressing || (d.Action == model.Deploy && !o.Applied(d)) || (o.Dropped > 0 && d.Prune.Allowed)
}
