package server

import (
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

const (
	maxJobs    = 100
	maxWorkers = 500
)

// queueStatus describes the work under way, with the jobs that the caller may see.
func (a *API) queueStatus(c echo.Context) (out status.Queue, err error) {
	ctx := c.Request().Context()
	depths, err := a.Queue.Depths(ctx)
	if err != nil {
		return out, err
	}
	for _, d := range depths {
		out.Lanes = append(out.Lanes, status.Lane{Name: d.Lane, Waiting: d.Waiting, Running: d.Running, OldestSeconds: seconds(d.Oldest)})
	}
	out.IntervalSeconds = int(queue.Interval.Seconds())
	if out.Throughput, err = a.Queue.Throughput(ctx); err != nil {
		return out, err
	}
	if err := a.addWorkers(c, &out); err != nil {
		return out, err
	}
	return out, a.addRetrying(c, &out)
}

func seconds(d time.Duration) float64 { return float64(max(d, 0).Milliseconds()) / 1000 }

func (a *API) addWorkers(c echo.Context, out *status.Queue) error {
	workers, err := a.Queue.Workers(c.Request().Context())
	if err != nil {
		return err
	}
	var running []status.RunningJob
	now := time.Now()
	unlisted := 0 // jobs that workers count, but do not name
	out.Workers = []status.Worker{}
	for _, w := range workers[:min(len(workers), maxWorkers)] {
		if w.Silent(now) {
			w.Running, w.Jobs = 0, nil
		}
		out.Workers = append(out.Workers, status.Worker{Name: w.Name, Started: w.Started, LastSeen: w.Seen, Running: w.Running, Silent: w.Silent(now)})
		unlisted += w.Running - len(w.Jobs)
		for _, run := range w.Jobs {
			key, _, _ := strings.Cut(run.Key, "#") // what follows is a call's ID, which lets anyone read its answer
			running = append(running, status.RunningJob{
				Job: key, Namespace: JobNamespace(key), Lane: run.Lane, Worker: w.Name, Started: run.Started, AgeSeconds: seconds(now.Sub(run.Started)),
			})
		}
	}
	running = slices.DeleteFunc(running, func(j status.RunningJob) bool { return filteredOut(c, j.Namespace) })
	if running, err = visible(c, running, func(j status.RunningJob) string { return j.Namespace }); err != nil {
		return err
	}
	slices.SortStableFunc(running, func(a, b status.RunningJob) int { return a.Started.Compare(b.Started) })
	out.Running = append([]status.RunningJob{}, running[:min(len(running), maxJobs)]...)
	out.MoreRunning = len(running) - len(out.Running)
	all, err := callerOf(c).MayRead(c.Request().Context(), "")
	if all && c.QueryParam("namespace") == "" {
		out.MoreRunning += unlisted
	}
	return err
}

// JobNamespace returns the namespace of a job's subject, or "" for a key that names none.
func JobNamespace(key string) string {
	kind, subject := state.SplitKey(key)
	if kind == state.ReportJob {
		_, subject, _ = strings.Cut(subject, "/")
	}
	if namespace, _, ok := strings.Cut(subject, "/"); ok {
		return namespace
	}
	return ""
}

// addRetrying puts the jobs of GitRepos and Clusters first, as they often explain those of deployments.
func (a *API) addRetrying(c echo.Context, out *status.Queue) error {
	ctx, snapshot := c.Request().Context(), a.Config.Current()
	out.Retrying = []status.RetryingJob{}
	add := func(key string, f *model.Failure) {
		if f != nil && len(out.Retrying) == maxJobs {
			out.MoreRetrying++
		} else if f != nil {
			out.Retrying = append(out.Retrying, retrying(key, f))
		}
	}
	repos, err := chosen(c, snapshot.RepoNames())
	if err != nil {
		return err
	}
	heads, err := a.Store.Heads(ctx, repos)
	if err != nil {
		return err
	}
	for i, head := range heads {
		add(state.FetchKey(repos[i]), head.Source.Failure)
		add(state.PlanKey(repos[i]), head.Plan.Failure)
	}
	clusters, err := chosen(c, snapshot.ClusterNames())
	if err != nil {
		return err
	}
	checks, err := a.Store.Checks(ctx)
	if err != nil {
		return err
	}
	var namespaces []string
	for _, name := range clusters {
		add(state.CheckKey(name), checks[name].Failure)
		namespaces = append(namespaces, name.Namespace)
	}
	ids, total, err := a.Store.Failing(ctx, slices.Compact(namespaces), maxJobs)
	if err != nil {
		return err
	}
	out.MoreRetrying += total - len(ids)
	stored, err := a.Store.Deployments(ctx, ids...)
	for i, d := range stored {
		if snapshot.Cluster(ids[i].ClusterName()) != nil && !d.Observed.Failure.AwaitsWindow() {
			add(state.DeployKey(ids[i]), checks[ids[i].ClusterName()].FailureOf(d.Observed))
		}
	}
	return err
}

func retrying(key string, f *model.Failure) status.RetryingJob {
	return status.RetryingJob{Job: key, Namespace: JobNamespace(key), State: f.State, Error: f.Message, Failures: f.Count, Since: f.Since, NextRetry: f.Retry}
}
