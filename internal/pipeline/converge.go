package pipeline

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/render"
	"github.com/pushboat/pushboat/internal/state"
)

// converging is the part of a deploy job that renders and applies a bundle.
type converging struct {
	*deploying
	spec    plan.Spec
	input   render.Input
	set     apply.Set
	applied apply.Applied
	// surroundings is a hash of what the cluster contributes to the rendering.
	surroundings string
	// unchanged means that the record already holds this applied digest, and no re-apply is asked for.
	unchanged bool
	warned    []string
}

// converge is safe to repeat: with nothing to change, it only reads.
func (d *deploying) converge(ctx context.Context) error {
	c := &converging{deploying: d}
	ctx, err := c.gather(ctx)
	if err != nil {
		return err
	}
	c.set.PendingSibling = d.pendingSibling
	record := d.session.Record
	if d.held() && record.AppliedDigest != c.applied.AppliedDigest {
		return c.report(ctx, model.Condition{State: model.Paused, Message: "a change of its values or of the cluster's APIs is held"})
	}
	if d.held() && len(d.stored.Redos) > 0 {
		return c.report(ctx, model.Condition{State: model.Paused, Message: "a re-apply, which follows an interrupted run, is held"})
	}
	c.unchanged = record.AppliedDigest == c.applied.AppliedDigest && len(d.stored.Redos) == 0
	for _, redo := range d.stored.Redos {
		d.session.Remember(redo.Objects)
	}

	if rejected := d.desired.Rejected(); rejected.Digest != "" && !d.held() {
		record.Tried = rejected // saved with the first write
	}
	if o := c.spec.Options; !c.unchanged {
		if err := d.session.LabelNamespace(ctx, c.input.Namespace, o.NamespaceLabels, o.NamespaceAnnotations); err != nil {
			return err
		}
	}

	var change *apply.Change
	if chart, ok := render.Chart(c.input); ok {
		change, err = c.deployChart(ctx, chart)
	} else {
		change, err = c.deployPlain(ctx)
	}
	if change == nil || err != nil {
		return err
	}
	if !d.held() {
		record.Tried = d.desired.Rejected()
	}
	change.Conclude()
	if err := d.session.Complete(ctx, c.applied); err != nil {
		return err
	}
	for _, redo := range d.stored.Redos {
		state.DeleteRedo(&d.Tx, d.id, redo)
	}
	if err := c.handOverReplicas(ctx, change); err != nil {
		return err
	}
	drift, err := c.drift(ctx, change)
	if err != nil {
		return err
	}
	if err := d.session.FollowRuns(ctx, change.Live(), health.RulesOf(c.spec.Options)); err != nil {
		return err
	}
	c.warned = append(c.warned, change.Warnings()...)
	if d.desired.Prune.Allowed && !d.held() && !d.awaitsLateWrites() {
		err = d.prune(ctx, apply.Pruning{})
	}
	d.change = change
	d.assess(change.Live(), drift, c.spec.Options, c.surroundings)
	for i, w := range c.warned {
		c.warned[i] = d.redact(w)
	}
	d.next.Warnings = d.Warnings(c.warned)
	return err
}

// letGo tells siblings which objects a change that waits for one of them will
// drop. Otherwise that sibling could never adopt one, and neither would move.
func (d *deploying) letGo(ctx context.Context) error {
	c := &converging{deploying: d}
	ctx, err := c.gather(ctx)
	var out render.Output
	if err == nil {
		c.input.Upgrade = true
		out, err = c.render(ctx, c.input)
	}
	if err != nil {
		return d.Interrupted(ctx, err) // it may well need its dependency to render
	}
	return d.session.LetGo(ctx, slices.Concat(out.CRDs, c.set.Copies, out.Objects))
}

// gather collects everything that the rendering depends on, and returns the
// context in which the bundle acts.
func (c *converging) gather(ctx context.Context) (context.Context, error) {
	if err := c.load(ctx); err != nil {
		return ctx, err
	}
	if err := c.admit(ctx); err != nil {
		return ctx, err
	}
	user, err := c.user(ctx)
	if err != nil {
		return ctx, err
	}
	ctx = kube.As(ctx, user)
	o := c.spec.Options
	c.set = apply.Set{
		Dir: c.spec.Dir, Force: o.Helm.Force || o.CorrectDrift.Force, Returning: c.desired.Returned(), Tolerance: o.Diff.ComparePatches,
		Policy: apply.Policy{User: user, KeepResources: o.KeepResources, DeleteCRDs: o.DeleteCRDResources, DeleteNamespaces: o.DeleteNamespace},
		Adoption: apply.Adoption{
			Release:       apply.Release{Name: bundle.ReleaseName(c.id.Bundle, o), Namespace: c.input.Namespace},
			TakeOwnership: o.Helm.TakeOwnership, AgentNamespace: c.spec.AgentNamespace,
		},
	}
	c.applied = apply.Applied{Commit: c.desired.Commit, Digest: c.desired.Digest}
	if err := c.provide(ctx); err != nil {
		return ctx, err
	}
	if err := c.askCluster(ctx); err != nil {
		return ctx, err
	}
	c.applied.AppliedDigest = model.Hash(c.desired.Digest, c.input.Namespace, c.surroundings)
	return ctx, c.noteExtensionKinds(ctx)
}

