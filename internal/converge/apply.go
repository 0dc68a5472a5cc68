package converge

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/prepare"
)

// WriteCopies applies a bundle's downstreamResources. They go ahead of the rest, since values may be read from them.
func (d *Deployment) WriteCopies(ctx context.Context, target prepare.Target) error {
	if len(target.Copies) == 0 || d.Held {
		return nil
	}
	mode := apply.Differing
	if d.Session.Record.Digest == d.Desired.Digest && !d.correctsDrift(target.Request.Parts.Definition.Options) {
		mode = apply.Outdated
	}
	set := d.newSet(target)
	change, err := d.Session.BeginCopies(ctx, set)
	if err != nil {
		return err
	}
	if err := d.awaitAgentForObjects(ctx, set, change); err != nil {
		return err
	}
	return change.Apply(ctx, mode)
}

// Applied is a bundle that Apply has dealt with.
type Applied struct {
	// Skipped, if set, is the condition of a deployment that has been left as it is.
	Skipped *model.Condition
	// Unchanged means that there was nothing new to apply.
	Unchanged bool

	change   *apply.Change
	revision int
	warnings []bundle.Problem
}

// Apply makes the cluster hold a bundle, and says so in the record. It prunes nothing.
// It is safe to repeat: with nothing to change, it only reads.
func (d *Deployment) Apply(ctx context.Context, b prepare.Bundle) (Applied, error) {
	if reason := holdReason(d.Held, d.Session.Record.AppliedDigest != b.AppliedDigest, d.Reapply); reason != "" {
		return Applied{Skipped: &model.Condition{State: model.Paused, Message: reason}}, nil
	}
	if err := d.beginChange(ctx, b); err != nil {
		return Applied{}, err
	}
	decision, err := d.Decide(ctx, b)
	if err != nil {
		return Applied{}, err
	}
	if err := d.awaitAgentForRelease(ctx, decision); err != nil {
		return Applied{}, err
	}

	var change *apply.Change
	revision := decision.Revision.Number
	switch decision.Method {
	case LeaveRelease:
		if decision.busy != nil {
			return Applied{}, decision.busy
		}
		return Applied{Skipped: &model.Condition{State: model.Drifted, Message: decision.Drift}}, nil
	case ApplyObjects:
		change, err = d.applyObjects(ctx, b, decision.Set)
	case KeepRevision:
		revision = decision.deployed.Number
		change, err = d.keepRevision(ctx, b, decision)
	case AdoptObjects:
		change, err = d.adoptObjects(ctx, b, decision)
	case NewRevision:
		change, err = d.newRevision(ctx, b, decision)
	}
	if err != nil {
		return Applied{}, err
	}

	if d.Held && change.HasOutdatedCopy() {
		return Applied{Skipped: &model.Condition{State: model.Paused, Message: "a change of its downstreamResources is held"}}, nil
	}
	if !d.Held {
		d.Session.Record.Tried = d.Desired.Rejected()
	}
	change.NoteInRecord()
	err = d.Session.Complete(ctx, d.appliedOf(b, revision))
	return Applied{Unchanged: decision.Set.Unchanged, change: change, revision: revision, warnings: decision.Warnings}, err
}

// holdReason says what a hold keeps from a deployment whose digest is applied already, or returns "".
func holdReason(held, clusterInputsChanged, reapply bool) string {
	switch {
	case held && clusterInputsChanged:
		return "a change of its values or of the cluster's APIs is held"
	case held && reapply:
		return "a re-apply, which follows an interrupted run, is held"
	}
	return ""
}

// beginChange notes in the record what is to be saved with its next write.
func (d *Deployment) beginChange(ctx context.Context, b prepare.Bundle) error {
	record := d.Session.Record
	d.Session.MarkDropped(d.LateObjects)
	if rejected := d.Desired.Rejected(); rejected.Digest != "" && !d.Held {
		record.Tried = rejected
	}
	if b.ReadsAPIs && record.AppliedDigest != b.AppliedDigest {
		return d.noteExtensionKinds(ctx, kube.Served(b.Capabilities))
	}
	return nil
}

