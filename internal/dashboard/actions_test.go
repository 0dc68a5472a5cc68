package dashboard

import (
	"fmt"
	"html"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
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

const shopPage = "/repos/default/shop"

var shopName = model.Name{Namespace: "default", Name: "shop"}

// console is a receiver with a real Redis and no worker: the test writes the state that workers would.
// It has the GitRepo shop, which targets the Clusters eu and us.
type console struct {
	t   *testing.T
	api *server.API
	url string
	// client is logged in as an operator.
	client *http.Client
}

func newConsole(t *testing.T) *console {
	t.Parallel()
	rdb := testenv.Redis(t).Client()
	c := &console{t: t, api: &server.API{
		Base:   server.Base{Secrets: &redact.Redactor{}, Log: slog.New(slog.DiscardHandler)},
		Config: new(config.Live), Queue: queue.New(rdb), Store: state.New(rdb), Metrics: prometheus.NewRegistry(), Token: "operator", ReadToken: "reader",
	}}
	c.configure(config.Controls{})
	receiver := httptest.NewServer(Handler(t.Context(), c.api))
	t.Cleanup(receiver.Close)
	c.url = receiver.URL
	return c.as("operator")
}

func (c *console) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// as logs in with another browser.
func (c console) as(token string) *console {
	jar, err := cookiejar.New(nil)
	c.must(err)
	c.client = &http.Client{Jar: jar, Timeout: time.Minute}
	c.submit("/login", url.Values{"token": {token}}, http.StatusOK)
	return &c
}

func (c *console) configure(shop config.Controls, pausedClusters ...string) {
	objects := config.Objects{Repos: []*v1alpha1.GitRepo{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"},
		Spec:       v1alpha1.GitRepoSpec{Paused: shop.Paused, Pin: shop.Pin, Targets: []v1alpha1.Target{{ClusterSelector: &metav1.LabelSelector{}}}},
	}}}
	for _, name := range []string{"eu", "us"} {
		cluster := &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
		cluster.Spec.Paused = slices.Contains(pausedClusters, name)
		objects.Clusters = append(objects.Clusters, &config.Cluster{Cluster: cluster})
	}
	c.api.Config.Set(config.NewSnapshot(objects, time.Now(), nil))
}

func (c *console) put(write func(*queue.Tx)) {
	var tx queue.Tx
	write(&tx)
	c.must(c.api.Queue.Commit(c.t.Context(), &tx))
}

func ofShop(cluster, bundle string) model.Deployment {
	return model.Deployment{Repo: shopName, Slot: model.Slot{Cluster: cluster, Bundle: bundle}}
}

// awaitStage makes the bundles b0, b1 and so on await approval for the stage production, on these clusters.
func (c *console) awaitStage(bundles int, generation int64, clusters ...string) {
	c.put(func(tx *queue.Tx) {
		plan := model.Plan{Commit: strings.Repeat("a", 40)}
		for i := range bundles {
			bundle := fmt.Sprint("b", i)
			for _, cluster := range clusters {
				state.PutDesired(tx, ofShop(cluster, bundle), model.Desired{Action: model.Deploy, Staging: &model.Staging{Stage: "production", Asks: true, NextGeneration: generation}})
			}
			plan.Rollouts = append(plan.Rollouts, model.Rollout{Bundle: bundle, Message: "stage production waits for approval", Stages: []model.Stage{
				{Name: "production", Phase: model.AwaitingApproval, Clusters: len(clusters)},
			}})
		}
		plan.Rollouts = plan.Rollouts[:min(bundles, 50)] // as the plan job does
		state.PutPlan(tx, shopName, plan)
	})
}

func (c *console) holdRemoval(bundle string) {
	c.put(func(tx *queue.Tx) {
		state.PutDesired(tx, ofShop("eu", bundle), model.Desired{Action: model.Remove, Generation: 1, Hold: &model.Condition{State: model.Waiting}})
	})
}

// send returns the page, and fails the test unless it has the status and every part.
func (c *console) send(method, path string, form url.Values, want int, parts ...string) string {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(form.Encode()))
	c.must(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	reply, err := c.client.Do(request)
	c.must(err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	c.must(err)
	page := html.UnescapeString(string(body))
	if reply.StatusCode != want || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(page, part) }) {
		_, main, _ := strings.Cut(page, "<main")
		c.t.Errorf("%s %s: want %d with %q, have %d: %.1500s", method, path, want, parts, reply.StatusCode, main)
	}
	return page
}

