package apply

import (
	"slices"
	"strings"
)

// TakesFromFleet reports whether the change adopts an object that Fleet deployed, and that no bundle has had since.
func (c *Change) TakesFromFleet() bool { return slices.ContainsFunc(c.objects, c.takesFromFleet) }

func (c claimant) takesFromFleet(o *object) bool {
	if o.live == nil || o.borrowed || ownerMark(o.live) != "" || marked(c.owner, o.live) {
		return false
	}
	if isNamespace(o.ref) && !c.inherited(o.live) {
		return false // it is shared with another bundle, and not taken from it
	}
	// Rancher and K3s use the same annotation, with ids of other forms.
	hasFleetID := strings.HasPrefix(o.live.GetAnnotations()[fleetIDAnnotation], "default-")
	return hasFleetID || o.live.GetLabels()[fleetCopyLabel] != ""
}

// Inherits is Change.Inherits for a draft.
func (d *Draft) Inherits() bool { return d.change.Inherits() }

// Live returns those of the draft's objects that exist.
func (d *Draft) Live() Live { return d.change.Live() }
