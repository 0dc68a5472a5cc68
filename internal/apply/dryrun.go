package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

var dryRun = []string{metav1.DryRunAll}

// Effects says what applying the draft would do, and leaves out the objects that would not be written.
func (d *Draft) Effects(ctx context.Context) ([]Effect, error) {
	var effects []Effect
	s := d.change.session
	for _, other := range d.forecast.drafts {
		if other != d {
			d.change.siblings = append(d.change.siblings, other.change.objects...)
		}
	}
	err := each(d.change.objects, func(o *object) error {
		// A copy, as other objects' dry runs look at the draft while this one is read again.
		own := *o
		effect, err := d.effect(ctx, &own)
		if err != nil && (kube.Unreachable(err) != nil || ctx.Err() != nil) {
			return err
		}
		if err != nil {
			effect = Effect{Err: err, Before: own.live}
		}
		if effect.Ref = o.ref; effect.Action != "" || err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			effects = append(effects, effect)
		}
		return nil
	})
	return effects, err
}

func (d *Draft) effect(ctx context.Context, o *object) (Effect, error) {
	c := d.change
	for attempt := 1; ; attempt++ {
		if borrowed, err := d.claim(ctx, o); borrowed || err != nil || !c.needs(o, Differing) {
			return Effect{}, err
		}
		effect, err := d.try(ctx, o)
		if err == nil {
			return d.adopted(o, effect), nil
		}
		if !apierrors.IsConflict(err) || attempt == attempts {
			return Effect{}, o.fail(err)
		}
		if o.live, err = Get(ctx, c.session.Client, o.ref); err != nil {
			return Effect{}, err
		}
	}
}

// adopted says so of an object that exists, and is not yet the bundle's.
func (d *Draft) adopted(o *object, e Effect) Effect {
	if e.Action != diff.Update || isNamespace(o.ref) {
		return e
	}
	var notes []string
	if !marked(d.change.session.Owner, o.live) {
		e.Action, notes = diff.Adopt, []string{"it exists, and no bundle owns it"}
		if owner, ok := model.ParseOwner(o.live.GetAnnotations()[OwnerAnnotation]); ok {
			notes[0] = "from another GitRepo"
			if owner.SameTenant(d.change.session.Owner) {
				notes[0] = "from bundle " + owner.Bundle
			}
		}
	}
	if heldByPredecessor(o.live) {
		notes = append(notes, "fields that only Helm or Fleet set would go too, which a dry run cannot show")
	}
	e.Note = strings.TrimSuffix(strings.Join(append(notes, e.Note), "; "), "; ")
	return e
}

// try follows writeOnce. A new object is shown as it is declared, without the server's defaults.
func (d *Draft) try(ctx context.Context, o *object) (Effect, error) {
	c := d.change
	estimate := Effect{Object: diff.Object{Action: diff.Create}, After: o.want}
	if o.live != nil {
		if o.live.GetDeletionTimestamp() != nil {
			return Effect{}, errors.New("an earlier object of this name is still being deleted")
		}
		body, _ := c.body(o)
		after, _ := overlay(o.live.DeepCopy().Object, body.Object).(map[string]any)
		estimate = Effect{Object: diff.Object{Action: diff.Update}, Before: o.live, After: &unstructured.Unstructured{Object: after}}
	}
	kind, err := c.session.Client.Kind(ctx, o.ref)
	var result *unstructured.Unstructured
	if err == nil {
		result, err = c.send(ctx, kind, o, dryRun)
	}
	switch {
	case err == nil && o.live == nil:
		return estimate, nil
	case err == nil:
		return Effect{Object: estimate.Object, Before: o.live, After: result}, nil
	case kube.Unreachable(err) != nil || apierrors.IsConflict(err):
		return Effect{}, err
	case o.live != nil && isImmutable(err):
		estimate.Action, estimate.Note = diff.Replace, "deleted and created anew, as an immutable field changes"
		return estimate, c.mayReplace(ctx, kind, o, immutableError{err})
	case o.live != nil && apierrors.IsInvalid(err) && dropRollingUpdate(o, estimate.After, err):
		estimate.Note = "not checked by the server, as its strategy changes first"
	case o.live == nil && lacksNamespace(err, o.ref.Namespace) && d.createsNamespace(o.ref.Namespace):
		estimate.Note = "not fully checked by the server, as its namespace does not exist yet"
		return estimate, d.validateElsewhere(ctx, kind, o)
	case d.forecast.writes(func(crd *object) bool { return definesKind(crd, o.ref) }):
		estimate.Note = "not checked by the server, as its CRD is created or changed first"
	case d.forecast.writes(func(needed *object) bool { return awaits(err, needed.ref) }):
		estimate.Note = "not checked by the server, as it needs an object that is created first"
	default:
		return Effect{}, err
	}
	return estimate, nil
}

// overlay lays want over live, in place, where no dry run can say what an apply would make.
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

func (s *Session) tryCreate(ctx context.Context, kind kube.Kind, u *unstructured.Unstructured) error {
	_, err := s.Client.Objects(kind, u.GetNamespace()).Create(ctx, u, metav1.CreateOptions{
		DryRun: dryRun, FieldManager: fieldManager, FieldValidation: metav1.FieldValidationStrict,
	})
	return err
}

// dropRollingUpdate does to after what leaveRollingUpdate would, and reports whether that answers the refusal.
func dropRollingUpdate(o *object, after *unstructured.Unstructured, refusal error) bool {
	for _, field := range []string{"strategy", "updateStrategy"} {
		wanted, _, _ := unstructured.NestedString(o.want.Object, "spec", field, "type")
		actual, _, _ := unstructured.NestedString(o.live.Object, "spec", field, "type")
		if o.ref.Group == "apps" && wanted != "" && wanted != actual && actual == "RollingUpdate" {
			unstructured.RemoveNestedField(after.Object, "spec", field, "rollingUpdate")
			return !slices.ContainsFunc(causesOf(refusal), func(c metav1.StatusCause) bool { return !strings.HasSuffix(c.Field, ".rollingUpdate") })
		}
	}
	return false
}

func detailsOf(err error) metav1.StatusDetails {
	var status *apierrors.StatusError
	if errors.As(err, &status) && status.ErrStatus.Details != nil {
		return *status.ErrStatus.Details
	}
	return metav1.StatusDetails{}
}

func causesOf(err error) []metav1.StatusCause { return detailsOf(err).Causes }

func definesKind(crd *object, ref model.Ref) bool {
	return (&Change{objects: []*object{crd}}).defines(ref)
}

// awaits reports whether admission refused something for want of the object.
func awaits(refusal error, ref model.Ref) bool {
	if !slices.Contains([]string{"ServiceAccount", "PriorityClass", "RuntimeClass", "Role", "ClusterRole"}, ref.Kind) {
		return false
	}
	message := refusal.Error()
	return (apierrors.IsForbidden(refusal) || apierrors.IsNotFound(refusal)) &&
		(strings.Contains(message, fmt.Sprintf("%q not found", ref.Name)) || strings.Contains(message, "with name "+ref.Name+" was found"))
}
