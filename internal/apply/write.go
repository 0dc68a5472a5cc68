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

	"github.com/pushboat/pushboat/internal/kube"
)

// absentVersion makes an apply create-only: the server ignores the version when
// it creates an object, and no existing object has this one.
const absentVersion = "1"

// write applies one object, on condition that it is as it was when its owner
// was checked. So two bundles that race for an object cannot both win.
func (c *Change) write(ctx context.Context, o *object) error {
	if o.unread {
		if err := c.readLate(ctx, o); err != nil || !c.needs(o, Differing) {
			return err
		}
	}
	var before *unstructured.Unstructured
	for attempt := 1; ; attempt++ {
		before = cmp.Or(o.live, before) // an object that an earlier attempt replaced was not created by this change
		err := c.writeOnce(ctx, o)
		if err == nil && !o.written {
			o.written, o.before = true, before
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
	if o.live != nil && o.live.GetDeletionTimestamp() != nil {
		return errors.New("an earlier object of this name is still being deleted")
	}
	kind, err := c.kind(ctx, o)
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
	if refusal := c.mayReplace(ctx, kind, o, immutableError{err}); refusal != nil {
		return refusal
	}
	if failure := c.clear(ctx, kind, o); failure != nil {
		return immutableError{err}.notReplaced(failure)
	}
	return send()
}

// immutableError is the API server's refusal, cut down to the fields at fault.
type immutableError struct{ error }

func (e immutableError) Error() string { return refusedFields(e.error) }
func (e immutableError) Unwrap() error { return e.error }

func (e immutableError) notReplaced(cause error) error {
	return fmt.Errorf("%w. It cannot be replaced: %w", e, cause)
}

// kind waits for discovery to list a kind that this very change defines.
func (c *Change) kind(ctx context.Context, o *object) (kind kube.Kind, err error) {
	err = Poll(ctx, settleTime, func() (string, error) {
		kind, err = c.session.Client.Kind(ctx, o.ref)
		if errors.Is(err, kube.ErrNotServed) && c.defines(o.ref) {
			return fmt.Sprintf("the cluster to serve version %s of its kind", o.ref.Version), nil
		}
		return "", err
	})
	return kind, err
}

// send makes the apply request.
func (c *Change) send(ctx context.Context, kind kube.Kind, o *object, dryRun []string) (*unstructured.Unstructured, error) {
	body, guessed := c.body(o)
	o.guessed = o.guessed || guessed
	body.SetResourceVersion(absentVersion)
	c.session.stampGeneration(o, body, dryRun != nil)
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
	force := true
	return c.session.Client.Objects(kind, o.ref.Namespace).Patch(ctx, o.ref.Name, types.ApplyPatchType, data, metav1.PatchOptions{
		FieldManager: managerOf(c.session.Owner, o.ref), Force: &force,
		FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun,
	})
}

// immutableWords are how the API server's validators say that a field is fixed.
var immutableWords = []string{
	"immutable", "may not change", "cannot change", "can not be changed", "cannot be changed",
	"may not be changed", "updates to statefulset spec", "pod updates may not",
}

func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) &&
		slices.ContainsFunc(immutableWords, func(w string) bool { return strings.Contains(err.Error(), w) })
}

// refusedFields says what the server refused, without the whole pod templates that it quotes.
func refusedFields(err error) string {
	const longest = 300
	var status *apierrors.StatusError
	if !errors.As(err, &status) || status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0 {
		return err.Error()
	}
	var lines []string
	for _, cause := range status.ErrStatus.Details.Causes {
		message := cause.Message
		if i := strings.LastIndex(message, ": "); i >= 0 && len(message) > longest {
			message = message[i+2:]
		}
		lines = append(lines, cause.Field+": "+message)
	}
	return strings.Join(lines, "; ")
}

// mayReplace returns nil if an object may be deleted and made anew, and the
// server agrees that the new one is valid. It changes nothing.
func (c *Change) mayReplace(ctx context.Context, kind kube.Kind, o *object, refusal immutableError) error {
	s := c.session
	switch reason := keepReason(s.Record.Policy, o.live); {
	case !c.set.Force:
		return fmt.Errorf("%w. To replace the object, delete it, or set helm.force in fleet.yaml", refusal)
	case isCRD(o.ref):
		return refusal.notReplaced(errors.New("that would delete every object of its kind"))
	case o.live.GetAnnotations()[OwnerAnnotation] == "" && !s.inherited(c.set.Adoption, o.live):
		return refusal.notReplaced(errors.New("this bundle did not create it"))
	case reason != "":
		return refusal.notReplaced(errors.New(reason))
	}
	// The old object still holds its ports and addresses.
	if err := s.tryCreate(ctx, kind, o.want); err != nil && !apierrors.IsAlreadyExists(err) && !strings.Contains(err.Error(), "already allocated") {
		return refusal.notReplaced(err)
	}
	return nil
}

// clear deletes an object so that it can be made anew.
func (c *Change) clear(ctx context.Context, kind kube.Kind, o *object) error {
	s := c.session
	if err := s.unsettle(ctx); err != nil {
		return err
	}
	if !marked(s.Owner, o.live) {
		if err := c.patch(ctx, kind, o, map[string]any{"annotations": map[string]string{OwnerAnnotation: s.Owner.String()}}, nil); err != nil {
			return err
		}
	}
	if err := s.delete(ctx, o.live); err != nil {
		return err
	}
	uid := o.live.GetUID()
	return Poll(ctx, settleTime, func() (string, error) {
		if err := c.read(ctx, o); err != nil || o.live == nil || o.live.GetUID() != uid {
			return "", err
		}
		return "the old object to go", nil
	})
}

// unsettle records that the cluster no longer holds what was applied.
func (s *Session) unsettle(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Record.Digest, s.Record.AppliedDigest = "", ""
	return s.Save(ctx)
}
