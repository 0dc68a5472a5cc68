package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// Effects says what applying the draft would do, and leaves out the objects that would not be written.
func (d *Draft) Effects(ctx context.Context) ([]Effect, error) {
	for _, other := range d.forecast.drafts {
		if other != d {
			d.change.siblings = append(d.change.siblings, other.change.objects...)
		}
	}
	effects, err := collect(d.change.objects, func(o *object) (Effect, error) {
		// A copy, as other objects' dry runs look at the draft while this one is read again.
		own := *o
		effect, err := d.effect(ctx, &own)
		if err != nil && (kube.Unreachable(err) != nil || ctx.Err() != nil) {
			return Effect{}, err
		}
		if err != nil {
			effect = Effect{Err: err, Before: own.live}
		}
		effect.Ref = o.ref
		return effect, nil
	})
	return slices.DeleteFunc(effects, func(e Effect) bool { return e.Action == "" && e.Err == nil }), err
}

func (d *Draft) effect(ctx context.Context, o *object) (Effect, error) {
	c := d.change
	for attempt := 1; ; attempt++ {
		if err := d.checkOwner(ctx, o); err != nil || !decideWrite(c.claimant, o, Differing) {
			return Effect{}, err
		}
		effect, err := d.try(ctx, o)
		if err == nil && o.onlyMarked {
			effect, err = d.withDrift(ctx, o, effect)
		}
		if err == nil {
			return d.adopted(o, effect), nil
		}
		if !changedMeanwhile(err) || attempt == attempts {
			return Effect{}, o.fail(err)
		}
		o.live, err = Get(ctx, c.session.Client, o.ref)
		if err != nil {
			return Effect{}, err
		}
	}
}

// withDrift completes the effect on an object that would only be marked. Whatever has been edited in it is then reported, or repaired.
func (d *Draft) withDrift(ctx context.Context, o *object, marking Effect) (Effect, error) {
	c, unmarked := d.change, *o
	unmarked.want = manifest.WithoutMarks(o.want, func(key string, _ any) bool { return isMark(key) })
	how, err := c.compare(ctx, &unmarked)
	if how == "" || err != nil {
		return marking, err
	}
	if !c.set.CorrectDrift {
		marking.Drift = o.ref.String() + how
		return marking, nil
	}
	repaired := *o
	repaired.live = marking.After
	repair, err := d.try(ctx, &repaired)
	repair.Before = o.live
	return repair, err
}

// checkOwner is the check that Change.read makes, with the records as the commit would leave them.
func (d *Draft) checkOwner(ctx context.Context, o *object) error {
	c := d.change
	refusal := c.checkOwner(ctx, o)
	if d.forecast.LetsGo(refusal, wanting(o.ref)) {
		refusal = nil
	}
	// Of two bundles that come to want one object, the first would own it by the time that the second writes.
	first := d.forecast.wanting(o.ref)
	lostRace := refusal == nil && first != d && !isNamespace(o.ref) && !marked(c.owner, o.live)
	if lostRace {
		refusal = &OwnedError{Owner: first.change.owner, Claimant: c.owner}
	}
	o.borrowed = decideBorrowing(c.claimant, o, refusal)
	switch {
	case o.borrowed:
		return nil
	case lostRace:
		return o.fail(fmt.Errorf("bundle %s wants it too, and an object has one owner", first.change.owner.Bundle))
	}
	return refusal
}

// adopted turns the update of an object that is not yet the bundle's into an adoption.
func (d *Draft) adopted(o *object, e Effect) Effect {
	if e.Action != diff.Update || isNamespace(o.ref) {
		return e
	}
	var notes []string
	if !marked(d.change.owner, o.live) {
		e.Action = diff.Adopt
		owner, owned := model.ParseOwner(ownerMark(o.live))
		switch {
		case !owned:
			notes = append(notes, "it exists, and no bundle owns it")
		case owner.SameTenant(d.change.owner):
			notes = append(notes, "from bundle "+owner.Bundle)
		default:
			notes = append(notes, "from another GitRepo")
		}
	}
	e.Note = strings.TrimSuffix(strings.Join(append(notes, e.Note), "; "), "; ")
	return e
}

const awaitsCRDNote = "not checked by the server, as its CRD is created or changed first"

// try is the dry run of writeOnce. A new object is shown as it is declared, without the server's defaults.
func (d *Draft) try(ctx context.Context, o *object) (Effect, error) {
	c := d.change
	if terminating(o.live) {
		return Effect{}, errTerminating
	}
	estimate := Effect{Object: diff.Object{Action: diff.Create}, After: o.want}
	if o.live != nil {
		body, _ := c.body(o)
		estimate = Effect{Object: diff.Object{Action: diff.Update}, Before: o.live, After: overlaid(o.live, body)}
	}
	kind, err := c.session.Client.Kind(ctx, o.ref)
	var result *unstructured.Unstructured
	if err == nil {
		result, err = c.send(ctx, kind, o, toPreview)
	}
	if len(o.ignored) > 0 {
		estimate.Note = describeIgnored(o.ignored)
	}
	switch {
	case err == nil && len(o.ignored) > 0 && d.forecast.writesCRDOf(o.ref):
		estimate.Note = awaitsCRDNote
	case err == nil && o.live == nil:
		return estimate, nil
	case err == nil:
		return Effect{Object: estimate.Object, Before: o.live, After: result}, nil
	case kube.Unreachable(err) != nil || changedMeanwhile(err):
		return Effect{}, err
	case o.live != nil && isImmutable(err):
		estimate.Action, estimate.Note = diff.Replace, "deleted and created anew, as an immutable field changes"
		return estimate, c.checkReplace(ctx, kind, o, err)
	case o.live == nil && lacksNamespace(err, o.ref.Namespace) && d.createsNamespace(o.ref.Namespace):
		estimate.Note = "not fully checked by the server, as its namespace does not exist yet"
		return estimate, d.validateElsewhere(ctx, kind, o)
	case d.forecast.writesCRDOf(o.ref):
		estimate.Note = awaitsCRDNote
	case d.forecast.writes(func(needed *object) bool { return lacksObject(err, needed.ref) }):
		estimate.Note = "not checked by the server, as it needs an object that is created first"
	default:
		return Effect{}, err
	}
	return estimate, nil
}

// overlaid estimates what an apply would make, where no dry run can say. It changes want's lists.
func overlaid(live, want *unstructured.Unstructured) *unstructured.Unstructured {
	fields, _ := overlay(live.DeepCopy().Object, want.Object).(map[string]any)
	return &unstructured.Unstructured{Object: fields}
}

// overlay lays want over live, in place.
func overlay(live, want any) any {
	switch want := want.(type) {
	case map[string]any:
		if merged, ok := live.(map[string]any); ok {
			for key, value := range want {
				merged[key] = overlay(merged[key], value)
			}
			return merged
		}
	case []any:
		items, _ := live.([]any)
		for i := range min(len(items), len(want)) {
			want[i] = overlay(items[i], want[i])
		}
	}
	return want
}

func (c *Change) tryCreate(ctx context.Context, kind kube.Kind, u *unstructured.Unstructured) error {
	_, err := c.session.create(ctx, kind, u, metav1.CreateOptions{DryRun: dryRun, FieldManager: fieldManager, FieldValidation: c.set.validation()})
	return err
}
