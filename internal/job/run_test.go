package job

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

func TestALostLeaseIsNamedWhateverRequestItCutShort(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(queue.ErrLeaseLost)
	for _, err := range []error{ctx.Err(), fmt.Errorf("commit: %w", &state.Error{Err: ctx.Err()})} {
		if got := new(Run).Interrupted(ctx, err); !errors.Is(got, queue.ErrLeaseLost) {
			t.Errorf("after %q: got %q", err, got)
		}
	}
}
