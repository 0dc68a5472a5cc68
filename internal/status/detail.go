package status

import (
	"fmt"

	"github.com/pushboat/pushboat/internal/model"
)

// DeploymentDetail is a deployment's stored state, with what a worker has just read in its cluster.
type DeploymentDetail struct {
	Deployment
	model.Description
}

// Deployment returns the status of one deployment, and whether there is such a one.
func (v View) Deployment(slot model.Slot) (Deployment, bool) {
	desired, planned := v.State.Desired.At(slot), v.State.Desired.Has(slot)
	observed := v.State.Observed.At(slot)
	return v.deployment(slot, desired, observed), planned && !model.Gone(desired, observed)
}

// WhyUnreadable says why it is of no use to ask a worker for a deployment's objects, or returns "".
func (v View) WhyUnreadable(slot model.Slot) string {
	check, observed := v.lastCheck(slot), v.State.Observed.At(slot)
	switch {
	case check.Failure != nil && check.Failure.State == model.Unreachable && check.At.After(observed.ReadAt):
		return check.Failure.Message
	case v.NoWorker:
		return fmt.Sprintf("no worker is running, and only a worker can reach cluster %s", slot.Cluster)
	}
	return ""
}
