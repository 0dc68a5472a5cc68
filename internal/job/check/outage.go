package check

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// probeIfDown returns an error if a cluster that did not answer its last check still does not. That takes one request.
// The job does not wait for a cluster whose last probe timed out, as thousands of those would fill the lane.
func (c *checking) probeIfDown(ctx context.Context) error {
	if !c.previous.Unanswered {
		return nil
	}
	checkAgain := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = c.Queue.Add(ctx, queue.Background, state.CheckKey(c.name)) // if this fails, the next check is due anyway
	}
	if err := c.client.ProbeIfSilent(checkAgain); err != nil {
		return err
	}
	return c.client.Probe(ctx)
}

// queueUnreachable follows a check that has failed, but not for want of any answer. The deployments
// that could not reach the cluster have no retries of their own, and may well fare better than the check.
func queueUnreachable(ctx context.Context, run *job.Run, cluster model.Name) error {
	hosted, err := run.Store.Hosted(ctx, cluster)
	if err != nil {
		return err
	}
	deployments, err := run.Store.Observations(ctx, hosted)
	for i, d := range deployments {
		if d.Planned && d.Observed.Failure.Unreachable() {
			run.Tx.Add(queue.Bulk, state.DeployKey(hosted[i]))
		}
	}
	return err
}

// findOutage dates the outage of a cluster that a check, which began at a time, has found unreachable.
// contact is the last that the checks and this worker know of.
func findOutage(ctx context.Context, run *job.Run, cluster model.Name, previous model.Check, began, contact time.Time) (model.Outage, error) {
	if continuesOutage(previous, contact) {
		return model.Outage{Since: previous.Failure.Since, LastContact: contact}, nil
	}
	hosted, err := run.Store.Hosted(ctx, cluster)
	if err != nil {
		return model.Outage{}, err
	}
	deployments, err := run.Store.Observations(ctx, hosted)
	observed := make([]model.Observed, len(deployments))
	for i, d := range deployments {
		observed[i] = d.Observed
	}
	return newOutage(contact, observed, began, run.Clock.Now()), err
}

// continuesOutage reports whether the checks were failing already, and the cluster has not answered since they began to.
func continuesOutage(previous model.Check, contact time.Time) bool {
	return previous.Failure != nil && !contact.After(previous.Failure.Since)
}

// newOutage adds what deploy jobs know to what a check does. One may have
// reached the cluster later than any check, or have been the first to miss it.
func newOutage(contact time.Time, deployments []model.Observed, began, ended time.Time) model.Outage {
	attempts := []time.Time{began}
	for _, o := range deployments {
		if o.Failure.Unreachable() {
			attempts = append(attempts, o.Failure.Since)
		} else {
			contact = model.Later(contact, o.ReadAt)
		}
	}
	since := model.Later(ended, contact) // another worker's clock may be ahead
	for _, attempt := range attempts {
		if attempt.After(contact) && attempt.Before(since) {
			since = attempt
		}
	}
	return model.Outage{Since: since, LastContact: contact}
}