// noteExtensionKinds bears any error but an outage: a chart that asks for one of these kinds then fails while its server is down.
func (d *Deployment) noteExtensionKinds(ctx context.Context, served kube.Served) error {
	record, apis := d.Session.Record, model.Hash(served)[:16]
	if record.ExtensionKindsOf == apis {
		return nil
	}
	kinds, err := d.Session.Client.ExtensionKinds(ctx, served)
	if err == nil {
		record.ExtensionKinds, record.ExtensionKindsOf = kinds, apis
	}
	if kube.Unreachable(err) != nil {
		return err
	}
	return nil
}

// begin widens the record, checks that the bundle may write its objects now, and labels its namespace.
func (d *Deployment) begin(ctx context.Context, b prepare.Bundle, set apply.Set) (*apply.Change, error) {
	unchanged := d.unchanged(b)
	change, err := d.Session.Begin(ctx, set)
	if err != nil || unchanged {
		return change, err
	}
	if err := d.awaitAgentForObjects(ctx, set, change); err != nil {
		return nil, err
	}
	return change, d.Session.LabelNamespace(ctx, b.Namespace, b.Options.NamespaceLabels, b.Options.NamespaceAnnotations)
}

// appliedOf is what the record says once a bundle has been applied in full.
func (d *Deployment) appliedOf(b prepare.Bundle, revision int) apply.Applied {
	return apply.Applied{
		Commit: d.Desired.Commit, Digest: d.Desired.Digest, AppliedDigest: b.AppliedDigest,
		Inputs: b.ValuesSources, Capabilities: b.ReadsAPIs, Revision: revision, Decrypted: len(b.Decrypted) > 0,
		Chart: b.Target.Request.Parts.Definition.InUse,
	}
}

// applyObjects applies a bundle that is no chart.
func (d *Deployment) applyObjects(ctx context.Context, b prepare.Bundle, set apply.Set) (*apply.Change, error) {
	firstInstall := !d.Session.Record.Installed
	change, err := d.begin(ctx, b, set)
	if err != nil {
		return nil, err
	}
	if firstInstall && change.Inherits() {
		if err := d.retireFleetRelease(ctx, b, set); err != nil {
			return nil, err
		}
	}
	steps := d.steps(ctx, b.Options, set, change)
	err = steps.Apply()
	if steps.Undo == nil {
		return change, err
	}
	if err == nil {
		err = steps.Wait()
	}
	if err != nil {
		return nil, helm.Undone(err, steps.Undo())
	}
	return change, nil
}

// steps says how a change is applied, waited for and undone, under the bundle's helm options.
func (d *Deployment) steps(ctx context.Context, o bundle.Options, set apply.Set, change *apply.Change) helm.Steps {
	steps := helm.Steps{Timeout: time.Duration(max(o.Helm.TimeoutSeconds, 0)) * time.Second, MaxHistory: o.Helm.MaxHistory}
	steps.Apply = func() error {
		switch {
		case d.Held:
			return nil
		case set.Unchanged:
			return change.Apply(ctx, apply.Outdated)
		case o.Helm.Atomic:
			return d.applyOnceServed(ctx, change, cmp.Or(steps.Timeout, helm.DefaultTimeout))
		}
		return change.Apply(ctx, apply.Differing)
	}
	if set.Unchanged {
		return steps
	}
	if steps.Timeout > 0 || o.Helm.Atomic {
		steps.Wait = func() error {
			return apply.Await(ctx, cmp.Or(steps.Timeout, helm.DefaultTimeout), func() (apply.Wait, error) {
				if err := d.Superseded(ctx); err != nil {
					return apply.Wait{}, err
				}
				return change.Awaited(ctx, o.Helm.WaitForJobs, health.RulesOf(o))
			})
		}
	}
	if o.Helm.Atomic {
		steps.Undo = func() error { return change.Undo(ctx) }
	}
	return steps
}

// applyOnceServed waits for the kinds that the change brings about. An undo would take
// away what a controller makes them from, so that no retry could do better.
func (d *Deployment) applyOnceServed(ctx context.Context, change *apply.Change, timeout time.Duration) error {
	return apply.Await(ctx, timeout, func() (apply.Wait, error) {
		err := change.Apply(ctx, apply.Differing)
		if !errors.Is(err, kube.ErrNotServed) && !errors.Is(err, apply.ErrAwaitsCRD) {
			return apply.Wait{}, err
		}
		return apply.Wait{For: "a kind: " + err.Error()}, d.Superseded(ctx)
	})
}
