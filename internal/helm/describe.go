package helm

import (
	"fmt"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/release"

	"github.com/pushboat/pushboat/internal/apply"
)

// BusyError means that someone else is running Helm on a release.
type BusyError struct {
	release apply.Release
	command string
}

func (e *BusyError) Error() string {
	return fmt.Sprintf("the Helm release %s/%s is in the middle of a `helm %s` that someone else runs", e.release.Namespace, e.release.Name, e.command)
}

// Busy returns a BusyError while someone else is running Helm on the release.
func (r *Release) Busy() error {
	if command := commandUnderway(r.latest(), r.ours(r.latest()), time.Now()); command != "" {
		return &BusyError{release: r.name, command: command}
	}
	return nil
}

// DescribeChange says what has happened to a release that is no longer at the revision which the bundle deployed, and what to do.
func (r *Release) DescribeChange(deployed int) string {
	return fmt.Sprintf("the Helm release %s/%s %s", r.name.Namespace, r.name.Name, describeChange(r.latest(), r.ours(r.latest()), deployed))
}

func describeChange(latest *release.Release, ours bool, deployed int) string {
	const (
		reinstall = "force a redeploy to install it again, or remove the bundle from git"
		reconcile = "make that change in git, or force a redeploy to undo it"
	)
	if latest == nil {
		return "was uninstalled, or its history was deleted: " + reinstall
	}
	status := latest.Info.Status
	rolledBackTo, rolledBack := strings.CutPrefix(latest.Info.Description, "Rollback to ")
	switch {
	case status == release.StatusUninstalled || status == release.StatusUninstalling:
		return "was uninstalled: " + reinstall
	case mark(latest, fleetBundleMark) != "" && latest.Version > deployed:
		return fmt.Sprintf("has been given revision %d by Fleet: stop Fleet's agent in this cluster, and then force a redeploy", latest.Version)
	case latest.Version < deployed:
		return fmt.Sprintf("has lost revision %d from its history: force a redeploy to store a new one", deployed)
	case rolledBack:
		return fmt.Sprintf("was rolled back by hand from revision %d to revision %s: %s", deployed, rolledBackTo, reconcile)
	case ours || status.IsPending():
		return fmt.Sprintf("has the unfinished revision %d, which is repaired once the deployment is no longer held", latest.Version)
	case status == release.StatusFailed:
		return fmt.Sprintf("was changed by hand, and that revision %d failed: force a redeploy to return to what git has", latest.Version)
	}
	return fmt.Sprintf("was upgraded by hand from revision %d to revision %d: %s", deployed, latest.Version, reconcile)
}

// WhyNotDeployed says why another program's release has no revision that could be adopted.
// It returns "" if there is no such release, or it has been uninstalled.
func (r *Release) WhyNotDeployed() string {
	last := r.latest()
	switch {
	case last == nil || madeByPushboat(last) || last.Info.Status == release.StatusUninstalled:
		return ""
	case last.Info.Status != release.StatusDeployed:
		return fmt.Sprintf("its newest revision, %d, has the status %s", last.Version, last.Info.Status)
	}
	return fmt.Sprintf("the objects of its revision %d cannot be read, or do not fit the bundle's namespace", last.Version)
}
