package fetch

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/metrics"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

const shortPool = 8 << 20

// shortWorker runs one GitRepo's fetch job, with memory that the test can take away.
type shortWorker struct {
	t        *testing.T
	name     model.Name
	repo     *testenv.Repo
	clock    *clocktesting.FakePassiveClock
	pool     *memory.Pool
	config   *config.Snapshot
	services job.Services
	handler  *Handler
}

func newShortWorker(t *testing.T) *shortWorker {
	w := &shortWorker{
		t: t, name: model.Name{Namespace: "ns", Name: "shop"}, repo: testenv.GitServer(t).Repo(t, "team/shop"),
		clock: clocktesting.NewFakePassiveClock(time.Now()), pool: memory.NewPool(memory.Limits{Size: shortPool, Small: shortPool}),
	}
	git, err := source.NewGit(source.GitOptions{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	w.handler = New(git, nil, w.pool, false)
	w.config = config.NewSnapshot(config.Objects{Repos: []*v1alpha1.GitRepo{{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.name.Namespace, Name: w.name.Name},
		Spec:       v1alpha1.GitRepoSpec{Repo: w.repo.URL, Branch: "main"},
	}}}, w.clock.Now(), nil)
	rdb := testenv.Redis(t).Client()
	w.services = job.Services{
		Clock: w.clock, Queue: queue.New(rdb), Store: state.New(rdb), Secrets: &redact.Redactor{},
		Metrics: metrics.New(), Log: slog.New(slog.DiscardHandler), RetryMax: time.Minute,
	}
	return w
}

func (w *shortWorker) push(value string) (commit string) {
	return w.repo.Commit(map[string]string{"a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: " + value + "}}"})
}

// crowd takes all the memory, and has so many others wait that a job is turned away.
func (w *shortWorker) crowd() (release func()) {
	const waiting = 8
	holder := w.pool.NewClaim()
	holder.TryGrow(shortPool)
	for range waiting {
		go func() {
			claim := w.pool.NewClaim()
			defer claim.Release()
			_ = claim.Grow(w.t.Context(), 1)
		}()
	}
	testenv.Eventually(w.t, time.Minute, func() error {
		if w.pool.Usage().Waiting < waiting {
			return errors.New("too few claims wait")
		}
		return nil
	})
	return holder.Release
}

// fetchAfter lets time pass, runs the job once, and returns what is then stored.
func (w *shortWorker) fetchAfter(wait time.Duration) model.Source {
	w.clock.SetTime(w.clock.Now().Add(wait))
	ctx, stop := context.WithCancel(w.t.Context())
	defer stop()
	if err := w.services.Queue.Add(ctx, queue.Changes, state.FetchKey(w.name)); err != nil {
		w.t.Fatal(err)
	}
	runner := &queue.Runner{Queue: w.services.Queue, Name: "test", Lease: time.Minute, Grace: time.Minute, Concurrency: 1, Log: w.services.Log}
	runner.Handle = func(ctx context.Context, j *queue.Job) error {
		if j.Key != state.FetchKey(w.name) {
			return j.Finish(ctx, &queue.Tx{})
		}
		stop()
		claim := w.pool.NewRepeatableClaim(j.Key)
		defer claim.Release()
		err := w.handler.Run(memory.WithClaim(ctx, claim), &job.Run{Services: w.services, Job: j, Config: w.config}, w.name)
		if err != nil {
			w.t.Error(err)
		}
		return err
	}
	runner.Run(ctx)
	heads, err := w.services.Store.Heads(w.t.Context(), []model.Name{w.name})
	if err != nil {
		w.t.Fatal(err)
	}
	return heads[0].Source
}

func TestAFetchThatStaysShortOfMemorySaysSo(t *testing.T) {
	w := newShortWorker(t)
	commit := w.push("x")
	release := w.crowd()
	for _, wait := range []time.Duration{0, 40 * time.Second} {
		if got := w.fetchAfter(wait); got.Failure != nil || got.Commit != "" {
			t.Fatalf("a short wait has left %+v", got)
		}
	}

	got := w.fetchAfter(40 * time.Second)
	if got.Failure == nil || got.Failure.Retry.IsZero() || got.Scan != "" {
		t.Fatalf("a long wait has left %+v", got)
	}
	if message := got.Failure.Message; !strings.Contains(message, model.Short(commit)) || !strings.Contains(message, "--memory-limit") {
		t.Errorf("the error is %q", message)
	}

	release()
	if got := w.fetchAfter(time.Second); got.Failure != nil || got.Commit != commit || got.Scan == "" {
		t.Errorf("with memory to spare, it has left %+v", got)
	}
}

func TestAnEarlierShortageOfMemoryDoesNotCount(t *testing.T) {
	w := newShortWorker(t)
	w.push("x")
	release := w.crowd()
	w.fetchAfter(0)
	if got := w.fetchAfter(time.Hour); got.Failure != nil { // Another worker may have run it meanwhile.
		t.Errorf("an hour later, it has failed at once: %+v", got.Failure)
	}
	release()
	w.fetchAfter(40 * time.Second)

	w.push("z")
	defer w.crowd()()
	if got := w.fetchAfter(40 * time.Second); got.Failure != nil {
		t.Errorf("after a success, it has failed at once: %+v", got.Failure)
	}
}
