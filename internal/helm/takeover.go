package helm

import (
	"context"
	"slices"

	"helm.sh/helm/v3/pkg/release"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// HasNoHistory reports whether the release has no history, whatever objects there may be.
func (r *Release) HasNoHistory() bool { return len(r.secrets) == 0 }

// FirstInstall says when the release was installed, and with which crds/. It is zero if there is no release.
func (r *Release) FirstInstall() apply.Install {
	if len(r.revisions) == 0 {
		return apply.Install{}
	}
	oldest := r.revisions[0]
	install := apply.Install{At: oldest.Info.FirstDeployed.Time}
	if oldest.Version == 1 {
		for _, file := range oldest.Chart.CRDObjects() {
			objects, _, _ := manifest.Parse(file.Filename, file.File.Data) // a file that does not parse tells nothing
			install.CRDs = append(install.CRDs, objects...)
		}
	}
	return install
}

// StoreTakeover stores the first revision of objects that are deployed already. No hook runs.
func (r *Release) StoreTakeover(ctx context.Context, revision Revision) error {
	first, err := r.build(revision)
	if err != nil {
		return err
	}
	first.SetStatus(release.StatusDeployed, "Taken over by Pushboat")
	return r.save(ctx, first)
}

// Adopt marks the deployed revision as this bundle's, without making a new one.
func (r *Release) Adopt(ctx context.Context, deployed *Deployed, as Revision) error {
	last := r.latest()
	if deployed.Ours && mark(last, apply.OwnerAnnotation) == r.session.Owner.String() { // and not its Cluster's former name
		return nil
	}
	text, err := manifestOf(deployed.Objects)
	if err != nil {
		return err
	}
	last.Manifest = text
	r.markAsOurs(last)
	markSource(last, as)
	if deployed.Foreign {
		markAdopted(last, deployed.mismatches)
	}
	return r.save(ctx, last)
}

// Strays lists what the running revision holds and the bundle does not, if someone else made it.
func (r *Release) Strays(place Placer) ([]model.Ref, error) {
	if r.ours(r.running()) {
		return nil, nil
	}
	objects, err := r.Running(place)
	return slices.DeleteFunc(refsOf(objects), r.session.Record.Wants), err
}

// takenOver describes the revision that ran when its release was retired.
const takenOver = "Its objects were taken over by Pushboat"

// LeftByFleet is Running for a release that an earlier try at the takeover may have retired.
func (r *Release) LeftByFleet(place Placer) ([]manifest.Object, error) {
	for _, old := range slices.Backward(r.revisions) {
		if old == r.running() || old.Info.Description == takenOver {
			objects, _, err := placedObjects(old, place)
			return objects, err
		}
	}
	return nil, nil
}

// Retire ends a release that Fleet made for a bundle which is no chart. It
// keeps the history, but as that of an uninstalled release: neither
// `helm uninstall` nor a Fleet agent that comes back will delete the objects.
func (r *Release) Retire(ctx context.Context) error {
	running := r.running()
	for _, old := range r.revisions {
		if mark(old, fleetBundleMark) == "" {
			continue
		}
		r.markAsOurs(old)
		delete(old.Chart.Metadata.Annotations, apply.OwnerAnnotation)
		description := "Its release was ended by Pushboat"
		if old == running {
			description = takenOver
		}
		old.SetStatus(release.StatusUninstalled, description)
		if err := r.save(ctx, old); err != nil {
			return err
		}
	}
	return nil
}
