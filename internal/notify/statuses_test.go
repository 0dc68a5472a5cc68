package notify

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestStandInsTakeEveryStateWithinTheirLimits(t *testing.T) {
	redis := testenv.Redis(t)
	for kind, want := range map[string][4]string{
		"github":               {"pending", "success", "failure", "error"},
		"gitlab":               {"running", "success", "failed", "canceled"},
		"bitbucket-cloud":      {"INPROGRESS", "SUCCESSFUL", "FAILED", "STOPPED"},
		"bitbucket-datacenter": {"INPROGRESS", "SUCCESSFUL", "FAILED", "CANCELLED"},
	} {
		t.Run(kind, func(t *testing.T) {
			server, n := newStandIn(t, kind), newNotifier(redis)
			n.DashboardURL = "https://pushboat.example"
			s := shopOn(t, n, kind, server)
			skipped := s.push()
			s.look(0)
			live := s.push()
			s.looks(2, 0)
			s.set(model.Ready, "")
			s.looks(3, time.Second)
			server.want(skipped, want[0], want[3])
			server.want(live, want[0], want[1])
			got := server.last(live)
			if got["description"] != "3 of 3 clusters ready" || got["target_url"]+got["url"] != "https://pushboat.example/repos/default/"+kind+"/commits/"+live {
				t.Errorf("status: %v", got)
			}

			// Everything is too long here, the link too.
			n.DashboardURL += strings.Repeat("/path", 40)
			s = shopOn(t, n, strings.Repeat("n", 230)+kind, server)
			broken := s.push()
			s.set(model.Ready, "")
			s.health[1] = model.Condition{State: model.Failed, Message: "\x1b[31m" + token + "\n" + strings.Repeat("🚀é", 500)}
			s.look(0)
			server.want(broken, want[2])
			got = server.last(broken)
			wantText(t, got["description"], "2 of 3 clusters ready. ", "cluster c1", "[redacted]", "…")
			if strings.ContainsAny(got["description"], "\x1b\n") {
				t.Errorf("control characters in %q", got["description"])
			}
			if strings.HasPrefix(kind, "bitbucket") && !strings.HasSuffix(got["url"], "shop/commits/"+broken) {
				t.Errorf("the link is not Bitbucket's own page: %s", got["url"])
			}
			s.wantNoWarnings()
		})
	}
}

func TestProgressIsPacedAndGitLabIsNotToldTwice(t *testing.T) {
	n := newNotifier(testenv.Redis(t))
	github, gitlab := newStandIn(t, "github"), newStandIn(t, "gitlab")
	for _, server := range []*standIn{github, gitlab} {
		s := shopOn(t, n, server.kind, server)
		commit := s.push()
		s.look(0)
		s.health[0].State = model.Ready
		if s.look(time.Second); server.count() != 1 {
			t.Errorf("%s: %d requests within a second", server.kind, server.count())
		}
		if s.look(time.Minute); server == github {
			wantText(t, server.last(commit)["description"], "1 of 3 clusters ready")
			continue
		}
		s.ledger = ledger{}
		s.looks(3, time.Minute)
		if server.want(commit, "running"); server.count() != 2 || server.last(commit)["ref"] != "main" {
			t.Errorf("%d requests, the last %v", server.count(), server.last(commit))
		}
		s.wantNoWarnings()
	}
}

func TestLastStatesArriveAfterAnOutage(t *testing.T) {
	server := newStandIn(t, "github")
	s := shopOn(t, newNotifier(testenv.Redis(t)), "shop", server)
	stranded := s.push()
	s.look(0)
	server.fail(answer(http.StatusBadGateway, "", nil))
	wasLive := s.push() // no job sees it as the tip
	s.set(model.Ready, "")
	tip := s.push()
	s.looks(100, time.Minute) // more attempts than the rate limit allows
	wantText(t, s.warnings, "notifications.commitStatus: cannot send the status of commit", "HTTP 502")

	server.fail(nil)
	s.looks(2, time.Hour)
	server.want(stranded, "pending", "error")
	server.want(wasLive, "success")
	server.want(tip) // final states come first
	s.look(0)
	server.want(tip, "pending")
	s.wantNoWarnings()
}

func TestOneRefusedCommitHoldsUpNoOtherAndIsGivenUp(t *testing.T) {
	server := newStandIn(t, "github")
	s := shopOn(t, newNotifier(testenv.Redis(t)), "shop", server)
	gone := s.push()
	s.look(0)
	tip := s.push()
	s.set(model.Ready, "")
	server.fail(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, gone) {
			answer(http.StatusUnprocessableEntity, `{"message": "No commit found for SHA"}`, nil)(w, r)
		}
	})
	s.looks(3, time.Hour)
	if wantText(t, s.warnings, model.Short(gone), "No commit found"); strings.Contains(s.warnings, model.Short(tip)) {
		t.Errorf("warnings: %s", s.warnings)
	}
	s.push()
	s.looks(30, time.Hour)
	wantText(t, s.warnings, "gave up on the last status of commit "+model.Short(gone))
	s.look(giveUpAfter)
	s.wantNoWarnings()
}

func TestLostHistoryLeavesNoCommitPending(t *testing.T) {
	redis, server := testenv.Redis(t), newStandIn(t, "github")
	s := shopOn(t, newNotifier(redis), "shop", server)
	live := s.push()
	s.set(model.Ready, "")
	s.look(0)
	stranded := s.push()
	s.look(0)
	must(t, redis.Client().FlushAll(t.Context()).Err())
	s.push()
	s.looks(4, gracePeriod)
	server.want(live, "success")
	server.want(stranded, "pending", "error")
}

