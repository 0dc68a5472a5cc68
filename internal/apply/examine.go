package apply

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// This file reads a deployment's objects one by one, for a person who looks at them. It writes nothing.

// Reading is one of a record's objects as the cluster has it.
type Reading struct {
	Entry
	// Live is nil if the object is absent, or if Err says why it could not be read.
	Live *unstructured.Unstructured
	Err  error
}

// ReadEach reads objects of the record, in order. It leaves out those for which the context ended too soon,
// and fails only for a reason that concerns them all.
func (s *Session) ReadEach(ctx context.Context, entries []Entry) ([]Reading, error) {
	all, err := collect(entries, func(e Entry) (*Reading, error) {
		live, err := Get(ctx, s.Client, e.Ref)
		if err != nil && ctx.Err() != nil {
			return nil, nil
		}
		return &Reading{Entry: e, Live: live, Err: err}, nil
	})
	var readings []Reading
	for _, r := range all {
		if r == nil {
			continue
		}
		if cause := kube.Unreachable(r.Err); cause != nil {
			return nil, cause
		}
		readings = append(readings, *r)
	}
	if len(readings) == 0 && len(entries) > 0 {
		return nil, cmp.Or(err, context.Cause(ctx))
	}
	return readings, err
}

// HealthOf judges one object by the rule from which Assess takes the worst.
func (r *Record) HealthOf(reading Reading, rules health.Rules) model.Condition {
	return r.healthOf(reading.Entry, reading.Live, rules)
}

// MayBeAbsent reports whether the record says that an object's absence is no drift.
func (r *Record) MayBeAbsent(e Entry) bool {
	return e.Transient || r.Optional[optionalKey(e.Ref)] != ""
}

// OtherOwner returns the bundle whose mark an object has, which may be nil, unless that is this one or none.
func (s *Session) OtherOwner(live *unstructured.Unstructured) (owner model.Owner, found bool) {
	if live == nil {
		return model.Owner{}, false
	}
	mark := ownerMark(live)
	owner, found = model.ParseOwner(mark)
	return owner, found && !s.IsOwner(mark)
}

// Differences holds how objects differ from git, by the ID of their Ref. One that does not has a zero Difference.
type Differences map[model.Ref]Difference

// Differences is Change.Drift for those of a set's objects that live has a key for, which is nil for an absent one.
// It leaves out an object that the bundle may not write. After an error, it holds the others.
func (s *Session) Differences(ctx context.Context, set Set, live Live) (Differences, error) {
	c, err := s.newChange(set)
	if err != nil {
		return nil, err
	}
	var read []*object
	for _, o := range c.objects {
		var found bool
		if o.live, found = live[o.ref.ID()]; found {
			read = append(read, o)
		}
	}
	found, err := collect(read, func(o *object) (*Difference, error) {
		if err := c.admit(ctx, o); err != nil {
			return nil, err
		}
		d, err := c.difference(ctx, o)
		if err != nil {
			return nil, err
		}
		return &d, nil
	})
	differences := Differences{}
	for i, d := range found {
		if d != nil {
			differences[read[i].ref.ID()] = *d
		}
	}
	return differences, err
}
