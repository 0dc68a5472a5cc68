package memory

import "context"

// Meter counts one part of a job that grows bit by bit, for code that has no context.
// Its first error stays until Reset. A nil Meter counts nothing. It is not safe for concurrent use.
type Meter struct {
	need  func(bytes int64) error
	bytes int64
	err   error
}

// NewMeter returns a Meter for a part of the claim in ctx.
func NewMeter(ctx context.Context, part string) *Meter {
	claim := ClaimOf(ctx)
	return &Meter{need: func(bytes int64) error { return claim.Need(ctx, part, bytes) }}
}

// Add counts bytes that are about to be taken and kept.
func (m *Meter) Add(bytes int64) error {
	err := m.Briefly(bytes)
	if m != nil && err == nil {
		m.bytes += bytes
	}
	return err
}

// Briefly counts bytes that are free again by the next call.
func (m *Meter) Briefly(bytes int64) error {
	if m != nil && m.err == nil {
		m.err = m.need(m.bytes + bytes)
	}
	return m.Err()
}

// Err returns the error of the call that failed, if one has.
func (m *Meter) Err() error {
	if m == nil {
		return nil
	}
	return m.err
}

// Reset says that all that was counted is free again.
func (m *Meter) Reset() {
	if m != nil {
		m.bytes = 0
		m.err = m.need(0)
	}
}
