package state

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/queue"
)

// A Budget counts the requests that all workers make with one credential. Its
// value must not give the credential away.
type Budget string

// Window allows Limit requests in any stretch of time of the length Span.
type Window struct {
	Span  time.Duration
	Limit int
}

func (b Budget) spentKey() string { return queue.Prefix + "budget:" + string(b) } // sorted set: request -> time
func (b Budget) holdKey() string  { return queue.Prefix + "hold:" + string(b) }   // the time before which none is made

const luaNow = `
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local function int(n) return string.format('%.0f', n) end
`

var spend = redis.NewScript(luaNow + `
local wait, longest = (tonumber(redis.call('GET', KEYS[2]) or '') or 0) - now, 0
for i = 2, #ARGV, 2 do
  local span, limit = tonumber(ARGV[i]), tonumber(ARGV[i + 1])
  local last = redis.call('ZREVRANGE', KEYS[1], limit - 1, limit - 1, 'WITHSCORES')
  if #last > 0 then wait = math.max(wait, tonumber(last[2]) + span - now) end
  longest = math.max(longest, span)
end
if wait > 0 then return wait end
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', int(now - longest))
redis.call('ZADD', KEYS[1], int(now), ARGV[1])
redis.call('PEXPIRE', KEYS[1], int(longest))
return 0`)

// Spend counts one request and returns zero or, if a window is full or the
// budget is on hold, returns how long that will last.
func (s *Store) Spend(ctx context.Context, b Budget, request string, windows []Window) (time.Duration, error) {
	args := []any{request}
	for _, w := range windows {
		args = append(args, w.Span.Milliseconds(), w.Limit)
	}
	wait, err := spend.Run(ctx, s.rdb, []string{b.spentKey(), b.holdKey()}, args...).Int64()
	return time.Duration(wait) * time.Millisecond, failure(err)
}

// Refund takes back a request that the other side cannot have counted.
func (s *Store) Refund(ctx context.Context, b Budget, request string) error {
	return failure(s.rdb.ZRem(ctx, b.spentKey(), request).Err())
}

var hold = redis.NewScript(luaNow + `
local ends = now + tonumber(ARGV[1])
if ends > (tonumber(redis.call('GET', KEYS[1]) or '') or 0) then redis.call('SET', KEYS[1], int(ends), 'PX', ARGV[1]) end
return 0`)

// Hold allows no request for a while. It never shortens an earlier hold.
func (s *Store) Hold(ctx context.Context, b Budget, d time.Duration) error {
	return failure(hold.Run(ctx, s.rdb, []string{b.holdKey()}, d.Milliseconds()+1).Err())
}
