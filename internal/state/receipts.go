package state

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/queue"
)

// A Receipt says who last confirmed a question, so that a second click is told from a stale one.
// It expires; without it the second click is refused, or repeats an action that is safe to repeat.
type Receipt struct {
	By string
	At time.Time
}

// receiptKey is a hash, with the fields "by" and "at", in microseconds.
func receiptKey(id string) string { return queue.Prefix + "receipt:" + id }

var putReceipt = redis.NewScript(`
local at = redis.call('HGET', KEYS[1], 'at')
if at and tonumber(at) >= tonumber(ARGV[1]) then return 0 end
redis.call('HSET', KEYS[1], 'by', ARGV[2], 'at', ARGV[3])
redis.call('PEXPIRE', KEYS[1], ARGV[4])
return 1`)

// PutReceipt stores r, and reports true, unless there is a Receipt from since or later.
func (s *Store) PutReceipt(ctx context.Context, id string, since time.Time, r Receipt, ttl time.Duration) (bool, error) {
	stored, err := putReceipt.Run(ctx, s.rdb, []string{receiptKey(id)}, since.UnixMicro(), r.By, r.At.UnixMicro(), ttl.Milliseconds()).Bool()
	return stored, failure(err)
}

// Receipt reads a Receipt, which is zero if there is none.
func (s *Store) Receipt(ctx context.Context, id string) (Receipt, error) {
	fields, err := s.rdb.HGetAll(ctx, receiptKey(id)).Result()
	micros, ok := decode[int64](fields["at"])
	if !ok {
		return Receipt{}, failure(err)
	}
	return Receipt{By: fields["by"], At: time.UnixMicro(micros)}, nil
}

// DeleteReceipt forgets the Receipt of an action that has failed.
func (s *Store) DeleteReceipt(ctx context.Context, id string) error {
	return failure(s.rdb.Del(ctx, receiptKey(id)).Err())
}
