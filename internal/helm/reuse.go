package helm

import (
	"fmt"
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
	// Foreign means that Helm or Fleet rendered it, though a bundle may have adopted it since.
	Foreign bool
	// ObeysHelmIgnore is false where the revision may hold what its chart's .helmignore excludes.
	ObeysHelmIgnore bool

	// mismatches names the objects of a Foreign revision that a new rendering has otherwise, for no known reason.
	mismatches []string
}

// Warning tells of what an adopted revision holds otherwise than an upgrade would, or is empty.
func (d *Deployed) Warning() string {
	if len(d.mismatches) == 0 {
		return ""
	}
	return fmt.Sprintf("revision %d of the Helm release was adopted as it is, since its chart and values are git's, but %s. "+
		"The next upgrade applies that; force a redeploy to have it now", d.Number, renderingDiffers(d.mismatches))
}

// Placer gives stored objects their namespaces. A manifest.Problem means that they can have none.
type Placer func([]manifest.Object) error

// Deployed returns nil if there is no revision, or the newest is not deployed or cannot be read.
//
// dir is the bundle's folder. If that has moved, the revision does not count as Ours: the hash
// of its inputs covers the paths of their files, so Compare must compare its chart and values instead.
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
	mismatches, adopted := adoptedWith(last)
	return &Deployed{
		Number: last.Version, Upgrade: wasUpgrade(last), Objects: objects, Ours: ours, AppliedDigest: mark(last, digestMark),
		Foreign: adopted || !madeByPushboat(last), ObeysHelmIgnore: mark(last, helmIgnoreMark) != "", mismatches: mismatches,
	}, nil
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

// Compare says why the deployed revision cannot stand for want, or returns "" if it can. It is
// then kept, since a new one runs hooks and random functions again, which can restart pods.
func (r *Release) Compare(deployed *Deployed, want Revision, render RenderVariant) (string, error) {
	return compareDeployed(r.latest(), deployed, want, render)
}

// compareDeployed notes in deployed the mismatches with which a Foreign revision is to be adopted.
func compareDeployed(stored *release.Release, deployed *Deployed, want Revision, render RenderVariant) (string, error) {
	if changed, err := changedInput(stored, deployed.Ours, want); changed != "" || err != nil {
		return changed, err
	}
	if deployed.Ours && !deployed.Foreign {
		// The same engine rendered it from the same files, so any other difference comes from an option or from the cluster.
		same, err := sameRendering(stored, deployed.Objects, want.Objects, render)
		if same || err != nil {
			return "", err
		}
		return "a new rendering differs from it", nil
	}
	found, err := findMismatches(stored, deployed.Objects, want, render)
	if len(found) == 0 || err != nil {
		return "", err
	}
	if madeByPushboat(stored) {
		return decideStillAdopted(found, deployed.mismatches), nil
	}
	deployed.mismatches = namesOf(found)
	unstored, err := findUnstoredInputs(stored.Chart, want)
	if err != nil || decideAdoption(found, unstored) == "" {
		return "", err
	}
	// What the cluster's version or APIs can explain is no evidence of a change in git.
	left, err := findMismatches(stored, deployed.Objects, want, onEarlierCluster(render))
	return decideAdoption(common(found, left), unstored), err
}

// sameRendering reports whether a revision's objects are the rendered ones, random values apart.
func sameRendering(revision *release.Release, stored, rendered []manifest.Object, render RenderVariant) (bool, error) {
	if sameObjects(stored, rendered) {
		return true, nil
	}
	again, _, err := render(secondRendering(revision))
	return err == nil && sameApartFromRandom(stored, rendered, again), err
}

// secondRendering is the variant that shows which of a revision's values are random, or depend on the time.
func secondRendering(revision *release.Release) Variant {
	variant := Variant{Number: revision.Version, Upgrade: wasUpgrade(revision), Later: true}
	if !variant.Upgrade {
		variant.Lookups = HideOwn // charts make up a password until they find their own Secret, which the install did not
	}
	return variant
}

// Resume gives want the objects and hooks of an unfinished try at the same
// revision. Fresh random values would restart pods with every retry.
func (r *Release) Resume(want *Revision, place Placer, render RenderVariant) error {
	last := r.latest()
	if last == nil || last.Version != want.Number {
		return nil
	}
	objects, same, err := placedObjects(last, place)
	if same {
		same, err = sameRendering(last, objects, want.Objects, render)
	}
	if !same {
		return err
	}
	sameHooks := last.Info.Status.IsPending() || !reflect.DeepEqual(byID(objects), byID(want.Objects))
	if !sameHooks {
		// The try may have failed in a hook, over a value from lookup that has been mended since.
		sameHooks, err = sameHooksApartFromRandom(last, want.Hooks, render)
	}
	if sameHooks {
		want.Objects = objects
		want.resumes = last
	}
	return err
}

// sameHooksApartFromRandom reports whether a revision's hooks are the rendered ones, random values apart.
func sameHooksApartFromRandom(revision *release.Release, rendered []manifest.Object, render RenderVariant) (bool, error) {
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
	_, again, err := render(secondRendering(revision))
	return err == nil && agrees(stored, first, contents(again)), err
}
