package state

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/queue"
)

// stampsKey is a hash: the key of a mirrored hash -> a random value that changes with it.
// Unlike a counter, it cannot come round again after a failover has lost some writes.
const stampsKey = queue.Prefix + "stamps"

func stamp(tx *queue.Tx, key string) {
	if tx.First(key) {
		tx.Do("HSET", stampsKey, key, rand.Text())
	}
}

// A version tells the state in which a hash was read from any other. The zero value is never current.
type version struct {
	stamp  string
	length int
	readAt time.Time
}

// probe queues the reads that tell whether a version is current.
// Damage leaves the stamp alone, so one that is older than maxAge is never current.
func (v version) probe(ctx context.Context, p redis.Pipeliner, key string, maxAge time.Duration) (current func() bool) {
	stamp, length := p.HGet(ctx, stampsKey, key), p.HLen(ctx, key)
	return func() bool {
		stamped := v.stamp != "" || v.length == 0 // only an empty hash needs no stamp
		return time.Since(v.readAt) < maxAge && stamped && stamp.Val() == v.stamp && int(length.Val()) == v.length
	}
}

// A mirror is a Redis hash as it was at one moment, decoded. It never changes,
// so whoever gets its values must not change them either.
type mirror[K comparable, V any] struct {
	version
	texts  map[string]string
	values map[K]V
	size   int
}

// probe queues the reads that tell whether a mirror, which may be nil, is current.
func (m *mirror[K, V]) probe(ctx context.Context, p redis.Pipeliner, key string, maxAge time.Duration) (current func() bool) {
	if m == nil {
		return version{}.probe(ctx, p, key, maxAge)
	}
	return m.version.probe(ctx, p, key, maxAge)
}

// reread queues the reads of the mirror that follows m. Only the fields that differ are decoded.
func (m *mirror[K, V]) reread(ctx context.Context, p redis.Pipeliner, key string, parse func(string) (K, bool)) func() *mirror[K, V] {
	stamp, fields := p.HGet(ctx, stampsKey, key), p.HGetAll(ctx, key)
	return func() *mirror[K, V] {
		next := &mirror[K, V]{
			version: version{stamp: stamp.Val(), length: len(fields.Val()), readAt: time.Now()},
			texts:   fields.Val(), values: make(map[K]V, len(fields.Val())),
		}
		for field, text := range next.texts {
			name, ok := parse(field)
			if !ok {
				continue
			}
			next.size += 500 + 2*len(text)
			if m != nil && m.texts[field] == text {
				if value, ok := m.values[name]; ok {
					next.values[name] = value
				}
			} else if value, ok := decode[V](text); ok {
				next.values[name] = value
			}
		}
		return next
	}
}

// derived holds what has been worked out from one state of a GitRepo's deployments.
type derived struct {
	mu    sync.Mutex
	basis string
	value any
}

// Derive caches the result of compute for as long as the deployments do not change.
// basis must change whenever anything else that compute reads does.
func Derive[T any](d Deployments, basis string, compute func() T) T {
	if d.derived == nil {
		return compute()
	}
	d.derived.mu.Lock()
	defer d.derived.mu.Unlock()
	value, ok := d.derived.value.(T)
	if !ok || d.derived.basis != basis {
		value = compute()
		d.derived.basis, d.derived.value = basis, value
	}
	return value
}
