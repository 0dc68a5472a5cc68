package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// Pushboat's marks are annotations of the chart that a revision stores.
const (
	// revisionMark is the revision's own number. `helm rollback` copies the other marks, but not truthfully this one.
	revisionMark = "pushboat.dev/revision"
	digestMark   = "pushboat.dev/applied-digest"
	inputsMark   = "pushboat.dev/inputs"
	commitMark   = "pushboat.dev/commit"
	// upgradeMark says whether the chart was rendered for an upgrade.
	upgradeMark = "pushboat.dev/upgrade"
	// attemptMark is only read. It stands for a progress's ID in a revision that an earlier version left pending.
	attemptMark = "pushboat.dev/attempt"
)

const (
	// DefaultTimeout is how long a hook, or an atomic change, is waited for.
	DefaultTimeout    = 5 * time.Minute
	defaultMaxHistory = 2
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
	return r.session.Yields(ctx, r.adoption, what, owner, func(other *apply.Record) bool {
		return other.Release != nil && *other.Release == r.name
	})
}

func mark(r *release.Release, key string) string {
	if r == nil {
		return ""
	}
	return r.Chart.Metadata.Annotations[key]
}

// ours reports whether this bundle made the revision.
func (r *Release) ours(revision *release.Release) bool {
	return r.session.IsOwner(mark(revision, apply.OwnerAnnotation)) && mark(revision, revisionMark) == strconv.Itoa(revision.Version)
}

// Next returns the number that a new revision would get, and whether it would
// be an upgrade. An unfinished try at the same digest is made again under its
// own number, so that retries do not pile up revisions.
func (r *Release) Next(appliedDigest string) (revision int, upgrade bool) {
	revision, upgrade = r.nextVersion(), r.running() != nil
	if last := r.latest(); r.ours(last) && unfinished(last) {
		upgrade = upgrade || wasUpgrade(last) // of objects that came without a history
		if last.Version == revision-1 && mark(last, digestMark) == appliedDigest {
			revision = last.Version
		}
	}
	return revision, upgrade
}

func unfinished(r *release.Release) bool {
	return r.Info.Status == release.StatusFailed || r.Info.Status.IsPending()
}

func wasUpgrade(r *release.Release) bool {
	if said := mark(r, upgradeMark); said != "" {
		return said == "true"
	}
	return r.Version > 1
}

// Revision is what a release is to hold.
type Revision struct {
	Number  int
	Upgrade bool
	// Chart holds the chart's files.
	Chart          map[string][]byte
	Values         map[string]any
	Objects, Hooks []manifest.Object
	Notes          string
	Commit         string
	AppliedDigest  string
	// Inputs is a hash of what the revision is made from, less anything that the cluster decides.
	Inputs string

	resumes *release.Release // see Resume
}

// Steps are the parts of an install or upgrade that lie outside the release.
type Steps struct {
	Apply func() error
	// Wait, if set, waits for readiness. It runs only where something depends on it.
	Wait func() error
	// Undo, if set, is called after a failure, to put the objects back.
	Undo func() error
	// Superseded, if set, fails once a newer change has taken this one's place.
	Superseded func() error
	Timeout    time.Duration
	MaxHistory int
}

// Deploy stores a new revision, and runs its hooks around steps.Apply. A
// revision that an earlier worker left pending is no obstacle.
func (r *Release) Deploy(ctx context.Context, revision Revision, steps Steps) error {
	previous := r.running()
	next, err := r.build(revision)
	if err != nil {
		return err
	}
	verb, before, after := "Install", release.HookPreInstall, release.HookPostInstall
	next.SetStatus(release.StatusPendingInstall, "Initial install underway")
	if previous != nil {
		next.Info.FirstDeployed = previous.Info.FirstDeployed
	}
	if revision.Upgrade {
		verb, before, after = "Upgrade", release.HookPreUpgrade, release.HookPostUpgrade
		next.SetStatus(release.StatusPendingUpgrade, "Preparing upgrade")
	}
	hooks := hookRunner{
		Release: r, progress: r.progressFor(revision), holder: next, interrupted: r.latest() != nil && r.latest().Info.Status.IsPending(),
		timeout: cmp.Or(steps.Timeout, DefaultTimeout), superseded: steps.Superseded,
	}
	hooks.progress.markOn(next)
	if err := r.save(ctx, next); err != nil {
		return err
	}

	err = hooks.run(ctx, next, before)
	if err == nil {
		err = steps.Apply()
	}
	if err == nil && steps.Wait != nil && (steps.Undo != nil || len(hooksFor(next, after)) > 0) {
		err = steps.Wait()
	}
	if err == nil {
		err = hooks.run(ctx, next, after)
	}

	if err == nil {
		next.SetStatus(release.StatusDeployed, verb+" complete")
		delete(next.Chart.Metadata.Annotations, progressMark)
	} else {
		next.SetStatus(release.StatusFailed, model.Clip(fmt.Sprintf("%s failed: %v", verb, err)))
	}
	// The release may be another worker's by now, and is not to be undone or tidied.
	if saveErr := r.save(ctx, next); saveErr != nil {
		return errors.Join(err, saveErr)
	}
	if err != nil && steps.Undo != nil {
		err = Undone(err, r.rollBack(ctx, previous, steps.Undo, hooks))
	}
	// A failure here is met again, and reported, once the first one is mended.
	return cmp.Or(err, r.tidy(ctx, cmp.Or(max(steps.MaxHistory, 0), defaultMaxHistory)))
}