// load reads from Redis what the plan refers to.
func (c *converging) load(ctx context.Context) (err error) {
	if c.spec, err = c.deploying.spec(ctx); err != nil {
		return err
	}
	o := c.spec.Options
	c.input = render.Input{
		Name: c.id.Bundle, Dir: c.spec.Dir, Options: o, EnableDNS: c.ChartDNS,
		Namespace: cmp.Or(o.Namespace, o.DefaultNamespace, c.client.Namespace),
	}
	c.input.Files, err = c.files(ctx, c.spec.Content)
	if err == nil && c.spec.Chart != "" {
		c.input.Chart, err = c.files(ctx, c.spec.Chart)
	}
	if err == nil && c.desired.Context != "" {
		c.input.Cluster, err = readPart[bundle.ClusterContext](ctx, c.deploying, c.desired.Context)
	}
	return err
}

func (c *converging) deployPlain(ctx context.Context) (*apply.Change, error) {
	out, err := c.render(ctx, c.input)
	if err != nil {
		return nil, err
	}
	c.set.Objects, c.set.Settled = out.Objects, c.session.Record.AppliedDigest == c.applied.AppliedDigest
	c.set.Unchanged = c.unchanged
	if err := c.readFleetHistory(ctx); err != nil {
		return nil, err
	}
	first := !c.session.Record.Installed
	change, err := c.session.Stage(ctx, c.set)
	if err != nil {
		return nil, err
	}
	if first && change.Inherits() {
		if err := c.retireRelease(ctx); err != nil {
			return nil, err
		}
	}
	steps := c.steps(ctx, change)
	if err = steps.Apply(); steps.Undo == nil {
		return change, err
	}
	if err == nil {
		err = steps.Wait()
	}
	if err != nil {
		err = helm.Undone(err, steps.Undo())
	}
	return change, err
}

// steps says how a change is applied, under the bundle's helm options.
func (c *converging) steps(ctx context.Context, change *apply.Change) helm.Steps {
	o := c.spec.Options
	steps := helm.Steps{Timeout: time.Duration(max(o.Helm.TimeoutSeconds, 0)) * time.Second, MaxHistory: o.Helm.MaxHistory}
	steps.Apply = func() error {
		switch {
		case c.held():
			return nil
		case c.unchanged:
			return change.Apply(ctx, apply.Outdated)
		default:
			return change.Apply(ctx, apply.Differing)
		}
	}
	if c.unchanged {
		return steps
	}
	if steps.Timeout > 0 || o.Helm.Atomic {
		steps.Wait = func() error {
			return apply.Poll(ctx, cmp.Or(steps.Timeout, helm.DefaultTimeout), func() (string, error) {
				if err := c.superseded(ctx); err != nil {
					return "", err
				}
				return change.Unready(ctx, o.Helm.WaitForJobs, health.RulesOf(o))
			})
		}
	}
	if o.Helm.Atomic {
		steps.Undo = func() error { return change.Undo(ctx) }
	}
	return steps
}

// drift describes what differs from git, after repairing it if the bundle asks for that.
func (c *converging) drift(ctx context.Context, change *apply.Change) (string, error) {
	drift, err := change.Drift(ctx)
	if err != nil || len(drift) == 0 {
		return "", err
	}
	if !c.spec.Options.CorrectDrift.Enabled || c.held() {
		return drift.String(), nil
	}
	c.Log.Info("repairing drift", "deployment", c.id.String(), "drift", drift.String())
	if err := change.Repair(ctx, drift); err != nil {
		return "", err
	}
	return "", c.session.Complete(ctx, c.applied) // replacing an object takes the digest off the record
}

// report shows a condition of a deployment that is applied, and is to be left as it is.
func (c *converging) report(ctx context.Context, condition model.Condition) error {
	live, err := c.session.Read(ctx)
	if err != nil {
		return err
	}
	c.assess(live, "", c.spec.Options, c.surroundings)
	c.next.Health, c.next.Unready = condition, nil
	return nil
}

func (c *converging) warn(warning string) {
	if !slices.Contains(c.warned, warning) {
		c.warned = append(c.warned, warning)
	}
}
