package state

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

const (
	watchersKey = queue.Prefix + "watchers" // sorted set: a worker's token -> the end of its lease, in Unix milliseconds
	watchesKey  = queue.Prefix + "watches"  // hash: Cluster -> its watcher's token, a space, and what that cannot watch
)

// claimWatches takes a token, a lease, and pairs of a Cluster and a gap. One lease covers all of a
// worker's Clusters, so a call that changes nothing costs the same few commands however many there are.
var claimWatches = redis.NewScript(`
local token, lease = ARGV[1], tonumber(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
redis.call('ZADD', KEYS[1], string.format('%.0f', now + lease), token)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', string.format('%.0f', now))
local watchers, alive, wanted = redis.call('ZRANGE', KEYS[1], 0, -1), {}, {}
for _, watcher in ipairs(watchers) do alive[watcher] = true end
for i = 3, #ARGV, 2 do wanted[ARGV[i]] = token .. ' ' .. ARGV[i + 1] end

local stored, refused = redis.call('HGETALL', KEYS[2]), {}
for i = 1, #stored, 2 do
  local cluster, holder = stored[i], string.match(stored[i + 1], '^%S*')
  if holder ~= token and alive[holder] then
    if wanted[cluster] then refused[#refused + 1] = cluster end
    wanted[cluster] = nil
  elseif not wanted[cluster] then
    redis.call('HDEL', KEYS[2], cluster)
  elseif wanted[cluster] == stored[i + 1] then
    wanted[cluster] = nil
  end
end
for cluster, value in pairs(wanted) do redis.call('HSET', KEYS[2], cluster, value) end
return { table.concat(watchers, ' '), table.concat(refused, ' ') }`)

// WatchClaim is the answer to ClaimWatches.
type WatchClaim struct {
	// Watchers are the tokens of all workers whose lease holds.
	Watchers []string
	// Refused holds the wanted Clusters that another of them still has.
	Refused map[model.Name]bool
}

// ClaimWatches renews a worker's lease. The worker gets each wanted Cluster that is free, and gives up all
// others. wanted maps each to its gap, which says what cannot be watched there. A lease of zero ends at once.
func (s *Store) ClaimWatches(ctx context.Context, token string, lease time.Duration, wanted map[model.Name]string) (WatchClaim, error) {
	args := []any{token, lease.Milliseconds()}
	for cluster, gap := range wanted {
		args = append(args, cluster.String(), gap)
	}
	reply, err := claimWatches.Run(ctx, s.rdb, []string{watchersKey, watchesKey}, args...).StringSlice()
	if err != nil {
		return WatchClaim{}, failure(err)
	}
	claim := WatchClaim{Watchers: strings.Fields(reply[0]), Refused: map[model.Name]bool{}}
	slices.Sort(claim.Watchers)
	for text := range strings.FieldsSeq(reply[1]) {
		cluster, _ := model.ParseName(text)
		claim.Refused[cluster] = true
	}
	return claim, nil
}

// WatchGap says what a Cluster's watcher cannot watch, or returns "".
func (s *Store) WatchGap(ctx context.Context, cluster model.Name) (string, error) {
	text, err := s.rdb.HGet(ctx, watchesKey, cluster.String()).Result()
	_, gap, _ := strings.Cut(text, " ")
	return gap, failure(err)
}

// changedHint is the hint of a deploy job that a watch has queued.
const changedHint = "changed"

// QueueChanged queues the job of a deployment of which a watch has seen something change.
func QueueChanged(tx *queue.Tx, lane queue.Lane, d model.Deployment) {
	tx.Do("HSET", queue.HintsKey, DeployKey(d), changedHint)
	tx.Add(lane, DeployKey(d))
}

// WasQueuedByWatch reports whether QueueChanged asked for a run.
func WasQueuedByWatch(job *queue.Job) bool { return job.Hint == changedHint }
