package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/utils/clock"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/metrics"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/testenv"
)

// newParts gives a worker a Redis of its own, and neither git nor a renderer.
func newParts(t *testing.T, live *config.Live) Parts {
	rdb := testenv.Redis(t).Client()
	services := job.Services{
		Clock: clock.RealClock{}, Queue: queue.New(rdb), Store: state.New(rdb), Secrets: &redact.Redactor{},
		Metrics: metrics.New(), Log: slog.New(slog.DiscardHandler), RetryMax: 100 * time.Millisecond,
	}
	clusters := kube.NewPool(kube.Options{})
	sweeper := &resync.Sweeper{Config: live, Queue: services.Queue, Store: services.Store, Clusters: clusters, Log: services.Log}
	return Parts{Services: services, Config: live, Clusters: clusters, Sweeper: sweeper}
}

// runWorker runs a worker in this process, for the GitRepo default/shop and the Cluster default/local.
func runWorker(t *testing.T, git *source.Git, url string, kubeconfig []byte) *state.Store {
	live := &config.Live{}
	live.Set(config.NewSnapshot(config.Objects{
		Repos: []*v1alpha1.GitRepo{{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"}, Spec: v1alpha1.GitRepoSpec{Repo: url}}},
		Clusters: []*config.Cluster{{
			Cluster: &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "local"}},
			File:    &config.Kubeconfig{Data: kubeconfig},
		}},
	}, time.Now(), nil))
	p := newParts(t, live)
	p.Git = git
	w := New(p, Settings{Installation: "test", DriftInterval: time.Hour})
	runner := &queue.Runner{Queue: p.Queue, Handle: w.Handle, Name: "test", Lease: 15 * time.Second, Concurrency: 4, PerResource: 4, Log: p.Log}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { p.Sweeper.Run(ctx) })
	running.Go(func() { runner.Run(ctx) })
	t.Cleanup(func() { stop(); running.Wait() })
	return p.Store
}

var shop = model.Name{Namespace: "default", Name: "shop"}

func wantPanics(f *model.Failure) error {
	if f == nil || f.Count < 3 || f.State != model.Failed || !strings.Contains(f.Message, "panic") {
		return fmt.Errorf("want three panics, have %+v", f)
	}
	return nil
}

// The worker lacks its git client, so every poll panics.
func TestS2APollThatPanicsIsThatPollsErrorAndPollingGoesOn(t *testing.T) {
	store := runWorker(t, nil, testenv.GitServer(t).Repo(t, "team/shop").URL, nil)
	testenv.Eventually(t, time.Minute, func() error {
		repo, err := store.Repo(t.Context(), shop)
		return errors.Join(err, wantPanics(repo.Source.Failure))
	})
}

// The worker lacks its sandbox, so rendering a chart panics.
func TestAPanicInOneDeploymentLeavesTheOthersAlone(t *testing.T) {
	cluster, repo := testenv.Cluster(t), testenv.GitServer(t).Repo(t, "team/shop")
	const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"
	repo.Commit(map[string]string{
		"plain/fleet.yaml": "", "plain/settings.yaml": configMap,
		"chart/fleet.yaml": "", "chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}", "chart/templates/settings.yaml": configMap,
	})
	git, err := source.NewGit(source.GitOptions{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(git.Close)
	store := runWorker(t, git, repo.URL, cluster.Kubeconfig(cluster.Namespace(t)))
	testenv.Eventually(t, time.Minute, func() error {
		s, err := store.Repo(t.Context(), shop)
		if plain := s.Observed.At(model.Slot{Cluster: "local", Bundle: "shop-plain"}); plain.Health.State != model.Ready || plain.Failure != nil {
			return fmt.Errorf("the plain bundle is %+v", plain)
		}
		return errors.Join(err, wantPanics(s.Observed.At(model.Slot{Cluster: "local", Bundle: "shop-chart"}).Failure))
	})
}
