package helm

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/manifest"
)

// Release is one bundle's Helm release. It stores revisions and runs hooks as
// Helm does, but objects go through package apply. So they obey its rules of
// ownership and deletion, which Helm's own actions know nothing of, and no
// write outlives the job's lease.
type Release struct {
	*history
	adoption apply.Adoption
}

// OpenRelease reads the release that adoption names.
func OpenRelease(ctx context.Context, session *apply.Session, adoption apply.Adoption) (*Release, error) {
	h, err := readHistory(ctx, session, adoption.Release)
	if err != nil {
		return nil, err
	}
	return &Release{history: h, adoption: adoption}, nil
}

// Claim fails if another bundle owns the release, or a plan that this one does not know of has begun to change it.
func (r *Release) Claim(ctx context.Context) error {
	what := fmt.Sprintf("the Helm release %s/%s", r.name.Namespace, r.name.Name)
	owner := ""
	for _, revision := range r.revisions {
		owner = cmp.Or(mark(revision, apply.OwnerAnnotation), owner) // a person's `helm upgrade` leaves no mark
	}
	if last := r.latest(); r.ours(last) && unfinished(last) {
		if err := r.session.Plan.MayReplace(last.Chart.Metadata.Annotations); err != nil {
			return err
		}
	}
	return r.session.Yields(ctx, r.adoption, what, owner, func(other *apply.Record) bool { return other.HasRelease(r.name) })
}

// Next returns the number that a new revision would get, and whether it would
// be an upgrade.
func (r *Release) Next(appliedDigest string) (revision int, upgrade bool) {
	return decideNextRevision(r.revisions, r.nextVersion(), r.ours(r.latest()), appliedDigest)
}

// ChangedByPerson reports whether the release is as a person left it with Helm. It is
// false if the newest revision is this bundle's own work, or one that nobody finished.
func (r *Release) ChangedByPerson() bool {
	return !decideRepair(r.latest(), r.ours(r.latest()), time.Now())
}

// Origin says where a revision's chart comes from.
type Origin int

// The origins.
const (
	// Source is a folder or an archive, whose contents may change under one version.
	Source Origin = iota
	// Published is a chart repository or a registry, in which a version stands for the whole chart, subcharts included.
	Published
	// NoChart is for a plain or Kustomize bundle that has hooks. Its chart is only a name.
	NoChart
)

// Revision is what a release is to hold.
type Revision struct {
	Number  int
	Upgrade bool
	// Chart holds the chart's files.
	Chart  map[string][]byte
	Origin Origin
	// Kustomized means that Kustomize has run on the chart's output.
	Kustomized     bool
	Values         map[string]any
	Objects, Hooks []manifest.Object
	Notes          string
	Commit         string
	AppliedDigest  string
	// Inputs is a hash of what the revision is made from, less anything that the cluster decides.
	Inputs string

	resumes *release.Release // see Resume
}

// build turns a Revision into what Helm stores.
func (r *Release) build(revision Revision) (*release.Release, error) {
	chart, err := templating.LoadChart(revision.Chart)
	if err != nil {
		return nil, err
	}
	now := helmtime.Now()
	next := &release.Release{
		Name: r.name.Name, Namespace: r.name.Namespace, Version: revision.Number, Chart: chart, Config: revision.Values,
		Info: &release.Info{FirstDeployed: now, LastDeployed: now, Notes: revision.Notes},
	}
	r.markAsOurs(next)
	markSource(next, revision)
	next.Manifest, err = manifestOf(revision.Objects)
	if err != nil {
		return nil, err
	}
	next.Chart.Metadata.Annotations[upgradeMark] = strconv.FormatBool(revision.Upgrade)
	next.Chart.Metadata.Annotations[helmIgnoreMark] = "obeyed"
	if earlier := revision.resumes; earlier != nil {
		next.Hooks = earlier.Hooks
		return next, nil
	}
	next.Hooks, err = hooksOf(revision.Hooks)
	return next, err
}