func TestCommitHeldByAPinIsPendingUntilItsTurn(t *testing.T) {
	server := newStandIn(t, "github")
	s := shopOn(t, newNotifier(testenv.Redis(t)), "shop", server)
	pinned := s.push()
	s.set(model.Ready, "")
	atPin := s.source
	s.held = fmt.Sprintf("%040d", 1)
	s.objects.Repos[0].Spec.Pin, s.source.Commit = &v1alpha1.Pin{Commit: pinned}, s.held
	s.note(model.Hinted)
	s.source = atPin
	s.looks(4, time.Minute)
	server.want(pinned, "success")
	server.want(s.held, "pending")
	wantText(t, server.last(s.held)["description"], "pinned to "+model.Short(pinned))

	s.objects.Repos[0].Spec.Pin, s.source.Commit, s.source.SeenAt, s.held = nil, s.held, s.now, ""
	s.note(model.Announced)
	s.set(model.Ready, "")
	s.looks(2, time.Minute)
	server.want(s.source.Commit, "pending", "success")
}

func TestWorkersAndGitReposShareATokensLimit(t *testing.T) {
	redis, server := testenv.Redis(t), newStandIn(t, "github")
	workers := []*Notifier{newNotifier(redis), newNotifier(redis)}
	var shops []*shop
	for i := range 50 {
		s := shopOn(t, workers[i%2], fmt.Sprint("shop", i), server)
		s.push()
		s.look(0)
		shops = append(shops, s)
	}
	if server.count() != 40 {
		t.Errorf("progress took %d of a minute's 80 requests, want half", server.count())
	}
	for _, s := range shops {
		s.set(model.Ready, "")
		s.look(time.Second)
	}
	if server.count() != 80 {
		t.Errorf("%d requests, want 80", server.count())
	}
	server.want(shops[39].source.Commit, "pending", "success")
	wantText(t, shops[49].warnings, "waits for the rate limit")
}

func TestRetryAfterHoldsEveryUserOfTheToken(t *testing.T) {
	redis := testenv.Redis(t)
	for i, refusal := range []http.HandlerFunc{
		answer(http.StatusTooManyRequests, "", fields{"Retry-After": "3000"}),
		answer(http.StatusServiceUnavailable, "", fields{"Retry-After": time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)}),
		answer(http.StatusForbidden, "", fields{"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": fmt.Sprint(time.Now().Unix() + 3000)}),
		answer(http.StatusForbidden, `{"message": "You have exceeded a secondary rate limit"}`, nil),
	} {
		server := newStandIn(t, "github")
		server.fail(refusal)
		for _, name := range []string{"first", "second"} {
			s := shopOn(t, newNotifier(redis), name, server)
			s.push()
			s.set(model.Ready, "")
			s.looks(2, time.Minute)
			wantText(t, s.warnings, "the status of commit")
		}
		if server.count() != 1 {
			t.Errorf("answer %d: %d requests, want 1", i, server.count())
		}
	}

	server := newStandIn(t, "github")
	server.fail(answer(http.StatusTooManyRequests, "", fields{"Retry-After": "1"}))
	s := shopOn(t, newNotifier(redis), "third", server)
	commit := s.push()
	s.look(0)
	server.fail(nil)
	testenv.Eventually(t, time.Minute, func() error {
		if s.look(time.Second); server.last(commit) == nil {
			return fmt.Errorf("the hold has not ended")
		}
		return nil
	})
}

func TestFlappingCommitKeepsAPostForItsLastState(t *testing.T) {
	e, start := entry{Commit: "a"}, time.Now()
	now := start
	post := func() bool {
		at, needed := e.next()
		if needed {
			now = model.Later(now, at)
			e.Posted, e.PostedAt = e.Want, now
			e.Posts++
		}
		return needed
	}
	for i := range 2000 {
		e.update(status.Verdict{Outcome: []status.Outcome{status.Failed, status.Pending}[(i+1)%2]}, "a", false, now)
		post()
	}
	if e.Posts != 999 || now.Sub(start) < 14*24*time.Hour {
		t.Errorf("%d posts in %s", e.Posts, now.Sub(start))
	}
	if e.update(status.Verdict{Outcome: status.Failed}, "b", true, now); !post() || post() {
		t.Errorf("want exactly one more post: %+v", e)
	}
}

func TestSupersededCommitIsClosedOnABitbucketFromBeforeCancelled(t *testing.T) {
	server := newStandIn(t, "bitbucket-datacenter")
	server.lacks = "CANCELLED"
	s := shopOn(t, newNotifier(testenv.Redis(t)), "shop", server)
	skipped := s.push()
	s.look(0)
	s.push()
	s.looks(2, 0)
	s.set(model.Ready, "")
	s.looks(3, time.Second)
	server.want(skipped, "INPROGRESS", "FAILED")
	s.wantNoWarnings()
}

func TestGitSecretsBearerTokenPostsStatuses(t *testing.T) {
	server := newStandIn(t, "bitbucket-datacenter")
	s := newShop(t, newNotifier(testenv.Redis(t)), "shop", v1alpha1.Notifications{
		CommitStatus: &v1alpha1.CommitStatus{SecretName: "git", Provider: server.kind, APIURL: server.URL + server.root},
	}, secret("git", fields{"username": "deploy", "bearerToken": token}))
	commit := s.push()
	s.look(0)
	server.want(commit, "INPROGRESS")
}
