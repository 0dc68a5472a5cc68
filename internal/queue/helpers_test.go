package queue

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/redisconn"
	"github.com/pushboat/pushboat/internal/testenv"
)

// patience bounds waits for what should happen at once.
const patience = 30 * time.Second

// rig is an empty queue, with steps that fail the test on any error.
type rig struct {
	*Queue
	t        *testing.T
	embedded bool
}

func open(t *testing.T, o redisconn.Options) rig {
	t.Helper()
	rdb, err := redisconn.Open(o)
	must(t, err)
	t.Cleanup(func() { _ = rdb.Close() })
	return rig{New(rdb), t, false}
}

func onRedis(t *testing.T) (rig, *testenv.RedisServer) {
	server := testenv.Redis(t)
	return open(t, redisconn.Options{URL: server.URL}), server
}

// onBoth runs a test on real Redis and on the embedded stand-in.
func onBoth(t *testing.T, test func(*testing.T, rig)) {
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		q, _ := onRedis(t)
		test(t, q)
	})
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		o, stop, err := redisconn.Embed()
		must(t, err)
		t.Cleanup(stop)
		q := open(t, o)
		q.embedded = true
		test(t, q)
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (q rig) add(lane Lane, keys ...string) {
	q.t.Helper()
	must(q.t, q.Add(q.t.Context(), lane, keys...))
}

func (q rig) commit(fill func(*Tx)) {
	q.t.Helper()
	var tx Tx
	fill(&tx)
	must(q.t, q.Commit(q.t.Context(), &tx))
}

func (q rig) lease(lane Lane, lease time.Duration) []*Job {
	q.t.Helper()
	_, err := q.promote(q.t.Context(), time.Second)
	must(q.t, err)
	jobs, _, err := q.claim(q.t.Context(), lane, "test", 100, lease)
	must(q.t, err)
	return jobs
}

// expect claims all that waits in a lane, which must be exactly these keys.
func (q rig) expect(lane Lane, keys ...string) []*Job {
	q.t.Helper()
	jobs := q.lease(lane, time.Hour)
	var got []string
	for _, job := range jobs {
		got = append(got, job.Key)
	}
	if !slices.Equal(got, keys) {
		q.t.Fatalf("lane %s held %q, want %q", lane, got, keys)
	}
	return jobs
}

// await claims key once it turns up in a lane.
func (q rig) await(lane Lane, key string) (job *Job) {
	q.t.Helper()
	testenv.Eventually(q.t, patience, func() error {
		jobs := q.lease(lane, time.Hour)
		if len(jobs) != 1 || jobs[0].Key != key {
			return fmt.Errorf("lane %s held %d jobs, want only %q", lane, len(jobs), key)
		}
		job = jobs[0]
		return nil
	})
	return job
}

// expire ends a lease in Redis, without its holder's knowledge.
func (q rig) expire(key string) {
	q.t.Helper()
	must(q.t, q.rdb.ZAddXX(q.t.Context(), Prefix+"queue:due", redis.Z{Score: 1, Member: "lease " + key}).Err())
}

func (q rig) finish(jobs ...*Job) {
	q.t.Helper()
	for _, job := range jobs {
		must(q.t, job.Finish(q.t.Context(), &Tx{}))
	}
}

func (q rig) revive(lane Lane, keys ...string) []string {
	q.t.Helper()
	revived, err := q.Revive(q.t.Context(), lane, keys, func() time.Duration { return 0 })
	must(q.t, err)
	return revived
}

func (q rig) expectDepth(lane Lane, waiting, running int64) {
	q.t.Helper()
	depths, err := q.Depths(q.t.Context())
	must(q.t, err)
	for i, d := range depths {
		if d.Oldest > 0 && d.Waiting == 0 {
			q.t.Fatalf("nothing waits, yet something is old: %+v", d)
		}
		depths[i].Oldest = 0
	}
	if want := (Depth{Lane: lane, Waiting: waiting, Running: running}); !slices.Contains(depths, want) {
		q.t.Fatalf("depths are %v, want %v among them", depths, want)
	}
}

func (q rig) runner(handle func(context.Context, *Job) error) *Runner {
	return &Runner{
		Queue: q.Queue, Handle: handle, Name: "worker", Lease: time.Minute,
		Concurrency: 4, PerResource: 2, Log: slog.New(slog.DiscardHandler),
	}
}

// start runs r until the test ends or stop is called, which waits for it.
func start(t *testing.T, r *Runner) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("nothing happened")
		panic("unreachable")
	}
}

func numbered(prefix string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint(prefix, i)
	}
	return keys
}
