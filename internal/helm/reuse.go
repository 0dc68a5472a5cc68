package helm

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/release"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// A new revision runs hooks and random functions again, which can restart pods.
// So the deployed one is kept whenever it already is what a new one would be.

const (
	fleetPrefix     = "fleet.cattle.io/"
	fleetObjectMark = "objectset.rio.cattle.io/"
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

func objectsOf(r *release.Release) ([]manifest.Object, error) {
	objects, err := manifest.ParseGenerated(fmt.Sprintf("revision %d", r.Version), []byte(r.Manifest))
	for _, o := range objects {
		withoutFleetMarks(o)
	}
	return objects, err
}

func refsOf(objects []manifest.Object) []model.Ref {
	var refs []model.Ref
	for _, o := range objects {
		refs = append(refs, manifest.RefOf(o.Unstructured))
	}
	return refs
}

// read returns a revision's objects, unless it is unusable. A cluster that does
// not answer is an error: to carry on would make a needless revision.
func read(r *release.Release, place Placer) (objects []manifest.Object, usable bool, err error) {
	if objects, err = objectsOf(r); err == nil {
		err = place(objects)
	}
	if errors.As(err, &manifest.Problem{}) {
		return nil, false, nil
	}
	return objects, err == nil, err
}

// Deployed returns nil if there is no revision, or the newest is not deployed or cannot be read.
//
// dir is the bundle's folder. If that has moved, the revision does not count as Ours: the hash
// of its inputs covers the paths of their files, so Serves must compare its chart and values instead.
func (r *Release) Deployed(dir string, place Placer) (*Deployed, error) {
	last := r.latest()
	if last == nil || last.Info.Status != release.StatusDeployed {
		return nil, nil
	}
	objects, usable, err := read(last, place)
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
	objects, _, err := read(running, place)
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
			if manifest.RefOf(stored.Unstructured) != manifest.RefOf(o.Unstructured) {
				continue
			}
			unstructured.RemoveNestedField(stored.Object, "metadata", "annotations", key)
			if policy := o.GetAnnotations()[key]; policy != "" {
				metadata, _ := stored.Object["metadata"].(map[string]any)
				if annotations, ok := metadata["annotations"].(map[string]any); ok {
					annotations[key] = policy
				} else {
					metadata["annotations"] = map[string]any{key: policy}
				}
			}
		}
	}
}

// Touched reports whether the newest revision is this bundle's own work, or one
// that nobody finished, rather than what a person did with Helm.
func (r *Release) Touched() bool {
	last := r.latest()
	if last == nil || r.ours(last) {
		return last != nil && last.Info.Status != release.StatusUninstalled
	}
	// A person's rollback is pending for a moment, and must not be fought.
	return last.Info.Status.IsPending() && (last.Info.Status != release.StatusPendingRollback || time.Since(last.Info.LastDeployed.Time) > rollbackTime)
}

const rollbackTime = time.Minute

func withoutFleetMarks(o manifest.Object) {
	metadata, _ := o.Object["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		entries, _ := metadata[field].(map[string]any)
		count := len(entries)
		maps.DeleteFunc(entries, func(key string, _ any) bool { return strings.HasPrefix(key, fleetObjectMark) })
		if count > 0 && len(entries) == 0 {
			delete(metadata, field)
		}
	}
}

// Serves reports whether the deployed revision can stand for want. Its objects
// may differ only where the chart's own output does from one rendering to the
// next, which rerender is called to find out.
func (r *Release) Serves(deployed *Deployed, want Revision, rerender Rerender) (bool, error) {
	last := r.latest()
	sameInputs := mark(last, inputsMark) == want.Inputs
	if !deployed.Ours || mark(last, inputsMark) == "" {
		c, err := templating.LoadChart(want.Chart)
		if err != nil {
			return false, err
		}
		sameInputs = c.Name() == last.Chart.Name() && c.Metadata.Version == last.Chart.Metadata.Version &&
			(len(last.Config)+len(want.Values) == 0 || model.Hash(last.Config) == model.Hash(want.Values)) &&
			(len(last.Chart.Templates) == 0 || sameFiles(c.Templates, last.Chart.Templates) && model.Hash(c.Values) == model.Hash(last.Chart.Values))
	}
	if !sameInputs {
		return false, nil
	}
	return standsFor(last, deployed.Objects, want.Objects, rerender)
}

