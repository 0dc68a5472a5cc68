package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/labstack/echo/v4"
)

const (
	shopURL = "https://git.example.com/team/shop.git"
	secret  = "s3cret"
	mainRef = "refs/heads/main"
)

var (
	commitA = strings.Repeat("a", 40)
	commitB = strings.Repeat("b", 40)
	zeros   = strings.Repeat("0", 40)
)

// memorySink is a stand-in for the queue.
type memorySink struct {
	mu         sync.Mutex
	announced  []Announcement
	deliveries []Delivery
	duplicates []string
	err        error
}

func (s *memorySink) Announce(_ context.Context, announcements []Announcement) ([]bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.announced = append(s.announced, announcements...)
	var queued []bool
	for _, a := range announcements {
		queued = append(queued, !slices.Contains(s.duplicates, a.Repo))
	}
	return queued, s.err
}

func (s *memorySink) Record(_ context.Context, d Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deliveries = append(s.deliveries, d)
}

type receiver struct {
	*echo.Echo
	handler *Handler
	sink    *memorySink
}

func newReceiver(global Secret, repos ...Repo) *receiver {
	index, sink := NewIndex(repos, global), &memorySink{}
	handler := NewHandler(func() *Index { return index }, sink, slog.New(slog.DiscardHandler))
	e := echo.New()
	e.POST("/webhook", echo.WrapHandler(handler))
	return &receiver{e, handler, sink}
}

type answer struct {
	Status         int
	Result, Reason string
	Repos          []string
	announced      []Announcement
	logged         Delivery
}

func (r *receiver) deliver(t testing.TB, header http.Header, body string) answer {
	t.Helper()
	r.sink.announced, r.sink.deliveries = nil, nil
	request := httptest.NewRequest(http.MethodPost, "/webhook", strings.NewReader(body))
	request.Header = header
	w := httptest.NewRecorder()
	r.ServeHTTP(w, request)

	a := answer{Status: w.Code, announced: r.sink.announced}
	if err := json.Unmarshal(w.Body.Bytes(), &a); err != nil || a.Reason == "" || a.Repos == nil {
		t.Fatalf("reply %q lacks a reason or a list of repos (%v)", w.Body, err)
	}
	if len(r.sink.deliveries) != 1 || r.sink.deliveries[0].Status != w.Code {
		t.Fatalf("status %d was recorded as %+v", w.Code, r.sink.deliveries)
	}
	a.logged = r.sink.deliveries[0]
	return a
}

func (a answer) want(t testing.TB, status int, reason string, announced ...Announcement) {
	t.Helper()
	if a.Status != status || !strings.Contains(a.Reason, reason) || !slices.Equal(a.announced, announced) {
		t.Errorf("got %d %q announcing %v; want %d with %q announcing %v", a.Status, a.Reason, a.announced, status, reason, announced)
	}
}

func token(value string) Secret { return Secret{"token": []byte(value)} }

func shop() Repo { return Repo{Name: "default/shop", URLs: []string{shopURL}, Branch: "main"} }

func headers(pairs ...string) http.Header {
	header := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		header.Set(pair[0], pair[1])
	}
	return header
}

func hexMAC(key, body string) string {
	h := hmac.New(sha256.New, []byte(key))
	h.Write([]byte(body))
	return hex.EncodeToString(h.Sum(nil))
}

func basic(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

// sign returns the headers that a provider sends, borrowed ones included.
func sign(provider, event, key, body string) http.Header {
	sum := hexMAC(key, body)
	switch provider {
	case "github":
		return headers("X-GitHub-Event", event, "X-GitHub-Delivery", "id-1", "X-Hub-Signature-256", "sha256="+sum)
	case "gitea":
		return headers("X-Gitea-Event", event, "X-Gitea-Delivery", "id-1", "X-Gitea-Signature", sum,
			"X-Gogs-Event", event, "X-Gogs-Signature", sum, "X-GitHub-Event", event, "X-Hub-Signature-256", "sha256="+sum)
	case "gogs":
		return headers("X-Gogs-Event", event, "X-Gogs-Delivery", "id-1", "X-Gogs-Signature", sum, "X-GitHub-Event", event)
	case "gitlab":
		return headers("X-Gitlab-Event", event, "Idempotency-Key", "id-1", "X-Gitlab-Token", key)
	case "bitbucket":
		return headers("X-Event-Key", event, "X-Hook-UUID", "hook-uuid", "X-Request-UUID", "id-1", "X-Hub-Signature", "sha256="+sum)
	case "bitbucket-server":
		return headers("X-Event-Key", event, "X-Request-Id", "id-1", "X-Hub-Signature", "sha256="+sum)
	default:
		return headers("X-Vss-Activityid", "activity", "Authorization", basic("anyone", key))
	}
}

// pushOf returns a provider's event name and smallest payload for a push to shopURL.
func pushOf(provider string, updates ...update) (event, body string) {
	list := func(format func(update) string) string {
		var items [][]byte
		for _, u := range updates {
			items = append(items, []byte(format(u)))
		}
		return string(bytes.Join(items, []byte(",")))
	}
	u := updates[0]
	switch provider {
	case "gitlab":
		return "Push Hook", fmt.Sprintf(`{"ref":%q,"after":%q,"project":{"git_http_url":%q}}`, u.ref, u.commit, shopURL)
	case "bitbucket":
		return "repo:push", fmt.Sprintf(`{"repository":{"links":{"html":{"href":%q}}},"push":{"changes":[%s]}}`, shopURL, list(func(u update) string {
			kind, name := "branch", strings.TrimPrefix(u.ref, "refs/heads/")
			if tag, ok := strings.CutPrefix(u.ref, "refs/tags/"); ok {
				kind, name = "tag", tag
			}
			if u.commit == zeros {
				return fmt.Sprintf(`{"new":null,"old":{"type":%q,"name":%q,"target":{"hash":%q}}}`, kind, name, commitB)
			}
			return fmt.Sprintf(`{"new":{"type":%q,"name":%q,"target":{"hash":%q}}}`, kind, name, u.commit)
		}))
	case "bitbucket-server":
		return "repo:refs_changed", fmt.Sprintf(`{"repository":{"links":{"clone":[{"href":%q}]}},"changes":[%s]}`, shopURL, list(func(u update) string {
			return fmt.Sprintf(`{"refId":%q,"toHash":%q}`, u.ref, u.commit)
		}))
	case "azure-devops":
		return "git.push", fmt.Sprintf(`{"id":"id-1","eventType":"git.push","resource":{"repository":{"remoteUrl":%q},"refUpdates":[%s]}}`, shopURL, list(func(u update) string {
			return fmt.Sprintf(`{"name":%q,"newObjectId":%q}`, u.ref, u.commit)
		}))
	default:
		return "push", fmt.Sprintf(`{"ref":%q,"after":%q,"repository":{"clone_url":%q}}`, u.ref, u.commit, shopURL)
	}
}

func (r *receiver) push(t testing.TB, provider, key string, updates ...update) answer {
	t.Helper()
	event, body := pushOf(provider, updates...)
	return r.send(t, provider, event, key, body)
}

func (r *receiver) send(t testing.TB, provider, event, key, body string) answer {
	t.Helper()
	return r.deliver(t, sign(provider, event, key, body), body)
}

func eachProvider(t *testing.T, test func(t *testing.T, provider string)) {
	for _, p := range providers {
		t.Run(p.name, func(t *testing.T) { test(t, p.name) })
	}
}
