package deploy

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/lru"
)

// loadPatience is how long a value may take to load before the jobs that wait for it make room for others.
const loadPatience = 2 * time.Second

var errStillLoading = errors.New("another job is still reading the bundle")

// onceCache is a cache in which one job loads a missing value, with its own context and memory, while the others wait.
type onceCache[V any] struct {
	values *lru.Cache[partKey, sized[V]]
	// minSize bounds the number of values.
	minSize int64

	mu      sync.Mutex
	loading map[partKey]loading
}

// sized is a value with about how many bytes it takes.
type sized[V any] struct {
	value V
	size  int64
	// expires is zero for a value that stays good.
	expires time.Time
}

type loading struct {
	began time.Time
	done  chan struct{}
}

func newOnceCache[V any](bytes int64) *onceCache[V] {
	return &onceCache[V]{values: lru.New[partKey, sized[V]](int(bytes)), minSize: bytes / maxEntries, loading: map[partKey]loading{}}
}

// get returns the value, which other jobs share. An error of load is not kept, so the next job loads for itself.
func (c *onceCache[V]) get(ctx context.Context, key partKey, load func() (sized[V], error)) (sized[V], error) {
	for {
		c.mu.Lock()
		if found, ok := c.values.Get(key); ok && (found.expires.IsZero() || time.Now().Before(found.expires)) {
			c.mu.Unlock()
			return found, nil
		}
		other, isLoading := c.loading[key]
		if !isLoading {
			c.loading[key] = loading{began: time.Now(), done: make(chan struct{})}
			c.mu.Unlock()
			return c.load(key, load)
		}
		c.mu.Unlock()

		select {
		case <-other.done:
		case <-time.After(loadPatience - time.Since(other.began)):
			return sized[V]{}, errStillLoading
		case <-ctx.Done():
			return sized[V]{}, context.Cause(ctx)
		}
	}
}

func (c *onceCache[V]) load(key partKey, load func() (sized[V], error)) (sized[V], error) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.loading[key].done)
		delete(c.loading, key)
	}()
	loaded, err := load()
	if err == nil {
		c.values.Put(key, loaded, int(max(loaded.size, c.minSize)))
	}
	return loaded, err
}
