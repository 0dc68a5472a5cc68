package deploy

import (
	"context"
	"errors"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
)

// A sibling is another bundle of the same GitRepo on the same cluster. Its job runs
// alongside this one, so these questions are put to Redis when they come up.

// pendingSibling names a sibling that has yet to apply its change, or returns "".
func (d *deploying) pendingSibling(ctx context.Context) (string, error) {
	stored, err := d.Store.AllDeployments(ctx, d.id.Repo)
	var pending []string
	for slot, desired := range stored.Desired.On(d.id.Cluster).All() {
		if slot != d.id.Slot && desired.Action == model.Deploy && !stored.Observed.At(slot).Applied(desired) {
			pending = append(pending, slot.Bundle)
		}
	}
	if len(pending) == 0 {
		return "", err
	}
	return slices.Min(pending), err
}

// siblingIsBusy reports whether the owner of a contested object is a sibling that may be about to let go of it.
func (d *deploying) siblingIsBusy(ctx context.Context, owner model.Owner) (bool, error) {
	if owner.Installation != d.handler.Installation || owner.Repo != d.id.Repo || owner.Cluster != d.id.Cluster {
		return false, nil
	}
	sibling, err := d.Store.Deployment(ctx, owner.Deployment)
	if err != nil {
		return false, err
	}
	desired, observed := sibling.Desired, sibling.Observed
	hasActed := sibling.Planned && observed.Generation == desired.Generation && !observed.At.After(d.began)
	awaitsRemoval := desired.Action != model.Deploy && !desired.RemoveAt.IsZero()
	return !hasActed || awaitsRemoval || desired.Behind(), nil
}

var errSuperseded = errors.New("a newer change has taken its place")

// superseded returns errSuperseded once the plan has moved on, which cuts a wait short.
func (d *deploying) superseded(ctx context.Context) error {
	latest, err := d.Store.Deployment(ctx, d.id)
	if err != nil {
		return err
	}
	mayStart := latest.Desired.Hold == nil && latest.Desired.Closed == nil
	if latest.Planned && latest.Desired.Digest != d.stored.Desired.Digest && mayStart {
		return errSuperseded
	}
	return nil
}
