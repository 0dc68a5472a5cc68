package helm

import (
	"cmp"
	"slices"

	"helm.sh/helm/v3/pkg/release"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// HookRun is a hook, and the event at which it would run.
type HookRun struct {
	model.Ref
	Event string
}

func runsOf(r *release.Release, events ...release.HookEvent) []HookRun {
	var runs []HookRun
	for _, event := range events {
		for _, hook := range hooksFor(r, event) {
			ref := model.Ref{Kind: hook.Kind, Name: hook.Name}
			if object, err := parseHook(hook); err == nil {
				ref = manifest.RefOf(object.Unstructured)
				ref.Name = cmp.Or(ref.Name, object.GetGenerateName()+"*")
			}
			runs = append(runs, HookRun{Ref: ref, Event: event.String()})
		}
	}
	return runs
}

// HookRuns lists the hooks that deploying the revision would run.
func (r Revision) HookRuns() ([]HookRun, error) {
	hooks, err := hooksOf(r.Hooks)
	return runsOf(&release.Release{Hooks: hooks}, r.action().before, r.action().after), err
}

// DeleteHookRuns lists the hooks that uninstalling the release for good would run.
func (r *Release) DeleteHookRuns() []HookRun {
	if !r.Owned() || r.running() == nil {
		return nil
	}
	return runsOf(r.running(), release.HookPreDelete, release.HookPostDelete)
}

// StoredValues returns the values of the revisions that the cluster's objects
// may have been made from: the running one, and those tried since.
func (r *Release) StoredValues() []map[string]any {
	return r.AllValues()[max(slices.Index(r.revisions, r.running()), 0):]
}

// AllValues returns the values of every revision that is still stored, oldest first.
func (r *Release) AllValues() []map[string]any {
	var values []map[string]any
	for _, revision := range r.revisions {
		values = append(values, revision.Config)
	}
	return values
}
