package server

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestASyncLooksAgainAtWhatIsUnreadyAndInScope(t *testing.T) {
	t.Parallel()
	const ofRepo, ofCluster = "POST " + shopPath + "/sync", "POST /api/v1/clusters/default/local/sync"
	for name, c := range map[string]struct {
		request, body string
		code          int
		bundles       string
		freesRollouts bool
	}{
		"a GitRepo":              {ofRepo, "", http.StatusOK, "api web", true},
		"one cluster of it":      {ofRepo, `{"cluster": "local"}`, http.StatusOK, "api web", false},
		"one bundle of it":       {ofRepo, `{"bundle": "web"}`, http.StatusOK, "web", false},
		"a ready deployment":     {ofRepo, `{"bundle": "db", "cluster": "local"}`, http.StatusOK, "", false},
		"a Cluster":              {ofCluster, "", http.StatusOK, "api web", false},
		"one bundle there":       {ofCluster, `{"bundle": "api"}`, http.StatusOK, "api", false},
		"an unknown bundle":      {ofRepo, `{"bundle": "wbe"}`, http.StatusNotFound, "", false},
		"an unknown cluster":     {ofRepo, `{"bundle": "web", "cluster": "eu"}`, http.StatusNotFound, "", false},
		"an unknown one there":   {ofCluster, `{"bundle": "wbe"}`, http.StatusNotFound, "", false},
		"a cluster of a Cluster": {ofCluster, `{"cluster": "eu"}`, http.StatusBadRequest, "", false},
		"a narrowed pause":       {"POST " + shopPath + "/pause", `{"bundle": "web"}`, http.StatusBadRequest, "", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, rdb := openAPI(t, "shop"), testenv.Redis(t).Client()
			a.Queue, a.Store = queue.New(rdb), state.New(rdb)
			for bundle, health := range map[string]model.State{"web": model.Progressing, "api": model.Progressing, "db": model.Ready} {
				storeHealth(t, a, model.Deployment{Repo: shop, Slot: model.Slot{Cluster: "local", Bundle: bundle}}, health)
			}
			ask(t, a.Handler(), c.request, c.body, c.code)

			jobs, err := rdb.HKeys(t.Context(), queue.JobsKey).Result()
			succeed(t, err)
			var bundles []string
			for _, job := range slices.Sorted(slices.Values(jobs)) {
				if bundle, ok := strings.CutPrefix(job, "deploy:default/shop/local/"); ok {
					bundles = append(bundles, bundle)
				}
			}
			if have := strings.Join(bundles, " "); have != c.bundles || slices.Contains(jobs, "check:default/local") != (c.code == http.StatusOK) {
				t.Errorf("the jobs are %v", jobs)
			}
			heads, err := a.Store.Heads(t.Context(), []model.Name{shop})
			if err != nil || heads[0].SyncAt.IsZero() == c.freesRollouts {
				t.Errorf("the sync is noted for rollouts at %v (%v)", heads[0].SyncAt, err)
			}
		})
	}
}
