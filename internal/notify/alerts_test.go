package notify

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/testenv"
)

func shopAlerting(t *testing.T, n *Notifier, name string, server *standIn) *shop {
	s := newShop(t, n, name, v1alpha1.Notifications{Webhook: &v1alpha1.AlertReceiver{SecretName: "alerts"}},
		secret("alerts", fields{"url": server.URL + "/hook", "signingKey": "signing-key"}))
	s.push()
	return s
}

func (s *standIn) wantEvents(want ...event) {
	s.t.Helper()
	var got []event
	for _, body := range s.alerts() {
		var m message
		must(s.t, json.Unmarshal([]byte(body), &m))
		got = append(got, m.Event)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("got the events %q, want %q", got, want)
	}
}

func TestAlertsComeOncePerIncidentAndFlappingIsOne(t *testing.T) {
	server := newStandIn(t, "")
	s := shopAlerting(t, newNotifier(testenv.Redis(t)), "shop", server)
	s.set(model.Unreachable, "a blip")
	s.look(0)
	s.set(model.Ready, "")
	s.look(time.Second)
	server.wantEvents()

	s.set(model.Failed, "broken")
	s.looks(10, time.Minute)
	s.push()
	s.look(time.Minute)
	s.set(model.Failed, "broken in another way")
	s.looks(10, time.Minute)
	server.wantEvents(failure)

	for range 50 {
		s.set(model.Ready, "")
		s.looks(2, 20*time.Second)
		s.set(model.Failed, "broken")
		s.looks(2, 20*time.Second)
	}
	server.wantEvents(failure, recovery, failure, recovery, failure)
	s.set(model.Ready, "")
	s.looks(10, time.Minute)
	server.wantEvents(failure, recovery, failure, recovery, failure, recovery)
}

func TestAlertIsDatedByTheJobsClock(t *testing.T) {
	server := newStandIn(t, "")
	var timestamp atomic.Value
	server.fail(func(_ http.ResponseWriter, r *http.Request) { timestamp.Store(r.Header.Get("X-Pushboat-Timestamp")) })
	s := shopAlerting(t, newNotifier(testenv.Redis(t)), "shop", server)
	s.set(model.Failed, "broken")
	for i := 0; i < 10 && timestamp.Load() == nil; i++ {
		s.look(time.Minute)
	}
	if got, want := timestamp.Load(), fmt.Sprint(s.now.Unix()); got != want {
		t.Errorf("the alert is dated %v, want %s", got, want)
	}
}

func TestAlertsWaitForAReceiverThatIsDown(t *testing.T) {
	server := newStandIn(t, "")
	s := shopAlerting(t, newNotifier(testenv.Redis(t)), "shop", server)
	server.fail(answer(http.StatusBadGateway, "", nil))
	s.set(model.Failed, "broken")
	s.looks(3, time.Minute)
	s.set(model.Ready, "")
	s.look(time.Minute)
	wantText(t, s.warnings, "notifications.webhook: cannot send the failure message", "HTTP 502")
	server.fail(nil)
	s.looks(4, time.Minute)
	server.wantEvents(failure, recovery)
	s.wantNoWarnings()
}

func TestLosingRedisAndEveryWorkerIsNoFlood(t *testing.T) {
	server, n := newStandIn(t, ""), newNotifier(testenv.Redis(t))
	var s *shop
	for i := range 20 {
		s = shopAlerting(t, n, fmt.Sprint("shop", i), server)
		s.ledger = n.recall(s.name)
		s.set(model.Failed, "broken for days")
		s.looks(3, time.Minute)
	}
	server.wantEvents(failure, failure, failure)
	s.set(model.Ready, "")
	s.look(time.Minute)
	s.set(model.Failed, "news")
	s.looks(2, time.Minute)
	server.wantEvents(failure, failure, failure, recovery, failure)
}

func TestOtherPeoplesTextStaysTextInSlack(t *testing.T) {
	const text = "<!channel> @here <https://elsewhere.example|*click*> `x` :boom: &lt;"
	r := slackRequest(nil, message{
		Event: failure, Namespace: "default", Name: "shop", Commit: strings.Repeat("a", 40),
		Message: text + strings.Repeat("&", maxText), URL: "https://pushboat.example/repos/default/shop",
	}, time.Now())
	var body struct {
		Text   string
		Blocks []slackBlock
	}
	must(t, json.Unmarshal(r.body, &body))
	if body.Text != "GitRepo default/shop is failing at commit aaaaaaaaaaaa" || len(body.Blocks) != 3 {
		t.Fatalf("body: %s", r.body)
	}
	quoted := body.Blocks[1].Text
	if quoted.Type != "plain_text" || quoted.Emoji == nil || *quoted.Emoji || len([]rune(quoted.Text)) > 3000 ||
		!strings.HasPrefix(quoted.Text, "&lt;!channel&gt; @here &lt;https://elsewhere.example|*click*&gt; `x` :boom: &amp;lt;") {
		t.Errorf("block: %+v", quoted)
	}
	if link := body.Blocks[2].Text.Text; link != "<https://pushboat.example/repos/default/shop|Open in Pushboat>" {
		t.Errorf("link: %s", link)
	}
}
