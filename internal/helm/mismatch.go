package helm

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v3/pkg/release"

	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/manifest"
)

// This file compares a revision that another program has rendered with renderings of git's chart.

// mismatch is an object or a hook that a revision stores otherwise than any variant renders it.
type mismatch struct {
	name string
	// storedFile and renderedFile are the templates that made it, where they are known.
	storedFile, renderedFile string
	// strayObject means that it is no hook, and is only stored or only rendered.
	strayObject bool
}

// findMismatches leaves out what differs by chance, with the time, with the revision,
// with what lookups find, or with the way in which some version of Helm treats nulls.
func findMismatches(stored *release.Release, objects []manifest.Object, want Revision, render RenderVariant) ([]mismatch, error) {
	have, first := newOutput(objects, storedHooks(stored)), newOutput(want.Objects, want.Hooks)
	found := mismatches(have, first, first)
	for _, nulls := range templating.NullRules {
		if len(found) == 0 {
			break
		}
		asWanted := Variant{Number: want.Number, Upgrade: want.Upgrade, Nulls: nulls}
		var err error
		if nulls != templating.OwnNulls {
			if first, err = renderFirstOf(render, asWanted); err != nil {
				return nil, err
			}
		}
		asWanted.Later = true
		second, err := renderFirstOf(render, Variant{Number: 1, Later: true, Lookups: HideAll, Nulls: nulls}, asWanted)
		switch {
		case err != nil:
			return nil, err
		case first == nil || second == nil:
		case nulls == templating.OwnNulls:
			found = mismatches(have, first, second)
		default:
			found = common(found, mismatches(have, first, second))
		}
	}
	return found, nil
}

// common returns the mismatches that are among others too.
func common(found, others []mismatch) []mismatch {
	names := namesOf(others)
	return slices.DeleteFunc(slices.Clone(found), func(m mismatch) bool { return !slices.Contains(names, m.name) })
}

// onEarlierCluster makes the second rendering of each pair one for an earlier cluster, if the chart allows that.
func onEarlierCluster(render RenderVariant) RenderVariant {
	return func(v Variant) (objects, hooks []manifest.Object, err error) {
		earlier := v
		earlier.EarlierCluster = v.Later
		objects, hooks, err = render(earlier)
		if earlier != v && errors.As(err, &manifest.Problem{}) {
			return render(v)
		}
		return objects, hooks, err
	}
}

// renderFirstOf renders the first of the variants that the chart does not refuse. It returns nil if there is none.
func renderFirstOf(render RenderVariant, variants ...Variant) (output, error) {
	for _, variant := range variants {
		objects, hooks, err := render(variant)
		if !errors.As(err, &manifest.Problem{}) {
			return newOutput(objects, hooks), err
		}
	}
	return nil, nil
}

func storedHooks(stored *release.Release) (hooks []manifest.Object) {
	for _, hook := range stored.Hooks {
		if o, err := parseHook(hook); err == nil { // one that is damaged counts as absent
			dropFleetMarks(o)
			hooks = append(hooks, o)
		}
	}
	return hooks
}

// mismatches returns what differs from two renderings, where those agree with each other.
func mismatches(stored, first, second output) (found []mismatch) {
	stored, first, second = alignNames(stored, first, second)
	all := maps.Clone(stored)
	maps.Copy(all, first)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		s, isStored := stored[name]
		a, inFirst := first[name]
		b, inSecond := second[name]
		comesAndGoes := inFirst != inSecond // as what a chart makes only for an install
		matches := isStored && inFirst && agreesWithEither(s, a, b)
		if !comesAndGoes && !matches {
			stray := isStored != inFirst && !all[name].IsHook
			found = append(found, mismatch{name: name, storedFile: s.File, renderedFile: a.File, strayObject: stray})
		}
	}
	return found
}

func agreesWithEither(stored, first, second outputItem) bool {
	return agrees(stored.Content, first.Content, second.Content) || agrees(stored.Content, second.Content, first.Content)
}

// alignNames returns copies in which an object whose name differs between the renderings, as when it
// is random or holds the revision's number, goes by its template. So does the stored one that agrees with it.
func alignNames(stored, first, second output) (_, _, _ output) {
	onlyStored, onlyFirst, onlySecond := stored.missingFrom(first), first.missingFrom(second), second.missingFrom(first)
	stored, first, second = maps.Clone(stored), maps.Clone(first), maps.Clone(second)
	for _, name := range onlyFirst {
		a := first[name]
		twin := second.find(onlySecond, func(b outputItem) bool { return b.Kind == a.Kind && b.File == a.File })
		if twin == "" {
			continue
		}
		key := first.unusedName(fmt.Sprintf("a %s of %s", a.Kind, a.File))
		first.rename(name, key)
		second.rename(twin, key)
		if same := stored.find(append(onlyStored, name), func(s outputItem) bool { return agreesWithEither(s, a, second[key]) }); same != "" {
			stored.rename(same, key)
		}
	}
	return stored, first, second
}
