package pipeline

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/model"
)

// stillUnready makes one request to see whether the object that an applied
// deployment waits for is as it was. If so, there is nothing else to do.
func (d *deploying) stillUnready(ctx context.Context) (bool, error) {
	o := d.stored.Observed
	if o.Unready == nil || !o.Applied(d.desired) || len(d.stored.Redos) > 0 || (o.Dropped > 0 && d.desired.Prune.Allowed) ||
		time.Since(o.ReadAt) > d.DriftInterval {
		return false, nil
	}
	spec, err := d.spec(ctx)
	if err != nil {
		return false, err
	}
	live, err := apply.Get(ctx, d.client, *o.Unready)
	if live == nil {
		return false, err
	}
	c := health.RulesOf(spec.Options).Of(live)
	if c.State == model.Ready {
		return false, nil
	}
	d.next.Health = d.overdue(model.Condition{State: c.State, Message: o.Unready.String() + ": " + c.Message}, spec.Options)
	return true, nil
}

// overdue turns a wait for readiness into a failure once helm.timeoutSeconds have passed.
func (d *deploying) overdue(c model.Condition, options bundle.Options) model.Condition {
	timeout, was := time.Duration(options.Helm.TimeoutSeconds)*time.Second, d.next.Health.State
	if c.State == model.Progressing && timeout > 0 &&
		(was == model.Failed || (was == model.Progressing && time.Since(d.next.HealthSince) > timeout)) {
		return model.Condition{State: model.Failed, Message: fmt.Sprintf("not ready within %s: %s", timeout, c.Message)}
	}
	return c
}

// observe reports what the record says, for a deployment that must not be touched.
func (d *deploying) observe(ctx context.Context) error {
	record := d.session.Record
	d.next.Digest, d.next.Commit, d.next.Unready = record.Digest, record.Commit, nil
	d.next.Removed = !record.Exists() && d.desired.Action != model.Deploy
	d.next.Health, d.next.Fingerprint = model.Condition{}, ""
	if d.desired.Hold == nil {
		d.next.Health = model.Condition{State: model.Paused, Message: "a change is held"}
	}
	return ctx.Err()
}

// assess reports the health of what has been applied.
func (d *deploying) assess(live apply.Live, drift string, options bundle.Options, surroundings string) {
	record := d.session.Record
	c, unready := record.Assess(live, health.RulesOf(options))
	c = d.overdue(c, options)
	if c.State != model.Failed && d.failedJobExpired(live) {
		c, unready = d.next.Health, d.next.Unready
	}
	if d.next.Unfinished = drift != "" && c.State == model.Progressing; drift != "" && c.State != model.Failed {
		c, unready = model.Condition{State: model.Drifted, Message: drift}, nil
	}
	if d.next.Digest != d.desired.Digest {
		d.next.AppliedAt = time.Now()
		d.Log.Info("applied", "deployment", d.id.String(), "commit", d.desired.Commit)
	}
	d.next.Digest, d.next.Commit, d.next.ReadAt = d.desired.Digest, d.desired.Commit, time.Now()
	d.next.Health, d.next.Unready = c, unready
	d.next.Fingerprint = d.fingerprint(d.id, d.next, record.Fingerprint(live)+surroundings)
}

// failedJobExpired reports whether the deployment failed by a Job that has
// since deleted itself, which is no success.
func (d *deploying) failedJobExpired(live apply.Live) bool {
	was, job := d.next.Health, d.next.Unready
	// A Job that was merely overdue has another message, and may have completed.
	return job != nil && was.State == model.Failed && strings.HasPrefix(was.Message, job.String()) && live[job.ID()] == nil &&
		slices.Contains(d.session.Record.Objects, apply.Entry{Ref: *job, Transient: true})
}

// fingerprint adds the sources of a deployment's copies to what its cluster
// shows. That is never stored by itself, so it salts the hash of their values.
func (t *task) fingerprint(id model.Deployment, o model.Observed, cluster string) string {
	copies, err := copiesOf(t.Config, id.Repo.Namespace, o.Copies)
	return model.Hash(cluster, copies, err != nil)[:16]
}
