package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

const jobRows = 15

type queuePage struct {
	status.Queue
	Done                        string
	Waiting, AtWork, Failing    int
	Alive                       int
	Oldest                      time.Duration
	Chart                       chart
	Retries                     []retryRow
	RetryPager, RunPager, Pager pager
}

type retryRow struct {
	status.RetryingJob
	Operator bool
}

// chart is the throughput, in a box that is one unit wide for each bar and 100 high.
type chart struct {
	Bars                    []chartBar
	Total, Peak, LastMinute int
}

type chartBar struct {
	queue.Count
	Y, Height float64
}

func chartOf(counts []queue.Count) chart {
	var c chart
	for i, n := range counts {
		c.Total += int(n.Jobs)
		c.Peak = max(c.Peak, int(n.Jobs))
		if len(counts)-i <= int(time.Minute/queue.Interval) {
			c.LastMinute += int(n.Jobs)
		}
	}
	for _, n := range counts {
		height := 1 + 99*float64(n.Jobs)/float64(max(c.Peak, 1))
		c.Bars = append(c.Bars, chartBar{n, 100 - height, height})
	}
	return c
}

func (d *dashboard) queue(v *visit) (page, error) {
	q, err := call[status.Queue](d, v, http.MethodGet, "/queue", nil)
	if err != nil {
		return page{}, err
	}
	p := queuePage{Queue: q, Chart: chartOf(q.Throughput), Failing: len(q.Retrying) + q.MoreRetrying}
	if v.Param("done") != "" {
		p.Done = "The job is queued to run now."
	}
	for _, lane := range q.Lanes {
		p.Waiting += int(lane.Waiting)
		p.AtWork += int(lane.Running)
		p.Oldest = max(p.Oldest, seconds(lane.OldestSeconds))
	}
	for _, w := range q.Workers {
		if !w.Silent {
			p.Alive++
		}
	}
	var retrying []status.RetryingJob
	retrying, p.RetryPager = paged(v, "retrying", "Jobs", q.Retrying, jobRows)
	for _, job := range retrying {
		operator, err := v.MayAct(v.ctx, job.Namespace)
		if err != nil {
			return page{}, err
		}
		p.Retries = append(p.Retries, retryRow{job, operator})
	}
	p.Running, p.RunPager = paged(v, "running", "Jobs", q.Running, jobRows)
	p.Workers, p.Pager = paged(v, "workers", "Workers", q.Workers, jobRows)
	return page{Title: "Queue", Section: "/queue", template: "queue", Data: p}, nil
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// jobName is a job's key in words. Path is empty if it has no page.
type jobName struct{ Verb, Subject, Path string }

func nameJob(key string) jobName {
	kind, subject := state.SplitKey(key)
	job := jobName{Verb: sentence(string(kind)), Subject: cmp.Or(subject, key)}
	if d, ok := model.ParseDeployment(subject); ok && kind == state.DeployJob {
		job.Subject = fmt.Sprintf("%s on %s", d.Bundle, d.ClusterName())
		job.Path = pathOf(d.Repo.String())
	} else if kind == state.FetchJob || kind == state.PlanJob {
		job.Path = pathOf(subject)
	}
	return job
}

func (d *dashboard) confirmRetry(v *visit) (page, error) {
	q, err := call[status.Queue](d, v, http.MethodGet, "/queue", nil)
	if err != nil {
		return page{}, err
	}
	for _, job := range q.Retrying {
		if job.Job == v.Param("job") {
			name := nameJob(job.Job)
			return confirmPage("/queue", question{
				Title: "Retry now?", Text: fmt.Sprintf("%s %s again, without waiting for its next try. It last failed with:", name.Verb, name.Subject),
				Quote: job.Error, Button: "Retry now", Back: "/queue", Fields: map[string]string{"job": job.Job},
			}), v.MustAct(v.ctx, job.Namespace)
		}
	}
	return page{}, refuse(http.StatusNotFound, "that job is no longer waiting to be retried")
}

func (d *dashboard) retry(v *visit) (page, error) {
	_, err := post[status.RetryingJob](d, v, "/queue/retry", status.RetryRequest{Job: v.request.PostForm.Get("job")})
	return page{redirect: "/queue?done=retry"}, err
}
