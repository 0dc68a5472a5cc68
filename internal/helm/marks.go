package helm

import (
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	"helm.sh/helm/v3/pkg/release"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/manifest"
)

// Pushboat's marks are annotations of the chart that a revision stores.
const (
	// revisionMark is the revision's own number. `helm rollback` copies all marks into a revision
	// with a new number, so a mismatch shows that a person made it.
	revisionMark = "pushboat.dev/revision"
	digestMark   = "pushboat.dev/applied-digest"
	inputsMark   = "pushboat.dev/inputs"
	commitMark   = "pushboat.dev/commit"
	// upgradeMark says whether the chart was rendered for an upgrade.
	upgradeMark = "pushboat.dev/upgrade"
	// helmIgnoreMark is on each revision that was rendered by a version of Pushboat that obeys .helmignore.
	helmIgnoreMark = "pushboat.dev/helmignore"
	// adoptedMark is on a revision that another program rendered. It lists, as JSON, its mismatches when it was adopted.
	adoptedMark = "pushboat.dev/adopted"
	// attemptMark is only read. It stands for a progress's ID in a revision that an earlier version left pending.
	attemptMark = "pushboat.dev/attempt"
)

const (
	ownPrefix       = "pushboat.dev/"
	fleetPrefix     = "fleet.cattle.io/"
	fleetBundleMark = fleetPrefix + "bundle-id"
	fleetObjectMark = "objectset.rio.cattle.io/"
)

// mark returns one of a revision's marks. The revision may be nil.
func mark(r *release.Release, key string) string {
	if r == nil {
		return ""
	}
	return r.Chart.Metadata.Annotations[key]
}

// markAsOurs marks a revision as this bundle's. It drops the marks by which a
// Fleet agent would take the release for its own, and uninstall it.
func (r *Release) markAsOurs(stored *release.Release) {
	marks := map[string]string{}
	maps.Copy(marks, stored.Chart.Metadata.Annotations)
	maps.DeleteFunc(marks, func(key, _ string) bool { return strings.HasPrefix(key, fleetPrefix) })
	marks[apply.OwnerAnnotation] = r.session.Owner.String()
	marks[apply.GenerationAnnotation] = strconv.FormatInt(r.session.Plan.Generation, 10)
	marks[revisionMark] = strconv.Itoa(stored.Version)
	stored.Chart.Metadata.Annotations = marks
}

// markSource notes, in a revision that markAsOurs has marked, what it was made from.
func markSource(stored *release.Release, from Revision) {
	marks := stored.Chart.Metadata.Annotations
	marks[digestMark] = from.AppliedDigest
	marks[inputsMark] = from.Inputs
	marks[commitMark] = from.Commit
}

// ours reports whether this bundle made the revision.
func (r *Release) ours(revision *release.Release) bool {
	return r.session.IsOwner(mark(revision, apply.OwnerAnnotation)) && mark(revision, revisionMark) == strconv.Itoa(revision.Version)
}

// madeByPushboat reports whether any bundle has stored or adopted the revision, or the one that `helm rollback` made it from.
func madeByPushboat(r *release.Release) bool { return mark(r, revisionMark) != "" }

// adoptedWith returns what adoptedMark lists, and whether the revision has that mark.
func adoptedWith(r *release.Release) (mismatches []string, adopted bool) {
	err := json.Unmarshal([]byte(mark(r, adoptedMark)), &mismatches)
	return mismatches, err == nil
}

func markAdopted(r *release.Release, mismatches []string) {
	text, _ := json.Marshal(append([]string{}, mismatches...)) // they are strings
	r.Chart.Metadata.Annotations[adoptedMark] = string(text)
}

func unfinished(r *release.Release) bool {
	return r.Info.Status == release.StatusFailed || r.Info.Status.IsPending()
}

func wasUpgrade(r *release.Release) bool {
	if said := mark(r, upgradeMark); said != "" {
		return said == "true"
	}
	return r.Version > 1 && r.Info.Description != "Rollback to 1" // Fleet repairs drift with such a copy
}

func dropFleetMarks(o manifest.Object) {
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
