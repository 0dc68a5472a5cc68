package queue

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestReviveQueuesOnlyWhatIsForgotten(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		q.add(Bulk, "running")
		running := q.expect(Bulk, "running")
		q.add(Bulk, "waiting")
		q.commit(func(tx *Tx) { tx.AddWithin(Changes, "due", time.Hour) })
		keys := append(slices.Repeat([]string{"running", "waiting", "due"}, batchSize/2), "lost")
		if got, err := q.Idle(t.Context(), keys); !slices.Equal(got, []int{len(keys) - 1}) {
			t.Errorf("idle are %v: %v", got, err)
		}
		if got := q.revive(Bulk, "running", "waiting", "due", "lost"); !slices.Equal(got, []string{"lost"}) {
			t.Errorf("revived %q", got)
		}
		q.finish(running...)
		q.expect(Bulk, "waiting", "lost")
	})
}

func TestEveryKeyRunsAfterAnyRedisKeyIsDeleted(t *testing.T) {
	for _, lost := range []string{"changes", "bulk", "background", "jobs", "due", "hints", "settled"} {
		t.Run(lost, func(t *testing.T) {
			onBoth(t, func(t *testing.T, q rig) {
				var keys []string
				for _, lane := range Lanes() {
					dead, waiting, due := "dead "+string(lane), "waiting "+string(lane), "due "+string(lane)
					q.add(lane, dead)
					q.expect(lane, dead)
					q.commit(func(tx *Tx) {
						tx.Add(lane, waiting)
						tx.AddWithin(lane, waiting, time.Hour)
					})
					keys = append(keys, dead, waiting, due)
				}
				q.announce("A", true)
				keys = append(keys, "repo")
				q.commit(func(tx *Tx) {
					tx.Settle("repo", "B")
					for _, lane := range Lanes() {
						tx.AddWithin(lane, "due "+string(lane), 0)
					}
					tx.Do("DEL", Prefix+"queue:"+lost)
				})

				q.revive(Background, keys...)
				testenv.Eventually(t, patience, func() error {
					for _, lane := range Lanes() {
						q.expire("dead " + string(lane))
						for _, job := range q.lease(lane, time.Hour) {
							q.finish(job)
							keys = slices.DeleteFunc(keys, func(key string) bool { return key == job.Key })
						}
					}
					if len(keys) > 0 {
						return errors.New("never ran: " + strings.Join(keys, ", "))
					}
					return nil
				})
			})
		})
	}
}

func TestRunningKeyIsNotHandedOutWhenHalfItsStateIsLost(t *testing.T) {
	for _, lost := range []string{"jobs", "due", "bulk"} {
		t.Run(lost, func(t *testing.T) {
			onBoth(t, func(t *testing.T, q rig) {
				q.add(Bulk, "a")
				q.expect(Bulk, "a")
				must(t, q.rdb.Del(t.Context(), Prefix+"queue:"+lost).Err())
				q.add(Bulk, "a")
				q.expect(Bulk)
				q.expire("a")
				q.expect(Bulk, "a")
			})
		})
	}
}

func TestTidyDropsOnlyWhatNobodyHolds(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		q.add(Bulk, "orphan")
		_, _, err := q.claim(t.Context(), Bulk, "dead", 1, time.Hour)
		must(t, err)
		must(t, q.rdb.Del(t.Context(), Prefix+"queue:jobs").Err())
		q.add(Bulk, "held")
		held := q.expect(Bulk, "held")
		testenv.Eventually(t, patience, func() error {
			_, err := q.call(t.Context(), "tidy", "1")
			must(t, err)
			consumers, err := q.rdb.Do(t.Context(), "XINFO", "CONSUMERS", Bulk.Stream(), Group).Slice()
			if must(t, err); len(consumers) != 1 && !q.embedded { // it keeps no idle times, and has one worker
				return errors.New("the dead worker is still a consumer")
			}
			if q.rdb.XPending(t.Context(), Bulk.Stream(), Group).Val().Count > 1 {
				return errors.New("the orphan is still pending")
			}
			return nil
		})
		q.expectDepth(Bulk, 0, 1)
		q.finish(held...)
	})
}

func TestClaimNamesWhyRedisRefusesIt(t *testing.T) {
	q, _ := onRedis(t)
	q.expect(Bulk)
	must(t, q.rdb.Do(t.Context(), "ACL", "SETUSER", "default", "-xreadgroup").Err())
	if _, _, err := q.claim(t.Context(), Bulk, "test", 1, time.Hour); err == nil || strings.Contains(err.Error(), "BUSYGROUP") {
		t.Errorf("got %v", err)
	}
}

func TestFullRedisRefusesWholeRequestsAndRecovers(t *testing.T) {
	q, _ := onRedis(t)
	q.add(Bulk, "running")
	running := q.expect(Bulk, "running")[0]
	q.add(Bulk, "waiting")
	must(t, q.rdb.ConfigSet(t.Context(), "maxmemory", "1").Err())

	var tx Tx
	tx.Do("SET", Prefix+"result", "x")
	_, announced := q.Announce(t.Context(), []Hint{{Key: "repo", Value: "A"}})
	for _, err := range []error{announced, q.Add(t.Context(), Bulk, "new"), running.Finish(t.Context(), &tx)} {
		if err == nil || !strings.Contains(err.Error(), "OOM") {
			t.Errorf("got %v, want Redis's OOM error", err)
		}
	}

	must(t, q.rdb.ConfigSet(t.Context(), "maxmemory", "0").Err())
	must(t, running.Finish(t.Context(), &tx))
	q.announce("A", true)
	q.expect(Changes, "repo")
	q.expect(Bulk, "waiting")
}

func TestRunnerOutlivesARestartOfRedis(t *testing.T) {
	q, server := onRedis(t)
	events := make(chan string, 10)
	r := q.runner(func(ctx context.Context, job *Job) error {
		if job.Key == "after" {
			events <- job.Key
		} else if job.Hint != "" {
			events <- "started"
			<-ctx.Done()
			events <- context.Cause(ctx).Error()
		}
		return job.Finish(ctx, &Tx{})
	})
	r.Lease = time.Second
	start(t, r)
	q.announce("A", true)
	receive(t, events)
	server.Stop()
	if got := receive(t, events); got != ErrLeaseLost.Error() {
		t.Errorf("the job ended with %q", got)
	}
	server.Start()
	testenv.Eventually(t, patience, func() error { return q.Add(t.Context(), Bulk, "after") })
	if got := receive(t, events); got != "after" {
		t.Errorf("got %q", got)
	}
}
