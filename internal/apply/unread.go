package apply

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pushboat/pushboat/internal/kube"
)

// readAhead is read, before a change is applied. The change may be the very one
// that mends a custom kind, through its CRD or its conversion webhook, which are
// applied first. So an object whose kind fails is read again when its turn comes.
func (c *Change) readAhead(ctx context.Context, o *object) error {
	err := c.read(ctx, o)
	o.unread = o.live == nil && !c.set.Settled && len(waves[waveOf(o.ref)]) == 0 && kindFails(err)
	if o.unread {
		return nil
	}
	return err
}

// readLate reads an object that readAhead could not, and checks its owner.
func (c *Change) readLate(ctx context.Context, o *object) error {
	if err := c.read(ctx, o); err != nil {
		return err
	}
	o.unread = false
	return c.reclaim(ctx, o) // it may have been dropped
}

// kindFails reports whether the cluster is up, and could not serve a request.
func kindFails(err error) bool {
	if kube.Unreachable(err) != nil {
		return false
	}
	return kube.Unanswered(err) || apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) ||
		apierrors.IsServiceUnavailable(err) || apierrors.IsTimeout(err)
}
