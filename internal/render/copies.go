package render

import (
	"path"
	"reflect"
	"slices"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// Distinct returns out, which Place has been through, with each object once. A chart may make one twice,
// most often through two subcharts that its user cannot change. In any other bundle that is a mistake, and an error.
func Distinct(in Input, out Output) (Output, error) {
	if !in.isChart() {
		return out, checkDistinct(out.Objects)
	}
	all := slices.Concat(out.CRDs, out.Objects)
	out.Objects = manifest.LastCopies(out.Objects)
	used := map[model.Ref]manifest.Object{}
	for _, o := range out.Objects {
		used[o.ID()] = o
	}
	// Helm creates what is in crds/ only if it is missing, so the first copy counts, unless a template upgrades it.
	out.CRDs = slices.DeleteFunc(slices.Clone(out.CRDs), func(o manifest.Object) bool {
		_, taken := used[o.ID()]
		if !taken {
			used[o.ID()] = o
		}
		return taken
	})
	out.Hooks = withoutEqualHooks(out.Hooks)
	out.Warnings = slices.Concat(out.Warnings, describeDroppedCopies(all, used))
	return out, nil
}

func describeDroppedCopies(all []manifest.Object, used map[model.Ref]manifest.Object) (warnings []bundle.Problem) {
	for _, o := range all {
		if winner := used[o.ID()]; winner.Unstructured != o.Unstructured && !reflect.DeepEqual(winner.Object, o.Object) {
			warnings = append(warnings, o.Problemf("%s %s is made twice, and the copies differ; the other one, from %s, is deployed",
				o.GetKind(), qualifiedName(o), winner.Source()))
		}
	}
	return warnings
}

// withoutEqualHooks keeps the hooks that share a name but differ, since Helm runs each of them in turn.
func withoutEqualHooks(hooks []manifest.Object) (kept []manifest.Object) {
	seen := map[string]bool{}
	for _, o := range hooks {
		hash := model.Hash(o.Object)
		if o.GetName() == "" || !seen[hash] {
			kept = append(kept, o)
		}
		seen[hash] = true
	}
	return kept
}

// checkDistinct lets a hook share its name with an ordinary object, and with hooks of other events.
func checkDistinct(objects []manifest.Object) error {
	type identity struct {
		model.Ref
		events string
	}
	seen := make(map[identity]manifest.Object, len(objects))
	for _, o := range objects {
		id := identity{Ref: o.ID()}
		if o.IsHook() {
			id.events = o.GetAnnotations()[manifest.HookAnnotation]
		}
		// A hook with no name gets a new one for each run.
		if first, ok := seen[id]; ok && id.Name != "" {
			return o.Problemf("%s %s is already defined at %s", o.GetKind(), qualifiedName(o), first.Source())
		}
		seen[id] = o
	}
	return nil
}

func qualifiedName(o manifest.Object) string { return path.Join(o.GetNamespace(), o.GetName()) }
