package apply

import "context"

// Look reads a set's objects, for a decision that depends on them. Unlike Begin, it leaves
// the record alone and checks no owner, so its Change is only for asking and never for applying.
// The set that it returns holds what was read, which spares Begin the same requests.
func (s *Session) Look(ctx context.Context, set Set) (*Change, Set, error) {
	c, err := s.newChange(set)
	if err != nil {
		return nil, set, err
	}
	listed := s.list(ctx, c.sought())
	err = eachWide(s.Client, c.objects, func(o *object) (err error) {
		o.live, err = listed.get(ctx, s.Client, o.ref)
		o.unread = waveOf(o.ref) == otherKindsWave && kindFails(err) // the set may mend that kind: see readAhead
		if o.unread {
			return nil
		}
		return err
	})
	set.looked = listing{}
	for _, o := range c.objects {
		if !o.unread {
			set.looked[o.ref] = o.live
		}
	}
	return c, set, err
}
