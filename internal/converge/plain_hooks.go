package converge

import (
	"fmt"
	"slices"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/render"
)

// A plain or Kustomize bundle that has Helm hooks is deployed as a Helm release, as all of Fleet's
// bundles are. The release holds what hooks need: which have run, and those to run at its removal.

// splitPlainHooks leaves a hook for an event that Helm does not know among the objects, as kubectl would apply it.
func splitPlainHooks(all []manifest.Object) (objects, hooks []manifest.Object) {
	if !slices.ContainsFunc(all, manifest.Object.IsHook) {
		return all, nil
	}
	_, hooks, _ = templating.SplitHooks(all)
	return slices.DeleteFunc(slices.Clone(all), func(o manifest.Object) bool { return slices.Contains(hooks, o) }), hooks
}

// keepsHooksOrdinary reports whether a bundle with hooks has been applied, as it is now, by a version of
// Pushboat that took them for ordinary objects. They stay so until the bundle changes, so that an upgrade runs nothing.
func keepsHooksOrdinary(record *apply.Record, digest string) bool {
	return record.Digest == digest && record.Revision == 0 && record.Release == nil
}

func ordinaryHookWarning(hook manifest.Object) bundle.Problem {
	return hook.Problemf("%s %s was applied as an ordinary object by an earlier version of Pushboat. It runs as a Helm hook from the bundle's next change on",
		hook.GetKind(), hook.GetName())
}

// upgradesPlainBundle reports whether a bundle that is no chart runs already, though it may have had no release until it
// got its first hook. Under another release name or in another namespace it is installed anew, as a chart is.
func upgradesPlainBundle(record *apply.Record, name apply.Release) bool {
	isOther := func(release apply.Release) bool { return release != name }
	renamed := (record.Release != nil && isOther(*record.Release)) || slices.ContainsFunc(record.OldReleases, isOther)
	return record.Installed && !renamed
}

// plainRevision is revisionOf for a bundle that is no chart.
func (d *Deployment) plainRevision(b prepare.Bundle, out render.Output, as prepare.Revision) helm.Revision {
	definition, o := b.Target.Request.Parts.Definition, b.Options
	chart := fmt.Appendf(nil, "apiVersion: v2\nname: %q\nversion: 0.0.0\n", bundle.ReleaseName(b.Name, o))
	objects, hooks := splitPlainHooks(out.Objects)
	return helm.Revision{
		Number: as.Number, Upgrade: as.Upgrade, Chart: bundle.Files{bundle.ChartFile: chart}, Origin: helm.NoChart,
		Objects: objects, Hooks: hooks, Commit: d.Desired.Commit, AppliedDigest: b.AppliedDigest,
		Inputs: model.Hash(definition.Content, o.Kustomize, o.YAML, definition.ForceSync, o.Helm.Values),
	}
}
