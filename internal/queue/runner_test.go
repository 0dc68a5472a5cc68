package queue

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/outside"
	"github.com/pushboat/pushboat/internal/timing"
)

func TestUnfinishedJobRunsAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		var runs atomic.Int32
		done := make(chan error, 1)
		start(t, q.runner(func(ctx context.Context, job *Job) error {
			switch runs.Add(1) {
			case 1:
				panic("boom")
			case 2:
				return errors.New("failed")
			case 3:
				return nil
			case 4:
				return job.Postpone(ctx, time.Millisecond)
			}
			done <- job.Finish(ctx, &Tx{})
			return nil
		}))
		q.add(Changes, "a")
		must(t, receive(t, done))
		q.expectDepth(Changes, 0, 0)
	})
}

func TestLeaseIsRenewedWhileAJobRuns(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		done := make(chan error, 10)
		r := q.runner(func(ctx context.Context, job *Job) error {
			timing.Sleep(ctx, 2500*time.Millisecond)
			done <- job.Finish(ctx, &Tx{})
			return nil
		})
		r.Lease = 2 * time.Second
		start(t, r)
		q.add(Changes, "a")
		must(t, receive(t, done))
	})
}

func TestHangingResourceHoldsUpNothingElse(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		var hanging atomic.Int32
		done := make(chan string, 100)
		r := q.runner(func(ctx context.Context, job *Job) error {
			if strings.HasPrefix(job.Key, "hangs/") {
				hanging.Add(1)
				defer outside.Wait(ctx)()
				<-ctx.Done()
				return ctx.Err()
			}
			done <- job.Key
			return job.Finish(ctx, &Tx{})
		})
		r.Resource = func(key string) string { name, _, _ := strings.Cut(key, "/"); return name }
		q.add(Bulk, numbered("hangs/", 200)...)
		q.add(Bulk, numbered("works/", 10)...)
		start(t, r)
		for range 10 {
			receive(t, done)
		}
		if n := int(hanging.Load()); n == 0 || n > 4*r.PerResource {
			t.Errorf("%d jobs hang on one resource", n)
		}
	})
}

func TestOnlyJobsThatWaitOutsideGiveUpTheirSlots(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		started := make(chan string, 10)
		r := q.runner(func(ctx context.Context, job *Job) error {
			started <- job.Key
			if job.Key == "a" {
				defer outside.Wait(ctx)()
			}
			<-ctx.Done()
			return nil
		})
		r.Concurrency = 1
		q.add(Bulk, "a", "b", "c")
		start(t, r)
		if got := receive(t, started) + receive(t, started); got != "ab" {
			t.Errorf("started %q", got)
		}
		select {
		case <-started:
			t.Error("a job that waits for nothing outside gave up its slot")
		case <-time.After(slowAfter + slowAfter/4):
		}
	})
}

func TestPausedRunnerTakesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		var asked atomic.Int32
		ran := make(chan int32, 1)
		r := q.runner(func(ctx context.Context, job *Job) error {
			ran <- asked.Load()
			return job.Finish(ctx, &Tx{})
		})
		r.Paused = func() bool { return asked.Add(1) <= 6 }
		q.add(Bulk, "a")
		start(t, r)
		if receive(t, ran) <= 6 {
			t.Error("a job ran during the pause")
		}
	})
}

func TestShutdownLetsJobsFinishAndHandsBackTheRest(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		started, stopping := make(chan string, 10), make(chan struct{})
		r := q.runner(func(ctx context.Context, job *Job) error {
			started <- job.Key
			if <-stopping; job.Key == "endless" {
				<-ctx.Done()
			}
			timing.Sleep(ctx, blockFor+100*time.Millisecond)
			return job.Finish(ctx, &Tx{})
		})
		r.Grace = 1500 * time.Millisecond
		q.add(Bulk, "brief", "endless")
		stop := start(t, r)
		receive(t, started)
		receive(t, started)
		close(stopping)
		stop()
		q.expect(Bulk, "endless")
	})
}
