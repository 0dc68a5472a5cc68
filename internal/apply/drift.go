package apply

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// Drift holds how each object differs from git.
type Drift map[model.Ref]string

func (d Drift) String() string {
	const shown = 3
	var lines []string
	for ref, how := range d {
		lines = append(lines, ref.String()+how)
	}
	slices.Sort(lines)
	return model.JoinFirst(lines, shown, "; ")
}

// Drift compares the objects whose content this change did not write with git.
func (c *Change) Drift(ctx context.Context) (Drift, error) {
	differences, err := collect(c.objects, func(o *object) (string, error) { return c.compare(ctx, o) })
	drift := Drift{}
	for i, how := range differences {
		if how != "" {
			drift[c.objects[i].ref] = how
		}
	}
	return drift, err
}

// HasOutdatedCopy reports whether the source of a copy has changed since that was written, which is no drift.
func (c *Change) HasOutdatedCopy() bool {
	return slices.ContainsFunc(c.objects, func(o *object) bool { return o.copied && o.live != nil && marked(c.owner, o.live) && !c.sameHash(o) })
}

// FirstDifference says how the cluster differs from objects, which stand for the
// set's own, apart from Pushboat's marks. It returns "" if it holds them all, and writes nothing.
func (c *Change) FirstDifference(ctx context.Context, objects []manifest.Object) (string, error) {
	live := c.Live()
	for _, source := range objects {
		o := newObject(source)
		o.place = source.File
		o.live = live[o.ref.ID()]
		if o.live != nil {
			copyMarks(o.live, o.want) // an apply without them would count their removal as a difference
		}
		if how, err := c.compare(ctx, o); how != "" || err != nil {
			return o.ref.String() + how, err
		}
	}
	return "", nil
}

func copyMarks(from, to *unstructured.Unstructured) {
	for _, field := range []string{"labels", "annotations"} {
		entries, _, _ := unstructured.NestedStringMap(from.Object, "metadata", field)
		for key, value := range entries {
			if isMark(key) {
				_ = unstructured.SetNestedField(to.Object, value, "metadata", field, key) // Stage has checked that it is a map
			}
		}
	}
}

// compare words how an object differs from git, as the end of a sentence that names it. It returns "" if it does not.
func (c *Change) compare(ctx context.Context, o *object) (string, error) {
	d, err := c.difference(ctx, o)
	switch {
	case d.Missing:
		return " " + d.String(), err
	case d.Found():
		return ": " + d.String(), err
	}
	return "", err
}

// Difference is how one object differs from git. The zero value means that it does not.
type Difference struct {
	Missing bool
	// Fields are those that differ. Live and Repaired come with them, and lack the fields that may differ.
	Fields         []string
	Live, Repaired *unstructured.Unstructured
	// Replace means that a repair would delete the object and create it anew.
	Replace bool
}

// Found reports whether there is a difference.
func (d Difference) Found() bool { return d.Missing || len(d.Fields) > 0 }

func (d Difference) String() string {
	if d.Missing {
		return "is missing"
	}
	return model.JoinFirst(d.Fields, 5, ", ") + " changed"
}

// difference asks the server what an apply would change, which leaves defaults,
// spellings and other managers' fields out of the matter. It need not ask when
// the live object plainly holds every declared value, or has only respelt some.
func (c *Change) difference(ctx context.Context, o *object) (Difference, error) {
	tolerance := c.set.Tolerance
	for attempt := 1; ; attempt++ {
		switch {
		case (o.written && !o.onlyMarked) || o.borrowed:
			return Difference{}, nil
		case o.live == nil:
			return Difference{Missing: !o.entry().Transient && !tolerance.MayBeAbsent(o.ref)}, nil
		}
		fields := tolerance.Fields(o.ref, o.live, o.want, health.Declared)
		if len(fields) == 0 || c.isOnlyRespelt(o, o.want) {
			return Difference{}, nil
		}
		kind, err := c.session.Client.Kind(ctx, o.ref)
		if err != nil {
			return Difference{}, o.fail(err)
		}
		result, err := c.send(ctx, kind, o, toCompare)
		switch {
		case err == nil:
			fields = tolerance.Fields(o.ref, o.live, result, health.Whole)
		case changedMeanwhile(err) && attempt < attempts:
			if err := c.read(ctx, o); err != nil {
				return Difference{}, err
			}
			continue
		case apierrors.IsInvalid(err): // an immutable field has drifted, though perhaps a tolerated one
			fields = tolerance.Fields(o.ref, o.live, o.want, health.Lenient)
			result = overlaid(o.live, o.want.DeepCopy())
		default:
			return Difference{}, o.fail(err)
		}
		if len(fields) == 0 {
			return Difference{}, nil
		}
		verdict, _ := decideReplace(c.claimant, o)
		return Difference{
			Fields: fields, Live: tolerance.Without(o.ref, o.live), Repaired: tolerance.Without(o.ref, result),
			Replace: err != nil && isImmutable(err) && verdict == mayReplace,
		}, nil
	}
}

// Repair writes the objects that have drifted.
func (c *Change) Repair(ctx context.Context, drift Drift) error {
	return c.apply(ctx, func(o *object) bool { return drift[o.ref] != "" })
}
