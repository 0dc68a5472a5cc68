package queue

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/redisconn"
	"github.com/pushboat/pushboat/internal/testenv"
	"github.com/pushboat/pushboat/internal/timing"
)

// ledger counts the requests for each key, and knows which runs are at work.
type ledger struct {
	t *testing.T

	mu        sync.Mutex
	fates     *rand.Rand
	requested map[string]int
	working   map[*Job]bool
}

func (l *ledger) request(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requested[key]++
}

// begin returns the number of requests that this run covers, and what is to befall it.
func (l *ledger) begin(job *Job) (covers, fate int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for other := range l.working {
		if other.Key == job.Key && other.Check() == nil && job.Check() == nil {
			l.t.Errorf("%s runs twice at once", job.Key)
		}
	}
	l.working[job] = true
	return l.requested[job.Key], l.fates.IntN(20)
}

func (l *ledger) handle(ctx context.Context, job *Job) error {
	covers, fate := l.begin(job)
	timing.Sleep(ctx, time.Duration(fate)*time.Millisecond)
	l.mu.Lock()
	delete(l.working, job)
	l.mu.Unlock()
	switch fate {
	case 0:
		panic("boom")
	case 1:
		return job.Postpone(ctx, 10*time.Millisecond)
	}
	return job.Finish(ctx, covered(job, covers))
}

func covered(job *Job, requests int) *Tx {
	var tx Tx
	tx.Do("RPUSH", Prefix+"covered:"+job.Key, strconv.Itoa(requests))
	return &tx
}

// stall takes a job, never renews it, and offers its result too late.
func (l *ledger) stall(q rig, lane Lane, lease time.Duration) {
	jobs, _, err := q.claim(context.Background(), lane, "stalled", 1, lease)
	if err != nil {
		l.t.Error(err)
	}
	for _, job := range jobs {
		l.begin(job)
		time.Sleep(2 * lease)
		// Asking Redis directly stands for a result that was delayed on its way.
		reply, err := q.call(context.Background(), "finish", append([]string{job.Key, job.token}, covered(job, -1).steps...)...)
		if err != nil || reply[0] != "lost" {
			l.t.Errorf("a late result got %v, %v", reply, err)
		}
	}
}

func TestNoKeyIsLostOrRunTwiceAtOnce(t *testing.T) {
	const lease = 400 * time.Millisecond
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			q, server := onRedis(t)
			rng := rand.New(rand.NewPCG(seed, 0))
			l := &ledger{t: t, fates: rand.New(rand.NewPCG(seed, 1)), requested: map[string]int{}, working: map[*Job]bool{}}
			// Closing a worker's client is, to Redis, the same as its death.
			spawn := func() (kill func() error) {
				own := open(t, redisconn.Options{URL: server.URL})
				r := own.runner(l.handle)
				r.Lease, r.Name = lease, fmt.Sprint("worker ", rng.Int())
				r.Resource = func(key string) string { return key[len(key)-1:] }
				ctx, cancel := context.WithCancel(t.Context())
				var running sync.WaitGroup
				running.Go(func() { r.Run(ctx) })
				t.Cleanup(running.Wait)
				return func() error { defer cancel(); return own.rdb.Close() }
			}
			workers := []func() error{spawn(), spawn(), spawn()}
			keys := numbered("k", 30)
			var stalls sync.WaitGroup
			defer stalls.Wait()

			for step := range 600 {
				key, lane := keys[rng.IntN(len(keys))], Lanes()[rng.IntN(3)]
				l.request(key)
				switch n := rng.IntN(100); {
				case n < 20:
					_, err := q.Announce(t.Context(), []Hint{{Key: key, Value: strconv.Itoa(step % 3)}})
					must(t, err)
				case n < 40:
					q.commit(func(tx *Tx) { tx.AddWithin(lane, key, time.Duration(n)*time.Millisecond) })
				case n < 42:
					must(t, workers[step%3]())
					workers[step%3] = spawn()
					fallthrough
				default:
					q.add(lane, key)
				}
				if rng.IntN(10) == 0 {
					stalls.Go(func() { l.stall(q, lane, lease) })
				}
				time.Sleep(time.Duration(rng.IntN(4)) * time.Millisecond)
			}

			testenv.Eventually(t, patience, func() error {
				for key, want := range l.requested {
					var results []int
					must(t, q.rdb.LRange(t.Context(), Prefix+"covered:"+key, 0, -1).ScanSlice(&results))
					if !slices.IsSorted(results) {
						t.Fatalf("%s: an older result followed a newer: %v", key, results)
					}
					if !slices.Contains(results, want) {
						return fmt.Errorf("%s: request %d was lost: %v", key, want, results)
					}
				}
				if q.rdb.Exists(t.Context(), Prefix+"queue:jobs", Prefix+"queue:due").Val() > 0 {
					return errors.New("the queue does not drain")
				}
				return nil
			})
			for _, lane := range Lanes() {
				if pending := q.rdb.XPending(t.Context(), lane.Stream(), Group).Val(); pending.Count != 0 {
					t.Errorf("lane %s has %d pending entries left", lane, pending.Count)
				}
			}
		})
	}
}
