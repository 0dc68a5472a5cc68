package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

type timeline struct {
	Commit, Outcome string
	Events          []struct {
		Time          time.Time
		Step, Message string
	}
}

func (e *env) awaitTimeline(commit string, steps ...string) (found timeline) {
	e.t.Helper()
	e.Eventually(func() error {
		history, err := api[page[timeline]](e.Receiver, repoPath("shop")+"/history")
		i := slices.IndexFunc(history.Items, func(t timeline) bool { return t.Commit == commit })
		if err != nil || i < 0 {
			return fmt.Errorf("no timeline of %s in %+v (%w)", commit, history.Items, err)
		}
		var got []string
		found = history.Items[i]
		for j, event := range found.Events {
			if got = append(got, event.Step); event.Time.IsZero() || (j > 0 && event.Time.Before(found.Events[j-1].Time)) {
				e.t.Fatalf("times are out of order: %+v", found)
			}
		}
		if !slices.Equal(got, steps) {
			return fmt.Errorf("steps are %v, want %v", got, steps)
		}
		return nil
	})
	return found
}

func TestHistoryTellsWhatBecameOfEachCommitAndDelivery(t *testing.T) {
	e, _ := newShop(t)
	e.awaitTimeline(e.Repo.Head(), "polled", "fetched", "applied", "ready")

	bad := e.Push(files{"apps/web/web.yaml": configMap("web", "2") + "datta: {}\n"})
	wantText(t, e.awaitTimeline(bad, "announced", "fetched", "failed").Events[2].Message, "shop-apps-web", "datta")
	good := e.Push(app("web", "3"))
	e.awaitTimeline(good, "announced", "fetched", "applied", "ready")
	wantText(t, e.awaitTimeline(bad, "announced", "fetched", "failed", "superseded").Events[3].Message, good)

	e.Deliver(pushHook(e.Repo.URL, "refs/heads/other", good))
	e.Deliver(githubHook(pushPayload(e.Repo.URL, "refs/heads/main", good), "wrong"))
	type delivery struct {
		Provider, Result, Reason string
		Repos                    []string
	}
	first, err := api[page[delivery]](e.Receiver, "/deliveries?limit=2")
	must(t, err)
	rest, err := api[page[delivery]](e.Receiver, "/deliveries?next="+first.Next)
	must(t, err)
	var got []string
	for _, d := range slices.Concat(first.Items, rest.Items) {
		got = append(got, d.Provider+" "+d.Result)
	}
	if want := []string{"github refused", "github ignored", "github queued", "github queued"}; !slices.Equal(got, want) || rest.Next != "" {
		t.Fatalf("deliveries are %q, want %q", got, want)
	}
	wantText(t, first.Items[1].Reason, "other")
	wantText(t, strings.Join(rest.Items[0].Repos, ","), "default/shop")
}

func TestWebhooksThatStopArrivingAreReported(t *testing.T) {
	e, local := newShop(t)
	type report struct {
		WebhooksMissed bool
		Warnings       []string
	}
	wantMissed := func(want bool) {
		t.Helper()
		r, err := api[report](e.Receiver, repoPath("shop"))
		_, metrics, _ := get(e.Receiver.APIURL + "/metrics")
		if must(t, err); r.WebhooksMissed != want || strings.Contains(fmt.Sprint(r.Warnings), "stopped arriving") != want ||
			strings.Contains(metrics, "\npushboat_webhooks_missed 1") != want {
			t.Errorf("want missed to be %v, have %+v", want, r)
		}
	}
	e.AwaitReady("shop", e.Push(app("web", "2")))
	wantMissed(false)

	e.SetGitRepo("shop", "paths: [apps/*]", "pollingInterval: 200ms")
	e.AwaitChecks("shop", 2)
	silent := e.Repo.Commit(app("web", "3"))
	e.AwaitReady("shop", silent)
	local.WantValue("web", "3")
	wantMissed(true)
	e.awaitTimeline(silent, "polled", "fetched", "applied", "ready")

	e.Announce(silent)
	wantMissed(false)
}

func TestAPIRefusesStrangers(t *testing.T) {
	e := newEnv(t)
	out, err := e.Run(e.Bin.Receiver, append(e.commonFlags(), "--listen", "127.0.0.1:0", "--api-listen", ":0")...)
	if wantText(t, out, "--api-token"); err == nil {
		t.Error("the API started on every address without a token")
	}
	want := func(status int, method, url, host string, header http.Header) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
		must(t, err)
		request.Host, request.Header = host, header
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		if must(t, response.Body.Close()); response.StatusCode != status {
			t.Errorf("%s %s with host %q and %v: %d, want %d", method, url, host, header, response.StatusCode, status)
		}
	}
	open := e.StartReceiver()
	want(http.StatusOK, http.MethodGet, open.APIURL+"/api/v1/repos", "localhost", nil)
	want(http.StatusForbidden, http.MethodGet, open.APIURL+"/api/v1/repos", "rebound.example", nil)
	want(http.StatusForbidden, http.MethodPost, open.APIURL+"/api/v1/repos/a/b/approve", "", http.Header{"Origin": {"https://elsewhere.example"}})
	want(http.StatusNotFound, http.MethodGet, open.WebhookURL+"/api/v1/repos", "", nil)
	want(http.StatusBadRequest, http.MethodGet, open.APIURL+"/api/v1/repos?limit=0", "", nil)

	closed := e.StartReceiver("--api-token", "open-sesame")
	want(http.StatusUnauthorized, http.MethodGet, closed.APIURL+"/api/v1/repos", "", nil)
	want(http.StatusUnauthorized, http.MethodGet, closed.APIURL+"/api/v1/repos", "", http.Header{"Authorization": {"Bearer open"}})
	want(http.StatusOK, http.MethodGet, closed.APIURL+"/api/v1/repos", "any.example", http.Header{"Authorization": {"Bearer open-sesame"}})
	want(http.StatusOK, http.MethodGet, closed.APIURL+"/metrics", "", nil)
}
