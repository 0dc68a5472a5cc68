package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// awaitLarge is Eventually for a check that is costly, of work that is long.
func (e *env) awaitLarge(check func() error) {
	e.t.Helper()
	testenv.Eventually(e.t, 5*patience, func() error {
		err := check()
		if err != nil {
			time.Sleep(300 * time.Millisecond)
		}
		return err
	})
}

// everyItem reads all pages of a list.
func everyItem[T any](e *env, path string) (items []T, err error) {
	for next := ""; ; {
		list, err := api[page[T]](e.Receiver, path+"?next="+url.QueryEscape(next))
		if items, next = append(items, list.Items...), list.Next; err != nil || next == "" {
			return items, err
		}
	}
}

// awaitEvery waits until a list has n items that are all accepted, and returns them.
func awaitEvery[T any](e *env, path string, n int, want string, accept func(T) bool) (items []T) {
	e.t.Helper()
	e.awaitLarge(func() (err error) {
		if items, err = everyItem[T](e, path); err != nil {
			return err
		}
		if left := slices.DeleteFunc(slices.Clone(items), accept); len(left) > 0 {
			return fmt.Errorf("%d are not %s, such as %+v", len(left), want, left[0])
		}
		if len(items) != n {
			return fmt.Errorf("%s lists %d, want %d", path, len(items), n)
		}
		return nil
	})
	return items
}

type pollStatus struct {
	repoStatus
	PollOverdue bool
}

func (e *env) awaitOverdueMetric(value string) {
	e.t.Helper()
	want := regexp.MustCompile(`(?m)^pushboat_polls_overdue ` + value + `$`)
	e.awaitLarge(func() error {
		_, body, err := get(e.Receiver.APIURL + "/metrics")
		if err == nil && !want.MatchString(body) {
			err = fmt.Errorf("no metric matches %s", want)
		}
		return err
	})
}

func TestS2NoGitRepoDropsOutOfPolling(t *testing.T) {
	const count, interval = 300, 8 * time.Second
	e := newEnv(t)
	e.AddCluster("local", nil)
	repos := map[string]*testenv.Repo{"fine": e.Repo, "fails": e.Git.Repo(t, "team/fails"), "hangs": e.Git.Repo(t, "team/hangs")}
	tips := map[string]string{}
	commitToAll := func(value string) {
		for kind, repo := range repos {
			tips[kind] = repo.Commit(app("web", value))
		}
	}
	commitToAll("1")
	var config strings.Builder
	for i := range count {
		kind := "fine"
		if i%15 < 2 {
			kind = []string{"fails", "hangs"}[i%15]
		}
		// Paused, since polling is all that is looked at.
		config.WriteString(e.GitRepo(fmt.Sprintf("%s-%d", kind, i), "repo: "+repos[kind].URL, "pollingInterval: "+interval.String(), "paused: true"))
	}
	e.WriteConfig("gitrepos.yaml", config.String())
	flags := []string{"--git-timeout", "2s", "--retry-max", "4s", "--lease", "5s"}
	e.Start(flags...)

	kindOf := func(s pollStatus) string { kind, _, _ := strings.Cut(s.Name, "-"); return kind }
	atTip := func(s pollStatus) bool { return s.Commit == tips[kindOf(s)] && s.Failures == 0 }
	// One good look at each is enough: on a busy machine, some healthy poll is always timing out.
	awaitEach := func(want string, accept func(pollStatus) bool) map[string]pollStatus {
		t.Helper()
		seen := map[string]pollStatus{}
		awaitEvery(e, "/repos", count, want, func(s pollStatus) bool {
			if seen[s.Name].Name == "" && accept(s) {
				seen[s.Name] = s
			}
			return seen[s.Name].Name != ""
		})
		return seen
	}
	awaitPolls := func() map[string]pollStatus {
		t.Helper()
		since := time.Now()
		return awaitEach("polled again", func(s pollStatus) bool {
			if !s.LastChecked.After(since) || s.PollOverdue {
				return false
			}
			if wait := s.NextCheck.Sub(s.LastChecked); wait <= 0 || wait > interval*11/10+time.Second {
				t.Fatalf("the next poll is %s after the last: %+v", wait, s)
			}
			return (kindOf(s) == "fine" && atTip(s)) || (kindOf(s) != "fine" && s.State == "Unreachable")
		})
	}
	awaitEach("at the tip", atTip)

	e.Git.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case strings.Contains(r.URL.Path, "/fails"):
			testenv.Refuse(http.StatusServiceUnavailable)(w, r, next)
		case strings.Contains(r.URL.Path, "/hangs"):
			testenv.Hang()(w, r, next)
		default:
			next.ServeHTTP(w, r)
		}
	})
	commitToAll("2")
	awaitPolls()

	e.Worker.Kill()
	e.awaitOverdueMetric(`[1-9]\d*`)
	all, err := everyItem[pollStatus](e, "/repos")
	if must(t, err); !slices.ContainsFunc(all, func(s pollStatus) bool { return s.PollOverdue }) {
		t.Error("no status says that its poll is overdue")
	}
	e.StartWorker(flags...)
	awaitPolls()
	e.awaitOverdueMetric("0")

	e.loseRedis()
	perSecond := map[int64]int{}
	for _, s := range awaitPolls() {
		if perSecond[s.NextCheck.Unix()]++; perSecond[s.NextCheck.Unix()] > count/2 {
			t.Fatalf("most polls are due in the same second: %v", perSecond)
		}
	}

	e.Git.Intercept(nil)
	awaitEach("at the tip", atTip)
}

