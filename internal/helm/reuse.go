package helm

import (
	"reflect"

	"helm.sh/helm/v3/pkg/release"

	"github.com/pushboat/pushboat/internal/manifest"
)

// Deployed is a release's newest revision, when that was deployed in full.
type Deployed struct {
	Number  int
	Upgrade bool
	Objects []manifest.Object
	// Ours means that this bundle made it, from AppliedDigest.
	Ours          bool
	AppliedDigest string
}

// Placer gives stored objects their namespaces. A manifest.Problem means that they can have none.
type Placer func([]manifest.Object) error

// Rerender renders the chart once more, a little later, as for a given revision.
type Rerender func(revision int, upgrade bool) (objects, hooks []manifest.Object, err error)

// Deployed returns nil if there is no revision, or the newest is not deployed or cannot be read.
//
// dir is the bundle's folder. If that has moved, the revision does not count as Ours: the hash
// of its inputs covers the paths of their files, so Serves must compare its chart and values instead.
func (r *Release) Deployed(dir string, place Placer) (*Deployed, error) {
	last := r.latest()
	if last == nil || last.Info.Status != release.StatusDeployed {
		return nil, nil
	}
	objects, usable, err := placedObjects(last, place)
	if !usable {
		return nil, err
	}
	ours := r.ours(last) && (!r.session.Record.Exists() || r.session.Record.Dir == dir)
	return &Deployed{Number: last.Version, Upgrade: wasUpgrade(last), Objects: objects, Ours: ours, AppliedDigest: mark(last, digestMark)}, nil
}

// Running returns the objects of the newest revision that was deployed in full, if there is one.
func (r *Release) Running(place Placer) ([]manifest.Object, error) {
	running := r.running()
	if running == nil {
		return nil, nil
	}
	objects, _, err := placedObjects(running, place)
	return objects, err
}

// FollowCRDPolicy lets the stored CRDs be kept or not as the rendered ones are.
// A bundle's options decide that, and it is no reason for a new revision.
func (d *Deployed) FollowCRDPolicy(rendered []manifest.Object) {
	const key = manifest.ResourcePolicyAnnotation
	for _, o := range rendered {
		if _, ok := o.AsCRD(); !ok {
			continue
		}
		for _, stored := range d.Objects {
			if manifest.RefOf(stored.Unstructured) == manifest.RefOf(o.Unstructured) {
				setAnnotation(stored, key, o.GetAnnotations()[key])
			}
		}
	}
}

// setAnnotation removes the annotation if value is empty.
func setAnnotation(o manifest.Object, key, value string) {
	metadata, _ := o.Object["metadata"].(map[string]any)
	annotations, exist := metadata["annotations"].(map[string]any)
	switch {
	case value == "":
		delete(annotations, key)
	case exist:
		annotations[key] = value
	default:
		metadata["annotations"] = map[string]any{key: value}
	}
}

// Serves reports whether the deployed revision can stand for want. Its objects
// may differ only where the chart's own output does from one rendering to the
// next, which rerender is called to find out.
func (r *Release) Serves(deployed *Deployed, want Revision, rerender Rerender) (bool, error) {
	last := r.latest()
	verdict, err := decideServes(last, deployed, want)
	if verdict == servesIfRandom {
		return differsOnlyAtRandom(last, deployed.Objects, want.Objects, rerender)
	}
	return verdict == serves, err
}

// differsOnlyAtRandom renders a revision's chart a second time, for sameApartFromRandom.
func differsOnlyAtRandom(revision *release.Release, stored, rendered []manifest.Object, rerender Rerender) (bool, error) {
	again, _, err := rerender(revision.Version, wasUpgrade(revision))
	return err == nil && sameApartFromRandom(stored, rendered, again), err
}

// Resume gives want the objects and hooks of an unfinished try at the same
// revision. Fresh random values would restart pods with every retry.
func (r *Release) Resume(want *Revision, place Placer, rerender Rerender) error {
	last := r.latest()
	if last == nil || last.Version != want.Number {
		return nil
	}
	objects, same, err := placedObjects(last, place)
	if same && !sameObjects(objects, want.Objects) {
		same, err = differsOnlyAtRandom(last, objects, want.Objects, rerender)
	}
	if !same {
		return err
	}
	sameHooks := last.Info.Status.IsPending() || !reflect.DeepEqual(byID(objects), byID(want.Objects))
	if !sameHooks {
		// The try may have failed in a hook, over a value from lookup that has been mended since.
		sameHooks, err = sameHooksApartFromRandom(last, want.Hooks, rerender)
	}
	if sameHooks {
		want.Objects = objects
		want.resumes = last
	}
	return err
}

// sameHooksApartFromRandom reports whether a revision's hooks are the rendered ones, random values apart.
func sameHooksApartFromRandom(revision *release.Release, rendered []manifest.Object, rerender Rerender) (bool, error) {
	contents := func(objects []manifest.Object) (all []any) {
		for _, o := range objects {
			all = append(all, o.Object)
		}
		return all
	}
	var stored []any
	for _, hook := range revision.Hooks {
		objects, _ := manifest.ParseGenerated(hook.Path, []byte(hook.Manifest)) // one that is damaged makes the lists differ
		stored = append(stored, contents(objects)...)
	}
	first := contents(rendered)
	if agrees(stored, first, first) {
		return true, nil
	}
	_, again, err := rerender(revision.Version, wasUpgrade(revision))
	return err == nil && agrees(stored, first, contents(again)), err
}
