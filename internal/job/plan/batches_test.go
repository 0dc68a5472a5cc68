package plan

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/metrics"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

const fleetClusters, fleetBundles = 100, 7

// largeRepo runs the plan jobs of a GitRepo whose plan takes several slices. Its deploy jobs stay queued.
type largeRepo struct {
	t        *testing.T
	rdb      *redis.Client
	services job.Services
	config   *config.Snapshot
	handler  *Handler

	mu sync.Mutex
	// writesLeft is how many more batches may be stored, and largest the most words that one call has had.
	writesLeft, largest int
}

func newLargeRepo(t *testing.T) *largeRepo {
	objects := config.Objects{Repos: []*v1alpha1.GitRepo{{
		ObjectMeta: metav1.ObjectMeta{Namespace: shop.Namespace, Name: shop.Name},
		Spec:       v1alpha1.GitRepoSpec{Targets: []v1alpha1.Target{{ClusterSelector: &metav1.LabelSelector{}}}},
	}}}
	for i := range fleetClusters {
		meta := metav1.ObjectMeta{Namespace: shop.Namespace, Name: fmt.Sprint("c", i)}
		objects.Clusters = append(objects.Clusters, &config.Cluster{Cluster: &v1alpha1.Cluster{ObjectMeta: meta}})
	}
	r := &largeRepo{t: t, rdb: testenv.Redis(t).Client(), config: config.NewSnapshot(objects, now, nil), handler: New(kube.NewPool(kube.Options{}), plan.Safety{}, false, 0)}
	r.rdb.AddHook(r)
	r.services = job.Services{
		Clock: clock.RealClock{}, Queue: queue.New(r.rdb), Store: state.New(r.rdb), Secrets: &redact.Redactor{},
		Metrics: metrics.New(), Log: slog.New(slog.DiscardHandler),
	}
	return r
}

var errCutOff = errors.New("the worker was cut off")

func (r *largeRepo) DialHook(next redis.DialHook) redis.DialHook { return next }
func (r *largeRepo) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (r *largeRepo) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, c redis.Cmder) error {
		r.mu.Lock()
		args := c.Args()
		stores := c.Name() == "evalsha" && (args[4] == "write" || args[4] == "finish")
		if stores {
			r.writesLeft--
			r.largest = max(r.largest, len(args))
		}
		cutOff := stores && r.writesLeft < 0
		r.mu.Unlock()
		if cutOff {
			c.SetErr(errCutOff)
			return errCutOff
		}
		return next(ctx, c)
	}
}

// push stores a scan in which every bundle has new files.
func (r *largeRepo) push(commit string) {
	r.pushContents(commit, slices.Repeat([]string{commit}, fleetBundles))
}

func (r *largeRepo) pushContents(commit string, contents []string) {
	repo := r.config.Repo(shop)
	scan := &state.Scan{Commit: commit, SourceHash: repo.SourceHash}
	for i, content := range contents {
		scan.Bundles = append(scan.Bundles, bundle.Bundle{Name: fmt.Sprint("b", i), Content: content})
	}
	var tx queue.Tx
	state.PutSource(&tx, shop, model.Source{SourceHash: repo.SourceHash, Commit: commit, Scan: r.services.Store.PutScan(&tx, shop, scan, "")})
	if err := r.services.Queue.Commit(r.t.Context(), &tx); err != nil {
		r.t.Fatal(err)
	}
}