func TestS4OneChangeAmongManyBundlesCostsOnlyItsOwnRequests(t *testing.T) {
	const healthy, failing = 1260, 50
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	for i := range healthy {
		e.Repo.Write(app(fmt.Sprintf("fine-%04d", i), "1"))
	}
	for i := range failing {
		name := fmt.Sprintf("broken-%d", i)
		e.Repo.Write(files{"apps/" + name + "/o.yaml": configMap(name, "1") + "misspelt: true\n"})
	}
	commit := e.Repo.Commit(nil)
	e.Start("--drift-interval", "1h", "--retry-max", "10s", "--lease", "1m", "--cluster-timeout", "1m")
	settled := func() {
		t.Helper()
		e.awaitLarge(func() error {
			if s := e.Status("shop"); s.Commit != commit || s.Deployments.Ready != healthy {
				return fmt.Errorf("not all healthy bundles are ready: %+v", s)
			}
			return nil
		})
		awaitEvery(e, repoPath("shop")+"/deployments", healthy+failing, "settled", func(d deployment) bool {
			if strings.Contains(d.Bundle, "broken") {
				return d.State == "Failed"
			}
			return d.State == "Ready" && d.Commit == commit
		})
	}
	// Each look at the status reads every deployment, so none is taken until all have been tried.
	rdb := e.Redis.Client()
	e.awaitLarge(func() error {
		tried, err := rdb.HLen(t.Context(), storedPrefix+"observed:"+configNamespace+"/shop").Result()
		if err == nil && tried < healthy+failing {
			err = fmt.Errorf("%d deployments have been tried", tried)
		}
		return err
	})
	settled()
	e.awaitNoJobs()

	local.Proxy.Reset()
	commit = e.Push(app("fine-0630", "2"))
	local.AwaitValue("fine-0630", "2")
	settled()
	// A broken bundle's retry tries to create its object, whose name is then not in the path.
	isRetry := func(r testenv.Request) bool {
		return strings.Contains(r.Path, "broken-") || r.Method == http.MethodPost
	}
	requests := slices.DeleteFunc(local.Proxy.Requests(), isRetry)
	if len(requests) > 4 || slices.ContainsFunc(requests, func(r testenv.Request) bool { return !strings.Contains(r.Path, "fine-0630") }) {
		t.Errorf("want at most 4 requests, all for the changed bundle; have %d: %v", len(requests), requests[:min(len(requests), 20)])
	}
}

func TestS5RolloutFinishesAroundMissingSecretsKillsAndLostKeys(t *testing.T) {
	const bundles = 50
	e := newEnv(t)
	var clusters []*cluster
	for _, name := range []string{"a", "b", "no-kubeconfig", "no-values"} {
		clusters = append(clusters, e.AddCluster(name, nil))
	}
	noKubeconfig, noValues := clusters[2], clusters[3]
	values := map[string]string{"values.yaml": "value: from-secret"}
	for _, c := range clusters[:3] {
		c.applySecret("extra", values)
	}
	e.RemoveConfig("secret-kubeconfig-no-kubeconfig.yaml")
	e.SetGitRepo("shop", "paths: [apps/*]", "targets: [{clusterSelector: {}}]")
	for i := range bundles - 1 {
		e.Repo.Write(app(fmt.Sprintf("plain-%02d", i), "1"))
	}
	commit := e.Repo.Commit(merged(chart("apps/chart"), files{
		"apps/chart/fleet.yaml": "helm: {releaseName: greeter, valuesFrom: [{secretKeyRef: {name: extra}}]}",
	}))

	flags := []string{"--lease", "4s", "--retry-max", "3s"}
	rdb := e.Redis.Client()
	e.StartReceiver()
	for i, lost := range [][]string{{"queue:bulk", "observed:default/shop"}, {"queue:jobs", "queue:due", "contents:default/shop"}} {
		midway := newGate(clusters[i].Proxy, writeOf(fmt.Sprintf("/configmaps/plain-%d5", 1+2*i)))
		if i == 0 {
			// Held from the start, so that the first worker cannot get past the second's turn.
			newGate(clusters[1].Proxy, writeOf("/configmaps/plain-35"))
		}
		e.StartWorker(flags...)
		e.Await(midway.Reached, "the rollout to be under way")
		e.Worker.Kill()
		midway.Open()
		for _, key := range lost {
			must(t, rdb.Del(t.Context(), storedPrefix+key).Err())
		}
	}
	e.StartWorker(flags...)
	e.StartWorker(flags...)

	awaitEvery(e, repoPath("shop")+"/deployments", bundles*len(clusters), "ready, or naming what is missing", func(d deployment) bool {
		switch {
		case d.Cluster == noKubeconfig.Name:
			return d.State == "Failed" && strings.Contains(d.Message, "kubeconfig-no-kubeconfig")
		case d.Cluster == noValues.Name && strings.HasSuffix(d.Bundle, "chart"):
			return d.State == "Failed" && strings.Contains(d.Message, "Secret "+noValues.Namespace+"/extra")
		}
		return d.State == "Ready"
	})

	noValues.applySecret("extra", values)
	e.SetSecret("kubeconfig-no-kubeconfig", map[string]string{"value": string(noKubeconfig.Proxy.Kubeconfig(noKubeconfig.Namespace))})
	e.AwaitReady("shop", commit)
	for _, c := range clusters {
		c.WantValue("greeter", "from-secret")
		for i := range bundles - 1 {
			c.WantValue(fmt.Sprintf("plain-%02d", i), "1")
		}
	}
}
