package memory

import (
	"context"
	"runtime/debug"
	"time"
)

// By default Go lets a heap grow to twice what is in use. A process that holds a large fleet would waste a gigabyte on that.
const (
	// A heap grows by at most maxGarbage between two collections, or by minGrowth percent if that is more.
	maxGarbage = 256 << 20
	minGrowth  = 33
)

// BoundGarbage has a large heap collected more often, until ctx ends.
func BoundGarbage(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for current := 100; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if next := growthPercent(liveHeap()); next != current {
			debug.SetGCPercent(next) // it stops the world for a moment
			current = next
		}
	}
}

func growthPercent(live int64) int {
	return int(min(max(100*maxGarbage/max(live, 1), minGrowth), 100))
}
