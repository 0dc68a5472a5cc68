package queue

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestWorkersReportTheirJobsAndThroughput(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		release := make(chan struct{})
		stop := start(t, q.runner(func(ctx context.Context, job *Job) error {
			if job.Key == "slow" {
				<-release
			}
			return job.Finish(ctx, &Tx{})
		}))
		q.add(Bulk, append(numbered("quick", 7), "slow")...)
		ended := func() (n int64) {
			counts, err := q.Throughput(t.Context())
			must(t, err)
			for _, c := range counts {
				n += c.Jobs
			}
			return n
		}
		var workers []Worker
		testenv.Eventually(t, patience, func() (err error) {
			workers, err = q.Workers(t.Context())
			if len(workers) != 1 || workers[0].Running != 1 || workers[0].Jobs[0].Key != "slow" || ended() != 7 {
				return fmt.Errorf("the workers are %+v, and %d jobs have ended (%w)", workers, ended(), err)
			}
			return nil
		})
		if w := workers[0]; w.Silent(w.Seen.Add(reportIdle)) || !w.Silent(w.Seen.Add(time.Minute)) {
			t.Error("silence is not told from idleness")
		}
		close(release)
		stop()
		must(t, q.rdb.HSet(t.Context(), workersKey, "dead", `{"name":"dead","seen":"2020-01-01T00:00:00Z"}`).Err())
		if workers, err := q.Workers(t.Context()); len(workers) > 0 || err != nil || ended() != 8 || q.rdb.HLen(t.Context(), workersKey).Val() > 0 {
			t.Errorf("after a shutdown the workers are %+v, and %d jobs have ended (%v)", workers, ended(), err)
		}
	})
}
