package queue

import (
	"errors"
	"slices"
	"testing"
	"time"
)

func TestWaitingKeysMerge(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		q.add(Bulk, "a", "b", "a")
		before := time.Now()
		q.add(Bulk, "a")
		q.expectDepth(Bulk, 2, 0)
		jobs := q.expect(Bulk, "a", "b")
		if jobs[0].QueuedAt.Before(before) {
			t.Errorf("QueuedAt is %s before the last request", before.Sub(jobs[0].QueuedAt))
		}
		q.expectDepth(Bulk, 0, 2)
		q.finish(jobs...)
		q.expectDepth(Bulk, 0, 0)
		q.expect(Bulk)
	})
}

func TestKeysAreOnlyText(t *testing.T) {
	onBoth(t, func(_ *testing.T, q rig) {
		for _, key := range []string{"a b", "lease a", "-", "1", "two\nlines", "naïve %s", "\x00\xff", " padded "} {
			q.commit(func(tx *Tx) { tx.AddWithin(Bulk, key, 0) })
			q.await(Bulk, key)
			q.expire(key)
			q.finish(q.expect(Bulk, key)...)
		}
	})
}

func TestRunningKeyRunsOnceMore(t *testing.T) {
	onBoth(t, func(_ *testing.T, q rig) {
		q.add(Background, "a")
		first := q.expect(Background, "a")
		q.add(Changes, "a")
		q.add(Bulk, "a", "a")
		q.expect(Changes)
		q.finish(first...)
		q.finish(q.expect(Changes, "a")...)
		for _, lane := range Lanes() {
			q.expect(lane)
		}
	})
}

func TestWaitingKeyMovesOnlyToAMoreUrgentLane(t *testing.T) {
	onBoth(t, func(_ *testing.T, q rig) {
		q.add(Background, "a")
		q.add(Changes, "a")
		q.add(Bulk, "a")
		q.expect(Background)
		q.expect(Bulk)
		q.expect(Changes, "a")
		q.expectDepth(Background, 0, 0)
	})
}

func TestEarliestDueTimeWins(t *testing.T) {
	onBoth(t, func(_ *testing.T, q rig) {
		q.commit(func(tx *Tx) {
			tx.AddWithin(Bulk, "later", time.Hour)
			tx.AddWithin(Bulk, "cancelled", 0)
			tx.CancelDue("cancelled")
			tx.AddWithin(Bulk, "soon", time.Hour)
			tx.AddWithin(Bulk, "soon", 20*time.Millisecond)
			tx.AddWithin(Bulk, "soon", time.Hour)
		})
		q.await(Bulk, "soon")
		q.expect(Bulk)
	})
}

func TestRunCancelsItsDueTime(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		q.commit(func(tx *Tx) { tx.AddWithin(Background, "a", time.Hour) })
		q.add(Changes, "a")
		q.finish(q.expect(Changes, "a")...)
		if left := q.rdb.Exists(t.Context(), Prefix+"queue:due", Prefix+"queue:jobs").Val(); left != 0 {
			t.Error("a finished job left state behind")
		}
	})
}

func TestExpiredLeaseIsTakenOverAndItsResultRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		result := func(value string) *Tx {
			var tx Tx
			tx.Do("RPUSH", Prefix+"results", value)
			return &tx
		}
		for name, late := range map[string]func(*Job) error{
			"write":    func(j *Job) error { return j.Write(t.Context(), result("late")) },
			"finish":   func(j *Job) error { return j.Finish(t.Context(), result("late")) },
			"postpone": func(j *Job) error { return j.Postpone(t.Context(), time.Hour) },
			"renew":    func(j *Job) error { must(t, q.renew(t.Context(), []*Job{j}, time.Hour)); return j.Check() },
		} {
			for _, takenOver := range []bool{false, true} {
				q.add(Bulk, "a")
				old := q.expect(Bulk, "a")[0]
				q.expire("a")
				var next []*Job
				if takenOver {
					next = q.expect(Bulk, "a")
				}
				if err := late(old); !errors.Is(err, ErrLeaseLost) || old.Check() == nil {
					t.Fatalf("a late %s gave %v", name, err)
				}
				if !takenOver {
					next = q.expect(Bulk, "a")
				}
				must(t, old.abandon(t.Context()))
				must(t, next[0].Finish(t.Context(), result("good")))
				q.finish(q.expect(Bulk, "a")...) // the old holder may have done harm meanwhile
			}
		}
		if got := q.rdb.LRange(t.Context(), Prefix+"results", 0, -1).Val(); !slices.Equal(got, slices.Repeat([]string{"good"}, 8)) {
			t.Errorf("stored %q", got)
		}
	})
}

