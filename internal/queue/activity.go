package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/timing"
)

// Workers report what they are doing now and then, so that watching them costs a job nothing.
const (
	workersKey = Prefix + "queue:workers" // hash: name -> Worker
	doneKey    = Prefix + "queue:done:"   // with an interval's start in Unix seconds: the jobs that ended in it

	reportBusy = 500 * time.Millisecond
	reportIdle = 3 * time.Second
	// A worker is silent after silentAfter without a report, and forgotten after forgetAfter.
	silentAfter = 15 * time.Second
	forgetAfter = 10 * time.Minute
	maxReported = 100

	// Interval is the length of each count of Throughput.
	Interval  = 10 * time.Second
	intervals = 180
)

// Worker is a Runner's last report.
type Worker struct {
	Name    string    `json:"name"`
	Started time.Time `json:"started"`
	Seen    time.Time `json:"seen"`
	// Running counts its jobs, and Jobs are the oldest of them.
	Running int   `json:"running"`
	Jobs    []Run `json:"jobs,omitempty"`
}

// Silent reports whether the worker has died, hangs, or cannot reach Redis.
func (w Worker) Silent(now time.Time) bool { return now.Sub(w.Seen) > silentAfter }

// Run is a job at work.
type Run struct {
	Key     string    `json:"key"`
	Lane    Lane      `json:"lane"`
	Started time.Time `json:"started"`
}

// report runs until ctx ends, and then takes the worker off the list.
func (r *Runner) report(ctx context.Context) {
	last := Worker{Started: time.Now()}
	for alive := true; alive; alive = timing.Sleep(ctx, reportBusy) {
		w := Worker{Name: r.Name, Started: last.Started, Seen: time.Now(), Jobs: r.runs()}
		w.Running = len(w.Jobs)
		w.Jobs = w.Jobs[:min(len(w.Jobs), maxReported)]
		ended := r.ended.Swap(0)
		stillIdle := ended == 0 && w.Running == 0 && last.Running == 0
		if stillIdle && w.Seen.Sub(last.Seen) < reportIdle {
			continue
		}
		last = w
		text, _ := json.Marshal(w) // it is plain data
		r.tell(ctx, ended, func(ctx context.Context, p redis.Pipeliner) {
			p.HSet(ctx, workersKey, r.Name, text)
			p.Expire(ctx, workersKey, forgetAfter)
		})
	}
	r.tell(ctx, r.ended.Swap(0), func(ctx context.Context, p redis.Pipeliner) { p.HDel(ctx, workersKey, r.Name) })
}

func (r *Runner) tell(ctx context.Context, ended int64, write func(context.Context, redis.Pipeliner)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, err := r.Queue.rdb.TxPipelined(ctx, func(p redis.Pipeliner) error {
		write(ctx, p)
		if ended > 0 {
			counter := counterAt(time.Now())
			p.IncrBy(ctx, counter, ended)
			p.Expire(ctx, counter, (intervals+1)*Interval)
		}
		return nil
	})
	if err != nil {
		r.Log.Debug("a report of this worker's activity is missing", "error", err)
	}
}

func counterAt(t time.Time) string {
	return doneKey + strconv.FormatInt(t.Truncate(Interval).Unix(), 10)
}

// runs lists the jobs at work, oldest first.
func (r *Runner) runs() []Run {
	var runs []Run
	r.mu.Lock()
	for job := range r.running {
		runs = append(runs, Run{Key: job.Key, Lane: job.Lane, Started: job.started})
	}
	r.mu.Unlock()
	slices.SortFunc(runs, func(a, b Run) int { return a.Started.Compare(b.Started) })
	return runs
}

// Workers lists by name those that have reported lately, and forgets the others.
func (q *Queue) Workers(ctx context.Context) ([]Worker, error) {
	reports, err := q.rdb.HGetAll(ctx, workersKey).Result()
	var workers []Worker
	var gone []string
	for name, text := range reports {
		var w Worker
		if json.Unmarshal([]byte(text), &w) != nil || time.Since(w.Seen) > forgetAfter {
			gone = append(gone, name)
		} else {
			workers = append(workers, w)
		}
	}
	if len(gone) > 0 {
		err = q.rdb.HDel(ctx, workersKey, gone...).Err()
	}
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	slices.SortFunc(workers, func(a, b Worker) int { return cmp.Compare(a.Name, b.Name) })
	return workers, nil
}

// Count is the number of jobs that ended in the Interval from Time.
type Count struct {
	Time time.Time `json:"time"`
	Jobs int64     `json:"jobs"`
}

// Throughput covers the last half hour, oldest first. The last interval is not over.
func (q *Queue) Throughput(ctx context.Context) ([]Count, error) {
	counts, keys := make([]Count, intervals), make([]string, intervals)
	now := time.Now().UTC().Truncate(Interval)
	for i := range counts {
		counts[i].Time = now.Add(-time.Duration(intervals-1-i) * Interval)
		keys[i] = counterAt(counts[i].Time)
	}
	values, err := q.rdb.MGet(ctx, keys...).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return nil, fmt.Errorf("redis: %w", err)
	}
	for i, value := range values {
		text, _ := value.(string)
		counts[i].Jobs, _ = strconv.ParseInt(text, 10, 64)
	}
	return counts, nil
}