// Undone adds to the cause of a failure how the attempt to undo it went.
func Undone(cause, undo error) error {
	if undo != nil {
		return fmt.Errorf("%w; undoing it failed too: %w", cause, undo)
	}
	return fmt.Errorf("%w; the change was undone, as helm.atomic is set", cause)
}

func (r *Release) rollBack(ctx context.Context, to *release.Release, undo func() error, hooks hookRunner) error {
	if to == nil {
		return undo()
	}
	hooks.superseded = nil
	if revertsHooks(to) {
		// No try is of the change "", so the next one starts afresh.
		hooks.progress = newProgress("")
		hooks.progress.markOn(hooks.holder)
		if err := r.save(ctx, hooks.holder); err != nil {
			return err
		}
	}
	back, chart, metadata := *to, *to.Chart, *to.Chart.Metadata
	back.Version, back.Chart, chart.Metadata = r.nextVersion(), &chart, &metadata
	back.Info = &release.Info{FirstDeployed: to.Info.FirstDeployed, LastDeployed: helmtime.Now(), Notes: to.Info.Notes}
	r.stamp(&back, nil)
	metadata.Annotations[upgradeMark] = strconv.FormatBool(wasUpgrade(to))
	if err := hooks.run(ctx, &back, release.HookPreRollback); err != nil {
		return err
	}
	if err := undo(); err != nil {
		return err
	}
	back.SetStatus(release.StatusDeployed, fmt.Sprintf("Rollback to %d", to.Version))
	err := hooks.run(ctx, &back, release.HookPostRollback)
	hooks.progress.markOn(&back) // the failed revision may be trimmed before the next try
	return errors.Join(err, r.save(ctx, &back))
}

// tidy gives the earlier revisions their final status, and deletes the oldest.
func (r *Release) tidy(ctx context.Context, keep int) error {
	if err := r.trim(ctx, keep); err != nil {
		return err
	}
	for _, old := range r.revisions {
		switch {
		case old == r.latest() || old == r.running():
			continue
		case old.Info.Status.IsPending():
			old.SetStatus(release.StatusFailed, "Interrupted")
		case old.Info.Status == release.StatusDeployed || old.Info.Status == release.StatusUninstalling:
			old.Info.Status = release.StatusSuperseded
		default:
			continue
		}
		if err := r.save(ctx, old); err != nil {
			return err
		}
	}
	return nil
}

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
	r.stamp(next, &revision)
	if next.Manifest, err = manifestOf(revision.Objects); err != nil {
		return nil, err
	}
	next.Chart.Metadata.Annotations[upgradeMark] = strconv.FormatBool(revision.Upgrade)
	if earlier := revision.resumes; earlier != nil {
		next.Hooks = earlier.Hooks
		return next, nil
	}
	next.Hooks, err = hooksOf(revision.Hooks)
	return next, err
}

// stamp marks a revision as this bundle's. It drops the marks by which a Fleet
// agent would take the release for its own, and uninstall it.
func (r *Release) stamp(stored *release.Release, from *Revision) {
	marks := map[string]string{}
	maps.Copy(marks, stored.Chart.Metadata.Annotations)
	maps.DeleteFunc(marks, func(key, _ string) bool { return strings.HasPrefix(key, fleetPrefix) })
	marks[apply.OwnerAnnotation], marks[revisionMark] = r.session.Owner.String(), strconv.Itoa(stored.Version)
	marks[apply.GenerationAnnotation] = strconv.FormatInt(r.session.Plan.Generation, 10)
	if from != nil {
		marks[digestMark], marks[inputsMark], marks[commitMark] = from.AppliedDigest, from.Inputs, from.Commit
	}
	stored.Chart.Metadata.Annotations = marks
}

func manifestOf(objects []manifest.Object) (string, error) {
	var text strings.Builder
	for _, o := range objects {
		data, err := yaml.Marshal(o.Object)
		if err != nil {
			return "", o.Problemf("%v", err)
		}
		fmt.Fprintf(&text, "---\n# Source: %s\n%s", strings.Trim(strconv.Quote(o.File), `"`), data)
	}
	return text.String(), nil
}
