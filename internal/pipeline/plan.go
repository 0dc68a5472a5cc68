package pipeline

import (
	"context"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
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

// planning is a plan job: compare the stored bundles with the configuration and
// with what has been observed, and queue the deployments that have work to do.
type planning struct {
	*task
	name   model.Name
	stored state.Planning
	next   model.Plan
}

func (t *task) plan(ctx context.Context, name model.Name) error {
	if amended, err := t.amend(ctx, name); err != nil {
		return err
	} else if amended {
		return t.finish(ctx)
	}
	stored, err := t.Store.Planning(ctx, name)
	if err != nil {
		return err
	}
	checks, err := t.Store.Checks(ctx)
	if err != nil {
		return err
	}
	in := t.planInput(name)
	in.Previous, in.Desired, in.Observed, in.Approved, in.SyncAt = stored.Plan, stored.Desired, stored.Observed, stored.Approved, stored.SyncAt
	for _, cluster := range in.Namespace.Clusters {
		if check, ok := checks[cluster.Key()]; !ok || check.Endpoint != in.Endpoints[cluster.Name] {
			in.Unchecked = cluster.Name
		}
	}
	p := &planning{task: t, name: name, stored: stored}
	// The last results of the plan before may have come in just ahead of a new commit.
	if stored.Scan != nil && stored.Scan.Commit != stored.Plan.Commit && stored.Plan.ReadyCommit != stored.Plan.Commit && in.Repo != nil && stored.Scan.Spec == in.Repo.SourceHash {
		p.chronicle(&stored.Plan, stored.Deployments)
	}
	p.next = model.Plan{Endpoints: model.Hash(in.Endpoints), ReadyCommit: stored.Plan.ReadyCommit, RevivedAt: stored.Plan.RevivedAt}
	if in.Repo != nil {
		// Bundles read for another branch or other paths must not meet the new targets.
		if stored.Scan == nil || stored.Scan.Spec != in.Repo.SourceHash {
			if stored.Scan == nil && stored.HasScan {
				state.DeleteScan(&t.tx, name) // it is damaged, which a worker that has a copy would not notice
			}
			if stored.Source.Failure == nil && stored.Source.Spec != "" {
				t.tx.Add(queue.Changes, state.FetchKey(name))
			}
			t.tx.AddWithin(queue.Background, t.job.Key, replanBusy)
			return t.finish(ctx)
		}
		in.Commit, in.Scan, in.Charts = stored.Scan.Commit, stored.Scan.Scan, stored.Scan.Charts
		p.next.Commit, p.next.Scan, p.next.Config = in.Commit, stored.Source.Scan, in.Repo.PlanHash
		if p.next.Incomplete = faultOf(stored.Scan) != nil; in.Commit == stored.Plan.Commit {
			p.next.Steps = stored.Plan.Steps
		}
	}

	var out plan.Output
	err = t.guard(func() (err error) {
		out, err = p.make(ctx, in)
		return err
	})
	if stop := t.interrupted(ctx, err); stop != nil {
		return stop
	}
	if err != nil {
		p.next = stored.Plan
		p.next.AtRest = false
		p.conclude(plan.Output{Errors: []string{err.Error()}})
		return t.finish(ctx)
	}
	p.next.Generation = out.Generation
	p.noteUnchanged(out.Desired)
	p.storeSpecs(out)
	p.storeDesired(out.Desired)
	if err := p.revive(ctx, p.queueWork(out.Desired)); err != nil {
		return err
	}
	p.followRollouts(out)
	p.askAround(out)
	if in.Repo == nil && len(out.Desired) == 0 {
		state.DeletePlan(&t.tx, name)
		return t.finish(ctx)
	}
	p.conclude(out)
	return t.finish(ctx)
}

// planInput is what a plan takes from the configuration and the settings.
func (t *task) planInput(name model.Name) plan.Input {
	return plan.Input{
		Now: time.Now(), Repo: t.config.Repo(name), Namespace: t.config.Namespace(name.Namespace),
		Endpoints: t.Clusters.Endpoints(t.config, name.Namespace), Safety: t.Safety, WidenTargets: t.WidenTargets, UnknownPeer: "any",
	}
}

// make reads other GitRepos, and earlier commits, only if the plan turns out to need them.
func (p *planning) make(ctx context.Context, in plan.Input) (out plan.Output, err error) {
	in.Memory, _ = p.Memory.plans.Get(p.name)
	out = plan.Make(in)
	p.Memory.plans.Put(p.name, out.Memory, out.Memory.Size)
	if in.Memory = out.Memory; out.UsesPeers {
		if err := p.readPeers(ctx, &in); err != nil {
			return out, err
		}
		out = plan.Make(in)
	}
	if in.Lost, err = p.retain(ctx, out); len(in.Lost) > 0 && err == nil {
		out = plan.Make(in)
	}
	return out, err
}

func (p *planning) deployment(slot model.Slot) model.Deployment {
	return model.Deployment{Repo: p.name, Slot: slot}
}

func (p *planning) storeSpecs(out plan.Output) {
	missing, earlier := maps.Clone(out.Specs), earlierParts(out)
	for _, hash := range p.stored.Specs {
		_, retained := slices.BinarySearch(earlier, hash)
		if delete(missing, hash); out.Specs[hash] == nil && !retained {
			state.DeleteSpec(&p.tx, p.name, hash)
		}
	}
	for hash, spec := range missing {
		state.PutSpec(&p.tx, p.name, hash, spec)
	}
}

func (p *planning) storeDesired(desired map[model.Slot]model.Desired) {
	damaged := p.stored.Entries != len(p.stored.Desired)
	if damaged {
		state.ResetDesired(&p.tx, p.name)
	}
	for slot, d := range desired {
		if old := p.stored.Desired[slot]; damaged || (d != old && !reflect.DeepEqual(d, old)) {
			state.PutDesired(&p.tx, p.deployment(slot), d)
		}
	}
	for _, slots := range []iter.Seq[model.Slot]{maps.Keys(p.stored.Desired), maps.Keys(p.stored.Observed)} {
		for slot := range slots {
			if _, kept := desired[slot]; !kept {
				state.DeleteDeployment(&p.tx, p.deployment(slot))
			}
		}
	}
	for slot := range p.stored.Approved {
		state.DeleteApproval(&p.tx, p.deployment(slot))
	}
	p.next.Entries = len(desired)
}

// queueWork starts the deployments that have something new to do, and returns those that have something left to do.
func (p *planning) queueWork(desired map[model.Slot]model.Desired) (open []model.Slot) {
	var fresh []model.Slot
	delay := replanIdle
	for slot, d := range desired {
		old, o := p.stored.Desired[slot], p.stored.Observed[slot]
		switch {
		case p.config.Cluster(p.deployment(slot).ClusterName()) == nil:
		case d.Generation != old.Generation, d.Hold == nil && old.Hold != nil, d.Dependent && !old.Dependent, d.Prune.Allowed && d.Prune != old.Prune,
			rejection(d).Digest != rejection(old).Digest:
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
	p.tx.AddWithin(queue.Background, p.job.Key, delay)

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
		p.next.RevivedAt = time.Now()
	}
	// By bundle, then cluster: consecutive jobs go to different clusters.
	slices.SortFunc(fresh, model.Slot.Compare)
	for _, slot := range fresh {
		p.tx.Add(lane, state.DeployKey(p.deployment(slot)))
	}
}

// revive queues those of the deployments that have lost their job. A large
// rollout is planned for many times, and its backlog is gone through only now and then.
func (p *planning) revive(ctx context.Context, open []model.Slot) error {
	if len(open) > reviveOver {
		if time.Since(p.stored.Plan.RevivedAt).Abs() < replanBusy*2/3 {
			return nil
		}
		p.next.RevivedAt = time.Now()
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
			p.tx.Revive(queue.Bulk, state.DeployKey(ids[i]))
		}
	}
	return err
}

// askAround asks for what the plan lacks from other jobs.
func (p *planning) askAround(out plan.Output) {
	if out.NeedsChart && p.stored.Source.Failure == nil {
		p.tx.Add(queue.Changes, state.FetchKey(p.name))
	}
	if !out.UsesPeers {
		return
	}
	// Other GitRepos' results do not wake this plan, so it looks: often at first.
	var newest int64
	for _, d := range out.Desired {
		if d.Dependent {
			newest = max(newest, d.Generation)
		}
	}
	delay := min(200*time.Millisecond+time.Since(time.UnixMilli(newest))/10, 3*time.Second)
	p.tx.AddWithin(queue.Background, p.job.Key, delay)
	if out.Lagging != (model.Name{}) {
		// Either may be the one that has missed a push.
		p.tx.AddWithin(queue.Background, state.FetchKey(out.Lagging), 5*delay)
		p.tx.AddWithin(queue.Background, state.FetchKey(p.name), 5*delay)
	}
}

// unfinished reports whether a deployment should have a job or a due time.
func unfinished(d model.Desired, o model.Observed) bool {
	if o.Generation != d.Generation || o.Failure != nil {
		return true
	}
	if d.Hold != nil {
		return false
	}
	return o.Health.State == model.Progressing || (d.Action == model.Deploy && !o.Applied(d)) || (o.Dropped > 0 && d.Prune.Allowed)
}

func (p *planning) conclude(out plan.Output) {
	p.next.Warnings, p.next.Failure = p.warnings(out.Warnings), nil
	if len(out.Errors) > 0 {
		old, message := p.stored.Plan.Failure, strings.Join(out.Errors, "; ")
		// Plans are made for many reasons, and only a retry counts as another failure.
		if p.next.Failure = old; old == nil || old.Message != message || !time.Now().Before(old.Retry) {
			p.next.Failure = p.failure(old, model.Failed, message)
		}
		p.tx.AddWithin(queue.Background, p.job.Key, time.Until(p.next.Failure.Retry))
	}
	p.chronicle(&p.next, p.stored.Deployments)
	state.PutPlan(&p.tx, p.name, p.next)
}
