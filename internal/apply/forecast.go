package apply

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/model"
)

// Forecast works out what one commit would do to one cluster, with reads and
// dry runs. All bundles that the commit changes are drafted first, since what
// becomes of one's objects depends on what the others would want.
type Forecast struct {
	// Spare, if set, is a namespace that exists, in which to validate the objects of one that does not yet.
	Spare string

	drafts     []*Draft
	records    []*Record // as they would be; nil until needed
	unreadable []string
}

// Draft is one bundle's part in a Forecast. Its session's record is changed in memory only.
type Draft struct {
	change   *Change
	forecast *Forecast
	wanted   map[model.Ref]bool // by ID
}

// Effect is what would happen to one object. Before and After are set where there is content to compare.
type Effect struct {
	diff.Object
	Before, After *unstructured.Unstructured
	// Drift says what has been edited in an object that is adopted as it is.
	Drift string
	// Err says why the object would be refused, and leaves the rest but Ref empty.
	Err error
}

// Draft is Begin without the writes. It leaves the check of ownership to Effects.
func (f *Forecast) Draft(ctx context.Context, s *Session, set Set) (*Draft, error) {
	c, err := s.newChange(set)
	if err != nil {
		return nil, err
	}
	d := &Draft{change: c, forecast: f, wanted: map[model.Ref]bool{}}
	for _, o := range c.objects {
		d.wanted[o.ref.ID()] = true
	}
	listed := s.list(ctx, c.sought())
	err = eachWide(s.Client, c.objects, func(o *object) (err error) {
		o.live, err = listed.get(ctx, s.Client, o.ref)
		return err
	})
	if err != nil {
		return nil, err
	}
	c.widenRecord()
	if err := c.noteTakeover(); err != nil {
		return nil, err
	}
	f.drafts = append(f.drafts, d)
	return d, nil
}

// Withdraw drafts the removal of a bundle.
func (f *Forecast) Withdraw(s *Session) *Draft {
	s.Record.want(nil, nil)
	d := &Draft{change: s.emptyChange(Set{}), forecast: f}
	f.drafts = append(f.drafts, d)
	return d
}

// ForeseeRemoval says what uninstalling the bundle would do with each of its objects, if keepResources were not set.
func (s *Session) ForeseeRemoval(ctx context.Context) ([]Effect, error) {
	record := *s.Record
	record.Kept, record.OldReleases = slices.Clone(record.Kept), slices.Clone(record.OldReleases)
	scratch := &Session{Client: s.Client, Owner: s.Owner, Record: &record, Orphaned: s.Orphaned}
	return new(Forecast).Withdraw(scratch).Prunings(ctx, false)
}

// LetsGo reports whether err is an OwnedError that the commit itself resolves,
// as the owner would no longer want the thing.
func (f *Forecast) LetsGo(err error, wants func(*Record) bool) bool {
	var owned *OwnedError
	return errors.As(err, &owned) && slices.ContainsFunc(f.drafts, func(d *Draft) bool {
		return d.change.owner == owned.Owner && !wants(d.change.record)
	})
}

// wanting returns the first draft that wants an object, or nil.
func (f *Forecast) wanting(ref model.Ref) *Draft {
	if i := slices.IndexFunc(f.drafts, func(d *Draft) bool { return d.wanted[ref.ID()] }); i >= 0 {
		return f.drafts[i]
	}
	return nil
}

// writes reports whether the commit creates or changes an object that matches.
func (f *Forecast) writes(matches func(*object) bool) bool {
	return slices.ContainsFunc(f.drafts, func(d *Draft) bool {
		return slices.ContainsFunc(d.change.objects, func(o *object) bool {
			return matches(o) && (o.live == nil || !d.change.sameHash(o))
		})
	})
}

func (f *Forecast) writesCRDOf(ref model.Ref) bool {
	return f.writes(func(o *object) bool { return o.defines(ref) })
}

// WritesLike reports whether the drafts so far create or change an object. A ref with no namespace matches any.
func (f *Forecast) WritesLike(ref model.Ref) bool {
	return f.writes(func(o *object) bool {
		return o.ref.Is(ref.Group, ref.Kind) && o.ref.Name == ref.Name && (ref.Namespace == "" || o.ref.Namespace == ref.Namespace)
	})
}

