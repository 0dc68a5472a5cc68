package converge

import (
	"context"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/prepare"
)

// Comparison is how a deployment's objects differ from git.
type Comparison struct {
	// Outdated means that the cluster was not last given this very bundle, so that a difference need not be drift.
	Outdated bool
	// Objects is nil if Outdated or Release is set.
	Objects apply.Differences
	// Release says what has been done to the Helm release, if it is no longer at the bundle's revision.
	Release string
}

// Compare finds the drift among live objects that a deploy would find, with reads and dry runs alone.
// It renders the bundle in any case, which collects the secrets that the objects may quote.
func (d *Deployment) Compare(ctx context.Context, b prepare.Bundle, live apply.Live) (Comparison, error) {
	if !d.unchanged(b) {
		_, err := b.Render(ctx, prepare.Revision{Upgrade: d.Session.Record.Installed})
		return Comparison{Outdated: true}, err
	}
	held := *d
	held.Held = true // so that the decision is about the deployed revision, and never a new one
	decision, err := held.Decide(ctx, b)
	if err != nil {
		return Comparison{}, err
	}
	if decision.Method == LeaveRelease {
		return Comparison{Release: decision.Drift}, nil
	}
	differences, err := d.Session.Differences(ctx, decision.Set, live)
	return Comparison{Objects: differences}, err
}
