package helm

import (
	"slices"
	"time"

	"helm.sh/helm/v3/pkg/release"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// earlierTry is what an earlier try at the same change has left of a hook.
type earlierTry struct {
	// succeeded means that the stored progress lists the hook.
	succeeded bool
	// live is the object that it created, or nil, and sameManifest means that the hook has not changed since.
	live         *unstructured.Unstructured
	sameManifest bool
	// interrupted means that it ended without a result, as when its worker died.
	interrupted bool
}

// hookRunVerdict says whether a hook must run again.
type hookRunVerdict int

const (
	skipHook   hookRunVerdict = iota
	followHook                // the earlier try's object counts for this try too
	createHook                // in place of any earlier object
)

func decideHookRun(earlier earlierTry, timeout time.Duration, now time.Time) hookRunVerdict {
	switch {
	case earlier.succeeded:
		return skipHook
	case earlier.live != nil && earlier.stillCounts(timeout, now):
		return followHook
	}
	return createHook
}

func (e earlierTry) stillCounts(timeout time.Duration, now time.Time) bool {
	deleted := e.live.GetDeletionTimestamp() != nil
	if !isJobOrPod(manifest.RefOf(e.live)) {
		return e.sameManifest && !deleted
	}
	switch apply.Outcome(e.live, health.Rules{}).State {
	case model.Ready:
		return true
	case model.Failed:
		return e.interrupted // its failure is yet to be reported
	}
	// A run that is under way is waited for, as it may be a migration.
	return !deleted && (e.interrupted || now.Sub(e.live.GetCreationTimestamp().Time) < timeout)
}

// generatedName names a hook that has only a generateName, as the API server would. The name is new for each change,
// and the same for all of its tries: a worker that takes over finds the object, and retries leave no more than one.
func generatedName(prefix, run, key string) string {
	const maxLength, suffixLength = 63, 5
	return prefix[:min(len(prefix), maxLength-suffixLength)] + model.Hash(run, key)[:suffixLength]
}

// isRecentHook reports whether an object, which may be nil, is a hook whose timeout has not passed.
func isRecentHook(live *unstructured.Unstructured, timeout time.Duration, now time.Time) bool {
	return live != nil && live.GetAnnotations()[manifest.HookAnnotation] != "" && now.Sub(live.GetCreationTimestamp().Time) <= timeout
}

// isJobOrPod reports whether a hook is of a kind that takes time.
func isJobOrPod(ref model.Ref) bool { return ref.Is("batch", "Job") || ref.Is("", "Pod") }

// revertsHooks reports whether a revision has a Job or a Pod that runs only for a
// rollback. It may undo a migration, which the next try must then make again.
func revertsHooks(revision *release.Release) bool {
	return slices.ContainsFunc(revision.Hooks, func(h *release.Hook) bool {
		forward := slices.Contains(h.Events, release.HookPreUpgrade) || slices.Contains(h.Events, release.HookPostUpgrade)
		back := slices.Contains(h.Events, release.HookPreRollback) || slices.Contains(h.Events, release.HookPostRollback)
		return (h.Kind == "Job" || h.Kind == "Pod") && back && !forward
	})
}
