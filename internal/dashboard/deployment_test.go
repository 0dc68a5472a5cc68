package dashboard

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	authorization "k8s.io/api/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/server"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestATenantSeesOnlyItsOwnDeploymentsAndRepairsNoneAsAReader(t *testing.T) {
	t.Parallel()
	// This stands in for Kubernetes, where any token may get the GitRepos of the namespace ours.
	reviews := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review authorization.SubjectAccessReview
		_ = json.NewDecoder(r.Body).Decode(&review) // a token's review has no attributes
		asked := review.Spec.ResourceAttributes
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"status": {"authenticated": true, "allowed": %t}}`, asked != nil && asked.Namespace == "ours" && asked.Verb == "get")
	}))
	t.Cleanup(reviews.Close)
	reviewer, err := server.NewReviewer(&rest.Config{Host: reviews.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}})
	if err != nil {
		t.Fatal(err)
	}
	rdb := testenv.Redis(t).Client()
	api := &server.API{
		Base:   server.Base{Secrets: &redact.Redactor{}, Log: slog.New(slog.DiscardHandler)},
		Config: new(config.Live), Queue: queue.New(rdb), Store: state.New(rdb), Metrics: prometheus.NewRegistry(), Reviewer: reviewer,
	}
	api.Config.Set(config.NewSnapshot(config.Objects{}, time.Now(), nil))
	var tx queue.Tx
	for _, namespace := range []string{"ours", "theirs"} {
		id := model.Deployment{Repo: model.Name{Namespace: namespace, Name: "shop"}, Slot: model.Slot{Cluster: "eu", Bundle: "web"}}
		state.PutDesired(&tx, id, model.Desired{Action: model.Orphan, Generation: 1, Dir: "folder-of-" + namespace})
	}
	if err := api.Queue.Commit(t.Context(), &tx); err != nil {
		t.Fatal(err)
	}

	const ours, theirs = "/repos/ours/shop/deployments/eu/web", "/repos/theirs/shop/deployments/eu/web"
	for request, want := range map[string]int{
		"GET " + ours: http.StatusOK, "GET /api/v1" + ours: http.StatusOK,
		"GET " + theirs: http.StatusForbidden, "GET /api/v1" + theirs: http.StatusForbidden,
		"GET /api/v1" + theirs + "/questions/repair": http.StatusForbidden,
		"GET " + ours + "/actions/repair":            http.StatusForbidden,
		"POST /api/v1" + ours + "/repair":            http.StatusForbidden,
		"GET /repos/ours/shop/deployments/eu/none":   http.StatusNotFound,
	} {
		method, path, _ := strings.Cut(request, " ")
		r, reply := httptest.NewRequestWithContext(t.Context(), method, "http://127.0.0.1"+path, nil), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer tenant")
		Handler(t.Context(), api).ServeHTTP(reply, r)
		if shown := strings.Contains(reply.Body.String(), "folder-of-"); reply.Code != want || shown != (want == http.StatusOK) {
			t.Errorf("%s: want %d, have %d %.300s", request, want, reply.Code, reply.Body)
		}
	}
}
