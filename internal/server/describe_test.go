package server

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

var webOnLocal = model.Deployment{Repo: shop, Slot: model.Slot{Cluster: "local", Bundle: "web"}}

// storeHealth stores a deployment as a run leaves it that has applied it.
func storeHealth(t *testing.T, a *API, id model.Deployment, health model.State) {
	var tx queue.Tx
	state.PutDesired(&tx, id, model.Desired{Action: model.Deploy, Generation: 1, Digest: "d"})
	state.PutObserved(&tx, id, model.Observed{Generation: 1, Digest: "d", At: time.Now(), Health: model.Condition{State: health}})
	succeed(t, a.Queue.Commit(t.Context(), &tx))
}

// runStandInWorker runs a worker whose jobs are handled by the test, and returns once it has been heard from.
func runStandInWorker(t *testing.T, a *API, handle func(context.Context, *queue.Job) error) {
	runner := &queue.Runner{Queue: a.Queue, Name: "test", Lease: time.Minute, Concurrency: 4, Handle: handle, Log: slog.New(slog.DiscardHandler)}
	var running sync.WaitGroup
	running.Go(func() { runner.Run(t.Context()) })
	t.Cleanup(running.Wait)
	for alive := false; !alive; {
		var err error
		alive, err = a.Store.WorkerRuns(t.Context())
		succeed(t, err)
	}
}

func TestViewersShareOneReadUntilTheStateChanges(t *testing.T) {
	t.Parallel()
	a := openAPI(t, "shop")
	storeHealth(t, a, webOnLocal, model.Progressing)
	var reads atomic.Int32
	runStandInWorker(t, a, func(ctx context.Context, job *queue.Job) error {
		var tx queue.Tx
		d, err := a.Store.Describing(ctx, webOnLocal)
		if err == nil && d.Asked {
			reads.Add(1)
			objects := []model.Object{{State: d.Observed.Health.State}}
			// A read that took long is reused for longer than this test runs.
			state.PutDescribed(&tx, webOnLocal, state.Described{Description: model.Description{Objects: objects}, Basis: d.Version(), Took: time.Hour})
		}
		return job.Finish(ctx, &tx)
	})
	for _, step := range []struct {
		health model.State
		reads  int32
	}{{model.Progressing, 1}, {model.Progressing, 1}, {model.Ready, 2}} {
		storeHealth(t, a, webOnLocal, step.health)
		var viewers sync.WaitGroup
		for range 50 {
			viewers.Go(func() {
				if d, err := a.Describe(t.Context(), webOnLocal, DescribePatience); err != nil || len(d.Objects) != 1 || d.Objects[0].State != step.health {
					t.Errorf("want an object that is %s, have %+v (%v)", step.health, d.Description, err)
				}
			})
		}
		viewers.Wait()
		if n := reads.Load(); n != step.reads {
			t.Fatalf("the cluster has been read %d times, want %d", n, step.reads)
		}
	}
}

func TestWithoutAnAnswerTheStoredStateComesWithTheReason(t *testing.T) {
	t.Parallel()
	a := openAPI(t, "shop")
	storeHealth(t, a, webOnLocal, model.Ready)
	want := func(patience time.Duration, reason string) {
		t.Helper()
		d, err := a.Describe(t.Context(), webOnLocal, patience)
		if err != nil || d.State != model.Ready || d.Objects != nil || !strings.Contains(d.ObjectsError, reason) || (reason == "") != (d.ObjectsError == "") {
			t.Errorf("want the state with %q, have %+v (%v)", reason, d, err)
		}
	}
	want(DescribePatience, "no worker is running")

	// This is what a worker of an earlier release does with a kind of job that it does not know.
	runStandInWorker(t, a, func(ctx context.Context, job *queue.Job) error { return job.Postpone(ctx, 5*time.Second) })
	want(0, "")
	want(DescribePatience, "older than this receiver")
	want(0, "older than this receiver")
}

func TestOpenPagesLeaveRoomForNewViewers(t *testing.T) {
	t.Parallel()
	var budget describeBudget
	spend := func(onlyRefresh bool) (n int) {
		for budget.allow(onlyRefresh) {
			n++
		}
		return n
	}
	if refreshes, firsts := spend(true), spend(false); refreshes < describeBurst/2 || firsts < describeBurst/2-1 {
		t.Errorf("%d refreshes were allowed, and then %d first reads", refreshes, firsts)
	}
}
