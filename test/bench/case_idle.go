package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

// The defaults that no flag sets: of polling without webhooks, and of planning with nothing to do.
const (
	pollInterval   = time.Minute
	replanInterval = 5 * time.Minute
)

// rest measures an idle installation. Checks and plans come only every few minutes, so unless the
// window is that long, a whole round of each is queued after it and scaled.
func (f *fleet) rest(r *result) {
	f.finish()
	repos := f.addPolledRepos()
	window, polls, checks := f.watchIdle(r, repos)

	due := func(n int, interval time.Duration) float64 { return float64(n) * window.Seconds / interval.Seconds() }
	share, writes := window.ownCPU()/window.Seconds, window.Requests.writes()
	r.show("CPU in the window, of one core", percent, 100*share)
	r.note("The window of %s held %d polls (%.0f are its share) and %d checks of clusters (%.0f). CPU is that of workers, receiver and Redis.",
		seconds.format(window.Seconds), polls, due(len(repos), pollInterval), checks, due(len(f.places), f.driftInterval))

	if window.Seconds < 1.1*max(f.driftInterval, replanInterval).Seconds() {
		var checkKeys []string
		for _, p := range f.places {
			checkKeys = append(checkKeys, state.CheckKey(model.Name{Namespace: "default", Name: p.namespace}))
		}
		planKeys := []string{state.PlanKey(f.key())}
		for i := range repos {
			planKeys = append(planKeys, state.PlanKey(model.Name{Namespace: "default", Name: polledName(i)}))
		}
		checked, planned := f.runNow(r, "all checks", state.CheckJob, checkKeys), f.runNow(r, "all plans", state.PlanJob, planKeys)
		missing := 1 - float64(checks)/due(len(f.places), f.driftInterval) // negative if the window had too many
		share *= max(1, due(len(repos), pollInterval)/float64(polls))
		share += missing*checked.ownCPU()/f.driftInterval.Seconds() + planned.ownCPU()/replanInterval.Seconds()
		writes += checked.Requests.writes() + planned.Requests.writes()
		r.show("API requests for each check of a cluster", number, float64(checked.Requests.total())/float64(len(f.places)))
		r.note("SCALED, erring high: the window's CPU is raised by any shortfall of polls. Then all checks and all plans were queued once, "+
			"and their CPU added at their intervals of %s and %s: plans in full, checks for the %.0f%% by which the window fell short. -idle 5m30s scales nothing.",
			f.driftInterval, replanInterval, 100*missing)
	}
	f.verify(f.places, f.fleetBundles, f.value)
	r.limit("CPU, of one core", percent, 100*share, 5)
	r.limit("Cluster writes", number, float64(writes), 0)
	f.describe(r)
}

// watchIdle meters a window that lasts until every repository has been polled.
func (f *fleet) watchIdle(r *result, repos []string) (window *usage, polls, checks int) {
	listings := func() counts {
		all := counts{}
		for _, name := range repos {
			all[name] = f.git.Listings(name)
		}
		return all
	}
	f.progress("idling for %s or a little more", max(f.idle, pollInterval))
	m := f.meter(r, "window")
	defer m.close()
	m.during(func() {
		earlier, checksBefore := listings(), f.jobsRun(state.CheckJob)
		f.sleep(max(f.idle, pollInterval))
		f.await(func() error {
			polled := listings().since(earlier)
			if polls = polled.total(); len(polled) < len(repos) {
				return fmt.Errorf("%d of %d repositories have been polled", len(polled), len(repos))
			}
			return nil
		})
		checks = f.jobsRun(state.CheckJob) - checksBefore
	})
	return m.usage, polls, checks
}

// runNow meters jobs that are queued ahead of their time.
func (f *fleet) runNow(r *result, name string, kind state.JobKind, keys []string) *usage {
	m := f.meter(r, name)
	defer m.close()
	earlier := f.jobsRun(kind)
	m.during(func() {
		f.must(queue.New(f.keys).Add(f.ctx, queue.Background, keys...))
		f.awaitNoJobs()
	})
	f.await(func() error {
		if n := f.jobsRun(kind) - earlier; n < len(keys) {
			return fmt.Errorf("%d of %d %s jobs have run", n, len(keys), kind)
		}
		return nil
	})
	return m.usage
}

func polledName(i int) string { return fmt.Sprint("polled-", i) }

// addPolledRepos deploys GitRepos with default polling, and returns their
// repositories. Each has its own, so that none shares a listing of refs.
func (f *fleet) addPolledRepos() (repos []string) {
	f.progress("deploying %d more GitRepos", f.polledRepos)
	original, value := f.git.Repo(f.t, "polled/original"), f.newValue()
	for i := range f.polledRepos {
		original.Write(map[string]string{polledName(i) + "/configmap.yaml": configMap(polledName(i), value)})
	}
	original.Commit(nil)
	var documents []string
	for i := range f.polledRepos {
		name := polledName(i)
		f.must(os.CopyFS(filepath.Join(filepath.Dir(original.BareDir), name+".git"), os.DirFS(original.BareDir)))
		repos = append(repos, "polled/"+name)
		documents = append(documents, gitRepoYAML(name, f.git.URL+"/"+repos[i]+".git",
			fmt.Sprintf("paths: [%s], targets: [{clusterName: %s}]", name, f.places[i%len(f.places)].namespace)))
	}
	f.configure(documents...)
	f.await(func() error {
		f.sleep(time.Second)
		f.awaitNoJobs()
		return f.allReady(f.polledRepos + 1)
	})
	for i := range f.polledRepos {
		f.verifyEach(f.places[i%len(f.places)], map[string]string{polledName(i): value})
	}
	f.awaitNoJobs()
	return repos
}

// allReady returns nil if every GitRepo is Ready, and there are so many besides those of busy-push and notice.
func (in *installation) allReady(least int) error {
	var n int
	for next := ""; ; {
		data, err := in.get("http://" + in.receiver.api + "/api/v1/repos?next=" + next)
		in.must(err)
		var page status.Page[status.Repo]
		in.must(json.Unmarshal(data, &page))
		for _, s := range page.Items {
			if s.State != model.Ready {
				return fmt.Errorf("GitRepo %s is %s: %s", s.Name, s.State, s.Message)
			}
			if s.Name != otherName && s.Name != watchedName {
				n++
			}
		}
		if next = page.Next; next == "" && n < least {
			return fmt.Errorf("%d of %d GitRepos are configured", n, least)
		} else if next == "" {
			return nil
		}
	}
}
