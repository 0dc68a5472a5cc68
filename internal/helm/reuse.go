package helm

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/release"

	"github.com/pushboat/pushboat/internal/apply"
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
	Objects []manifest.Object
	// Ours means that this bundle made it, from AppliedDigest.
	Ours          bool
	AppliedDigest string
}

// Deployed returns nil if there is no revision, or the newest is not deployed.
// place must give the stored objects their namespaces.
func (r *Release) Deployed(place func([]manifest.Object) error) *Deployed {
	last := r.latest()
	if last == nil || last.Info.Status != release.StatusDeployed {
		return nil
	}
	objects, err := manifest.ParseGenerated(fmt.Sprintf("revision %d", last.Version), []byte(last.Manifest))
	if err != nil || place(objects) != nil {
		return nil // a new revision replaces what cannot be read
	}
	for _, o := range objects {
		withoutFleetMarks(o)
	}
	return &Deployed{Number: last.Version, Objects: objects, Ours: r.ours(last), AppliedDigest: mark(last, digestMark)}
}

// Touched reports whether the newest revision is this bundle's own work, or one
// that nobody finished, rather than what a person did with Helm.
func (r *Release) Touched() bool {
	last := r.latest()
	return last != nil && (last.Info.Status.IsPending() || (r.ours(last) && last.Info.Status != release.StatusUninstalled))
}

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
func (r *Release) Serves(deployed *Deployed, want Revision, rerender func() ([]manifest.Object, error)) (bool, error) {
	last := r.latest()
	sameInputs := mark(last, inputsMark) == want.Inputs
	if !deployed.Ours {
		c, err := loadChart(want.Chart)
		if err != nil {
			return false, err
		}
		sameInputs = c.Name() == last.Chart.Name() && c.Metadata.Version == last.Chart.Metadata.Version &&
			(len(last.Config)+len(want.Values) == 0 || model.Hash(last.Config) == model.Hash(want.Values)) &&
			(len(last.Chart.Templates) == 0 || sameFiles(c.Templates, last.Chart.Templates) && model.Hash(c.Values) == model.Hash(last.Chart.Values))
	}
	stored, first := byID(deployed.Objects), byID(want.Objects)
	if !sameInputs || agrees(stored, first, first) {
		return sameInputs, nil
	}
	second, err := rerender()
	return err == nil && agrees(stored, first, byID(second)), err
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
		all[model.Hash(apply.RefOf(o.Unstructured))] = copied.Object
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

// Adopt marks the deployed revision as this bundle's, without making a new one.
func (r *Release) Adopt(ctx context.Context, deployed *Deployed, as Revision) error {
	if deployed.Ours {
		return nil
	}
	last := r.latest()
	r.stamp(last, &as)
	var err error
	if last.Manifest, err = manifestOf(deployed.Objects); err != nil {
		return err
	}
	return r.save(ctx, last)
}

// Strays lists what the running revision holds and the bundle does not, if someone else made it.
func (r *Release) Strays(place func([]manifest.Object) error) []model.Ref {
	running := r.running()
	if running == nil || r.ours(running) {
		return nil
	}
	objects, err := manifest.ParseGenerated("", []byte(running.Manifest))
	if err != nil || place(objects) != nil {
		return nil
	}
	var strays []model.Ref
	for _, o := range objects {
		strays = append(strays, apply.RefOf(o.Unstructured))
	}
	return slices.DeleteFunc(strays, r.session.Record.Wants)
}

// Retire ends a release that Fleet made for a bundle which is no chart. It
// keeps the history, but as that of an uninstalled release: neither
// `helm uninstall` nor a Fleet agent that comes back will delete the objects.
func (r *Release) Retire(ctx context.Context) error {
	for _, old := range r.revisions {
		if mark(old, fleetPrefix+"bundle-id") == "" {
			continue
		}
		r.stamp(old, nil)
		delete(old.Chart.Metadata.Annotations, apply.OwnerAnnotation)
		old.SetStatus(release.StatusUninstalled, "Its objects were taken over by Pushboat")
		if err := r.save(ctx, old); err != nil {
			return err
		}
	}
	return nil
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
