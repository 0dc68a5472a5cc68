package converge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/prepare"
)

// Method is how a bundle's objects get into the cluster.
type Method string

// The methods. All but the first are for bundles with a Helm release.
const (
	// ApplyObjects is for a bundle that is no chart, and has no hooks.
	ApplyObjects Method = "apply the objects"
	// KeepRevision applies the objects of the deployed revision. No hook runs.
	KeepRevision Method = "keep the revision"
	// AdoptObjects is for a chart whose objects run, and whose history is gone. They become its first revision, and no hook runs.
	AdoptObjects Method = "adopt the objects"
	// NewRevision installs or upgrades the release.
	NewRevision Method = "make a revision"
	// LeaveRelease changes nothing: a person has changed the release with Helm, and git has nothing new.
	LeaveRelease Method = "leave the release"
)

// Decision is what a deploy is to write. Set.Unchanged means that it only looks the objects over.
type Decision struct {
	Method Method
	Set    apply.Set
	// Release is nil with ApplyObjects. Revision is the chart as it has been rendered.
	Release  *helm.Release
	Revision helm.Revision
	Warnings []bundle.Problem
	// Drift goes with LeaveRelease, and says what is wrong.
	Drift string
	// Reason goes with NewRevision, and says why what someone else has deployed is not adopted as it is. It quotes no value.
	Reason string

	deployed *helm.Deployed
	// busy goes with LeaveRelease, and is set if the person's change has yet to end.
	busy error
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
		return d.decideChart(ctx, b, set)
	}
	out, err := d.render(ctx, b, prepare.Revision{})
	if _, hooks := splitPlainHooks(out.Objects); err == nil && len(hooks) > 0 {
		if !keepsHooksOrdinary(d.Session.Record, d.Desired.Digest) {
			set.Spared = hooks
			return d.decideRelease(ctx, b, set)
		}
		out.Warnings = append(slices.Clip(out.Warnings), ordinaryHookWarning(hooks[0]))
	}
	set.Objects = out.Objects
	set.AppliedBefore = d.Session.Record.AppliedDigest == b.AppliedDigest
	set.ReadPrevious = func() ([]manifest.Object, error) { return d.deployedByFleet(ctx, b, set.Adoption) }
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
	// A watch has the job run as soon as Helm touches an object, and no repair must race it.
	if busy := release.Busy(); busy != nil && d.Session.Record.Digest == d.Desired.Digest {
		return Decision{Method: LeaveRelease, Drift: busy.Error(), busy: busy}, nil
	}
	deployed, err := release.Deployed(b.Dir, placer(ctx, b))
	if err != nil {
		return Decision{}, err
	}
	set.FirstInstall = sync.OnceValue(release.FirstInstall)
	if deployed != nil {
		set.Previous = deployed.Objects
	} else if set.Previous, err = release.Running(placer(ctx, b)); err != nil {
		return Decision{}, err
	}
	facts := releaseFacts{
		unchanged: set.Unchanged, intact: isIntact(deployed, d.Session.Record.Applied, b.AppliedDigest),
		changedByPerson: release.ChangedByPerson(), held: d.Held, correctDrift: d.correctsDrift(b.Options),
	}
	if chooseMethod(facts) == LeaveRelease { // nothing needs rendering
		return Decision{Method: LeaveRelease, Drift: release.DescribeChange(d.Session.Record.Revision)}, nil
	}

	set.Helm = true
	set.Unchanged = set.Unchanged && facts.intact
	decision := Decision{Set: set, Release: release, deployed: deployed}
	if facts.intact {
		// A chart may refuse to render as an upgrade.
		decision, err = d.withRendering(ctx, b, decision, prepare.Revision{Number: deployed.Number, Upgrade: deployed.Upgrade})
	} else {
		decision, facts.equivalent, err = d.compareWithRelease(ctx, b, decision)
	}
	if err != nil {
		return Decision{Warnings: decision.Warnings}, err
	}

	if chooseMethod(facts) == KeepRevision {
		return decision.keeping(), nil
	}
	decision.Method = NewRevision
	if release.HasNoHistory() && !decision.Revision.Upgrade {
		return d.decideWithoutHistory(ctx, b, decision)
	}
	err = release.Resume(&decision.Revision, placer(ctx, b), d.variants(ctx, b, d.Session.Record.Wants))
	decision.Set.Objects = decision.Revision.Objects
	return decision, err
}

// withRendering renders the bundle for a revision, which becomes the decision's. Warnings may come with an error.
func (d *Deployment) withRendering(ctx context.Context, b prepare.Bundle, decision Decision, as prepare.Revision) (Decision, error) {
	out, err := d.render(ctx, b, as)
	decision.Warnings = out.Warnings
	if err != nil {
		return decision, err
	}
	b.Target.Request.Secrets.AddEarlierValues(out.Values, decision.Release.AllValues())
	decision.Revision = d.revisionOf(b, out, as)
	decision.Set.Objects, decision.Set.CRDs = decision.Revision.Objects, out.CRDs
	if decision.deployed != nil {
		decision.deployed.FollowCRDPolicy(decision.Revision.Objects)
	}
	return decision, nil
}

