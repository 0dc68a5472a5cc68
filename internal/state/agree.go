package state

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// agreementTTL is how long workers defer to a configuration that none of them holds any more.
const agreementTTL = 10 * time.Minute

var agree = redis.NewScript(`
local hash, modified = ARGV[1], ARGV[2]
local stored = redis.call('HMGET', KEYS[1], 'hash', 'modified')
local newer = tonumber(modified) > (tonumber(stored[2] or '') or -1)
if stored[1] and stored[1] ~= hash and not newer then return 'stale' end
if newer or not stored[1] then redis.call('HSET', KEYS[1], 'hash', hash, 'modified', modified) end
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return stored[1] and 'current' or 'first'`)

// Agreement is how a worker's configuration compares with the others'.
type Agreement string

// The agreements.
const (
	Current Agreement = "current"
	// Stale means that another worker holds a different and newer configuration.
	Stale Agreement = "stale"
	// First means that Redis knew of none: it is new, or has lost its data.
	First Agreement = "first"
)

// Agree offers a configuration as the newest.
func (s *Store) Agree(ctx context.Context, hash string, modified time.Time) (Agreement, error) {
	reply, err := agree.Run(ctx, s.rdb, []string{configKey}, hash, modified.UnixMicro(), agreementTTL.Milliseconds()).Text()
	return Agreement(reply), failure(err)
}
