package converge

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/prepare"
)

// Method is how a bundle's objects get into the cluster.
type Method string

// The methods. All but the first are for charts.
const (
	// ApplyObjects is for a bundle that is no chart.
	ApplyObjects Method = "apply the objects"
	// KeepRevision applies the objects of the deployed revision. No hook runs.
	KeepRevision Method = "keep the revision"
	// NewRevision installs or upgrades the release.
	NewRevision Method = "make a revision"
	// LeaveRelease changes nothing: a person has changed the release with Helm, and git has nothing new.
	LeaveRelease Method = "leave the release"
)

// Decision is what a deploy is to write. Set.Unchanged means that it only looks the objects over.
type Decision struct {
	Method Method
	Set    apply.Set
	// Release is nil for a bundle that is no chart. Revision is the chart as it has been rendered.
	Release  *helm.Release
	Revision helm.Revision
	Warnings []bundle.Problem
	// Drift goes with LeaveRelease, and says what is wrong.
	Drift string

	deployed *helm.Deployed
}

// releaseFacts are what the choice of a chart's method rests on.
type releaseFacts struct {
	// unchanged means that the record holds the applied digest, and no re-apply is asked for.
	unchanged bool
	// intact means that the deployed revision is the one that this bundle made from the applied digest.
	intact bool
	// equivalent means that the deployed revision, whoever made it, is what a new one would be.
	equivalent bool
	// changedByPerson means that the newest revision is a person's work with Helm.
	changedByPerson    bool
	held, correctDrift bool
}

// chooseMethod prefers the deployed revision, since a new one runs hooks and random functions again.
func chooseMethod(f releaseFacts) Method {
	mayRestore := !f.held && (!f.changedByPerson || f.correctDrift)
	switch {
	case f.intact:
		return KeepRevision
	case f.unchanged && !mayRestore:
		return LeaveRelease
	case f.equivalent:
		return KeepRevision
	}
	return NewRevision
}

// isIntact also accepts a revision that was kept for a later digest, which only the record knows.
func isIntact(deployed *helm.Deployed, recorded apply.Applied, appliedDigest string) bool {
	if deployed == nil || !deployed.Ours {
		return false
	}
	return deployed.AppliedDigest == appliedDigest || (recorded.AppliedDigest == appliedDigest && recorded.Revision == deployed.Number)
}

// Decide renders a bundle, and chooses how to apply it. It writes nothing to the cluster.
// Warnings may come with an error.
func (d *Deployment) Decide(ctx context.Context, b prepare.Bundle) (Decision, error) {
	set := d.newSet(b.Target)
	set.Unchanged = d.unchanged(b)
	if _, isChart := b.ChartFiles(); isChart {
		return d.decideRelease(ctx, b, set)
	}
	out, err := d.render(ctx, b, prepare.Revision{})
	set.Objects = out.Objects
	set.AppliedBefore = d.Session.Record.AppliedDigest == b.AppliedDigest
	if err == nil {
		set, err = d.withFleetHistory(ctx, b, set)
	}
	return Decision{Method: ApplyObjects, Set: set, Warnings: out.Warnings}, err
}

func (d *Deployment) unchanged(b prepare.Bundle) bool {
	return d.Session.Record.AppliedDigest == b.AppliedDigest && !d.Reapply
}

func (d *Deployment) decideRelease(ctx context.Context, b prepare.Bundle, set apply.Set) (Decision, error) {
	release, err := helm.OpenRelease(ctx, d.Session, set.Adoption)
	if err != nil {
		return Decision{}, err
	}
	deployed, err := release.Deployed(b.Dir, placer(ctx, b))
	if err != nil {
		return Decision{}, err
	}
	if set, err = withHistory(ctx, b, set, release); err != nil {
		return Decision{}, err
	}
	facts := releaseFacts{
		unchanged: set.Unchanged, intact: isIntact(deployed, d.Session.Record.Applied, b.AppliedDigest),
		changedByPerson: release.ChangedByPerson(), held: d.Held, correctDrift: b.Options.CorrectDrift.Enabled,
	}
	if chooseMethod(facts) == LeaveRelease { // nothing needs rendering
		name := set.Adoption.Release
		drift := fmt.Sprintf("the Helm release %s/%s is no longer at revision %d", name.Namespace, name.Name, d.Session.Record.Revision)
		return Decision{Method: LeaveRelease, Drift: drift}, nil
	}

	number, upgrade := release.Next(b.AppliedDigest)
	if facts.intact {
		number, upgrade = deployed.Number, deployed.Upgrade // a chart may refuse to render as an upgrade
	}
	out, err := d.render(ctx, b, prepare.Revision{Number: number, Upgrade: upgrade})
	if err != nil {
		return Decision{Warnings: out.Warnings}, err
	}
	revision := d.revisionOf(b, out, number, upgrade)
	if deployed != nil {
		deployed.FollowCRDPolicy(revision.Objects)
	}
	if deployed != nil && !facts.intact {
		if facts.equivalent, err = release.Serves(deployed, revision, d.rerender(ctx, b)); err != nil {
			return Decision{}, err
		}
	}

	method := chooseMethod(facts)
	set.Helm, set.CRDs = true, out.CRDs
	set.Unchanged = set.Unchanged && facts.intact
	if method == KeepRevision {
		set.Objects, set.AppliedBefore = deployed.Objects, true
	} else {
		err = release.Resume(&revision, placer(ctx, b), d.rerender(ctx, b))
		set.Objects = revision.Objects
	}
	return Decision{Method: method, Set: set, Release: release, Revision: revision, Warnings: out.Warnings, deployed: deployed}, err
}

// newSet holds all that a bundle wants, but for what rendering makes.
func (d *Deployment) newSet(target prepare.Target) apply.Set {
	definition := target.Request.Parts.Definition
	o := definition.Options
	return apply.Set{
		Dir: definition.Dir, Copies: target.Copies, Force: o.Helm.Force || o.CorrectDrift.Force, Tolerance: o.Diff.ComparePatches,
		Returning: d.Desired.Returned(), PendingSibling: d.PendingSibling,
		Policy: apply.Policy{User: target.User, KeepResources: o.KeepResources, DeleteCRDs: o.DeleteCRDResources, DeleteNamespaces: o.DeleteNamespace},
		Adoption: apply.Adoption{
			Release:       apply.Release{Name: bundle.ReleaseName(target.Request.Name, o), Namespace: target.Namespace},
			TakeOwnership: o.Helm.TakeOwnership, AgentNamespace: definition.AgentNamespace,
		},
	}
}

// withHistory adds to a set what the release's earlier revisions declared.
func withHistory(ctx context.Context, b prepare.Bundle, set apply.Set, release *helm.Release) (_ apply.Set, err error) {
	set.FirstInstall = sync.OnceValue(release.FirstInstall)
	if len(set.Tolerance) > 0 {
		set.Previous, err = release.Running(placer(ctx, b))
	}
	return set, err
}

// withFleetHistory is withHistory for a bundle that is no chart, whose only release can be one that Fleet left.
func (d *Deployment) withFleetHistory(ctx context.Context, b prepare.Bundle, set apply.Set) (apply.Set, error) {
	if d.Session.Record.Installed || len(set.Tolerance) == 0 {
		return set, nil
	}
	release, err := helm.OpenRelease(ctx, d.Session, set.Adoption)
	if apierrors.IsForbidden(err) {
		return set, nil // such a bundle needs no right to read Secrets
	}
	if err != nil {
		return set, err
	}
	return withHistory(ctx, b, set, release)
}
