package deploy

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/converge"
	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/state"
)

// assessment is the health of a deployment's objects, as one run found it.
type assessment struct {
	// worst is the condition of the object that fares worst, and unready names it unless all are ready.
	worst   model.Condition
	unready *model.Ref
	// timeout is helm.timeoutSeconds.
	timeout time.Duration
	drift   string
	// expired are the objects that delete themselves, and have.
	expired []model.Ref
	// skipped, if set, says why the deployment was left as it is.
	skipped *model.Condition
	// unchanged means that there was nothing new to apply, and awaitsSibling that a replica count waits for one.
	unchanged, awaitsSibling bool
	warnings                 []string
	copies                   []model.Ref
	fingerprint              string
}

// assess comes after pruning, since the fingerprint covers the record's version.
func (d *deploying) assess(b prepare.Bundle, applied converge.Applied, inspection converge.Inspection) *assessment {
	record, live := d.deployment.Session.Record, inspection.Live
	a := &assessment{
		timeout: timeoutOf(b.Options), drift: inspection.Drift, skipped: applied.Skipped,
		unchanged: applied.Unchanged, awaitsSibling: inspection.AwaitsSibling, warnings: inspection.Warnings,
	}
	a.worst, a.unready = record.Assess(live, inspection.Rules)
	for _, entry := range record.Objects {
		if entry.Transient && live[entry.ID()] == nil {
			a.expired = append(a.expired, entry.Ref)
		}
	}
	for _, o := range b.Target.Copies {
		a.copies = append(a.copies, manifest.RefOf(o.Unstructured))
	}
	a.fingerprint = converge.Fingerprint(d.Config, d.id.Repo, a.copies, record.Fingerprint(live)+b.ClusterInputs)
	return a
}

func timeoutOf(options bundle.Options) time.Duration {
	return time.Duration(options.Helm.TimeoutSeconds) * time.Second
}

// recheckUnready reads only the object that an applied deployment waits for.
// It returns nil if there is none, or that object is now ready or gone: then a full run follows.
func (d *deploying) recheckUnready(ctx context.Context) (*assessment, error) {
	if !onlyAwaitsReadiness(d.stored, d.Clock.Now(), d.handler.DriftInterval) {
		return nil, nil
	}
	definition, err := d.parts().Definition(ctx, d.stored.Desired.Definition)
	if err != nil {
		return nil, err
	}
	ref := *d.stored.Observed.Unready
	live, err := apply.Get(ctx, d.client, ref)
	if live == nil {
		return nil, err
	}
	rules, err := apply.WithClaimFacts(ctx, d.client, health.RulesOf(definition.Options), live)
	if err != nil {
		return nil, err
	}
	c := rules.Of(live)
	if c.State == model.Ready {
		return nil, nil
	}
	c.Message = ref.String() + ": " + c.Message
	return &assessment{worst: c, timeout: timeoutOf(definition.Options)}, nil
}

// onlyAwaitsReadiness reports whether a deployment has nothing to do but wait for one object.
func onlyAwaitsReadiness(stored state.Deployment, now time.Time, driftInterval time.Duration) bool {
	o := stored.Observed
	hasWork := !o.Applied(stored.Desired) || len(stored.Redos) > 0 || (o.Dropped > 0 && stored.Desired.Prune.Allowed)
	readLately := now.Sub(o.ReadAt) <= driftInterval
	return o.Unready != nil && !hasWork && readLately
}
