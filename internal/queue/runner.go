package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/outside"
	"github.com/pushboat/pushboat/internal/timing"
)

// Runner takes jobs from a Queue and runs them.
type Runner struct {
	Queue *Queue
	// Handle runs a job, and must end it with Finish or Postpone. If it does
	// not, or panics, the key runs again. Its context ends with the lease.
	Handle func(context.Context, *Job) error
	// Resource names what a key's job will be busy with, or returns "". It may be nil.
	Resource func(key string) string
	// Paused, if set, keeps the runner from taking jobs while it returns true.
	Paused func() bool
	// Name identifies this worker in the consumer groups.
	Name string
	// Lease is how long a silent worker keeps its jobs.
	Lease time.Duration
	// Concurrency is the number of jobs at work in each lane, and
	// PerResource the number of those that may share a resource. A job
	// is at work unless it is in a long outside.Wait.
	Concurrency, PerResource int
	// Grace is how long running jobs may go on once Run's context has ended.
	Grace time.Duration
	Log   *slog.Logger

	gates    gates
	ended    atomic.Int64 // the jobs that have run since the last report
	mu       sync.Mutex
	running  map[*Job]context.CancelCauseFunc
	failedAt time.Time // of the last failure of Redis; zero once it works again
}

const (
	blockFor     = time.Second
	promoteEvery = 200 * time.Millisecond
	errorPause   = 500 * time.Millisecond
	tidyEvery    = time.Minute
)

// errShutdown ends the jobs that outlast the grace period.
var errShutdown = errors.New("the worker is shutting down")

// Run works until ctx ends. It then takes no new jobs, renews the leases of the
// running ones through the grace period, and hands back those still unfinished.
func (r *Runner) Run(ctx context.Context) {
	r.gates = gates{limit: r.PerResource, open: map[string]*gate{}}
	r.running = map[*Job]context.CancelCauseFunc{}
	work, stopWork := context.WithCancelCause(context.WithoutCancel(ctx))

	var loops, jobs, heartbeat sync.WaitGroup
	for _, lane := range Lanes() {
		loops.Go(func() {
			r.serve(ctx, lane, func(job *Job, place *slot) {
				jobCtx := r.track(work, job)
				jobs.Go(func() { defer place.release(); r.run(jobCtx, job, place) })
			})
		})
	}
	loops.Go(func() { r.promoteDue(ctx) })
	heartbeat.Go(func() { r.renewLeases(work) })
	heartbeat.Go(func() { r.report(work) })

	loops.Wait()
	grace := time.AfterFunc(r.Grace, func() { stopWork(errShutdown) })
	jobs.Wait()
	grace.Stop()
	stopWork(errShutdown)
	heartbeat.Wait()
}

// serve claims a lane's jobs as fast as slots free up.
func (r *Runner) serve(ctx context.Context, lane Lane, start func(job *Job, place *slot)) {
	free := newSlots(r.Concurrency, 16*r.Concurrency)
	for ctx.Err() == nil {
		room := free.wait(ctx)
		if room == 0 {
			return
		}
		if r.Paused != nil && r.Paused() {
			timing.Sleep(ctx, promoteEvery)
			continue
		}
		// A claim that is cut short would leave its jobs waiting for their leases.
		jobs, after, err := r.Queue.claim(context.WithoutCancel(ctx), lane, r.Name, room, r.Lease)
		for _, job := range jobs {
			start(job, free.takeClaimed())
		}
		if err == nil && after != "" {
			err = r.Queue.rdb.XRead(ctx, &redis.XReadArgs{
				Streams: []string{lane.Stream(), after}, Count: 1, Block: blockFor,
			}).Err()
		}
		if r.failed(ctx, err) {
			timing.Sleep(ctx, errorPause)
		}
	}
}

func (r *Runner) track(ctx context.Context, job *Job) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running[job] = cancel
	// Renewal cannot be relied on to notice the deadline: it may be waiting for Redis.
	go func() {
		for timing.Sleep(ctx, job.remaining()) {
			if err := job.Check(); err != nil {
				cancel(err)
			}
		}
	}()
	return ctx
}

func (r *Runner) run(ctx context.Context, job *Job, place *slot) {
	err := r.handle(ctx, job, place)
	if !job.done() {
		if err == nil {
			err = errors.New("the handler left it unfinished")
		}
		r.Log.Warn("job will run again", "job", job.Key, "error", err)
		timing.Sleep(ctx, errorPause) // an error that repeats must not spin
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		// If this fails, the lease runs out to the same effect.
		r.failed(cleanup, job.abandon(cleanup))
		cancel()
	} else if err != nil {
		r.Log.Error("job failed after it had finished", "job", job.Key, "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running[job](nil)
	delete(r.running, job)
}

func (r *Runner) handle(ctx context.Context, job *Job, place *slot) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v\n%s", v, debug.Stack())
		}
	}()
	places := []*slot{place}
	if r.Resource != nil {
		if name := r.Resource(job.Key); name != "" {
			gate, release := r.gates.enter(ctx, string(job.Lane)+" "+name)
			if gate == nil {
				return job.Postpone(ctx, 500*time.Millisecond+rand.N(time.Second))
			}
			defer release()
			places = append(places, gate)
		}
	}
	defer r.ended.Add(1)
	ctx = outside.Track(ctx, slowAfter, func(slow bool) {
		for _, place := range places {
			place.setSlow(slow)
		}
	})
	return r.Handle(ctx, job)
}

func (r *Runner) renewLeases(ctx context.Context) {
	for timing.Sleep(ctx, r.Lease/4) {
		if jobs := r.holding(); len(jobs) > 0 {
			attempt, cancel := context.WithTimeout(ctx, r.Lease/2)
			r.failed(ctx, r.Queue.renew(attempt, jobs, r.Lease))
			cancel()
			r.holding() // to cancel the jobs whose renewal was refused
		}
	}
}

// holding returns the jobs whose lease holds, and cancels the others.
func (r *Runner) holding() []*Job {
	r.mu.Lock()
	defer r.mu.Unlock()
	var jobs []*Job
	for job, cancel := range r.running {
		if err := job.Check(); err == nil {
			jobs = append(jobs, job)
		} else {
			cancel(err)
		}
	}
	return jobs
}

func (r *Runner) promoteDue(ctx context.Context) {
	tidied := time.Now()
	for {
		next, err := r.Queue.promote(ctx, promoteEvery)
		if err == nil && time.Since(tidied) > tidyEvery {
			tidied = time.Now()
			_, err = r.Queue.call(ctx, "tidy", millis(10*tidyEvery))
			_, _ = r.Queue.Workers(ctx) // to forget the dead ones
		}
		if r.failed(ctx, err) {
			next = errorPause
		}
		if !timing.Sleep(ctx, next) {
			return
		}
	}
}

// failed reports whether err is a failure of Redis, and logs when one starts or ends.
func (r *Runner) failed(ctx context.Context, err error) bool {
	if ctx.Err() != nil {
		return false
	}
	down := err != nil && !errors.Is(err, redis.Nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case down:
		if r.failedAt.IsZero() {
			r.Log.Error("cannot use the queue; retrying", "error", err)
		}
		r.failedAt = time.Now()
	// A Redis that is full still answers reads, so one answer does not end a failure.
	case !r.failedAt.IsZero() && time.Since(r.failedAt) > 4*errorPause:
		r.Log.Info("the queue works again")
		r.failedAt = time.Time{}
	}
	return down
}
