package queue

import (
	"context"
	"sync"
	"time"
)

const (
	// maxShared bounds the words in one shared call, and so how long it holds up Redis.
	maxShared = 20_000
	// sharedTimeout ends a shared call, which outlives callers that give up.
	sharedTimeout = 10 * time.Second
)

// sharer merges the calls of one operation that arrive while another is on its
// way. A lone call waits for nothing, and a burst costs a few round trips.
type sharer struct {
	mu      sync.Mutex
	waiting []*shared
	sending bool
}

type shared struct {
	args    []string
	replies int
	done    chan struct{}
	reply   []string
	err     error
}

// share is call for an operation whose arguments, and replies, may follow one another.
func (q *Queue) share(ctx context.Context, s *sharer, op string, args []string, replies int) ([]string, error) {
	s.mu.Lock()
	if n := len(s.waiting); n == 0 || len(s.waiting[n-1].args)+len(args) > maxShared {
		s.waiting = append(s.waiting, &shared{done: make(chan struct{})})
	}
	batch := s.waiting[len(s.waiting)-1]
	first := batch.replies
	batch.args = append(batch.args, args...)
	batch.replies += replies
	if !s.sending {
		s.sending = true
		go q.send(s, op)
	}
	s.mu.Unlock()

	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-batch.done:
	}
	if batch.err != nil {
		return nil, batch.err
	}
	return batch.reply[first : first+replies], nil
}

func (q *Queue) send(s *sharer, op string) {
	for {
		s.mu.Lock()
		batches := s.waiting
		s.waiting, s.sending = nil, len(batches) > 0
		s.mu.Unlock()
		if len(batches) == 0 {
			return
		}
		// One deadline for all, so that a Redis that hangs lets no backlog grow.
		ctx, cancel := context.WithTimeout(context.Background(), sharedTimeout)
		for _, batch := range batches {
			batch.reply, batch.err = q.call(ctx, op, batch.args...)
			close(batch.done)
		}
		cancel()
	}
}

// CommitShared is Commit for many small, concurrent writes. They may fail together.
func (q *Queue) CommitShared(ctx context.Context, tx *Tx) error {
	_, err := q.share(ctx, &q.commits, "commit", tx.steps, 0)
	return err
}
