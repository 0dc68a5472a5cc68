package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/kube"
)

var errTerminating = errors.New("an earlier object of this name is still being deleted")

// ApplyCRDs applies only the chart's crds/ folder, which its hooks may need.
func (c *Change) ApplyCRDs(ctx context.Context) error {
	if err := c.apply(ctx, func(o *object) bool { return o.inCRDsFolder && decideWrite(c.claimant, o, Differing) }); err != nil {
		return err
	}
	for _, o := range c.objects {
		if o.inCRDsFolder && isCRD(o.ref) && !o.borrowed {
			if err := checkEstablished(o); err != nil {
				return err
			}
		}
	}
	return nil
}

// Apply writes objects in an order in which each finds what it needs. It stops after the first group of kinds in
// which any fails. An object whose kind the cluster does not serve yet comes last, and fails with kube.ErrNotServed or ErrAwaitsCRD.
func (c *Change) Apply(ctx context.Context, mode Mode) error {
	return c.apply(ctx, func(o *object) bool { return o.unread || decideWrite(c.claimant, o, mode) })
}

func (c *Change) apply(ctx context.Context, chosen func(*object) bool) error {
	var unserved []*object
	for _, wave := range inWaves(c.objects) {
		wave = slices.DeleteFunc(wave, func(o *object) bool { return !chosen(o) })
		c.learnNewKinds(ctx, wave)
		waits, err := collectWide(c.session.Client, wave, func(o *object) (bool, error) {
			err := c.write(ctx, o)
			if err == nil || errors.Is(err, ErrAwaitsCRD) || c.mayComeToBeServed(o.ref, err) {
				return err != nil, nil
			}
			return false, o.fail(err)
		})
		if err == nil {
			err = c.session.establish(ctx, wave...)
		}
		if err != nil {
			return err
		}
		for i, o := range wave {
			if waits[i] {
				unserved = append(unserved, o)
			}
		}
	}
	return each(unserved, func(o *object) error {
		switch err := c.write(ctx, o); {
		case err == nil:
			return nil
		case errors.Is(err, ErrAwaitsCRD), errors.Is(err, kube.ErrNotServed):
			return c.explainUnserved(o, err)
		default:
			return o.fail(err)
		}
	})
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
			o.written, o.writtenAt = true, time.Now()
			o.before = before
		}
		if !changedMeanwhile(err) || attempt == attempts {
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
	send := func() error {
		live, err := c.send(ctx, kind, o, toWrite)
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