func standsFor(revision *release.Release, objects, rendered []manifest.Object, rerender Rerender) (bool, error) {
	stored, first := byID(objects), byID(rendered)
	if agrees(stored, first, first) {
		return true, nil
	}
	again, _, err := rerender(revision.Version, wasUpgrade(revision))
	if err != nil {
		return false, err
	}
	// Some charts make more objects on install than on upgrade, so either may give the shape.
	second := byID(again)
	return agrees(stored, first, second) || agrees(stored, second, first), nil
}

// Resume gives want the objects and hooks of an unfinished try at the same
// revision. Fresh random values would restart pods with every retry.
func (r *Release) Resume(want *Revision, place Placer, rerender Rerender) error {
	last := r.latest()
	if last == nil || last.Version != want.Number {
		return nil
	}
	objects, same, err := read(last, place)
	if same {
		same, err = standsFor(last, objects, want.Objects, rerender)
	}
	if !same {
		return err
	}
	sameHooks := last.Info.Status.IsPending() || !reflect.DeepEqual(byID(objects), byID(want.Objects))
	if !sameHooks {
		// A hook may be what failed, over something that it looked up and that has been mended.
		sameHooks, err = hooksStandFor(last, want.Hooks, rerender)
	}
	if sameHooks {
		want.Objects, want.resumes = objects, last
	}
	return err
}

// hooksStandFor reports whether a revision's hooks are the rendered ones, random values apart.
func hooksStandFor(revision *release.Release, rendered []manifest.Object, rerender Rerender) (bool, error) {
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

func byID(objects []manifest.Object) map[string]any {
	all := map[string]any{}
	for _, o := range objects {
		copied := manifest.Object{Unstructured: o.DeepCopy()}
		// Tools differ in whether they store their marks, and empty maps to hold them.
		for _, field := range []string{"labels", "annotations"} {
			metadata, _ := copied.Object["metadata"].(map[string]any)
			entries, _ := metadata[field].(map[string]any)
			maps.DeleteFunc(entries, func(key string, _ any) bool {
				return key == "app.kubernetes.io/managed-by" || strings.HasPrefix(key, "meta.helm.sh/release-")
			})
			if len(entries) == 0 {
				delete(metadata, field)
			}
		}
		all[model.Hash(manifest.RefOf(o.Unstructured))] = copied.Object
	}
	return all
}

// agrees reports whether stored equals first wherever first equals second.
func agrees(stored, first, second any) bool {
	switch first := first.(type) {
	case map[string]any:
		s, ok := stored.(map[string]any)
		other, _ := second.(map[string]any)
		for key := range s {
			if _, has := first[key]; !has && s[key] != nil {
				return false
			}
		}
		for key, value := range first {
			again, has := other[key]
			if !has {
				again = value
			}
			ok = ok && agrees(s[key], value, again)
		}
		return ok
	case []any:
		s, _ := stored.([]any)
		other, _ := second.([]any)
		if len(other) != len(first) {
			other = first
		}
		ok := len(s) == len(first)
		for i := 0; ok && i < len(first); i++ {
			ok = agrees(s[i], first[i], other[i])
		}
		return ok
	default:
		return reflect.DeepEqual(stored, first) || (stored != nil && !reflect.DeepEqual(first, second))
	}
}

func sameFiles(a, b []*chart.File) bool {
	contents := func(files []*chart.File) map[string]string {
		all := map[string]string{}
		for _, f := range files {
			all[f.Name] = string(f.Data)
		}
		return all
	}
	return maps.Equal(contents(a), contents(b))
}
