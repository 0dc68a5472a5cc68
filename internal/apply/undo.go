package apply

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/model"
)

// Unready names an object of the change that is not ready yet, and fails if one
// has failed. Jobs count only if jobs is set.
func (c *Change) Unready(ctx context.Context, jobs bool, ignore []map[string]string) (string, error) {
	for _, o := range c.objects {
		if o.live == nil || (!jobs && o.ref.Is("batch", "Job")) || health.Of(o.live, ignore).State == model.Ready {
			continue
		}
		if err := c.read(ctx, o); err != nil {
			return "", err
		}
		if o.live == nil {
			continue
		}
		switch h := health.Of(o.live, ignore); h.State {
		case model.Failed:
			return "", fmt.Errorf("%s: %s", o.ref, h.Message)
		case model.Progressing:
			return o.ref.String() + ": " + h.Message, nil
		}
	}
	return "", nil
}

// Undo puts back the objects that this change has written, and deletes those
// that it has created, unless they are of a kind that is kept. A chart's crds/ stay.
func (c *Change) Undo(ctx context.Context) error {
	if err := c.session.unsettle(ctx); err != nil {
		return err
	}
	for _, wave := range slices.Backward(inWaves(c.objects, func(o *object) model.Ref { return o.ref })) {
		err := each(wave, func(o *object) error {
			if !o.written || o.shared || isNamespace(o.ref) || isCRD(o.ref) {
				return nil
			}
			return retry.RetryOnConflict(retry.DefaultRetry, func() error { return c.undo(ctx, o) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Change) undo(ctx context.Context, o *object) error {
	s := c.session
	live, err := Get(ctx, s.Client, o.ref)
	switch {
	case err != nil || !marked(s.Owner, live):
		return err
	case o.before == nil && keepReason(s.Record.Policy, live) == "":
		return s.delete(ctx, live)
	case o.before == nil || o.before.GetUID() != live.GetUID():
		return nil // kept, or replaced for an immutable field, which cannot be set back
	}
	kind, err := s.Client.Kind(ctx, o.ref)
	if err != nil {
		return err
	}
	old := o.before.DeepCopy()
	old.SetResourceVersion(live.GetResourceVersion())
	old.SetFinalizers(live.GetFinalizers())
	if o.live, err = s.Client.Objects(kind, o.ref.Namespace).Update(ctx, old, metav1.UpdateOptions{FieldManager: fieldManager}); err != nil {
		return o.fail(err)
	}
	return nil
}
