// Package job holds what all jobs share: one run's configuration, clock and
// result, and the rules for panics, failures and finishing.
package job

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"k8s.io/utils/clock"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/metrics"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/state"
)

// Services are what a worker lends to every job.
type Services struct {
	Clock   clock.PassiveClock
	Queue   *queue.Queue
	Store   *state.Store
	Secrets *redact.Redactor
	Metrics *metrics.Metrics
	Log     *slog.Logger
	// RetryMax caps the delay between retries.
	RetryMax time.Duration
}

// Run is one run of a job.
type Run struct {
	Services
	Job *queue.Job
	// Config is the configuration that the run works from throughout.
	Config *config.Snapshot
	// Tx collects the run's result, which Finish stores all at once.
	Tx queue.Tx
	// FollowUps are the jobs that pass the result on, to Kubernetes and to people.
	FollowUps []Next
}

// Next is a job to be queued: at once, or no later than after a delay.
type Next struct {
	Lane   queue.Lane
	Key    string
	Within time.Duration
}

// Schedule adds jobs to the run's result.
func (r *Run) Schedule(jobs ...Next) {
	for _, next := range jobs {
		if next.Within > 0 {
			r.Tx.AddWithin(next.Lane, next.Key, next.Within)
		} else {
			r.Tx.Add(next.Lane, next.Key)
		}
	}
}

// Finish stores the result and ends the run. It fails if the lease has been lost.
func (r *Run) Finish(ctx context.Context) error {
	r.Schedule(r.FollowUps...)
	return r.Job.Finish(ctx, &r.Tx)
}

// Guard makes a panic in step that step's error.
func (r *Run) Guard(step func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			r.Log.Error("job panicked", "job", r.Job.Key, "panic", v, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: panic: %v", v)
		}
	}()
	return step()
}

// Interrupted returns an error if the run has lost Redis, its lease or its worker.
// Then err is not the fault of the job's subject, and no result is to be stored.
func (r *Run) Interrupted(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.As(err, new(*state.Error)) {
		return err
	}
	return r.Job.Check()
}

// Failure returns the failure that follows previous, which is nil after a success, and reports it.
func (r *Run) Failure(previous *model.Failure, s model.State, message string) *model.Failure {
	next := previous.Again(model.Condition{State: s, Message: r.Secrets.Text(message)}, r.Clock.Now(), r.RetryMax)
	r.Report(previous, next)
	return next
}

// Report counts a failure, and logs it unless it only repeats the previous one.
func (r *Run) Report(previous, next *model.Failure) {
	kind, _ := state.SplitKey(r.Job.Key)
	r.Metrics.Failure(kind)
	if previous == nil || previous.Message != next.Message {
		r.Log.Error("job failed", "job", r.Job.Key, "state", string(next.State), "error", next.Message, "failures", next.Count)
	}
}

// Warnings bounds and redacts warnings that are about to be stored.
func (r *Run) Warnings(all []string) []string { return Abridge(all, r.Secrets.Text, "warnings") }
