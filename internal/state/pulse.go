package state

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/queue"
)

// pulse is a count that one worker keeps in Redis. If Redis has forgotten the
// last one, it has gone back in time: to a backup, or to a replica that lagged.
type pulse struct {
	key    string
	stored atomic.Int64
}

// rewoundKey holds when a worker last found that Redis had gone back, in Unix milliseconds.
const rewoundKey = queue.Prefix + "rewound"

const (
	// A count must outlast an outage of Redis, or its loss would be taken for a rewind.
	pulseTTL   = time.Hour
	rewoundTTL = 24 * time.Hour
)

// Pulse raises this process's count, and reports whether Redis has gone back since the last. It is not for concurrent use.
func (s *Store) Pulse(ctx context.Context) (rewound bool, err error) {
	stored := s.pulse.stored.Load()
	found, _, err := get[int64](ctx, s, s.pulse.key)
	if err != nil {
		return false, err
	}
	rewound = found < stored
	err = s.together(ctx, func(p redis.Pipeliner) {
		p.IncrBy(ctx, s.pulse.key, stored+1-found) // not SET, which would hide a rewind since the read
		p.Expire(ctx, s.pulse.key, pulseTTL)
		if rewound {
			p.Set(ctx, rewoundKey, time.Now().UnixMilli(), rewoundTTL)
		}
	})
	if err == nil {
		s.pulse.stored.Add(1)
	}
	return rewound, err
}

// readRewound queues the reads that tell when Redis last went back, and returns what decodes their replies.
func (s *Store) readRewound(ctx context.Context, p redis.Pipeliner) func() time.Time {
	stored := s.pulse.stored.Load()
	own, shared := p.Get(ctx, s.pulse.key), p.Get(ctx, rewoundKey)
	return func() time.Time {
		if found, _ := decode[int64](own.Val()); found < stored {
			return time.Now() // the next Pulse will say so
		}
		if at, ok := decode[int64](shared.Val()); ok {
			return time.UnixMilli(at)
		}
		return time.Time{}
	}
}
