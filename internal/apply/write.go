package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// absentVersion makes an apply create-only: the server ignores the version when
// it creates an object, and no existing object has this one.
const absentVersion = "1"

var errTerminating = errors.New("an earlier object of this name is still being deleted")

// ApplyCRDs applies only the chart's crds/ folder, which its hooks may need.
func (c *Change) ApplyCRDs(ctx context.Context) error {
	return c.apply(ctx, func(o *object) bool { return o.inCRDsFolder && decideWrite(c.claimant, o, Differing) })
}

// Apply writes objects in an order in which each finds what it needs. It stops
// after the first group of kinds in which any fails.
func (c *Change) Apply(ctx context.Context, mode Mode) error {
	return c.apply(ctx, func(o *object) bool { return o.unread || decideWrite(c.claimant, o, mode) })
}

func (c *Change) apply(ctx context.Context, chosen func(*object) bool) error {
	for _, wave := range inWaves(c.objects) {
		err := each(wave, func(o *object) error {
			if !chosen(o) {
				return nil
			}
			if err := c.write(ctx, o); err != nil {
				return o.fail(err)
			}
			return c.session.establish(ctx, o)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// write applies one object, on condition that it is as it was when its owner
// was checked. So two bundles that race for an object cannot both win.
func (c *Change) write(ctx context.Context, o *object) error {
	if o.unread {
		if err := c.readLate(ctx, o); err != nil || !decideWrite(c.claimant, o, Differing) {
			return err
		}
	}
	var before *unstructured.Unstructured
	for attempt := 1; ; attempt++ {
		before = cmp.Or(o.live, before) // an object that an earlier attempt replaced was not created by this change
		err := c.writeOnce(ctx, o)
		if err == nil && !o.written {
			o.written = true
			o.before = before
		}
		if !apierrors.IsConflict(err) || attempt == attempts {
			return err
		}
		if err := c.read(ctx, o); err != nil || o.borrowed {
			return err
		}
	}
}

func (c *Change) writeOnce(ctx context.Context, o *object) error {
	if terminating(o.live) {
		return errTerminating
	}
	kind, err := c.awaitKind(ctx, o)
	if err != nil {
		return err
	}
	if err := c.leaveRollingUpdate(ctx, kind, o); err != nil {
		return err
	}
	if err := c.takeFields(ctx, kind, o); err != nil {
		return err
	}
	send := func() error {
		live, err := c.send(ctx, kind, o, nil)
		if err == nil {
			o.live = live
		}
		return err
	}
	err = c.session.InNamespace(ctx, c.set.Adoption.Release.Namespace, send)
	switch {
	case apierrors.IsNotFound(err):
		c.session.Client.ForgetKind(o.ref)
		return err
	case o.live == nil || !isImmutable(err):
		return err
	}
	if refusal := c.checkReplace(ctx, kind, o, err); refusal != nil {
		return refusal
	}
	if failure := c.deleteToReplace(ctx, kind, o); failure != nil {
		return notReplaced(err, failure)
	}
	return send()
}

// awaitKind waits for discovery to list a kind that this very change defines.
func (c *Change) awaitKind(ctx context.Context, o *object) (kind kube.Kind, err error) {
	err = Poll(ctx, catchUpTime, func() (string, error) {
		kind, err = c.session.Client.Kind(ctx, o.ref)
		if c.willServe(o.ref, err) {
			return fmt.Sprintf("the cluster to serve version %s of its kind", o.ref.Version), nil
		}
		return "", err
	})
	return kind, err
}

// send makes the apply request. Every write of an object's content, and every dry run of one, goes through it.
func (c *Change) send(ctx context.Context, kind kube.Kind, o *object, dryRun []string) (*unstructured.Unstructured, error) {
	body, guessed := c.body(o)
	o.guessed = o.guessed || guessed
	body.SetResourceVersion(absentVersion)
	c.stampGeneration(o, body, dryRun != nil)
	if o.live != nil {
		body.SetResourceVersion(o.live.GetResourceVersion())
		body.SetUID(o.live.GetUID()) // or an update that lands late would bring a pruned object back
		c.followInjector(o, body)
		if err := c.followAutoscaler(ctx, o, body); err != nil {
			return nil, err
		}
		if err := c.keepDroppedReplicas(ctx, o, body); err != nil {
			return nil, err
		}
	}
	data, err := body.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return c.session.Client.Objects(kind, o.ref.Namespace).Patch(ctx, o.ref.Name, types.ApplyPatchType, data, metav1.PatchOptions{
		FieldManager: managerOf(c.owner, o.ref), Force: new(true),
		FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun,
	})
}

// establish waits until a CRD that was just applied can be used.
func (s *Session) establish(ctx context.Context, o *object) error {
	if !isCRD(o.ref) {
		return nil
	}
	return Poll(ctx, catchUpTime, func() (waiting string, err error) {
		if o.live != nil && health.Of(o.live, nil).State == model.Ready {
			return "", nil
		}
		o.live, err = Get(ctx, s.Client, o.ref)
		return o.ref.String() + " to be established", err
	})
}

// leaveRollingUpdate removes the rollingUpdate settings that the server filled
// in, when git picks another strategy. An apply cannot, and would be refused.
func (c *Change) leaveRollingUpdate(ctx context.Context, kind kube.Kind, o *object) error {
	field := droppedRollingUpdate(o)
	if field == "" {
		return nil
	}
	strategy := map[string]any{"type": stringAt(o.want, "spec", field, "type"), "rollingUpdate": nil}
	return c.patch(ctx, kind, o, map[string]any{}, map[string]any{field: strategy})
}

// droppedRollingUpdate names the field of spec in which git replaces RollingUpdate with another strategy, or returns "".
func droppedRollingUpdate(o *object) string {
	if o.live == nil || o.ref.Group != "apps" {
		return ""
	}
	for _, field := range []string{"strategy", "updateStrategy"} {
		wanted, actual := stringAt(o.want, "spec", field, "type"), stringAt(o.live, "spec", field, "type")
		if actual == "RollingUpdate" && wanted != "" && wanted != actual {
			return field
		}
	}
	return ""
}

// onlyRollingUpdateRefused reports whether leaveRollingUpdate would answer all of a dry run's refusal.
func onlyRollingUpdateRefused(o *object, refusal error) bool {
	otherField := func(c metav1.StatusCause) bool { return !strings.HasSuffix(c.Field, ".rollingUpdate") }
	return apierrors.IsInvalid(refusal) && droppedRollingUpdate(o) != "" && !slices.ContainsFunc(causesOf(refusal), otherField)
}
