package dashboard

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/server"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/testenv"
)

var (
	fleetCommit = strings.Repeat("abcd", 10)
	outageStart = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
)

func storeName(i int) string { return fmt.Sprintf("gke-acme-prod-europe-west1-%04d", i) }

// troubledFleet serves the GitRepo shop, whose one bundle fails in a way of its own on each of the first clusters. The rest are offline.
// The first of all, if it is online, cannot be watched.
func troubledFleet(t *testing.T, failing, offline int) func(path string) *httptest.ResponseRecorder {
	t.Helper()
	rdb := testenv.Redis(t).Client()
	api := &server.API{
		Base:   server.Base{Secrets: &redact.Redactor{}, Log: slog.New(slog.DiscardHandler)},
		Config: new(config.Live), Queue: queue.New(rdb), Store: state.New(rdb), Metrics: prometheus.NewRegistry(), Loopback: true,
	}
	shop := model.Name{Namespace: "default", Name: "shop"}
	objects := config.Objects{Repos: []*v1alpha1.GitRepo{{ObjectMeta: metav1.ObjectMeta{Namespace: shop.Namespace, Name: shop.Name}}}}
	var tx queue.Tx
	for i := range failing + offline {
		d := model.Deployment{Repo: shop, Slot: model.Slot{Cluster: storeName(i), Bundle: "web"}}
		objects.Clusters = append(objects.Clusters, &config.Cluster{Cluster: &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: shop.Namespace, Name: d.Cluster}}})
		failure := model.Failure{Condition: model.Condition{State: model.Failed, Message: fmt.Sprint("error ", i)}, Tries: 1, Since: outageStart}
		if i >= failing {
			failure.State = model.Unreachable
			state.PutCheck(&tx, d.ClusterName(), model.Check{At: outageStart, ContactAt: outageStart.Add(-time.Minute), Failure: &failure})
		} else if i == 0 {
			state.PutCheck(&tx, d.ClusterName(), model.Check{At: outageStart, Unwatched: "its account may not list and watch Secret"})
		}
		failure.Since = outageStart.Add(time.Hour) // the push
		state.PutDesired(&tx, d, model.Desired{Action: model.Deploy, Generation: 1})
		state.PutObserved(&tx, d, model.Observed{Generation: 1, At: failure.Since, Failure: &failure})
	}
	snapshot := config.NewSnapshot(objects, time.Now(), nil)
	api.Config.Set(snapshot)
	state.PutSource(&tx, shop, model.Source{SourceHash: snapshot.Repo(shop).SourceHash, Commit: fleetCommit})
	state.PutPlan(&tx, shop, model.Plan{Commit: fleetCommit, Config: snapshot.Repo(shop).PlanHash, Entries: failing + offline})
	if err := api.Queue.Commit(t.Context(), &tx); err != nil {
		t.Fatal(err)
	}
	handler := Handler(t.Context(), api)
	return func(path string) *httptest.ResponseRecorder {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1"+path, nil))
		return reply
	}
}

func TestOfflineClustersAreOneCauseHoweverManyOthersThereAre(t *testing.T) {
	t.Parallel()
	for _, failing := range []int{0, maxCauses, 3 * maxCauses} {
		get := troubledFleet(t, failing, 8)
		for _, path := range []string{"/repos/default/shop", "/repos/default/shop/commits/" + fleetCommit} {
			html := get(path).Body.String()
			_, cause, _ := strings.Cut(html, `id="offline"`)
			cause, _, _ = strings.Cut(cause, "</section>")
			for _, want := range []string{"8 clusters", `href="/repos/default/shop/deployments?state=Unreachable"`, `href="/clusters/default/` + storeName(failing+7)} {
				if !strings.Contains(cause, want) || strings.Contains(html, `id="own"`) {
					t.Fatalf("%s, with %d failures, lacks %s or repeats a cause: %s", path, failing, want, html)
				}
			}
		}
	}
}

func TestACommitsPageDoesNotListOfflineDeploymentsBesideTheirSum(t *testing.T) {
	t.Parallel()
	for failing, more := range map[int]string{0: "", 2: "", 7: "2 more"} {
		html := troubledFleet(t, failing, 8)("/repos/default/shop/commits/" + fleetCommit).Body.String()
		_, card, _ := strings.Cut(html, `id="culprits"`)
		card, _, _ = strings.Cut(card, "</section>")
		header, _, _ := strings.Cut(card, "</header>")
		if strings.Count(card, "<tr ") != min(failing, 5) || strings.Contains(header, " more") != (more != "") || !strings.Contains(header, more) {
			t.Errorf("with %d failures: %s", failing, card)
		}
	}
}

func TestACommitThatFailedAndWasFixedSaysBoth(t *testing.T) {
	c := status.Commit{Verdict: status.Verdict{Outcome: status.Failed, Reason: status.Superseded, PartOf: fleetCommit}}
	if got, want := answerOf(c).Headline, "Failed, but now live, as part of "+short(fleetCommit); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryPageGivesTheOutagesStartAndNotThePushes(t *testing.T) {
	t.Parallel()
	get := troubledFleet(t, 0, 1)
	for _, path := range []string{"/clusters", "/clusters/default/" + storeName(0), "/repos/default/shop", "/repos/default/shop/deployments", "/repos/default/shop/commits/" + fleetCommit} {
		if html := get(path).Body.String(); !strings.Contains(html, "12:00:00 UTC") || !strings.Contains(html, "11:59:00 UTC") || strings.Contains(html, "13:00:00") {
			t.Errorf("%s: got %s", path, html)
		}
	}
}

func TestThePagesOfClustersSayWhatCannotBeWatched(t *testing.T) {
	t.Parallel()
	get := troubledFleet(t, 2, 0)
	for path, want := range map[string]bool{"/clusters": true, "/clusters/default/" + storeName(0): true, "/clusters/default/" + storeName(1): false} {
		if html := get(path).Body.String(); strings.Contains(html, "may not list and watch Secret") != want {
			t.Errorf("%s: got %s", path, html)
		}
	}
}

func TestSearchFindsClusters(t *testing.T) {
	t.Parallel()
	get := troubledFleet(t, 2, 0)
	own := "/clusters/default/" + storeName(1)
	for text, want := range map[string]string{
		storeName(1): own, "DEFAULT/" + storeName(1): own, "west1": "/?q=west1", "0001": "/?q=0001", "0002": "/commits/0002", "shop": "/?q=shop",
	} {
		if got := get("/search?q=" + text).Header().Get("Location"); got != want {
			t.Errorf("%s leads to %s, want %s", text, got, want)
		}
	}
	if html := get("/?q=0001").Body.String(); !strings.Contains(html, own) || strings.Contains(html, "/clusters/default/"+storeName(0)) {
		t.Errorf("got %s", html)
	}
	for _, path := range []string{"/clusters/default/none", "/clusters/default/a%2Fdeployments", "/clusters/default/" + storeName(1) + "%2Fdeployments"} {
		if code := get(path).Code; code != http.StatusNotFound {
			t.Errorf("%s answered %d", path, code)
		}
	}
}

func TestTheGridShowsWhatDiffersAndKeepsTheWholeName(t *testing.T) {
	t.Parallel()
	get := troubledFleet(t, 0, 12)
	for _, path := range []string{"/repos/default/shop", "/repos/default/shop?q=0007"} {
		if html := get(path).Body.String(); !strings.Contains(html, `aria-label="`+storeName(7)+`">…0007</a>`) {
			t.Errorf("%s: got %s", path, html)
		}
	}
}
