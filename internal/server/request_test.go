package server

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/testenv"
)

const shopPath = "/api/v1/repos/default/shop"

var shop = model.Name{Namespace: "default", Name: "shop"}

// openAPI needs no login. It has the Cluster default/local, and the named GitRepos of that namespace.
func openAPI(t *testing.T, repos ...string) *API {
	rdb := testenv.Redis(t).Client()
	a := &API{
		Base:   Base{Secrets: &redact.Redactor{}, Log: slog.New(slog.DiscardHandler)},
		Config: new(config.Live), Queue: queue.New(rdb), Store: state.New(rdb), Metrics: prometheus.NewRegistry(), Loopback: true,
	}
	objects := config.Objects{Clusters: []*config.Cluster{{Cluster: &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "local"}}}}}
	for _, name := range repos {
		objects.Repos = append(objects.Repos, &v1alpha1.GitRepo{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}})
	}
	a.Config.Set(config.NewSnapshot(objects, time.Now(), nil))
	return a
}

// holdRemovals makes the bundles b0, b1 and so on of shop await approval of their removal, each with 200 objects.
func holdRemovals(t *testing.T, a *API, bundles int) {
	var tx queue.Tx
	for i := range bundles {
		d := model.Deployment{Repo: shop, Slot: model.Slot{Cluster: "local", Bundle: fmt.Sprint("b", i)}}
		state.PutDesired(&tx, d, model.Desired{Action: model.Remove, Generation: 1, Hold: &model.Condition{State: model.Waiting}})
		state.PutObserved(&tx, d, model.Observed{Generation: 1, Leftover: &model.Leftover{Objects: slices.Repeat([]string{"ConfigMap a"}, 200)}})
	}
	succeed(t, a.Queue.Commit(t.Context(), &tx))
}

// ask makes a request, as in "POST /path", and returns the body of the reply.
func ask(t *testing.T, routes http.Handler, request, body string, want int) []byte {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	reply := httptest.NewRecorder()
	routes.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), method, "http://127.0.0.1"+path, strings.NewReader(body)))
	if reply.Code != want {
		t.Errorf("%s with %.100s: want %d, have %d %.300s", request, body, want, reply.Code, reply.Body)
	}
	return reply.Body.Bytes()
}

func wantNothingApproved(t *testing.T, a *API) {
	t.Helper()
	if stored, err := a.Store.Planning(t.Context(), shop, state.Prompt); err != nil || len(stored.Approved) > 0 {
		t.Errorf("%v are approved (%v)", stored.Approved, err)
	}
}

func TestAWriteThatIsNotUnderstoodInFullIsRefused(t *testing.T) {
	t.Parallel()
	a := openAPI(t, "shop")
	holdRemovals(t, a, 1)
	routes := a.Handler()
	for path, good := range map[string]string{
		shopPath + "/approve": `{"removals": true}`, shopPath + "/removals": `{"items": [{"bundle": "b0", "cluster": "local", "generation": 1}]}`,
		shopPath + "/rollback": `{"to": "abcd"}`, shopPath + "/diffs": `{"ref": "next"}`, "/api/v1/queue/retry": `{"job": "fetch:default/shop"}`,
		shopPath + "/sync": `{}`, shopPath + "/pause": `{}`, shopPath + "/resume": `{}`, "/api/v1/clusters/default/local/resume": `{}`,
	} {
		ask(t, routes, "POST "+path+"?stage=canary", "", http.StatusBadRequest)
		ask(t, routes, "POST "+path+"?stage=canary", good, http.StatusBadRequest)
		for _, body := range []string{`{"stages": "canary"}`, good + `{"stage": "canary"}`, good + `}`, good[:len(good)-1]} {
			ask(t, routes, "POST "+path, body, http.StatusBadRequest)
		}
	}
	ask(t, routes, "POST "+shopPath+"/removals", `{"items": [{"bundle": "b0", "cluster": "local", "generation": 1, "dryRun": true}]}`, http.StatusBadRequest)
	wantNothingApproved(t, a)
}

func TestWhatTheCLIAndTheDashboardSendIsUnderstood(t *testing.T) {
	t.Parallel()
	a := openAPI(t, "shop")
	holdRemovals(t, a, 1)
	routes := a.Handler()
	for _, c := range []struct {
		path    string
		request any
		want    int
	}{
		{shopPath + "/sync", RollbackRequest{}, http.StatusOK},
		{shopPath + "/approve", status.ApprovalRequest{Bundle: "web", Stage: "canary", Commit: "abcd"}, http.StatusConflict},
		{shopPath + "/approve", status.ApprovalRequest{}, http.StatusAccepted},
		{shopPath + "/removals", status.RemovalRequest{Items: []status.Removal{{Bundle: "b0", Cluster: "local", Generation: 1}}}, http.StatusAccepted},
		{shopPath + "/diffs", diff.Request{Checkout: []byte("tar"), Clusters: []string{"local"}}, http.StatusAccepted},
		{"/api/v1/queue/retry", status.RetryRequest{Job: "fetch:default/shop"}, http.StatusNotFound},
	} {
		body, err := json.Marshal(c.request)
		succeed(t, err)
		ask(t, routes, "POST "+c.path, string(body)+"\n", c.want)
	}
	ask(t, routes, "POST "+shopPath+"/sync", "", http.StatusOK)
}
