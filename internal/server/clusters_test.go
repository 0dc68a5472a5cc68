package server

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/testenv"
)

// storedFleet is an API whose state a test writes itself. The namespaces team and other each have the GitRepos shop and shop-2, and the Clusters eu and us.
type storedFleet struct {
	*API
	t   *testing.T
	rdb redis.UniversalClient
}

func newStoredFleet(t *testing.T) storedFleet {
	rdb := testenv.Redis(t).Client()
	a := &API{
		Base:   Base{Secrets: &redact.Redactor{}, Log: slog.New(slog.DiscardHandler)},
		Config: new(config.Live), Queue: queue.New(rdb), Store: state.New(rdb), Metrics: prometheus.NewRegistry(), Loopback: true,
	}
	var objects config.Objects
	for _, namespace := range []string{"team", "other"} {
		for repo, cluster := range map[string]string{"shop": "eu", "shop-2": "us"} {
			objects.Repos = append(objects.Repos, &v1alpha1.GitRepo{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: repo}, Spec: v1alpha1.GitRepoSpec{Repo: "https://git.example/" + namespace + "/" + repo},
			})
			objects.Clusters = append(objects.Clusters, &config.Cluster{Cluster: &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: cluster}}})
		}
	}
	a.Config.Set(config.NewSnapshot(objects, time.Now(), nil))
	return storedFleet{a, t, rdb}
}

func (f storedFleet) write(put func(*queue.Tx)) {
	f.t.Helper()
	var tx queue.Tx
	put(&tx)
	succeed(f.t, f.Queue.Commit(f.t.Context(), &tx))
}

func fetchJSON[T any](f storedFleet, path string, want int) (value T) {
	f.t.Helper()
	reply := httptest.NewRecorder()
	f.Handler().ServeHTTP(reply, httptest.NewRequestWithContext(f.t.Context(), http.MethodGet, "http://127.0.0.1/api/v1"+path, nil))
	if reply.Code != want {
		f.t.Fatalf("%s answered %d: %s", path, reply.Code, reply.Body)
	}
	succeed(f.t, json.Unmarshal(reply.Body.Bytes(), &value))
	return value
}

func deploymentID(text string) model.Deployment { d, _ := model.ParseDeployment(text); return d }

func putReady(tx *queue.Tx, id string) {
	state.PutDesired(tx, deploymentID(id), model.Desired{Action: model.Deploy, Generation: 1, Digest: "d"})
	state.PutObserved(tx, deploymentID(id), model.Observed{Generation: 1, Digest: "d", Health: model.Condition{State: model.Ready}})
}

// onCluster lists "GITREPO/BUNDLE STATE" from all pages.
func (f storedFleet) onCluster(query string) string {
	f.t.Helper()
	var all []string
	for next := ""; ; {
		page := fetchJSON[status.Page[status.ClusterDeployment]](f, "/clusters/team/eu/deployments?"+query+"&next="+next, http.StatusOK)
		for _, d := range page.Items {
			all = append(all, fmt.Sprintf("%s/%s %s", d.Repo, d.Bundle, d.State))
		}
		if next = page.Next; next == "" {
			return strings.Join(all, ", ")
		}
	}
}

func TestAClustersDeploymentsAreThoseOfItsGitRepos(t *testing.T) {
	t.Parallel()
	f := newStoredFleet(t)
	f.write(func(tx *queue.Tx) {
		for _, id := range []string{"team/shop/eu/web", "team/shop/us/web", "team/shop-2/eu/db", "other/shop/eu/private", "team/shop/eu/removed"} {
			putReady(tx, id)
		}
		state.PutDesired(tx, deploymentID("team/shop/eu/new"), model.Desired{Action: model.Deploy, Generation: 1})
		state.PutObserved(tx, deploymentID("team/shop/eu/removed"), model.Observed{Generation: 1, Removed: true})
		state.PutDesired(tx, deploymentID("team/vanished/eu/left"), model.Desired{Action: model.Orphan, Hold: &model.Condition{State: model.Waiting}})
		state.PutObserved(tx, deploymentID("team/vanished/eu/left"), model.Observed{})
	})
	const all = "shop/new Pending, shop/web Ready, shop-2/db Ready, vanished/left Waiting"
	for query, want := range map[string]string{
		"": all, "limit=1": all, "state=pending,waiting": "shop/new Pending, vanished/left Waiting", "bundle=db": "shop-2/db Ready",
		"repo=shop-2": "shop-2/db Ready", "repo=team/shop&state=Ready": "shop/web Ready", "repo=other/shop": "",
	} {
		if got := f.onCluster(query); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	fetchJSON[problem](f, "/clusters/team/eu/deployments?state=fine", http.StatusBadRequest)
	fetchJSON[problem](f, "/clusters/team/none/deployments", http.StatusNotFound)
	fetchJSON[problem](f, "/clusters/team/none", http.StatusNotFound)

	since := time.Now().UTC()
	f.write(func(tx *queue.Tx) {
		state.DeleteDeployment(tx, deploymentID("team/shop/eu/new"))
		putReady(tx, "team/shop/eu/later")
		state.PutCheck(tx, model.Name{Namespace: "team", Name: "eu"}, model.Check{At: since, Failure: &model.Failure{Condition: model.Condition{State: model.Unreachable}, Since: since}})
	})
	own := fetchJSON[status.Page[status.Deployment]](f, "/repos/team/shop/deployments?cluster=eu", http.StatusOK)
	hosted := fetchJSON[status.Page[status.Deployment]](f, "/clusters/team/eu/deployments?repo=shop", http.StatusOK)
	if !reflect.DeepEqual(own, hosted) || len(own.Items) != 2 || !own.Items[0].UnreachableSince.Equal(since) {
		t.Errorf("the GitRepo lists %+v, and the Cluster %+v", own, hosted)
	}
}

// wholeReads counts the commands that read all of a hash of deployments.
type wholeReads struct{ n int }

func (w *wholeReads) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (w *wholeReads) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (w *wholeReads) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		for _, c := range commands {
			if (c.Name() == "hgetall" || c.Name() == "hkeys") && strings.Contains(c.String(), "team/shop") {
				w.n++
			}
		}
		return next(ctx, commands)
	}
}

func TestAClustersListDoesNotReadOtherClustersDeployments(t *testing.T) {
	t.Parallel()
	f := newStoredFleet(t)
	f.write(func(tx *queue.Tx) { putReady(tx, "team/shop/eu/web"); putReady(tx, "team/shop/us/web") })
	f.onCluster("")
	var reads wholeReads
	f.rdb.AddHook(&reads)
	f.write(func(tx *queue.Tx) { state.PutObserved(tx, deploymentID("team/shop/eu/web"), model.Observed{}) })
	if got := f.onCluster(""); got != "shop/web Pending" || reads.n > 0 {
		t.Errorf("got %q, after %d reads of all deployments", got, reads.n)
	}
}