func (c *console) open(path string, parts ...string) string {
	c.t.Helper()
	return c.send(http.MethodGet, path, nil, http.StatusOK, parts...)
}

func (c *console) submit(path string, form url.Values, want int, parts ...string) string {
	c.t.Helper()
	return c.send(http.MethodPost, path, form, want, parts...)
}

// ask opens a question that says every part, and returns its form.
func (c *console) ask(path string, parts ...string) url.Values {
	c.t.Helper()
	form := url.Values{}
	for _, field := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(c.open(path, parts...), -1) {
		form.Set(field[1], field[2])
	}
	return form
}

func (c *console) wantApproved(want int) {
	c.t.Helper()
	stored, err := c.api.Store.Planning(c.t.Context(), shopName, state.Prompt)
	if err != nil || len(stored.Approved) != want {
		c.t.Errorf("want %d approved, have %v (%v)", want, slices.Collect(maps.Keys(stored.Approved)), err)
	}
}

// wantActions compares the history's actions, newest first.
func (c *console) wantActions(want ...string) {
	c.t.Helper()
	events, err := c.api.Store.Events(c.t.Context(), shopName)
	c.must(err)
	var have []string
	for _, e := range status.Actions(events) {
		have = append(have, strings.TrimSpace(fmt.Sprintf("%s by %s %s", e.Step, e.By, e.Cluster)))
	}
	if !slices.Equal(have, want) {
		c.t.Errorf("the actions are %q, want %q", have, want)
	}
}

func TestAnApprovalIsRefusedUnlessItCoversWhatWasShown(t *testing.T) {
	const approve = shopPage + "/actions/approve?bundle=b0&stage=production"
	for name, change := range map[string]func(*console){
		"a cluster joins the stage":       func(c *console) { c.awaitStage(1, 1, "eu", "us") },
		"the values change, in no commit": func(c *console) { c.awaitStage(1, 2, "eu") },
	} {
		t.Run(name, func(t *testing.T) {
			c := newConsole(t)
			c.awaitStage(1, 1, "eu")
			form := c.ask(approve, "b0", "1 cluster", "eu")
			change(c)
			c.submit(approve, form, http.StatusConflict, "has changed since it was shown", `href="`+approve+`">Ask again`, `href="`+shopPage+`" data-cancel>Back`)
			c.wantApproved(0)
			c.submit(approve, c.ask(approve), http.StatusOK, "The stage is approved")
			c.wantActions("approved by API token")
		})
	}
}

func TestARemovalIsRefusedIfMoreAwaitsItThanWasShown(t *testing.T) {
	const remove = shopPage + "/actions/remove"
	c := newConsole(t)
	c.holdRemoval("db")
	form := c.ask(remove, "Remove 1 deployment")
	c.holdRemoval("web")
	c.submit(remove, form, http.StatusConflict, "2 deployments", "Ask again")
	c.wantApproved(0)
}

func TestARemovalThatIsConfirmedTwiceIsAlreadyApproved(t *testing.T) {
	const remove = shopPage + "/actions/remove"
	c := newConsole(t)
	c.holdRemoval("db")
	form, otherWindow := c.ask(remove), c.ask(remove)
	c.submit(remove, form, http.StatusOK, "The removal is approved")
	c.submit(remove, form, http.StatusOK, "Already approved", "by API token")
	c.put(func(tx *queue.Tx) {
		state.DeleteApproval(tx, ofShop("eu", "db"))
		state.DeleteDeployment(tx, ofShop("eu", "db"))
	})
	c.submit(remove, form, http.StatusOK, "Already approved")
	c.submit(remove, otherWindow, http.StatusOK, "Already approved")
	c.wantApproved(0)
	c.wantActions("approved by API token")

	// If an approval is lost and the same is asked again, it can be given again.
	c.holdRemoval("db")
	c.submit(remove, c.ask(remove), http.StatusOK, "The removal is approved")
	c.wantApproved(1)
}

