package helm

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/release"
)

// progressMark holds a progress, as JSON, for as long as its change is unfinished.
const progressMark = "pushboat.dev/hooks"

// removal is the change that uninstalls a release.
const removal = "removal"

// progress says which hooks have succeeded for one change. It is stored in the
// release, so that no retry runs them again, whichever worker makes it.
type progress struct {
	// Change is a revision's Inputs, or removal.
	Change string `json:"change"`
	// ID is on the objects of the change's hooks, and tells them from another change's.
	ID string `json:"id"`
	// Done holds the events that are complete, and the keys of the Jobs and Pods that have succeeded.
	Done []string `json:"done,omitempty"`
}

func newProgress(change string) *progress { return &progress{Change: change, ID: rand.Text()} }

// progressOf returns the progress that a revision holds for a change, or nil.
func progressOf(revision *release.Release, change string) *progress {
	var p progress
	err := json.Unmarshal([]byte(mark(revision, progressMark)), &p)
	if err != nil || p.Change != change {
		return nil
	}
	return &p
}

// progressFor carries on from the last try at the revision's change, if that is the newest thing in the history.
func (r *Release) progressFor(revision Revision) *progress {
	if last := r.latest(); r.ours(last) {
		if p := progressOf(last, revision.Inputs); p != nil {
			return p
		}
	}
	p := newProgress(revision.Inputs)
	if earlier := revision.resumes; earlier != nil && earlier.Info.Status.IsPending() && mark(earlier, attemptMark) != "" {
		p.ID = mark(earlier, attemptMark)
	}
	return p
}

func (p *progress) has(key string) bool { return slices.Contains(p.Done, key) }

// markOn puts the progress in a revision, which is yet to be saved.
func (p *progress) markOn(revision *release.Release) {
	text, _ := json.Marshal(p) // it holds only strings
	if revision.Chart.Metadata.Annotations == nil {
		revision.Chart.Metadata.Annotations = map[string]string{}
	}
	revision.Chart.Metadata.Annotations[progressMark] = string(text)
}

// hookKey identifies a hook by its place in its template. Its name may hold the
// revision's number or a random part, and so differ from one try to the next.
func hookKey(revision *release.Release, hook *release.Hook, event release.HookEvent) string {
	alike := slices.DeleteFunc(slices.Clone(revision.Hooks), func(h *release.Hook) bool { return h.Path != hook.Path || h.Kind != hook.Kind })
	return fmt.Sprintf("%s %s %s %d/%d", event, hook.Path, hook.Kind, slices.Index(alike, hook)+1, len(alike))
}
