package apply

import (
	"context"
	"fmt"
	"time"

	"github.com/pushboat/pushboat/internal/outside"
)

// catchUpTime bounds waits for the API server itself to catch up with a write.
const catchUpTime = 10 * time.Second

// Poll calls check, quickly at first, until it fails or says that it waits for nothing.
func Poll(ctx context.Context, timeout time.Duration, check func() (waiting string, err error)) error {
	defer outside.Wait(ctx)()
	start := time.Now()
	for {
		waiting, err := check()
		if waiting == "" || err != nil {
			return err
		}
		elapsed := time.Since(start)
		if elapsed > timeout {
			return fmt.Errorf("timed out after %s waiting for %s", timeout, waiting)
		}
		select {
		case <-time.After(min(10*time.Millisecond+elapsed/4, 2*time.Second)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
