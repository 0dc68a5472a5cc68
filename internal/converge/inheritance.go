package converge

import (
	"context"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/prepare"
)

// Inheritance describes the release that a bundle's first deploy would take over.
type Inheritance struct {
	Fleet helm.FleetMarks
	// Strays are in the release and not in git. They would be kept.
	Strays []model.Ref
	// Values are those that the cluster's objects may have been made from.
	Values []map[string]any
}

// ForeseeInheritance reads the release that Apply would take over. It is zero if there is none.
func (d *Deployment) ForeseeInheritance(ctx context.Context, b prepare.Bundle, decision Decision, draft *apply.Draft) (_ Inheritance, err error) {
	release := decision.Release
	if d.Session.Record.Installed || (release == nil && !draft.Inherits()) {
		return Inheritance{}, nil
	}
	if release == nil {
		if release, err = helm.OpenRelease(ctx, d.Session, decision.Set.Adoption); err != nil {
			return Inheritance{}, err
		}
	}
	strays, err := release.Strays(placer(ctx, b))
	return Inheritance{Fleet: release.FleetMarks(), Strays: strays, Values: release.StoredValues()}, err
}
