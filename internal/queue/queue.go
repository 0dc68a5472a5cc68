// Package queue runs keyed jobs on Redis Streams.
//
// A job is only a key. Adding a key that waits merges with it, and adding one
// that runs makes it run again afterwards, so a key never runs twice at once
// and no request is lost. A running job holds a lease; when that expires the
// key is queued again and the old holder's result is refused.
package queue

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Prefix starts every Redis key of Pushboat. It holds a hash tag, so that
// scripts may touch any of them, and the version of the stored format.
const Prefix = "{pushboat}:v1:"

// JobsKey is the hash of the jobs that wait or run.
const JobsKey = Prefix + "queue:jobs"

// HintsKey is the hash of the values that were announced, until a run has dealt with them.
const HintsKey = Prefix + "queue:hints"

// Group is the consumer group of every stream.
const Group = "workers"

// Lane is a stream with its own slots in each worker, so that a backlog in one
// never delays another. A key requested in two lanes runs in the more urgent.
type Lane string

// The lanes, most urgent first.
const (
	Changes    Lane = "changes"
	Bulk       Lane = "bulk"
	Background Lane = "background"
)

// Lanes lists every lane, most urgent first.
func Lanes() []Lane { return []Lane{Changes, Bulk, Background} }

// Stream is the lane's Redis key.
func (l Lane) Stream() string { return Prefix + "queue:" + string(l) }

//go:embed queue.lua
var scriptText string

var script = redis.NewScript(scriptText)

// Queue is safe for concurrent use, also by several processes.
type Queue struct {
	rdb redis.UniversalClient

	announcements, commits sharer
}

// New returns the queue kept in rdb.
func New(rdb redis.UniversalClient) *Queue { return &Queue{rdb: rdb} }

// call runs one operation of queue.lua.
func (q *Queue) call(ctx context.Context, op string, args ...string) ([]string, error) {
	argv := make([]any, 0, len(args)+1)
	argv = append(argv, op)
	for _, arg := range args {
		argv = append(argv, arg)
	}
	reply, err := script.Run(ctx, q.rdb, []string{Prefix + "queue:"}, argv...).StringSlice()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	return reply, nil
}

// Add returns once the keys are stored.
func (q *Queue) Add(ctx context.Context, lane Lane, keys ...string) error {
	for batch := range slices.Chunk(keys, batchSize) {
		var tx Tx
		for _, key := range batch {
			tx.Add(lane, key)
		}
		if err := q.Commit(ctx, &tx); err != nil {
			return err
		}
	}
	return nil
}

// Commit applies tx atomically, under no lease.
func (q *Queue) Commit(ctx context.Context, tx *Tx) error {
	if len(tx.steps) == 0 {
		return nil
	}
	_, err := q.call(ctx, "commit", tx.steps...)
	return err
}

// Hint tells a key which value its next run should find. An empty Value says
// only that something changed.
type Hint struct {
	Key, Value string
	// Always is applied with the hint, and IfNews only if that is no repeat.
	Always, IfNews Tx
}

// Announce queues the keys in the Changes lane, and reports for each whether
// its hint was news. A hint is a repeat if it equals the one that is waiting or
// running, or the value that the last run settled on. Only an idle key drops a
// repeat: one that runs may have looked too early, so it always runs again.
func (q *Queue) Announce(ctx context.Context, hints []Hint) ([]bool, error) {
	var args []string
	for _, h := range hints {
		args = append(args, h.Key, h.Value, strconv.Itoa(len(h.Always.steps)), strconv.Itoa(len(h.IfNews.steps)))
		args = append(append(args, h.Always.steps...), h.IfNews.steps...)
	}
	reply, err := q.share(ctx, &q.announcements, "announce", args, len(hints))
	if err != nil {
		return nil, err
	}
	fresh := make([]bool, len(reply))
	for i, r := range reply {
		fresh[i] = r == "queued"
	}
	return fresh, nil
}

// batchSize bounds how long one script holds up Redis.
const batchSize = 500