// Written returns an object as the drafts so far declare it, or nil if they leave it as it is.
func (f *Forecast) Written(ref model.Ref) *unstructured.Unstructured {
	if d := f.wanting(ref); d != nil && f.WritesLike(ref) {
		return d.change.objects[slices.IndexFunc(d.change.objects, func(o *object) bool { return o.ref.ID() == ref.ID() })].want
	}
	return nil
}

// readRecords finds the cluster's records as they would be. It takes every draft to have
// pruned already, so that a deletion which depends on the order of two prunings is shown.
func (f *Forecast) readRecords(ctx context.Context, s *Session) error {
	if f.records != nil {
		return nil
	}
	all, err := s.listRecords(ctx)
	if err != nil {
		return err
	}
	records, unreadable := all.records, all.unreadable
	for _, d := range f.drafts {
		drafted := *d.change.record
		drafted.Dropped = nil
		records = append(slices.DeleteFunc(records, func(r *Record) bool { return r.Owner == drafted.Owner }), &drafted)
		unreadable = slices.DeleteFunc(unreadable, func(name string) bool { return name == RecordName(d.change.owner) })
	}
	f.records, f.unreadable = records, unreadable
	return nil
}

// leaving returns, for each of the Namespaces among entries, the keys of the marks of the bundles that would not want it.
func (f *Forecast) leaving(entries []Entry) map[model.Ref][]string {
	keys := map[model.Ref][]string{}
	for _, e := range entries {
		for _, d := range f.drafts {
			if isNamespace(e.Ref) && !d.wanted[e.ID()] {
				key, _ := markKeys(d.change.owner, e.Ref)
				keys[e.ID()] = append(keys[e.ID()], key)
			}
		}
	}
	return keys
}

// Prunings says what Prune would do with each object that the bundle drops.
func (d *Draft) Prunings(ctx context.Context, keepAll bool) ([]Effect, error) {
	s, f := d.change.session, d.forecast
	if len(s.Record.Dropped) == 0 {
		return nil, nil
	}
	if err := f.readRecords(ctx, s); err != nil {
		return nil, err
	}
	p := s.newPruner(Pruning{KeepAll: keepAll}, f.records, f.unreadable)
	p.leaving = f.leaving(s.Record.Dropped)
	var effects []Effect
	for _, wave := range slices.Backward(inWaves(s.Record.Dropped)) {
		objects, err := collect(wave, func(e Entry) (diff.Object, error) { return p.foresee(ctx, e.Ref) })
		for _, o := range objects {
			// Two entries may stand for one object that has no namespace.
			repeated := o.Namespace == "" && slices.ContainsFunc(effects, func(e Effect) bool { return e.ID() == o.ID() })
			if o.Action != "" && !repeated {
				effects = append(effects, Effect{Object: o})
			}
		}
		if err != nil {
			return effects, err
		}
	}
	return effects, nil
}

// foresee is pruneOnce without the writes. It has no action for an object that is simply forgotten.
func (p *pruner) foresee(ctx context.Context, ref model.Ref) (diff.Object, error) {
	live, err := Get(ctx, p.session.Client, ref)
	if live == nil {
		return diff.Object{}, err
	}
	verdict, reason, err := p.decide(ctx, live)
	if err != nil {
		return diff.Object{}, err
	}
	ref.Namespace = live.GetNamespace()
	p.note(ref, verdict, "")
	switch {
	case reason != "":
		return diff.Object{Ref: ref, Action: diff.Keep, Note: reason}, nil
	case verdict == postpone:
		adopter, _ := adopterAmong(p.possibleAdopters, wanting(ref))
		return diff.Object{Ref: ref, Action: diff.HandOver, Note: "bundle " + adopter.Bundle + " would adopt it"}, nil
	case verdict != deleteNow:
		return diff.Object{}, nil
	case isNamespace(ref):
		reason = "with everything in it"
	case isCRD(ref):
		reason = "with every object of its kind"
	}
	return diff.Object{Ref: ref, Action: diff.Delete, Note: reason}, nil
}
