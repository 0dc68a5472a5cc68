package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// outages are the ways in which a server is down, with the commits that land meanwhile.
var outages = []struct {
	name    string
	fault   testenv.Interceptor
	commits int
}{
	{"hangs", testenv.Hang(), 40},
	{"disconnects", testenv.Disconnect(), 3},
	{"refuses", testenv.Refuse(http.StatusServiceUnavailable), 3},
	{"throttles", testenv.Refuse(http.StatusTooManyRequests), 3},
	{"rejects the credentials", testenv.Refuse(http.StatusUnauthorized), 3},
}

// takeDown returns what ends the outage, and checks that requests during it were few: those
// that were under way at first, and then two a second at most, however much work waited.
func (e *env) takeDown(server interface{ Intercept(testenv.Interceptor) }, fault testenv.Interceptor) (restore func()) {
	var requests atomic.Int64
	since := time.Now()
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		requests.Add(1)
		fault(w, r, next)
	})
	return func() {
		e.t.Helper()
		server.Intercept(nil)
		if down := time.Since(since); requests.Load() > 10+int64(2*down.Seconds()) {
			e.t.Errorf("%d requests in the %s that it was down", requests.Load(), down)
		}
	}
}

var namesLastContact = regexp.MustCompile(`last contact \d{4}-\d\d-\d\dT`)

func (e *env) awaitUnreachable(repo string) {
	e.t.Helper()
	e.AwaitStatus(repo, "Unreachable with the last contact", func(s repoStatus) bool {
		return s.State == "Unreachable" && s.Failures > 0 && namesLastContact.MatchString(s.Message)
	})
}

func manyApps(n int, value string) files {
	all := files{}
	for i := range n {
		all = merged(all, app(fmt.Sprintf("app-%d", i), value))
	}
	return all
}

// newTwoClusterShop has committed manyApps for the Clusters "down" and "up", and started nothing.
func newTwoClusterShop(t *testing.T, bundles int) (e *env, down, up *cluster) {
	t.Helper()
	e = newEnv(t)
	down, up = e.AddCluster("down", nil), e.AddCluster("up", nil)
	e.SetGitRepo("shop", "paths: [apps/*]", "targets: [{clusterSelector: {}}]")
	e.Repo.Commit(manyApps(bundles, "1"))
	return e, down, up
}

func (c *cluster) awaitManyApps(n int, value string) {
	c.e.t.Helper()
	for i := range n {
		c.AwaitValue(fmt.Sprintf("app-%d", i), value)
	}
}

func TestClusterThatIsDownIsUnreachableAndCatchesUpOnce(t *testing.T) {
	const bundles = 3
	e, down, up := newTwoClusterShop(t, bundles)
	e.Start("--cluster-timeout", "2s", "--drift-interval", "1s")
	e.AwaitReady("shop", e.Repo.Head())

	restore := e.takeDown(down.Proxy, testenv.Hang())
	e.awaitUnreachable("shop") // with nothing to deploy
	restore()
	e.AwaitReady("shop", e.Repo.Head())

	for _, outage := range outages {
		t.Log("the cluster", outage.name)
		restore := e.takeDown(down.Proxy, outage.fault)
		var commit, value string
		for i := range outage.commits {
			value = fmt.Sprint(outage.name, i)
			commit = e.Push(manyApps(bundles, value))
		}
		up.awaitManyApps(bundles, value)
		e.awaitUnreachable("shop")
		down.Proxy.Reset() // no request has reached the server since it went down
		restore()
		e.AwaitReady("shop", commit)
		for i := range bundles {
			name := fmt.Sprintf("app-%d", i)
			down.WantValue(name, value)
			wantSame(t, "writes of "+name, down.writesTo("/configmaps/"+name), 1)
		}
	}
}

func TestHangingClusterCannotTakeAllOfAWorkersSlots(t *testing.T) {
	// Nothing times out, and the bundles outnumber all the slots that slow jobs may hold.
	const bundles = 36
	e, down, up := newTwoClusterShop(t, bundles)
	held := newGate(down.Proxy, anyRequest)
	e.Start("--cluster-timeout", "1h", "--concurrency", "2", "--target-concurrency", "2")
	up.awaitManyApps(bundles, "1")
	held.Open()
	down.awaitManyApps(bundles, "1")
	e.AwaitReady("shop", e.Repo.Head())
}

func TestGitServerThatIsDownIsUnreachableAndCatchesUpOnce(t *testing.T) {
	const timeout = 3 * time.Second
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	other := testenv.GitServer(t).Repo(t, "team/other")
	other.Commit(app("other", "1"))
	e.SetGitRepo("other", "paths: [apps/*]", "repo: "+other.URL)
	e.SetGitRepo("shop", "paths: [apps/*]", "pollingInterval: 1s")
	commit := e.Repo.Commit(app("web", "1"))
	e.Start("--git-timeout", timeout.String())
	e.AwaitReady("shop", commit)

	restore := e.takeDown(e.Git, testenv.Disconnect())
	e.awaitUnreachable("shop") // with no push
	restore()
	e.AwaitReady("shop", commit)

	for _, outage := range outages {
		t.Log("the git server", outage.name)
		e.awaitNoJobs()
		local.Proxy.Reset()
		restore := e.takeDown(e.Git, outage.fault)
		downloads := e.Git.Downloads(e.Repo.Name)
		wantState := func() { e.awaitUnreachable("shop") }
		if strings.Contains(outage.name, "credentials") {
			wantState = func() { e.AwaitFailed("shop", "credentials") }
		}
		wantState()
		var value string
		for i := range outage.commits {
			value = fmt.Sprint(outage.name, i)
			commit = e.Push(app("web", value))
		}
		tip := other.Commit(app("other", value))
		e.WantQueued(e.Deliver(pushHook(other.URL, mainRef, tip)), "other")
		e.AwaitReady("other", tip)
		wantState()
		listings := e.Git.Listings(e.Repo.Name)
		restore()
		e.Eventually(func() error {
			if e.Git.Listings(e.Repo.Name) == listings {
				return errors.New("git has not been asked again")
			}
			return nil
		})
		reached := time.Now()
		e.AwaitReady("shop", commit)
		catchUp := time.Since(reached)
		local.WantValue("web", value)
		wantSame(t, "writes", local.writesTo("/configmaps/web"), 1)
		// Only a download that has had the time to time out may be repeated. One more lists the commits that were never the tip.
		if n := e.Git.Downloads(e.Repo.Name) - downloads; n < 1 || n > min(outage.commits, 2)+int(catchUp/timeout) {
			t.Errorf("%d downloads in a catch-up of %s", n, catchUp)
		}
	}
}