// Revive queues those of the keys that have no job and no due time, each after
// the delay chosen for it, and returns them.
func (q *Queue) Revive(ctx context.Context, lane Lane, keys []string, delay func() time.Duration) ([]string, error) {
	var revived []string
	for start := 0; start < len(keys); start += batchSize {
		args := []string{string(lane)}
		for _, key := range keys[start:min(start+batchSize, len(keys))] {
			args = append(args, key, millis(delay()))
		}
		reply, err := q.call(ctx, "revive", args...)
		if err != nil {
			return revived, err
		}
		revived = append(revived, reply...)
	}
	return revived, nil
}

// Idle returns the indexes of the keys that have no job and no due time.
func (q *Queue) Idle(ctx context.Context, keys []string) ([]int, error) {
	var idle []int
	for start := 0; start < len(keys); start += batchSize {
		reply, err := q.call(ctx, "idle", keys[start:min(start+batchSize, len(keys))]...)
		if err != nil {
			return nil, err
		}
		for _, text := range reply {
			i, _ := strconv.Atoi(text)
			idle = append(idle, start+i)
		}
	}
	return idle, nil
}

// AskRunning adds a read to a pipeline. Once that has run, the result tells whether a worker holds the job of keys[i].
func AskRunning(ctx context.Context, p redis.Pipeliner, keys []string) func(i int) bool {
	if len(keys) == 0 {
		return nil
	}
	jobs := p.HMGet(ctx, JobsKey, keys...)
	return func(i int) bool {
		const token, none = 3, "-" // as queue.lua stores a job
		job, _ := jobs.Val()[i].(string)
		fields := strings.Fields(job)
		return len(fields) > token && fields[token] != none
	}
}

// Depth is the load of one lane.
type Depth struct {
	Lane             Lane
	Waiting, Running int64
	// Oldest is how long the first waiting job has waited.
	Oldest time.Duration
}

// Depths reads each lane's lag and pending count from its consumer group.
func (q *Queue) Depths(ctx context.Context) ([]Depth, error) {
	var depths []Depth
	for _, lane := range Lanes() {
		depth, err := q.depth(ctx, lane)
		if err != nil {
			return nil, fmt.Errorf("redis: %w", err)
		}
		depths = append(depths, depth)
	}
	return depths, nil
}

func (q *Queue) depth(ctx context.Context, lane Lane) (Depth, error) {
	length, err := q.rdb.XLen(ctx, lane.Stream()).Result()
	// Until a worker has made the group, every entry waits.
	depth := Depth{Lane: lane, Waiting: length}
	if err != nil || length == 0 {
		return depth, err
	}
	groups, err := q.rdb.XInfoGroups(ctx, lane.Stream()).Result()
	delivered := "0-0"
	for _, g := range groups {
		if g.Name != Group {
			continue
		}
		delivered = g.LastDeliveredID
		depth.Waiting, depth.Running = g.Lag, g.Pending
		// Redis may not know the lag, and the embedded server gives the stream's length for it.
		if g.Lag < 0 || g.Lag >= length {
			depth.Waiting, err = q.undelivered(ctx, lane, delivered)
		}
	}
	if err != nil || depth.Waiting == 0 {
		return depth, err
	}
	first, err := q.rdb.XRangeN(ctx, lane.Stream(), "("+delivered, "+", 1).Result()
	if len(first) > 0 {
		var added int64 // an entry's id starts with its time
		_, _ = fmt.Sscanf(first[0].ID, "%d-", &added)
		depth.Oldest = max(time.Since(time.UnixMilli(added)), 0)
	}
	return depth, err
}

// undelivered counts the entries that wait. It subtracts the delivered ones from the length, as trimming keeps those few.
func (q *Queue) undelivered(ctx context.Context, lane Lane, lastDelivered string) (int64, error) {
	p := q.rdb.TxPipeline()
	length, delivered := p.XLen(ctx, lane.Stream()), p.XRange(ctx, lane.Stream(), "-", lastDelivered)
	_, err := p.Exec(ctx)
	return length.Val() - int64(len(delivered.Val())), err
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
