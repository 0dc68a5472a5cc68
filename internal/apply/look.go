package apply

import "context"

// Look reads a set's objects, for a decision that depends on them. Unlike Begin, it leaves
// the record alone and checks no owner, so its Change is only for asking and never for applying.
func (s *Session) Look(ctx context.Context, set Set) (*Change, error) {
	c, err := s.newChange(set)
	if err != nil {
		return nil, err
	}
	return c, each(c.objects, func(o *object) (err error) {
		o.live, err = Get(ctx, s.Client, o.ref)
		if waveOf(o.ref) == otherKindsWave && kindFails(err) {
			return nil // the set may mend that kind: see readAhead
		}
		return err
	})
}