func TestADoubleClickActsOnce(t *testing.T) {
	for path, step := range map[string]string{
		shopPage + "/actions/approve?bundle=b0&stage=production": "approved by API token", shopPage + "/actions/sync": "synced by API token",
		"/queue/retry?job=fetch:default/shop": "retried by API token",
	} {
		t.Run(step, func(t *testing.T) {
			c := newConsole(t)
			c.awaitStage(1, 1, "eu")
			c.put(func(tx *queue.Tx) { state.PutSource(tx, shopName, model.Source{Failure: &model.Failure{}}) })
			form := c.ask(path)
			var clicks sync.WaitGroup
			pages := make([]string, 4)
			for i := range pages {
				clicks.Go(func() { pages[i] = c.submit(path, form, http.StatusOK) })
			}
			clicks.Wait()
			if n := strings.Count(strings.Join(pages, ""), "<h1>Already"); n != len(pages)-1 {
				t.Errorf("%d of %d clicks were told that it is already done", n, len(pages))
			}
			c.wantActions(step)

			// Someone who is asked again means it again.
			c.submit(path, c.ask(path), http.StatusOK, `id="done"`)
			c.wantActions(step, step)
		})
	}
}

func TestARefusedActionHasAWayBack(t *testing.T) {
	c := newConsole(t)
	for path, back := range map[string]string{
		shopPage + "/actions/remove": shopPage, shopPage + "/actions/rollback": shopPage, shopPage + "/actions/approve?stage=none": shopPage,
	} {
		c.send(http.MethodGet, path, nil, http.StatusConflict, `href="`+back+`" data-cancel>Back`)
	}
	c.send(http.MethodGet, "/queue/retry?job=fetch:default/shop", nil, http.StatusNotFound, `href="/queue" data-cancel>Back`)

	const sync = "/clusters/default/eu/actions/sync"
	form := c.ask(sync, "Sync cluster default/eu?")
	c.configure(config.Controls{}, "eu")
	c.submit(sync, form, http.StatusConflict, "does not end the Cluster's pause", `href="`+sync+`">Ask again`, `href="/clusters/default/eu" data-cancel>Back`)
	c.submit(sync, url.Values{"csrf": {"of another login"}}, http.StatusForbidden, "Ask again")
	c.as("reader").send(http.MethodGet, sync, nil, http.StatusForbidden, "may not update Clusters", ">Back<")
	c.send(http.MethodGet, "/clusters/default/eu/actions/rollback", nil, http.StatusNotFound, "no such action")
	c.send(http.MethodGet, "/clusters/default/shop/actions/pause", nil, http.StatusNotFound, "no Cluster")
}

func TestResumeSaysWhoseHoldItEndsAndWhatThenDeploys(t *testing.T) {
	c := newConsole(t)
	old, tip := strings.Repeat("a", 40), strings.Repeat("b", 40)
	c.configure(config.Controls{Paused: true, Pin: &v1alpha1.Pin{Commit: old}}, "us")
	c.put(func(tx *queue.Tx) {
		state.PutSource(tx, shopName, model.Source{Commit: old})
		state.PutHeld(tx, shopName, tip)
		state.PutDesired(tx, ofShop("eu", "gone"), model.Desired{Action: model.Keep, Hold: &model.Condition{State: model.Paused}})
		state.PutEvent(tx, shopName, model.Event{Step: model.WasPinned, Commit: old, By: "oncall"})
		state.PutEvent(tx, shopName, model.Event{Step: model.WasPaused, By: "release"})
		state.PutPause(tx, model.Subject{Kind: model.ClusterKind, Name: model.Name{Namespace: "default", Name: "us"}}, state.Pause{By: "platform"})
	})
	c.open(shopPage+"/actions/resume", "the pause (set by release", "the pin to commit aaaaaaaaaaaa (set by oncall",
		"Commit bbbbbbbbbbbb is then deployed to 1 cluster", ">eu<", "removal of 1 deployment", "until that Cluster is resumed: us")
	c.open("/clusters/default/us/actions/resume", "pause (set by platform", "GitRepo shop is paused itself")
	c.configure(config.Controls{Pin: &v1alpha1.Pin{Commit: old}}, "us")
	c.open("/clusters/default/us/actions/resume", "GitRepo shop then deploys commit aaaaaaaaaaaa there, to which it is pinned")
}

