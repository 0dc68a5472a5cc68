package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

const notifySigningKey = "e2e-signing-key"

// notifyInbox is a webhook's receiver and a stand-in for Slack.
type notifyInbox struct {
	t        *testing.T
	mu       sync.Mutex
	received map[string][]string
}

func (in *notifyInbox) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	mac := hmac.New(sha256.New, []byte(notifySigningKey))
	fmt.Fprintf(mac, "%s.%s", r.Header.Get("X-Pushboat-Timestamp"), body)
	if r.URL.Path == "/signed-s3cret" && r.Header.Get("X-Pushboat-Signature") != "sha256="+hex.EncodeToString(mac.Sum(nil)) {
		in.t.Errorf("wrong signature: %v", r.Header)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.received[r.URL.Path] = append(in.received[r.URL.Path], string(body))
}

// has checks that a path got exactly one message for each text, in order.
func (in *notifyInbox) has(path string, texts ...string) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !slices.EqualFunc(in.received[path], texts, strings.Contains) {
		return fmt.Errorf("%s got %q, want %q", path, in.received[path], texts)
	}
	return nil
}

func TestNotificationsReachGiteaAWebhookAndSlack(t *testing.T) {
	e := newEnv(t)
	gitea, team := testenv.SharedGitea(t)
	e.Repo = gitea.Repo(t, team+"/shop")
	token := gitea.Token("write:repository")
	eu := e.AddCluster("eu-1", nil)
	e.AddCluster("us-1", nil)
	inbox := &notifyInbox{t: t, received: map[string][]string{}}
	receiver := httptest.NewServer(inbox)
	t.Cleanup(receiver.Close)
	e.SetSecret("status", map[string]string{"token": token})
	e.SetSecret("signed", map[string]string{"url": receiver.URL + "/signed-s3cret", "signingKey": notifySigningKey})
	e.SetSecret("slack", map[string]string{"url": receiver.URL + "/slack-s3cret"})
	configure := func(api string, more ...string) {
		e.SetGitRepo("shop", append(more, "paths: [apps/*]", "targets: [{clusterSelector: {}}]", fmt.Sprintf(
			"notifications: {commitStatus: {secretName: status, provider: gitea, apiURL: %q}, webhook: {secretName: signed}, slack: {secretName: slack}}", api))...)
	}
	awaitStatus := func(commit, state, text string) {
		t.Helper()
		e.Eventually(func() error {
			_, body, err := get(gitea.URL + "/api/v1/repos/" + e.Repo.Name + "/commits/" + commit + "/status")
			var combined struct{ Statuses []map[string]any }
			if err != nil || json.Unmarshal([]byte(body), &combined) != nil || len(combined.Statuses) != 1 {
				return fmt.Errorf("want one status, have %s (%w)", body, err)
			}
			if s := combined.Statuses[0]; s["status"] != state || !strings.Contains(fmt.Sprint(s["description"]), text) ||
				s["context"] != "pushboat/default/shop" || s["target_url"] != "https://pushboat.example/repos/default/shop/commits/"+commit {
				return fmt.Errorf("want %s with %q, have %v", state, text, s)
			}
			return nil
		})
	}
	awaitWarning := func(wanted bool) {
		t.Helper()
		e.Eventually(func() error {
			s, err := api[struct{ Warnings []string }](e.Receiver, repoPath("shop"))
			if all := strings.Join(s.Warnings, "\n"); err == nil && strings.Contains(all, "notifications.commitStatus: cannot send") != wanted {
				return fmt.Errorf("warnings: %q", all)
			}
			return err
		})
	}

	configure("")
	first := e.Repo.Commit(app("web", "1"))
	e.Start("--dashboard-url", "https://pushboat.example/")
	awaitStatus(first, "success", "2 of 2 clusters ready")

	// New settings fetch and deploy nothing.
	var down atomic.Bool
	down.Store(true)
	behind, err := url.Parse(gitea.URL)
	must(t, err)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		httputil.NewSingleHostReverseProxy(behind).ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	before, untouched := e.AwaitReady("shop", first), eu.Untouched("web")
	configure(front.URL)
	awaitWarning(true)
	if untouched(); !e.AwaitReady("shop", first).LastChecked.Equal(before.LastChecked) {
		t.Error("git was asked again")
	}

	// Deploys go on while the provider is down, and the last states arrive afterwards.
	second := e.Push(app("web", "2"))
	e.AwaitReady("shop", second)
	broken := e.Push(files{"apps/web/web.yaml": "kind: [unclosed\n"})
	e.Eventually(func() error { return inbox.has("/signed-s3cret", `"event":"failure"`) })
	down.Store(false)
	awaitStatus(second, "success", "Was live on every cluster")
	awaitStatus(broken, "failure", "web.yaml")
	awaitWarning(false)

	// Redis never holds a secret, and its loss repeats no alert.
	rdb := e.Redis.Client()
	stored := fmt.Sprint(rdb.Keys(t.Context(), "*").Val(), rdb.HGetAll(t.Context(), "{pushboat}:v1:notified:default/shop").Val())
	wantText(t, stored, broken)
	e.loseRedis()
	e.StaysFailed("shop", "web.yaml")

	e.InForce(func() { configure(front.URL, "paused: true") })
	held := e.Push(app("web", "3"))
	awaitStatus(held, "pending", "0 of 2 clusters ready. Paused")
	last := e.Push(app("web", "4"))
	awaitStatus(held, "warning", "Superseded by "+last[:12])
	configure(front.URL)
	awaitStatus(last, "success", "2 of 2 clusters ready")
	e.Eventually(func() error { return inbox.has("/signed-s3cret", `"event":"failure"`, `"event":"recovery"`) })
	e.Eventually(func() error {
		return inbox.has("/slack-s3cret", "default/shop is failing", "default/shop has recovered")
	})

	for _, secret := range []string{token, notifySigningKey, "signed-s3cret", "slack-s3cret"} {
		if strings.Contains(stored+e.Worker.Log()+e.Receiver.Log(), secret) {
			t.Errorf("the secret %q was stored or logged", secret)
		}
	}
}
