package server

import (
	"context"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/confirm"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

func (a *API) retryQuestion(c echo.Context) (confirm.Question, error) {
	key := c.QueryParam("job")
	if err := requireForJob(c, read, key); err != nil {
		return confirm.Question{}, err
	}
	job, err := a.failingJob(c.Request().Context(), key)
	if err != nil {
		return confirm.Question{}, err
	}
	return confirm.Retry(job, time.Now()), nil
}

func (a *API) postRetry(c echo.Context) (out status.Retried, err error) {
	var request status.RetryRequest
	if err := decode(c, smallBody, &request); err != nil {
		return out, badRequest(err, `the body {"job": "KEY"}, which may have "expect"`)
	}
	return a.retryJob(c, request)
}

// retryJob runs a failing job as soon as its server allows, if the caller may act in its namespace.
func (a *API) retryJob(c echo.Context, request status.RetryRequest) (out status.Retried, err error) {
	if err := requireForJob(c, act, request.Job); err != nil {
		return out, err
	}
	now := time.Now()
	// A repeat may find that the job has succeeded meanwhile.
	out.RetryingJob = status.RetryingJob{Job: request.Job, Namespace: JobNamespace(request.Job), State: model.Ready, NextRetry: now}
	job, refusal := a.failingJob(c.Request().Context(), request.Job)
	asked := confirmation{scope: request.Job, expect: request.Expect, refusal: refusal, done: "retried", memory: repeatMemory}
	if refusal == nil {
		asked.question = confirm.Retry(job, now)
		out.RetryingJob, out.Notes = retrying(job.Key, job.Failure), asked.question.Notes
		out.NextRetry = model.Later(now, job.Failure.RetryAfter.Until)
	}
	out.Already, err = a.carryOut(c, asked, func() error { return a.queueRetry(c, job, now) })
	return out, err
}

func requireForJob(c echo.Context, v verb, key string) error {
	namespace := JobNamespace(key)
	if namespace == "" {
		return refuse(http.StatusBadRequest, "%q is not a job's key, such as fetch:NAMESPACE/NAME", key)
	}
	return callerOf(c).require(c.Request().Context(), v, namespace, "")
}

// queueRetry also tells the history. A Cluster's check goes in that of each GitRepo that deploys there.
func (a *API) queueRetry(c echo.Context, job confirm.FailingJob, now time.Time) error {
	ctx, by := c.Request().Context(), model.Clip(callerOf(c).Name)
	var tx queue.Tx
	event := model.Event{Time: now, Step: model.WasRetried, By: by, Cluster: job.Slot.Cluster, Message: "to " + job.Task()}
	if wait := job.Failure.RetryAfter.Until.Sub(now); wait > 0 {
		// Only the worker that was told to wait knows of it, so another would ask the server at once.
		tx.AddWithin(queue.Changes, job.Key, wait)
		event.Message += ", once the Retry-After of the " + job.Failure.RetryAfter.Server + " has passed"
	} else {
		tx.Add(queue.Changes, job.Key)
	}
	concerned := []model.Deployment{{Repo: job.Repo}}
	if kind, _ := state.SplitKey(job.Key); kind == state.CheckJob {
		var err error
		if concerned, err = a.Store.Hosted(ctx, model.Name{Namespace: JobNamespace(job.Key), Name: job.Slot.Cluster}); err != nil {
			return err
		}
	}
	snapshot := a.Config.Current()
	for _, d := range concerned {
		if snapshot.Repo(d.Repo) != nil && tx.First("retried "+d.Repo.String()) {
			state.PutEvent(&tx, d.Repo, event)
		}
	}
	if err := a.Queue.Commit(ctx, &tx); err != nil {
		return err
	}
	a.Log.Info("retry requested", "job", job.Key, "by", by)
	return nil
}

// failingJob returns a refusal unless the job's last run failed.
func (a *API) failingJob(ctx context.Context, key string) (confirm.FailingJob, error) {
	job, err := a.readJob(ctx, key)
	if err == nil && job.Failure == nil {
		err = refuse(http.StatusNotFound, "no job %q is waiting to be retried; if it was, it has succeeded since", key)
	}
	return job, err
}

func (a *API) readJob(ctx context.Context, key string) (confirm.FailingJob, error) {
	job := confirm.FailingJob{Key: key}
	kind, subject := state.SplitKey(key)
	if d, ok := model.ParseDeployment(subject); ok && kind == state.DeployJob {
		stored, err := a.Store.Deployments(ctx, d)
		if err != nil {
			return job, err
		}
		job.Repo, job.Slot, job.Desired, job.Failure = d.Repo, d.Slot, stored[0].Desired, stored[0].Observed.Failure
		return job, nil
	}
	name, _ := model.ParseName(subject)
	if kind == state.CheckJob {
		check, err := a.Store.Check(ctx, name)
		job.Slot.Cluster, job.Failure = name.Name, check.Failure
		return job, err
	}
	job.Repo = name
	heads, err := a.Store.Heads(ctx, []model.Name{name})
	switch {
	case err != nil:
		return job, err
	case kind == state.FetchJob:
		job.Failure = heads[0].Source.Failure
	case kind == state.PlanJob:
		job.Failure = heads[0].Plan.Failure
	}
	return job, nil
}
