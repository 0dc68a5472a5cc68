package pipeline

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// earlierParts returns the parts of earlier commits' digests that a plan's rollouts still name.
func earlierParts(out plan.Output) []string {
	parts := map[string]bool{}
	for _, d := range out.Desired {
		if d.Staging == nil {
			continue
		}
		for _, hash := range []string{d.Spec, d.Context, d.Staging.Given.Spec, d.Staging.Given.Context, d.Staging.Good.Spec, d.Staging.Good.Context} {
			if hash != "" && out.Specs[hash] == nil {
				parts[hash] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(parts))
}

// retain notes the files that the earlier versions in a plan need, and returns the parts that Redis has lost.
func (p *planning) retain(ctx context.Context, out plan.Output) (lost map[string]bool, err error) {
	hashes := earlierParts(out)
	if p.next.Retained = nil; len(hashes) == 0 {
		return nil, nil
	}
	// A cluster's context reads as a Spec with no files.
	specs, contents, err := state.Specs[plan.Spec](ctx, p.Store, p.name, hashes)
	lost = map[string]bool{}
	for _, hash := range hashes {
		spec, found := specs[hash]
		files := slices.DeleteFunc([]string{spec.Content, spec.Chart}, func(hash string) bool { return hash == "" })
		if !found || slices.ContainsFunc(files, func(hash string) bool { return !contents[hash] }) {
			lost[hash] = true
		} else {
			p.next.Retained = append(p.next.Retained, files...)
		}
	}
	slices.Sort(p.next.Retained)
	p.next.Retained = slices.Compact(p.next.Retained)
	return lost, err
}

const (
	maxRollouts = 50
	// maxStages bounds a rollout with a partition for each of thousands of clusters.
	maxStages = 30
	// lookTime is about how long a look at a deployment takes.
	lookTime = 250 * time.Millisecond
)

// followRollouts stores their progress, and sets the times that they wait for.
func (p *planning) followRollouts(out plan.Output) {
	halted := func(r model.Rollout) bool { return r.Halted }
	going := slices.DeleteFunc(slices.Clone(out.Rollouts), halted)
	all := append(slices.DeleteFunc(out.Rollouts, func(r model.Rollout) bool { return !halted(r) }), going...)
	p.next.Rollouts = all[:min(len(all), maxRollouts)]
	for i, r := range p.next.Rollouts {
		current := max(slices.IndexFunc(r.Stages, func(s model.Stage) bool { return s.Phase != model.Done }), 0)
		from := max(min(current-1, len(r.Stages)-maxStages), 0)
		p.next.Rollouts[i].Stages = r.Stages[from:min(from+maxStages, len(r.Stages))]
	}

	var last time.Duration
	for slot, at := range out.Looks {
		delay := max(time.Until(at), 0)
		if delay == 0 {
			p.tx.Add(queue.Bulk, state.DeployKey(p.deployment(slot)))
		} else {
			p.tx.AddWithin(queue.Bulk, state.DeployKey(p.deployment(slot)), delay)
		}
		last = max(last, delay+lookTime)
	}
	if last > 0 {
		p.tx.AddWithin(queue.Changes, p.job.Key, last)
	}
	if !out.Wake.IsZero() {
		p.tx.AddWithin(queue.Changes, p.job.Key, max(time.Until(out.Wake), 0))
	}
}

func rejection(d model.Desired) model.Trial {
	if d.Staging == nil {
		return model.Trial{}
	}
	return d.Staging.Rejected
}

// noteTrial has the record say that a rollout's change failed here, so that
// the loss of Redis does not give this cluster's turn to another.
func (d *deploying) noteTrial(ctx context.Context, failure error) {
	r := d.session.Record
	ownFault := failure != nil && kube.Unreachable(failure) == nil && !errors.As(failure, new(*apply.NewerError)) && !errors.Is(failure, errAwaitsGit)
	if !ownFault || d.desired.Staging == nil || d.desired.Behind() || d.held() ||
		!r.Exists() || r.Digest == d.desired.Digest || r.Tried == (model.Trial{Digest: d.desired.Digest}) {
		return
	}
	session, err := apply.Open(ctx, d.client, d.session.Owner) // the failure may have left the other half changed
	if err == nil {
		session.Plan = d.session.Plan
		session.Record.Tried = model.Trial{Digest: d.desired.Digest}
		err = session.Save(ctx)
		d.trialVersion = session.Record.Unfinished()
	}
	if err != nil {
		d.Log.Warn("could not note a failed change in its record; the next try will", "deployment", d.id.String(), "error", err)
	}
}

// concernsRollout reports whether a result may move a gate, though it leaves the deployment's state alone.
func concernsRollout(old, next model.Observed) bool {
	return old.Unfinished != next.Unfinished || old.Tried != next.Tried ||
		(old.Failure != nil && next.Failure != nil && (old.Failure.State != next.Failure.State || next.Failure.Tries == plan.TriesToFail))
}
