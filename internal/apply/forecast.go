package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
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

	drafts  []*Draft
	records []*Record // as they would be; nil until needed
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
	// Err says why the object would be refused, and leaves the rest but Ref empty.
	Err error
}

// Draft is Stage without the writes. It leaves the check of ownership to Effects.
func (f *Forecast) Draft(ctx context.Context, s *Session, set Set) (*Draft, error) {
	c, err := s.newChange(set)
	if err != nil {
		return nil, err
	}
	d := &Draft{change: c, forecast: f, wanted: map[model.Ref]bool{}}
	for _, o := range c.objects {
		d.wanted[o.ref.ID()] = true
	}
	err = each(c.objects, func(o *object) (err error) {
		o.live, err = Get(ctx, s.Client, o.ref)
		return err
	})
	if err != nil {
		return nil, err
	}
	c.widenRecord()
	f.drafts = append(f.drafts, d)
	return d, nil
}

// Withdraw drafts the removal of a bundle.
func (f *Forecast) Withdraw(s *Session) *Draft {
	s.Record.want(nil, nil)
	d := &Draft{change: &Change{session: s}, forecast: f}
	f.drafts = append(f.drafts, d)
	return d
}

// LetsGo reports whether err is an OwnedError that the commit itself settles,
// as the owner would no longer want the thing.
func (f *Forecast) LetsGo(err error, wants func(*Record) bool) bool {
	var owned *OwnedError
	return errors.As(err, &owned) && slices.ContainsFunc(f.drafts, func(d *Draft) bool {
		return d.change.session.Owner == owned.Owner && !wants(d.change.session.Record)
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
			_, hashKey := markKeys(d.change.session.Owner, o.ref)
			return matches(o) && (o.live == nil || o.live.GetAnnotations()[hashKey] != o.hash)
		})
	})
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

// neighbours returns the cluster's records as they would be. A drafted one has
// pruned already: where the order of two prunings decides, the deletion is shown.
func (f *Forecast) neighbours(ctx context.Context, s *Session) ([]*Record, error) {
	if f.records != nil {
		return f.records, nil
	}
	records, err := Records(ctx, s.Client, s.Owner.Installation, s.Owner.ClusterName())
	if err != nil {
		return nil, err
	}
	for _, d := range f.drafts {
		drafted := *d.change.session.Record
		drafted.Dropped = nil
		records = append(slices.DeleteFunc(records, func(r *Record) bool { return r.Owner == drafted.Owner }), &drafted)
	}
	f.records = records
	return records, nil
}

// Prunings says what Prune would do with each object that the bundle drops.
func (d *Draft) Prunings(ctx context.Context, keepAll bool) ([]Effect, error) {
	s := d.change.session
	if len(s.Record.Dropped) == 0 {
		return nil, nil
	}
	neighbours, err := d.forecast.neighbours(ctx, s)
	if err != nil {
		return nil, err
	}
	p := &pruner{Session: s, Pruning: Pruning{KeepAll: keepAll}, neighbours: neighbours}
	var effects []Effect
	for _, wave := range slices.Backward(inWaves(s.Record.Dropped, func(e Entry) model.Ref { return e.Ref })) {
		err := each(wave, func(e Entry) error {
			fate, err := d.fate(ctx, p, e.Ref)
			if fate.Action == diff.Keep || fate.Action == diff.HandOver {
				p.spare(e.Ref, "")
			}
			if fate.Action != "" {
				s.mu.Lock()
				defer s.mu.Unlock()
				effects = append(effects, Effect{Object: fate})
			}
			return err
		})
		if err != nil {
			return effects, err
		}
	}
	return effects, nil
}

// fate follows pruneOnce. It has no action for an object that is gone, or another's by now.
func (d *Draft) fate(ctx context.Context, p *pruner, ref model.Ref) (diff.Object, error) {
	live, err := Get(ctx, p.Client, ref)
	shareable := isNamespace(ref) || isCRD(ref)
	switch {
	case live == nil:
		return diff.Object{}, err
	case !marked(p.Owner, live) && (shareable || live.GetAnnotations()[OwnerAnnotation] != ""):
		return diff.Object{}, nil
	case !marked(p.Owner, live):
		return diff.Object{Ref: ref, Action: diff.Keep, Note: "it does not carry this bundle's mark"}, nil
	case !shareable && p.siblingWants(ref):
		return diff.Object{Ref: ref, Action: diff.HandOver, Note: "bundle " + p.heirOf(ref) + " would adopt it"}, nil
	}
	reason := keepReason(p.Record.Policy, live)
	if p.KeepAll {
		reason = "keepResources is set"
	}
	if reason == "" {
		reason = p.inUse(d.forecast.withoutLeavers(live))
	}
	if reason == "" && isNamespace(ref) {
		if reason, err = p.claimIn(ctx, ref.Name); err != nil {
			return diff.Object{}, err
		}
	}
	switch {
	case reason != "":
		return diff.Object{Ref: ref, Action: diff.Keep, Note: reason}, nil
	case isNamespace(ref):
		reason = "with everything in it"
	case isCRD(ref):
		reason = "with every object of its kind"
	}
	return diff.Object{Ref: ref, Action: diff.Delete, Note: reason}, nil
}

func (p *pruner) heirOf(ref model.Ref) string {
	for _, r := range p.neighbours {
		if owner, _ := model.ParseOwner(r.Owner); owner.Repo == p.Owner.Repo && r.Wants(ref) {
			return owner.Bundle
		}
	}
	return ""
}

// withoutLeavers takes off a Namespace the marks of the bundles that would drop it.
func (f *Forecast) withoutLeavers(live *unstructured.Unstructured) *unstructured.Unstructured {
	ref, annotations := RefOf(live), maps.Clone(live.GetAnnotations())
	for _, d := range f.drafts {
		if key, _ := markKeys(d.change.session.Owner, ref); isNamespace(ref) && !d.wanted[ref.ID()] {
			delete(annotations, key)
		}
	}
	live.SetAnnotations(annotations)
	return live
}

// claim checks an object's owner, as the records would be. It reports whether to leave the object alone.
func (d *Draft) claim(ctx context.Context, o *object) (borrowed bool, err error) {
	s, adoption := d.change.session, d.change.set.Adoption
	err = s.mayWrite(ctx, adoption, o)
	if d.forecast.LetsGo(err, func(r *Record) bool { return r.Wants(o.ref) }) {
		err = nil
	}
	if o.shared && o.live != nil && (errors.As(err, new(*OwnedError)) || s.heldElsewhere(adoption, o.live)) {
		return true, nil
	}
	if first := d.forecast.wanting(o.ref); err == nil && first != d && !isNamespace(o.ref) && !marked(s.Owner, o.live) {
		if o.shared {
			return true, nil
		}
		err = o.fail(fmt.Errorf("bundle %s wants it too, and an object has one owner", first.change.session.Owner.Bundle))
	}
	return false, err
}
