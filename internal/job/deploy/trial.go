package deploy

import (
	"context"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/model"
)

// noteFailedTrial has the record say that a rollout's change failed here, so that the loss of Redis
// does not give this cluster's turn to another. If it writes an unfinished record, it returns the new version.
func (d *deploying) noteFailedTrial(ctx context.Context, failure error) (version string) {
	session, desired := d.deployment.Session, d.stored.Desired
	trial := model.Trial{Digest: desired.Digest}
	kind := endingOf(failure).kind
	changeFailed := kind == failed || kind == superseded
	onTrial := desired.Staging != nil && !desired.Behind() && !d.deployment.Held
	isNews := session.Record.Exists() && session.Record.Digest != desired.Digest && session.Record.Tried != trial
	if !changeFailed || !onTrial || !isNews {
		return ""
	}
	// The record is read again, as the failure may have left the session's copy half changed.
	fresh, err := apply.Open(ctx, d.client, session.Owner)
	if err == nil {
		fresh.Plan, fresh.Record.Tried = session.Plan, trial
		err = fresh.Save(ctx)
		version = fresh.Record.Unfinished()
	}
	if err != nil {
		d.Log.Warn("could not note a failed change in its record; the next try will", "deployment", d.id.String(), "error", err)
	}
	return version
}
