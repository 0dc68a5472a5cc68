package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// Set is everything that a bundle wants in a cluster.
type Set struct {
	// Objects must have their namespaces. CRDs are those of a chart's crds/ folder.
	Objects, CRDs []manifest.Object
	// Copies are Secrets and ConfigMaps that come from the configuration, and are no part of a release.
	Copies []manifest.Object
	Dir    string
	// Helm means that the objects form the Helm release Adoption.Release.
	Helm     bool
	Adoption Adoption
	Policy   Policy
	// Force replaces an object whose immutable fields have changed.
	Force bool
	// Settled means that these very objects have been deployed before, so a Job
	// that has deleted itself since is not started again.
	Settled bool
	// Returning means that this is an earlier version, which leaves alone what a sibling has adopted since.
	Returning bool
	// Unchanged means that the record already holds this set, so that the job only looks it over.
	Unchanged bool
	// Tolerance names the fields and objects that are written only when git changes them.
	Tolerance health.Tolerance
	// Previous holds the objects of the Helm revision that runs, if there is a Tolerance to need them.
	Previous []manifest.Object
	// FirstInstall describes how the release began. It is set if there are CRDs.
	FirstInstall func() Install
	// PendingSibling, if set, names a sibling that has yet to apply its change, or returns "".
	PendingSibling func(context.Context) (string, error)
}

func (s Set) release() *Release {
	if !s.Helm {
		return nil
	}
	release := s.Adoption.Release
	return &release
}

// Change is a Set that has been checked against the cluster.
type Change struct {
	session *Session
	set     Set
	objects []*object
	// siblings are the objects of the other bundles in a forecast.
	siblings []*object
}

// Stage widens the record to hold the set, reads its objects, and checks that
// the bundle may write all of them. It changes the content of none that exists.
//
// The record comes first: it tells siblings which objects this bundle has let
// go of, so that two bundles can swap objects in one commit.
func (s *Session) Stage(ctx context.Context, set Set) (*Change, error) {
	c, err := s.newChange(set)
	if err != nil {
		return nil, err
	}
	wasDropped := map[model.Ref]bool{}
	for _, e := range s.Record.Dropped {
		wasDropped[e.ID()] = true
	}
	c.widenRecord()
	if err := s.Save(ctx); err != nil {
		return nil, err
	}
	err = each(c.objects, func(o *object) error {
		if _, err := s.Client.Kind(ctx, o.ref); err != nil && (!errors.Is(err, kube.ErrNotServed) || !c.defines(o.ref)) {
			return o.fail(err)
		}
		if err := c.readAhead(ctx, o); err != nil || !wasDropped[o.ref.ID()] {
			return err
		}
		return c.reclaim(ctx, o)
	})
	if err != nil {
		return c, err
	}
	c.noteTakeover()
	return c, s.Save(ctx)
}

// noteTakeover takes all optional objects to have been deployed, if Helm or Fleet has left objects but no history.
func (c *Change) noteTakeover() {
	unmarked := func(o *object) bool { return c.inherits(o) && o.live.GetAnnotations()[OwnerAnnotation] == "" }
	if !c.session.Record.Installed && len(c.set.Previous) == 0 && slices.ContainsFunc(c.objects, unmarked) {
		c.noteEarlierOptional(func(*object) bool { return true })
	}
}

// newChange prepares a set's objects. It makes no request.
func (s *Session) newChange(set Set) (*Change, error) {
	c := &Change{session: s, set: set}
	previous := map[model.Ref]*unstructured.Unstructured{}
	for _, source := range set.Previous {
		ref, u := manifest.RefOf(source.Unstructured), source.DeepCopy()
		tidy(u, ref)
		previous[ref.ID()] = u
	}
	for i, source := range slices.Concat(set.CRDs, set.Copies, set.Objects) {
		shared, marks := i < len(set.CRDs), set.release()
		copied := !shared && i < len(set.CRDs)+len(set.Copies)
		if shared || copied {
			marks = nil // as in Helm, these are not part of the release
		}
		o, err := prepare(source, s.Owner, marks)
		if err != nil {
			return nil, err
		}
		o.shared, o.copied, o.previous = shared, copied, previous[o.ref.ID()]
		c.objects = append(c.objects, o)
	}
	return c, nil
}