// compareWithRelease renders the next revision, and reports whether the deployed one can stand for it.
func (d *Deployment) compareWithRelease(ctx context.Context, b prepare.Bundle, decision Decision) (_ Decision, equivalent bool, err error) {
	release, deployed := decision.Release, decision.deployed
	number, upgrade := release.Next(b.AppliedDigest)
	if _, isChart := b.ChartFiles(); !isChart && upgradesPlainBundle(d.Session.Record, decision.Set.Adoption.Release) {
		upgrade = true
	}
	decision, refusal := d.withRendering(ctx, b, decision, prepare.Revision{Number: number, Upgrade: upgrade})
	if deployed == nil {
		decision.Reason = release.WhyNotDeployed()
		return decision, false, refusal
	}
	if refusal != nil {
		// A chart that refuses an upgrade may not need one.
		if deployed.Upgrade || !errors.As(refusal, &manifest.Problem{}) {
			return decision, false, refusal
		}
		if decision, err = d.withRendering(ctx, b, decision, prepare.Revision{Number: deployed.Number}); err != nil {
			return decision, false, refusal
		}
	}
	reason, err := release.Compare(deployed, decision.Revision, d.variants(ctx, b, d.Session.Record.Wants))
	if reason == "" && err == nil {
		reason, err = d.findUnserved(ctx, deployed.Objects, decision.Revision.Objects)
	}
	if reason == "" || err != nil {
		return decision, err == nil, err
	}
	if !deployed.Ours {
		decision.Reason = reason
	}
	return decision, false, refusal
}

// findUnserved names a stored object that can no longer be applied, and that a new
// rendering has left out or moved to another version. It returns "" if there is none.
func (d *Deployment) findUnserved(ctx context.Context, stored, rendered []manifest.Object) (string, error) {
	current := map[schema.GroupVersionKind]bool{}
	for _, o := range rendered {
		current[o.GroupVersionKind()] = true
	}
	for _, o := range stored {
		if current[o.GroupVersionKind()] {
			continue
		}
		ref := manifest.RefOf(o.Unstructured)
		_, err := d.Session.Client.Kind(ctx, ref)
		if errors.Is(err, kube.ErrNotServed) {
			return fmt.Sprintf("it has %s in %s, which the cluster no longer serves", ref, o.GetAPIVersion()), nil
		}
		if err != nil {
			return "", err
		}
	}
	return "", nil
}

// keeping turns a decision into one to apply the deployed revision's objects.
func (decision Decision) keeping() Decision {
	decision.Method = KeepRevision
	decision.Set.Objects, decision.Set.AppliedBefore = decision.deployed.Objects, true
	if warning := decision.deployed.Warning(); warning != "" {
		decision.Warnings = append(slices.Clip(decision.Warnings), bundle.Problem{Message: warning})
	}
	return decision
}

// newSet holds all that a bundle wants, but for what rendering makes.
func (d *Deployment) newSet(target prepare.Target) apply.Set {
	definition := target.Request.Parts.Definition
	o := definition.Options
	return apply.Set{
		Dir: definition.Dir, Copies: target.Copies, Force: o.Helm.Force || o.CorrectDrift.Force, Tolerance: o.Diff.ComparePatches,
		AllowUnknownFields: o.AllowUnknownFields, CorrectDrift: d.correctsDrift(o),
		Returning: d.Desired.Returned(), PendingSibling: d.PendingSibling,
		Policy: apply.Policy{User: target.User, KeepResources: o.KeepResources, DeleteCRDs: o.DeleteCRDResources, DeleteNamespaces: o.DeleteNamespace},
		Adoption: apply.Adoption{
			Release:       apply.Release{Name: bundle.ReleaseName(target.Request.Name, o), Namespace: target.Namespace},
			TakeOwnership: o.Helm.TakeOwnership, AgentNamespace: definition.AgentNamespace,
		},
	}
}

// deployedByFleet returns the objects of the release that Fleet made for a bundle which is no chart, if there is one.
func (d *Deployment) deployedByFleet(ctx context.Context, b prepare.Bundle, a apply.Adoption) ([]manifest.Object, error) {
	release, err := helm.OpenRelease(ctx, d.Session, a)
	if apierrors.IsForbidden(err) {
		return nil, nil // such a bundle needs no right to read Secrets
	}
	if err != nil {
		return nil, err
	}
	return release.LeftByFleet(placer(ctx, b))
}