func TestHolderKnowsOfExpiryBeforeTakeover(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		q.add(Bulk, "a")
		old := q.lease(Bulk, 100*time.Millisecond)[0]
		q.await(Bulk, "a")
		if old.Check() == nil {
			t.Error("two leases hold at once")
		}
	})
}

func TestFinishEndsTheLease(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		q.add(Bulk, "a")
		job := q.expect(Bulk, "a")[0]
		must(t, job.Write(t.Context(), &Tx{}))
		must(t, job.Check())
		q.finish(job)
		if job.Check() == nil {
			t.Error("a finished job may still write")
		}
	})
}

func (q rig) announce(value string, wantNews bool) {
	q.t.Helper()
	news, err := q.Announce(q.t.Context(), []Hint{{Key: "repo", Value: value}})
	must(q.t, err)
	if news[0] != wantNews {
		q.t.Fatalf("announcing %q: news is %v", value, news[0])
	}
}

func (q rig) settle(job *Job, value string) {
	q.t.Helper()
	var tx Tx
	tx.Settle(job.Key, value)
	must(q.t, job.Finish(q.t.Context(), &tx))
}

func TestDedupByCommit(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		run := func() *Job { t.Helper(); return q.expect(Changes, "repo")[0] }
		for _, commit := range []string{"A", "B", "A"} {
			q.announce(commit, true)
			q.announce(commit, false)
			job := run()
			if job.Hint != commit {
				t.Fatalf("the hint is %q, want %q", job.Hint, commit)
			}
			q.settle(job, commit)
			q.announce(commit, false)
			q.expect(Changes)
		}

		// A poll sees B, whose webhook was lost, while a force push goes back to A.
		q.add(Background, "repo")
		poll := q.expect(Background, "repo")[0]
		q.announce("A", false)
		q.settle(poll, "B")
		q.settle(run(), "A")

		// No commit is never a repeat, and nothing is after a failed check.
		q.announce("", true)
		q.announce("", true)
		q.settle(run(), "")
		q.announce("A", true)
		run()
	})
}

func TestPostponedJobKeepsItsHint(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		q.announce("A", true)
		must(t, q.expect(Changes, "repo")[0].Postpone(t.Context(), 0))
		job := q.await(Changes, "repo")
		q.finish(job)
		q.add(Changes, "repo")
		if next := q.expect(Changes, "repo")[0]; job.Hint != "A" || next.Hint != "" {
			t.Errorf("the hints were %q and %q, want A and none", job.Hint, next.Hint)
		}
	})
}

func TestLargeTransactions(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		keys := numbered("k", 2*batchSize+1)
		q.commit(func(tx *Tx) { tx.Do(append([]string{"SADD", Prefix + "set"}, numbered("m", 3000)...)...) })
		if n := q.rdb.SCard(t.Context(), Prefix+"set").Val(); n != 3000 {
			t.Errorf("stored %d members", n)
		}
		if revived := q.revive(Bulk, keys...); !slices.Equal(revived, keys) {
			t.Errorf("revived %d of %d keys", len(revived), len(keys))
		}
	})
}

func TestStreamsStayShortAndTheirCountsTrue(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		q.add(Bulk, "long")
		long := q.expect(Bulk, "long")
		keys := numbered("k", 1150)
		q.add(Bulk, keys...)
		for done := 0; done < len(keys); done += 100 {
			batch := keys[done:min(done+100, len(keys))]
			jobs := q.expect(Bulk, batch...)
			waiting, running := int64(len(keys)-done-len(batch)), int64(len(batch)+1)
			if q.embedded { // it leaves trimmed entries out of its pending count
				running = q.rdb.XInfoGroups(t.Context(), Bulk.Stream()).Val()[0].Pending
			}
			q.expectDepth(Bulk, waiting, running)
			if !q.embedded {
				if g := q.rdb.XInfoGroups(t.Context(), Bulk.Stream()).Val()[0]; g.Lag != waiting || g.Pending != running {
					t.Fatalf("XINFO GROUPS gives %+v, want lag %d and pending %d", g, waiting, running)
				}
			}
			q.finish(jobs...)
		}
		if length := q.rdb.XLen(t.Context(), Bulk.Stream()).Val(); length > 1000 {
			t.Errorf("the stream holds %d entries", length)
		}
		q.finish(long...) // its entry has been trimmed
		q.expectDepth(Bulk, 0, 0)
	})
}
