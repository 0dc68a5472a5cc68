package converge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/render"
)

// render is Bundle.Render for objects that are to replace those in the record. It
// refuses a rendering that drops objects by what looks like an accident.
func (d *Deployment) render(ctx context.Context, b prepare.Bundle, revision prepare.Revision) (render.Output, error) {
	out, err := b.Render(ctx, revision)
	if err != nil {
		return out, err
	}
	record := d.Session.Record
	_, isChart := b.ChartFiles()
	r := rendering{Output: out, dir: b.Dir, isChart: isChart, copies: b.Target.Copies}
	if err := r.checkStillAChart(record); err != nil {
		return out, err
	}
	if record.Digest == d.Desired.Digest {
		return out, nil
	}
	// An earlier version that a rollout returns to has been deployed as it is.
	if !d.Desired.Returned() {
		if err := cmp.Or(r.checkStillManifests(record), r.checkStillKustomized(record, b.Input)); err != nil {
			return out, err
		}
	}
	record.Files = r.manifestFiles()
	return out, nil
}

// rendering is a bundle's output, with what is needed to compare it with the record.
type rendering struct {
	render.Output
	dir     string
	isChart bool
	copies  []manifest.Object
}

// checkStillAChart refuses to uninstall a release because its bundle has turned
// into nothing, as when the keys that name its chart are misspelt.
func (r rendering) checkStillAChart(record *apply.Record) error {
	if record.Release == nil || r.isChart || len(r.Objects) > 0 {
		return nil
	}
	return fmt.Errorf("the bundle has neither a chart nor any object: check helm.chart in fleet.yaml. "+
		"To uninstall the Helm release %s/%s, remove the bundle or set doNotDeploy", record.Release.Namespace, record.Release.Name)
}

// checkStillManifests refuses to drop objects because a file is no longer a manifest.
// Other YAML may lie beside manifests, so the record says which file was which.
func (r rendering) checkStillManifests(record *apply.Record) error {
	suspect := slices.IndexFunc(r.Skipped, func(s manifest.Skipped) bool {
		heldObjects, known := record.Files[r.relative(s.File)]
		return heldObjects || (!known && s.Damaged)
	})
	if suspect < 0 {
		return nil
	}
	if ref, drops := r.firstDropped(record); drops {
		return manifest.Problem{File: r.Skipped[suspect].File, Message: fmt.Sprintf(
			"the file is not a manifest, and %s would be deleted. If that is meant, empty or remove the file, or name it in .fleetignore", ref)}
	}
	return nil
}

// checkStillKustomized refuses to drop objects while kustomize.dir names no kustomization, as when it is misspelt.
func (r rendering) checkStillKustomized(record *apply.Record, in render.Input) error {
	if !render.LacksKustomization(in) {
		return nil
	}
	if ref, drops := r.firstDropped(record); drops {
		return manifest.Problem{File: r.dir, Message: fmt.Sprintf(
			"kustomize.dir %q has no kustomization.yaml, and %s would be deleted. If that is meant, take kustomize.dir out of the customization", in.Options.Kustomize.Dir, ref)}
	}
	return nil
}

// firstDropped finds an object that the record wants, and the rendering lacks.
func (r rendering) firstDropped(record *apply.Record) (_ model.Ref, found bool) {
	wanted := map[model.Ref]bool{}
	for _, o := range slices.Concat(r.CRDs, r.copies, r.Objects, r.Hooks) {
		wanted[o.ID()] = true
	}
	for _, entry := range record.Objects {
		if !wanted[entry.ID()] {
			return entry.Ref, true
		}
	}
	return model.Ref{}, false
}

// manifestFiles says, of each file that was read for manifests, whether it held objects.
func (r rendering) manifestFiles() map[string]bool {
	read := r.Objects
	if r.isChart {
		read = r.CRDs // its other objects come from templates
	}
	files := map[string]bool{}
	for _, o := range read {
		files[r.relative(o.File)] = true
	}
	for _, s := range r.Skipped {
		files[r.relative(s.File)] = false
	}
	return files
}

// relative names a file from the bundle's folder, since that folder may move.
func (r rendering) relative(file string) string { return strings.TrimPrefix(file, r.dir+"/") }

func (d *Deployment) revisionOf(b prepare.Bundle, out render.Output, as prepare.Revision) helm.Revision {
	chart, isChart := b.ChartFiles()
	if !isChart {
		return d.plainRevision(b, out, as)
	}
	definition := b.Target.Request.Parts.Definition
	revision := helm.Revision{
		Number: as.Number, Upgrade: as.Upgrade, Chart: chart, Kustomized: render.Kustomized(b.Input),
		Values: out.Values, Objects: out.Objects, Hooks: out.Hooks, Notes: out.Notes,
		Commit: d.Desired.Commit, AppliedDigest: b.AppliedDigest,
		Inputs: model.Hash(definition.Content, chart, definition.Options.Kustomize, definition.ForceSync, out.Values),
	}
	if o := b.Options.Helm; o.Repo != "" || strings.HasPrefix(o.Chart, "oci://") {
		revision.Origin = helm.Published
	}
	return revision
}

// variants renders a chart again, in ways that change none of its inputs. isOwn tells the bundle's objects.
func (d *Deployment) variants(ctx context.Context, b prepare.Bundle, isOwn func(model.Ref) bool) helm.RenderVariant {
	return func(v helm.Variant) (objects, hooks []manifest.Object, err error) {
		if v.Later {
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return nil, nil, context.Cause(ctx)
			}
		}
		revision := prepare.Revision{Number: v.Number, Upgrade: v.Upgrade}
		switch v.Lookups {
		case helm.HideOwn:
			revision.Hidden = isOwn
		case helm.HideAll:
			revision.Hidden = func(model.Ref) bool { return true }
		}
		varied := b
		varied.Nulls = v.Nulls
		if v.EarlierCluster {
			varied.Capabilities = b.Capabilities.Earlier()
		}
		out, err := varied.Render(ctx, revision)
		if _, isChart := b.ChartFiles(); !isChart {
			out.Objects, out.Hooks = splitPlainHooks(out.Objects)
		}
		return out.Objects, out.Hooks, err
	}
}

// placer places a stored revision's objects as rendered ones are, so that the two compare.
func placer(ctx context.Context, b prepare.Bundle) helm.Placer {
	return func(objects []manifest.Object) error { return b.Place(ctx, render.Output{Objects: objects}) }
}

// Wanted returns the objects that the bundle will want once it is upgraded.
func (d *Deployment) Wanted(ctx context.Context, b prepare.Bundle) ([]manifest.Object, error) {
	out, err := d.render(ctx, b, prepare.Revision{Upgrade: true})
	return slices.Concat(out.CRDs, b.Target.Copies, out.Objects), err
}
