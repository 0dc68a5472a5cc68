package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redisconn"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/testenv"
	"github.com/pushboat/pushboat/internal/webhook"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func hashOf(start string) string { return start + strings.Repeat("0", 40-len(start)) }

// twoTeams has the namespaces team and team-b, whose GitRepos share a repository. Each has 120 failing deployments and a running job.
func twoTeams(t *testing.T, o redisconn.Options) *API {
	rdb, err := redisconn.Open(o)
	succeed(t, err)
	t.Cleanup(func() { _ = rdb.Close() })
	a := &API{Base: Base{Log: slog.New(slog.DiscardHandler)}, Config: new(config.Live), Queue: queue.New(rdb), Store: state.New(rdb)}
	var objects config.Objects
	var tx queue.Tx
	for namespace, commit := range map[string]string{"team": "abcd1", "team-b": "abcd2"} {
		meta, name := metav1.ObjectMeta{Namespace: namespace, Name: "shop"}, model.Name{Namespace: namespace, Name: "shop"}
		objects.Repos = append(objects.Repos, &v1alpha1.GitRepo{ObjectMeta: meta})
		objects.Clusters = append(objects.Clusters, &config.Cluster{Cluster: &v1alpha1.Cluster{ObjectMeta: meta}})
		state.PutEvent(&tx, name, model.Event{Time: time.Now(), Commit: hashOf(commit), Step: model.Polled})
		for i := range 120 {
			state.PutObserved(&tx, model.Deployment{Repo: name, Slot: model.Slot{Cluster: "shop", Bundle: fmt.Sprint("b", i)}}, model.Observed{Failure: &model.Failure{}})
		}
		tx.Add(queue.Bulk, state.FetchKey(name))
	}
	state.PutDelivery(&tx, webhook.Delivery{
		Verified: true, Result: webhook.ResultQueued, Reason: "queued 1 GitRepo", Repos: []string{"team-b/shop"},
		Refs: []string{"refs/heads/dev"}, Pushes: []webhook.Push{{Ref: "refs/heads/dev", Commit: hashOf("eeee")}},
		Matches: []webhook.Match{{Repo: "team/shop", Tracks: "refs/heads/main", Result: webhook.ResultIgnored}, {Repo: "team-b/shop", Tracks: "refs/heads/dev", Result: webhook.ResultQueued}},
	})
	state.PutDelivery(&tx, webhook.Delivery{Verified: true, URL: "team-b", Pushes: []webhook.Push{{Commit: hashOf("ffff")}}, Matches: []webhook.Match{{Repo: "team-b/shop"}}})
	state.PutDelivery(&tx, webhook.Delivery{URL: "team-b"})
	a.Config.Set(config.NewSnapshot(objects, time.Now(), nil))
	succeed(t, a.Queue.Commit(t.Context(), &tx))

	runner := &queue.Runner{Queue: a.Queue, Name: "worker", Lease: time.Minute, Concurrency: 4, Log: a.Log, Handle: func(ctx context.Context, _ *queue.Job) error {
		<-ctx.Done()
		return nil
	}}
	stopped := make(chan struct{})
	go func() { defer close(stopped); runner.Run(t.Context()) }()
	t.Cleanup(func() { <-stopped })
	return a
}

func requestOf(may rights) echo.Context {
	c := echo.New().NewContext(httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder())
	c.Set(callerKey, &Caller{Name: "someone", may: may})
	return c
}

func statusCode(err error) int {
	if known, ok := errors.AsType[*echo.HTTPError](err); ok {
		return known.Code
	}
	return 0
}

func TestATeamSeesOnlyItsOwnCommitsDeliveriesAndJobs(t *testing.T) {
	embedded, stop, err := redisconn.Embed()
	succeed(t, err)
	t.Cleanup(stop)
	for name, o := range map[string]redisconn.Options{"redis": {URL: testenv.Redis(t).URL}, "embedded": embedded} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, admin := twoTeams(t, o), requestOf(everything)
			reader := requestOf(func(_ context.Context, v verb, namespace string) (bool, error) {
				return v == read && namespace == "team", nil
			})
			operator := requestOf(func(_ context.Context, _ verb, namespace string) (bool, error) { return namespace == "team", nil })
			testenv.Eventually(t, time.Minute, func() error {
				if q, err := a.queueStatus(admin); len(q.Running) != 2 || len(q.Retrying) != maxJobs || q.MoreRetrying != 240-maxJobs {
					return fmt.Errorf("%d jobs run, and %d+%d are retried (%w)", len(q.Running), len(q.Retrying), q.MoreRetrying, err)
				}
				return nil
			})
			whereabouts := func(c echo.Context, hash string) (status.Whereabouts, error) {
				c.SetParamNames("hash")
				c.SetParamValues(hash)
				return a.getCommit(c)
			}
			sees := func(value any, err error) string {
				t.Helper()
				succeed(t, err)
				text, _ := json.Marshal(value)
				if strings.Contains(string(text), "team-b") {
					t.Errorf("the reader sees %s", text)
				}
				return string(text)
			}
			for _, c := range [][2]string{
				{sees(a.queueStatus(reader)), `"job":"fetch:team/shop"`},
				{sees(a.queueStatus(reader)), `"moreRetrying":20,`},
				{sees(a.clusterStatuses(reader)), `"deployments":120`},
				{sees(a.visibleDeliveries(reader)), `"result":"ignored","reason":"no GitRepo tracks refs/heads/dev: team/shop tracks refs/heads/main"`},
				{sees(whereabouts(reader, "ABCD")), hashOf("abcd1")},
				{sees(whereabouts(reader, "eeee")), string(status.Untracked)},
				{sees(whereabouts(reader, "ffff")), `"commit":"ffff","outcome":"pending","reason":"not-seen"`},
				{sees(a.retryJob(operator, status.RetryRequest{Job: "deploy:team/shop/shop/b1"})), "b1"},
			} {
				if !strings.Contains(c[0], c[1]) {
					t.Errorf("%s is missing from %s", c[1], c[0])
				}
			}
			if _, err := whereabouts(admin, "abcd"); statusCode(err) != http.StatusConflict {
				t.Errorf("an ambiguous hash gives %v", err)
			}
			for key, c := range map[string]echo.Context{"deploy:team/shop/shop/b1": reader, "deploy:team-b/shop/shop/b1": operator} {
				if _, err := a.retryJob(c, status.RetryRequest{Job: key}); statusCode(err) != http.StatusForbidden {
					t.Errorf("a retry of %s without the right gives %v", key, err)
				}
			}
		})
	}
}
