// Package timing holds the pause that loops make between their turns.
package timing

import (
	"context"
	"time"
)

// Sleep returns false if ctx has ended, which also cuts it short.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
