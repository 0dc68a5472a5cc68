package helm

import (
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"
)

// revisions are those of a release that decode, oldest first.
type revisions []*release.Release

func (all revisions) latest() *release.Release {
	if len(all) == 0 {
		return nil
	}
	return all[len(all)-1]
}

// running is the newest revision that was deployed in full, unless the release has been uninstalled since.
func (all revisions) running() *release.Release {
	for _, r := range slices.Backward(all) {
		switch r.Info.Status {
		case release.StatusDeployed, release.StatusSuperseded, release.StatusUninstalling:
			return r
		case release.StatusUninstalled:
			return nil
		}
	}
	return nil
}

// decideNextRevision takes the first number that no Secret has. An unfinished try at the
// same digest is made again under its own number, so that retries do not pile up revisions.
func decideNextRevision(all revisions, unused int, latestIsOurs bool, appliedDigest string) (number int, upgrade bool) {
	upgrade = all.running() != nil
	if last := all.latest(); latestIsOurs && unfinished(last) {
		upgrade = upgrade || wasUpgrade(last) // of objects that came without a history
		if last.Version == unused-1 && mark(last, digestMark) == appliedDigest {
			return last.Version, upgrade
		}
	}
	return unused, upgrade
}

// changedInput says which of a deployed revision's inputs is not as want has it, or returns "".
// It compares their hash if this bundle stored one, and otherwise the chart and the values.
func changedInput(stored *release.Release, ours bool, want Revision) (string, error) {
	switch hash := mark(stored, inputsMark); {
	case !ours || hash == "":
		return inputDifference(stored, want)
	case hash != want.Inputs:
		return "its chart, values or files have changed", nil
	}
	return "", nil
}

// commandTime is how long someone's Helm command may run before it counts as abandoned. By then Helm's own default timeout has passed.
const commandTime = DefaultTimeout + time.Minute

// commandUnderway names the Helm command that someone else is running on a release, such as "upgrade", or returns "".
func commandUnderway(latest *release.Release, ours bool, now time.Time) string {
	if latest == nil {
		return ""
	}
	isRecent := func(t helmtime.Time) bool { return now.Sub(t.Time).Abs() <= commandTime }
	switch info := latest.Info; {
	case info.Status == release.StatusUninstalling && isRecent(info.Deleted): // a bundle's own removal sets no such time
		return "uninstall"
	case info.Status.IsPending() && !ours && isRecent(info.LastDeployed):
		return strings.TrimPrefix(info.Status.String(), "pending-")
	}
	return ""
}

// decideRepair reports whether to repair a release that is no longer at the revision
// that the record names. If not, a person has changed it with Helm, which is drift.
func decideRepair(latest *release.Release, ours bool, now time.Time) bool {
	if latest == nil || latest.Info.Status == release.StatusUninstalled {
		return false
	}
	return (ours || latest.Info.Status.IsPending()) && commandUnderway(latest, ours, now) == ""
}

// decideTrim returns the oldest revisions, to be deleted so that keep are left.
// It spares the newest and the one that runs, unless keep is zero.
func decideTrim(all revisions, keep int) revisions {
	candidates := slices.Clone(all)
	if keep > 0 {
		candidates = slices.DeleteFunc(candidates, func(r *release.Release) bool { return r == all.running() || r == all.latest() })
	}
	excess := max(len(all)-keep, 0)
	return candidates[:min(excess, len(candidates))]
}
