package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// Change is a Set that has been checked against the cluster.
type Change struct {
	claimant
	session *Session
	objects []*object
	// siblings are the objects of the other bundles in a forecast.
	siblings []*object
}

// Begin widens the record to hold the set, reads its objects, and checks that the bundle may write
// all of them, and that their values have the right types. It changes the content of none that exists.
//
// The record comes first: it tells siblings which objects this bundle has let
// go of, so that two bundles can swap objects in one commit.
func (s *Session) Begin(ctx context.Context, set Set) (*Change, error) {
	c, err := s.newChange(set)
	if err != nil {
		return nil, err
	}
	wasDropped := map[model.Ref]bool{}
	for _, e := range s.Record.Dropped {
		wasDropped[e.ID()] = true
	}
	unread := set.looked.without(c.sought())
	c.widenRecord()
	if err := s.Save(ctx); err != nil {
		return nil, err
	}
	kindErrs := c.lookUpKinds(ctx, c.objects)
	listed := s.list(ctx, unread)
	maps.Copy(listed, set.looked)
	err = eachWide(s.Client, c.objects, func(o *object) error {
		if err := kindErrs[kindOf(o.ref)]; err != nil && !c.mayComeToBeServed(o.ref, err) {
			return o.fail(err)
		}
		if err := c.readAhead(ctx, o, listed); err != nil {
			return err
		}
		if !o.borrowed && !c.isCurrent(o) {
			if err := checkTypes(o.want); err != nil {
				return o.fail(err)
			}
		}
		if !wasDropped[o.ref.ID()] {
			return nil
		}
		return c.reclaim(ctx, o)
	})
	if err != nil {
		return c, err
	}
	if err := c.noteTakeover(); err != nil {
		return c, err
	}
	return c, s.Save(ctx)
}

// BeginCopies is Begin for a set's Copies alone, which are applied ahead of the rest,
// since values may be read from them. It widens the record, and drops nothing from it.
func (s *Session) BeginCopies(ctx context.Context, set Set) (*Change, error) {
	c := s.emptyChange(set)
	for _, source := range set.Copies {
		o, err := prepare(source, s.Owner, nil)
		if err != nil {
			return nil, err
		}
		c.objects = append(c.objects, o)
		s.MarkDropped([]model.Ref{o.ref}) // Begin moves it to the objects that are wanted
	}
	if err := s.Save(ctx); err != nil {
		return nil, err
	}
	return c, each(c.objects, func(o *object) error { return c.read(ctx, o) })
}

// noteTakeover finds out what Helm or Fleet had declared, if they have left objects, which an earlier try
// may have marked. Where they have left no history, all optional objects are taken to have been deployed.
func (c *Change) noteTakeover() error {
	if c.record.Installed || len(c.set.Previous) > 0 {
		return nil
	}
	inherits := slices.ContainsFunc(c.objects, func(o *object) bool { return c.inherits(o) && ownerMark(o.live) == "" })
	if c.set.ReadPrevious != nil && (inherits || slices.ContainsFunc(c.objects, c.isCurrent)) {
		var err error
		if c.set.Previous, err = c.set.ReadPrevious(); err != nil {
			return err
		}
		c.pairWithPrevious()
	}
	c.noteEarlierOptional(func(*object) bool { return inherits && len(c.set.Previous) == 0 })
	return nil
}

func (c *Change) pairWithPrevious() {
	previous := map[model.Ref]*unstructured.Unstructured{}
	for _, source := range c.set.Previous {
		o := newObject(source)
		previous[o.ref.ID()] = o.want
	}
	for _, o := range c.objects {
		o.previous = previous[o.ref.ID()]
	}
}

func (s *Session) claimant(set Set) claimant {
	return claimant{owner: s.Owner, plan: s.Plan, record: s.Record, set: set}
}

// emptyChange returns a change that follows the set's options, and has no objects yet.
func (s *Session) emptyChange(set Set) *Change { return &Change{claimant: s.claimant(set), session: s} }

// newChange prepares a set's objects. It makes no request.
func (s *Session) newChange(set Set) (*Change, error) {
	c := s.emptyChange(set)
	for _, group := range []struct {
		sources              []manifest.Object
		release              *Release // as in Helm, crds/ is no part of the release
		inCRDsFolder, copied bool
	}{
		{sources: set.CRDs, inCRDsFolder: true},
		{sources: set.Copies, copied: true},
		{sources: set.Objects, release: set.release()},
	} {
		for _, source := range group.sources {
			o, err := prepare(source, s.Owner, group.release)
			if err != nil {
				return nil, err
			}
			o.inCRDsFolder, o.copied = group.inCRDsFolder, group.copied
			c.objects = append(c.objects, o)
		}
	}
	c.pairWithPrevious()
	return c, nil
}

