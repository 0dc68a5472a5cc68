package deploy

import (
	"context"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// askedRepair returns a person's request to repair the drift of the change that is applied, or nil.
// A new change puts the objects back by itself, so a push does not wait for this read.
func askedRepair(ctx context.Context, store *state.Store, id model.Deployment, stored state.Deployment) (*state.Repair, error) {
	if !stored.Observed.Applied(stored.Desired) {
		return nil, nil
	}
	repair, err := store.Repair(ctx, id)
	if repair == nil || repair.Generation != stored.Desired.Generation {
		return nil, err
	}
	return repair, nil
}

// settleRepair forgets a request, unless the repair has failed and is to be retried.
// One that meets a hold is dropped, so that nothing is overwritten by surprise when the hold ends.
func (d *deploying) settleRepair(repair *state.Repair, r result) {
	served := r.work.assessment != nil
	if repair != nil && (served || d.deployment.Held) {
		state.DeleteRepair(&d.Tx, d.id, *repair)
	}
}
