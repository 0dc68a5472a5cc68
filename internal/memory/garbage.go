package memory

import (
	"context"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/timing"
)

// How far a heap may grow between two collections, in percent of what is in use.
const (
	// A heap is usually small and short-lived, so Go's default would collect many times a second.
	usualGrowth = 200
	heavyGrowth = 100
	// A process that holds a large fleet would waste a gigabyte on either. So its heap grows by maxGarbage bytes, or by minGrowth if that is more.
	maxGarbage = 256 << 20
	minGrowth  = 33
)

// Collector sets the pace of garbage collections, unless GOGC does. A process must have only one. The zero value is ready for use.
type Collector struct {
	mu      sync.Mutex
	heavy   bool
	percent int
}

// SetHeavy says whether much of the heap is about to be in use, as by a large job.
func (c *Collector) SetHeavy(heavy bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heavy = heavy
	c.adjust()
}

// Run follows the size of the heap until ctx ends.
func (c *Collector) Run(ctx context.Context) {
	for timing.Sleep(ctx, time.Second) {
		c.mu.Lock()
		c.adjust()
		c.mu.Unlock()
	}
}

func (c *Collector) adjust() {
	if next := growthPercent(liveHeap(), c.heavy); next != c.percent && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(next) // it stops the world for a moment
		c.percent = next
	}
}

func growthPercent(live int64, heavy bool) int {
	percent := max(int(100*maxGarbage/max(live, 1<<20)), minGrowth)
	if heavy {
		return min(percent, heavyGrowth)
	}
	return min(percent, usualGrowth)
}