// widenRecord makes the record want the set, in memory only.
func (c *Change) widenRecord() {
	var entries []Entry
	for _, o := range c.objects {
		entries = append(entries, o.entry())
	}
	r := c.record
	c.noteEarlierOptional(func(o *object) bool { return r.Digest != "" && r.Wants(o.ref) })
	r.want(entries, c.set.release())
	r.forgetHooks(c.set.Spared)
	r.Dir, r.Policy = c.set.Dir, c.set.Policy
	r.Removing, r.Held = false, false
}

// reclaim gives a new resourceVersion to an object that was dropped and is wanted again.
// A deletion or a sibling's adoption that is still on its way then fails its precondition.
func (c *Change) reclaim(ctx context.Context, o *object) error {
	for attempt := 1; marked(c.owner, o.live); attempt++ {
		kind, err := c.session.Client.Kind(ctx, o.ref)
		if err == nil {
			err = c.patchMetadata(ctx, kind, o, map[string]any{"annotations": map[string]string{reclaimedAnnotation: o.live.GetResourceVersion()}})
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
	listed := c.session.list(ctx, c.soughtIf(func(o *object) bool { return o.live != nil }))
	return eachWide(c.session.Client, c.objects, func(o *object) error { return c.readAhead(ctx, o, listed) })
}

// read refreshes the live object, and checks its owner.
func (c *Change) read(ctx context.Context, o *object) error { return c.readFrom(ctx, o, nil) }

// readFrom is read, but makes no request for an object that has just been listed.
func (c *Change) readFrom(ctx context.Context, o *object, listed listing) (err error) {
	o.live, err = listed.get(ctx, c.session.Client, o.ref)
	if err != nil {
		return err
	}
	return c.admit(ctx, o)
}

// admit returns nil if the bundle may write the live object, or may use it as it is.
func (c *Change) admit(ctx context.Context, o *object) error {
	refusal := c.checkOwner(ctx, o)
	o.borrowed = decideBorrowing(c.claimant, o, refusal)
	if o.borrowed {
		return nil
	}
	return refusal
}

// readAhead reads an object before its change is applied. The change may be the very
// one that mends a custom kind, through its CRD or its conversion webhook, which are
// applied first. So an object whose kind fails is read again when its turn comes.
func (c *Change) readAhead(ctx context.Context, o *object, listed listing) error {
	err := c.readFrom(ctx, o, listed)
	mayBeMended := !c.set.AppliedBefore && waveOf(o.ref) == otherKindsWave
	o.unread = o.live == nil && mayBeMended && kindFails(err)
	if o.unread {
		return nil
	}
	return err
}

// readLate reads an object that readAhead could not, and checks its owner.
func (c *Change) readLate(ctx context.Context, o *object) error {
	if err := c.read(ctx, o); err != nil {
		return err
	}
	o.unread = false
	return c.reclaim(ctx, o) // it may have been dropped
}

// NoteInRecord notes in the record, which is yet to be saved, what later jobs must
// know of a change that has been applied in full.
func (c *Change) NoteInRecord() {
	if !c.set.Unchanged {
		c.noteOptional()
		c.noteRuns()
	}
}

// Warnings names what the change has left alone or left out, or has taken from someone else.
func (c *Change) Warnings() []string {
	warnings := slices.Clone(c.session.hookWarnings)
	for _, o := range c.objects {
		switch {
		case c.installedByOthers(o):
			warnings = append(warnings, fmt.Sprintf("%s is left as it is, since someone else installed it: set helm.takeOwnership in fleet.yaml to replace it with the copy in crds/", o.ref))
		case o.before != nil && !isNamespace(o.ref) && c.heldElsewhere(o.before):
			warnings = append(warnings, fmt.Sprintf("%s was adopted from another Helm release or Fleet bundle, which may still change or delete it", o.ref))
		case o.guessed:
			warnings = append(warnings, fmt.Sprintf("%s: what diff.comparePatches tolerates was left as it is, since nothing says what git declared before. If this commit changed it, change it once more", o.ref))
		}
		warnings = append(warnings, o.warnOfIgnored()...)
	}
	return warnings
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
	return o.live != nil && !o.copied && c.inherited(o.live)
}

// InheritsInstall is Inherits, less the objects that an uninstall would have left behind.
func (c *Change) InheritsInstall() bool {
	return slices.ContainsFunc(c.objects, func(o *object) bool {
		return c.inherits(o) && keepReason(Policy{}, o.live) == "" && ownerMark(o.live) != disowned
	})
}
