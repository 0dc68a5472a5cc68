package worker

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/queue"
)

// handleOne runs a worker until it has handled one job, and returns that job's key.
func handleOne(t *testing.T, q *queue.Queue, handle func(context.Context, *queue.Job) error) string {
	t.Helper()
	handled := make(chan string, 100)
	runner := &queue.Runner{Queue: q, Name: "test", Lease: time.Minute, Concurrency: 1, PerResource: 1, Log: slog.New(slog.DiscardHandler)}
	runner.Handle = func(ctx context.Context, job *queue.Job) error {
		defer func() { handled <- job.Key }()
		return handle(ctx, job)
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { runner.Run(ctx) })
	defer func() { stop(); running.Wait() }()
	select {
	case key := <-handled:
		return key
	case <-time.After(time.Minute):
		t.Fatal("no job came")
		return ""
	}
}

func TestJobOfAnUnknownKindIsLeftForANewerWorker(t *testing.T) {
	live := &config.Live{}
	live.Set(config.NewSnapshot(config.Objects{}, time.Now(), nil))
	p := newParts(t, live)
	w := New(p, Settings{})

	const malformed, unknown = "deploy:nonsense", "watch:default/local"
	for _, key := range []string{malformed, unknown} {
		var tx queue.Tx
		tx.Add(queue.Changes, key)
		if err := p.Queue.Commit(t.Context(), &tx); err != nil {
			t.Fatal(err)
		}
		handleOne(t, p.Queue, w.Handle)
	}

	newer := func(ctx context.Context, job *queue.Job) error { return job.Finish(ctx, &queue.Tx{}) }
	if got := handleOne(t, p.Queue, newer); got != unknown {
		t.Errorf("the newer worker got %s, want %s", got, unknown)
	}
}