func TestARollbackThatAPausedClusterHoldsOffersThatClustersResume(t *testing.T) {
	const ofCluster, ofRepo = `href="/clusters/default/us/actions/resume"`, `href="` + shopPage + `/actions/resume">Resume`
	c := newConsole(t)
	pinned := config.Controls{Pin: &v1alpha1.Pin{Commit: strings.Repeat("a", 40)}}
	c.configure(pinned, "us")
	if page := c.open(shopPage, ofCluster, "Lift the pin"); strings.Contains(page, ofRepo) {
		t.Error("the GitRepo's Resume is offered")
	}
	if page := c.as("reader").open(shopPage, `href="/clusters/default/us"`); strings.Contains(page, "/actions/") {
		t.Error("a reader is offered an action")
	}
	c.configure(pinned)
	if page := c.open(shopPage, ofRepo); strings.Contains(page, ofCluster) {
		t.Error("a Cluster that is not paused can be resumed")
	}
}

func TestBundlesThatAwaitOneStageShareOneApproval(t *testing.T) {
	for _, bundles := range []int{30, 80} { // a plan lists only the first rollouts
		t.Run(fmt.Sprint(bundles), func(t *testing.T) {
			c := newConsole(t)
			c.awaitStage(bundles-1, 1, "eu", "us")
			page := c.open(shopPage)
			buttons := regexp.MustCompile(`class="approve [^"]*" href="([^"]+)"`).FindAllStringSubmatch(page, -1)
			if cards := strings.Count(page, `<ol class="stages">`); len(buttons) != 1 || cards > 2 {
				t.Fatalf("the page has %d buttons on %d cards", len(buttons), cards)
			}
			approve := buttons[0][1]
			form := c.ask(approve, fmt.Sprint(bundles-1, " bundles"), fmt.Sprintf(">b%d<", bundles-2), ">eu<", ">us<")
			c.awaitStage(bundles, 1, "eu", "us")
			c.submit(approve, form, http.StatusConflict, fmt.Sprint(bundles, " bundles"))
			c.wantApproved(0)
			c.submit(approve, c.ask(approve), http.StatusOK)
			c.wantApproved(2 * bundles)
		})
	}
}

func TestLoggingOutEndsTheLivePagesOfThatLoginAlone(t *testing.T) {
	c := newConsole(t)
	watch := func(browser *console) io.Reader {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, c.url+"/", nil)
		c.must(err)
		request.Header.Set("Accept", "text/event-stream")
		reply, err := browser.client.Do(request)
		c.must(err)
		t.Cleanup(func() { reply.Body.Close() })
		return reply.Body
	}
	mine, colleagues := watch(c), watch(c.as("operator"))
	c.submit("/logout", nil, http.StatusOK, "Log in")
	if _, err := io.Copy(io.Discard, mine); err != nil {
		t.Fatalf("the stream has not ended: %v", err)
	}
	c.send(http.MethodGet, "/session", nil, http.StatusUnauthorized)

	c.put(func(tx *queue.Tx) {
		state.PutSource(tx, shopName, model.Source{Failure: &model.Failure{Condition: model.Condition{State: model.Failed, Message: "after the logout"}}})
	})
	for seen, part := "", make([]byte, 1<<16); !strings.Contains(seen, "after the logout"); {
		n, err := colleagues.Read(part)
		c.must(err)
		seen += string(part[:n])
	}
}

func TestARetryIsInTheHistoryAndIsRefusedIfItWouldDoSomethingElse(t *testing.T) {
	const retry = "/queue/retry?job=deploy:default/shop/eu/web"
	c := newConsole(t)
	failure := &model.Failure{Condition: model.Condition{State: model.Failed, Message: "quota exceeded"}}
	plan := func(d model.Desired) {
		c.put(func(tx *queue.Tx) {
			state.PutDesired(tx, ofShop("eu", "web"), d)
			state.PutObserved(tx, ofShop("eu", "web"), model.Observed{Failure: failure})
			state.PutCheck(tx, model.Name{Namespace: "default", Name: "eu"}, model.Check{Failure: failure})
		})
	}
	plan(model.Desired{Action: model.Deploy, Generation: 1, Commit: strings.Repeat("a", 40)})
	form := c.ask(retry, "quota exceeded", "commit aaaaaaaaaaaa")
	c.submit(retry, form, http.StatusOK, "queued to run now")
	c.open(shopPage, "by API token", "bundle web")

	form = c.ask(retry)
	plan(model.Desired{Action: model.Remove, Generation: 2})
	c.submit(retry, form, http.StatusConflict, "uninstall", "Ask again", `href="/queue" data-cancel>Back`)

	const check = "/queue/retry?job=check:default/eu"
	c.submit(check, c.ask(check), http.StatusOK)
	c.wantActions("retried by API token eu", "retried by API token eu")
}
