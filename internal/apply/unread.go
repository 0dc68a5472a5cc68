package apply

import (
	"context"
)

// readAhead reads an object before its change is applied. The change may be the very
// one that mends a custom kind, through its CRD or its conversion webhook, which are
// applied first. So an object whose kind fails is read again when its turn comes.
func (c *Change) readAhead(ctx context.Context, o *object) error {
	err := c.read(ctx, o)
	mayBeMended := !c.set.AppliedBefore && waveOf(o.ref) == otherKindsWave
	o.unread = o.live == nil && mayBeMended && kindFails(err)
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