// plan runs the job once, on an empty queue, and cuts it off after some writes. It returns the deploy jobs that were queued.
func (r *largeRepo) plan(writes int) (queued int, err error) {
	ctx, stop := context.WithCancel(r.t.Context())
	defer stop()
	r.rdb.Del(ctx, r.rdb.Keys(ctx, queue.Prefix+"queue:*").Val()...)
	r.writesLeft = writes
	if err := r.services.Queue.Add(ctx, queue.Changes, state.PlanKey(shop)); err != nil {
		r.t.Fatal(err)
	}
	var once sync.Once
	runner := &queue.Runner{Queue: r.services.Queue, Name: "test", Lease: time.Minute, Grace: time.Minute, Concurrency: 1, Log: r.services.Log}
	runner.Handle = func(ctx context.Context, j *queue.Job) error {
		if j.Key == state.PlanKey(shop) {
			once.Do(func() {
				stop()
				err = r.handler.Run(ctx, &job.Run{Services: r.services, Job: j, Config: r.config}, shop)
			})
		}
		return j.Postpone(ctx, 0)
	}
	runner.Run(ctx)
	jobs := r.rdb.HKeys(r.t.Context(), queue.JobsKey).Val()
	return len(slices.DeleteFunc(jobs, func(key string) bool { return !strings.HasPrefix(key, "deploy:") })), err
}

// stored returns the plan's summary, and counts the clusters that have a commit's entries. None may have only some.
func (r *largeRepo) stored(commit string) (head state.Head, clusters int) {
	stored, err := r.services.Store.Planning(r.t.Context(), shop, state.Prompt)
	if err != nil {
		r.t.Fatal(err)
	}
	entries := map[string]int{}
	for slot, d := range stored.Desired.All() {
		if d.Commit == commit {
			entries[slot.Cluster]++
		}
	}
	for cluster, n := range entries {
		if n != fleetBundles {
			r.t.Errorf("cluster %s has %d of %d entries of %s", cluster, n, fleetBundles, commit)
		}
	}
	return stored.Head, len(entries)
}

func TestALargePlanThatIsCutOffAtAnyBatchIsCompletedByTheNext(t *testing.T) {
	r := newLargeRepo(t)
	for writes := 1; ; writes++ {
		commit := fmt.Sprint("commit", writes)
		r.push(commit)
		_, err := r.plan(writes)
		if err == nil && writes < 4 {
			t.Fatalf("the plan took only %d writes", writes)
		}
		if err == nil {
			break
		}
		head, clusters := r.stored(commit)
		if !errors.Is(err, errCutOff) || clusters == 0 || !head.Plan.Partial || head.Plan.Scan != "" {
			t.Fatalf("after %d writes: %v, with %d clusters and the summary %+v", writes, err, clusters, head.Plan)
		}

		queued, err := r.plan(100)
		head, clusters = r.stored(commit)
		if err != nil || queued != fleetClusters*fleetBundles || clusters != fleetClusters || head.Plan.Partial || head.PlanIsBehind(r.config.Repo(shop).PlanHash) {
			t.Fatalf("after %d writes and a second run: %v, with %d jobs, %d clusters and the summary %+v", writes, err, queued, clusters, head.Plan)
		}
		if slices.Contains(head.Plan.Steps, model.Unchanged) {
			t.Errorf("after %d writes the history says that the commit changed nothing", writes)
		}
	}
	if most := 8 * batchSteps; r.largest > most {
		t.Errorf("one write had %d words, want at most %d", r.largest, most)
	}
}

func TestASmallChangeToALargeGitRepoIsQueuedAheadOfTheSummary(t *testing.T) {
	r := newLargeRepo(t)
	r.push("first")
	if _, err := r.plan(100); err != nil {
		t.Fatal(err)
	}
	r.pushContents("second", append(slices.Repeat([]string{"first"}, fleetBundles-1), "second"))
	queued, err := r.plan(1)
	if head, _ := r.stored("none"); queued != fleetClusters || !errors.Is(err, errCutOff) || !head.Plan.Partial {
		t.Errorf("after one write: %v, with %d jobs and the summary %+v", err, queued, head.Plan)
	}
}

func TestAPartialPlanPassesForNeitherConfiguration(t *testing.T) {
	stored := state.Head{Plan: model.Plan{Config: "before"}}
	stored.Plan = *partialSummary(stored, &config.Repo{PlanHash: "after"})
	if !stored.PlanIsBehind("before") || !stored.PlanIsBehind("after") {
		t.Errorf("got %+v", stored.Plan)
	}
}