// widenRecord makes the record want the set, in memory only.
func (c *Change) widenRecord() {
	var entries []Entry
	for _, o := range c.objects {
		entries = append(entries, o.entry())
	}
	r := c.session.Record
	c.noteEarlierOptional(func(o *object) bool { return r.Digest != "" && r.Wants(o.ref) })
	r.want(entries, c.set.release())
	r.Dir, r.Policy, r.Removing, r.Held = c.set.Dir, c.set.Policy, false, false
}

// reclaim touches an object that was dropped and is wanted again. A deletion or
// a sibling's adoption may still be on its way, and now fails its precondition.
func (c *Change) reclaim(ctx context.Context, o *object) error {
	for attempt := 1; marked(c.session.Owner, o.live); attempt++ {
		kind, err := c.session.Client.Kind(ctx, o.ref)
		if err == nil {
			err = c.patch(ctx, kind, o, map[string]any{"annotations": map[string]string{reclaimedAnnotation: o.live.GetResourceVersion()}}, nil)
		}
		if err == nil {
			return nil
		}
		if attempt == attempts || (!apierrors.IsConflict(err) && !apierrors.IsNotFound(err)) {
			return o.fail(err)
		}
		if err := c.read(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// Refresh reads the objects again, after something else may have changed them.
func (c *Change) Refresh(ctx context.Context) error {
	return each(c.objects, func(o *object) error { return c.readAhead(ctx, o) })
}

// read refreshes the live object, and checks its owner.
func (c *Change) read(ctx context.Context, o *object) (err error) {
	if o.live, err = Get(ctx, c.session.Client, o.ref); err != nil {
		return err
	}
	err = c.session.mayWrite(ctx, c.set.Adoption, o)
	var owned *OwnedError
	o.borrowed = (o.shared && errors.As(err, &owned)) || c.installedByOthers(o)
	if me := c.session.Owner; c.set.Returning && errors.As(err, &owned) {
		o.borrowed = o.borrowed || (owned.Owner.Installation == me.Installation && owned.Owner.Repo == me.Repo && owned.Owner.Cluster == me.Cluster)
	}
	if o.borrowed {
		return nil
	}
	return err
}

// defines reports whether one of the set's CRDs defines ref's kind.
func (c *Change) defines(ref model.Ref) bool {
	return slices.ContainsFunc(c.objects, func(o *object) bool {
		if !isCRD(o.ref) {
			return false
		}
		group, _, _ := unstructured.NestedString(o.want.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(o.want.Object, "spec", "names", "kind")
		return ref.Is(group, kind)
	})
}

// Mode says which objects are written.
type Mode int

const (
	// Outdated writes only objects that were last applied from other content,
	// and leaves drift as it is.
	Outdated Mode = iota
	// Differing also writes those that are missing or differ from git.
	Differing
)

func (c *Change) needs(o *object, mode Mode) bool {
	switch {
	case o.borrowed:
		return false
	case o.live == nil:
		return mode == Differing && (!c.set.Settled || !o.entry().Transient) && !c.staysDeleted(o)
	}
	_, hashKey := markKeys(c.session.Owner, o.ref)
	if !marked(c.session.Owner, o.live) {
		// Another bundle's mark got past the ownership check only if that bundle has let go.
		_, yielded := model.ParseOwner(o.live.GetAnnotations()[OwnerAnnotation])
		return mode == Differing || o.shared || yielded
	}
	if o.live.GetAnnotations()[hashKey] != o.hash {
		return mode == Differing || !setByKubectl(o.live, hashKey)
	}
	if mode != Differing {
		return false
	}
	body, _ := c.body(o)
	return o.live.GetDeletionTimestamp() != nil || heldByPredecessor(o.live) || !health.Contains(o.live.Object, body.Object)
}

// Conclude notes in the record, which is yet to be saved, what later jobs must
// know of a change that has been applied in full.
func (c *Change) Conclude() {
	if !c.set.Unchanged {
		c.noteOptional()
		c.noteRuns()
	}
}

// Warnings names what the change has left alone, or has taken from someone else.
func (c *Change) Warnings() []string {
	var warnings []string
	for _, o := range c.objects {
		switch {
		case c.installedByOthers(o):
			warnings = append(warnings, fmt.Sprintf("%s is left as it is, since someone else installed it: set helm.takeOwnership in fleet.yaml to replace it with the copy in crds/", o.ref))
		case o.before != nil && !isNamespace(o.ref) && c.session.heldElsewhere(c.set.Adoption, o.before):
			warnings = append(warnings, fmt.Sprintf("%s was adopted from another Helm release or Fleet bundle, which may still change or delete it", o.ref))
		case o.guessed:
			warnings = append(warnings, fmt.Sprintf("%s: what diff.comparePatches tolerates was left as it is, since nothing says what git declared before. If this commit changed it, change it once more", o.ref))
		}
	}
	return warnings
}

// ApplyCRDs applies only the chart's crds/ folder, which its hooks may need.
func (c *Change) ApplyCRDs(ctx context.Context) error {
	return c.apply(ctx, func(o *object) bool { return o.shared && c.needs(o, Differing) })
}

// Apply writes objects in an order in which each finds what it needs. It stops
// after the first group of kinds in which any fails.
func (c *Change) Apply(ctx context.Context, mode Mode) error {
	return c.apply(ctx, func(o *object) bool { return o.unread || c.needs(o, mode) })
}

func (c *Change) apply(ctx context.Context, chosen func(*object) bool) error {
	for _, wave := range inWaves(c.objects, func(o *object) model.Ref { return o.ref }) {
		err := each(wave, func(o *object) error {
			if !chosen(o) {
				return nil
			}
			if err := c.write(ctx, o); err != nil {
				return o.fail(err)
			}
			return c.establish(ctx, o)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// settleTime bounds waits for the API server itself to catch up with a write.
const settleTime = 10 * time.Second

// establish waits until a CRD that was just applied can be used.
func (c *Change) establish(ctx context.Context, o *object) error {
	if !isCRD(o.ref) {
		return nil
	}
	return Poll(ctx, settleTime, func() (waiting string, err error) {
		if o.live != nil && health.Of(o.live, nil).State == model.Ready {
			return "", nil
		}
		o.live, err = Get(ctx, c.session.Client, o.ref)
		return o.ref.String() + " to be established", err
	})
}

// Poll calls check, quickly at first, until it fails or says that it waits for nothing.
func Poll(ctx context.Context, timeout time.Duration, check func() (waiting string, err error)) error {
	start := time.Now()
	for {
		waiting, err := check()
		if waiting == "" || err != nil {
			return err
		}
		elapsed := time.Since(start)
		if elapsed > timeout {
			return fmt.Errorf("timed out after %s waiting for %s", timeout, waiting)
		}
		select {
		case <-time.After(min(10*time.Millisecond+elapsed/4, 2*time.Second)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Live returns the set's objects as last read or written.
func (c *Change) Live() Live {
	live := Live{}
	for _, o := range c.objects {
		if o.live != nil {
			live[o.ref.ID()] = o.live
		}
	}
	return live
}

// Inherits reports whether Helm or Fleet marked one of the objects as this bundle's.
func (c *Change) Inherits() bool { return slices.ContainsFunc(c.objects, c.inherits) }

func (c *Change) inherits(o *object) bool {
	return o.live != nil && !o.copied && c.session.inherited(c.set.Adoption, o.live)
}

// Installed is Inherits, less the objects that an uninstall would have left behind.
func (c *Change) Installed() bool {
	return slices.ContainsFunc(c.objects, func(o *object) bool {
		return c.inherits(o) && keepReason(Policy{}, o.live) == "" && o.live.GetAnnotations()[OwnerAnnotation] != released
	})
}
