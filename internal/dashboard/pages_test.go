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
	"github.com/pushboat/pushboat/internal/testenv"
)

// show returns the HTML of a page, once the named GitRepos of the namespace default have the state that put writes.
func show(t *testing.T, path string, repos []string, put func(*queue.Tx, *config.Repo)) string {
	t.Helper()
	rdb := testenv.Redis(t).Client()
	api := &server.API{
		Base:   server.Base{Secrets: &redact.Redactor{}, Log: slog.New(slog.DiscardHandler)},
		Config: new(config.Live), Queue: queue.New(rdb), Store: state.New(rdb), Metrics: prometheus.NewRegistry(), Loopback: true,
	}
	var objects config.Objects
	for _, name := range repos {
		objects.Repos = append(objects.Repos, &v1alpha1.GitRepo{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: v1alpha1.GitRepoSpec{Paused: true}})
	}
	snapshot := config.NewSnapshot(objects, time.Now(), nil)
	api.Config.Set(snapshot)
	var tx queue.Tx
	for _, name := range snapshot.RepoNames() {
		put(&tx, snapshot.Repo(name))
	}
	if err := api.Queue.Commit(t.Context(), &tx); err != nil {
		t.Fatal(err)
	}
	reply := httptest.NewRecorder()
	Handler(t.Context(), api).ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1"+path, nil))
	if reply.Code != http.StatusOK {
		t.Fatalf("%s answered %d: %s", path, reply.Code, reply.Body)
	}
	return reply.Body.String()
}

func TestACommitsWorstGitRepoIsShownWhateverItsName(t *testing.T) {
	t.Parallel()
	repos := []string{"zoo"}
	for i := range listRows {
		repos = append(repos, fmt.Sprint("shop-", i))
	}
	html := show(t, "/commits/abcd", repos, func(tx *queue.Tx, repo *config.Repo) {
		step := model.BecameReady
		if repo.Name == "zoo" {
			step = model.HasFailed
		}
		state.PutEvent(tx, repo.Key(), model.Event{Commit: strings.Repeat("abcd", 10), Step: step})
		state.PutEvent(tx, repo.Key(), model.Event{Commit: strings.Repeat("f", 40), Step: model.Polled})
	})
	if rows := strings.Split(html, "<tr ")[1:]; len(rows) != listRows || !strings.Contains(rows[0], "zoo") || !strings.Contains(html, "1 more GitRepo") {
		t.Errorf("got %s", html)
	}
}

func TestAGitReposPageShowsEachErrorOnce(t *testing.T) {
	t.Parallel()
	failure := func(message string) *model.Failure {
		return &model.Failure{Condition: model.Condition{State: model.Failed, Message: message}}
	}
	for name, c := range map[string]struct {
		source   *model.Failure
		rollouts []model.Rollout
		own      bool
	}{
		"a deployment fails":      {},
		"its rollout has halted":  {rollouts: []model.Rollout{{Bundle: "web", Halted: true, Message: "stage canary is halted"}}},
		"a bundle cannot be read": {source: failure("bundle web at commit abc: bad: value")},
		"git refuses as well":     {source: failure("the password is wrong"), own: true},
	} {
		html := show(t, "/repos/default/shop", []string{"shop"}, func(tx *queue.Tx, repo *config.Repo) {
			d := model.Deployment{Repo: repo.Key(), Slot: model.Slot{Cluster: "local", Bundle: "web"}}
			state.PutSource(tx, d.Repo, model.Source{Failure: c.source})
			state.PutPlan(tx, d.Repo, model.Plan{Rollouts: c.rollouts})
			state.PutDesired(tx, d, model.Desired{Action: model.Deploy, Generation: 1})
			state.PutObserved(tx, d, model.Observed{Failure: failure("bad: value")})
		})
		if strings.Contains(html, `id="own"`) != c.own || !strings.Contains(html, ">bad: value</p>") {
			t.Errorf("%s: got %s", name, html)
		}
	}
}

func TestAPauseSaysThatItHoldsRemovals(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"/repos/default/shop", "/repos/default/shop/actions/pause"} {
		html := show(t, path, []string{"shop"}, func(tx *queue.Tx, repo *config.Repo) { state.PutSource(tx, repo.Key(), model.Source{}) })
		if !strings.Contains(html, "and removals wait") {
			t.Errorf("%s: got %s", path, html)
		}
	}
}
