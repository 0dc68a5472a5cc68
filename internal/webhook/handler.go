// Package webhook receives push notifications from git providers. It verifies a
// delivery, reduces it to the GitRepos and commits it concerns, and hands those
// to a Sink. It never contacts git or a cluster.
package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// The most patient providers hang up after ten seconds.
const (
	verifyTimeout   = 5 * time.Second
	announceTimeout = 8 * time.Second
	recordTimeout   = time.Second
	replyTimeout    = 10 * time.Second
)

// Announcement says that the ref a GitRepo tracks has moved.
type Announcement struct {
	// Repo is the GitRepo, as "namespace/name".
	Repo string
	// Commit is lower-case hex, or empty when the ref was deleted or the payload
	// names no single commit. It is a hint: for an annotated tag, Bitbucket Data
	// Center and Azure DevOps may give the tag object instead of its commit.
	Commit string
}

// Sink stores what the Handler learns. Its methods are called concurrently, and
// must return when their context ends.
type Sink interface {
	// Announce is called at most once a delivery, with each GitRepo at most once.
	// It returns one value per announcement: false for a duplicate.
	Announce(ctx context.Context, announcements []Announcement) (queued []bool, err error)
	// Record is called for every delivery, refused ones too. It is best effort.
	Record(ctx context.Context, delivery Delivery)
}

// Handler answers webhook deliveries.
type Handler struct {
	index  func() *Index
	sink   Sink
	log    *slog.Logger
	bodies *bodyReader
}

// NewHandler returns a Handler. It limits the time and memory that bodies take;
// the server around it must limit headers (ReadHeaderTimeout, MaxHeaderBytes).
// index returns the current GitRepos. While it returns nil, deliveries get 503.
func NewHandler(index func() *Index, sink Sink, log *slog.Logger) *Handler {
	return &Handler{index: index, sink: sink, log: log, bodies: newBodyReader()}
}

// ServeHTTP answers one delivery.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A sender that hangs up early has still pushed.
	ctx := context.WithoutCancel(r.Context())
	delivery := Delivery{Time: time.Now().UTC()}

	announcements, out := h.inspect(w, r, &delivery)
	if len(announcements) > 0 {
		out = h.announce(ctx, announcements)
	}
	h.record(ctx, delivery.with(out))
	reply(w, r, out)
}

// inspect returns either something to announce or the delivery's outcome, and
// notes in d what it learns on the way. The body is let go before it returns, so
// that a slow Sink holds no body in memory.
func (h *Handler) inspect(w http.ResponseWriter, r *http.Request, d *Delivery) ([]Announcement, outcome) {
	p := detect(r.Header)
	if p != nil {
		d.Provider = p.name
		d.Event = firstHeader(r.Header, p.eventHeaders)
		d.ID = firstHeader(r.Header, p.idHeaders)
	}
	body, release, err := h.bodies.read(w, r)
	if err != nil {
		return nil, unread(err)
	}
	defer release()
	if p == nil {
		return nil, refused(http.StatusBadRequest, "unknown provider: the request has no event header of GitHub, GitLab, Bitbucket, Gitea, Forgejo, Gogs or Azure DevOps")
	}

	m, err := p.open(r.Header, body)
	if err != nil {
		return nil, malformed(p, err)
	}
	d.Event, d.ID, d.URL = m.event, m.id, m.displayURL()

	index := h.index()
	if index == nil {
		return nil, unavailable("the configuration has not been loaded yet")
	}
	if m.kind == connectionTest {
		return nil, testConnection(r.Context(), index, m, d)
	}
	repos, out, ok := authenticate(r.Context(), index, m)
	if !ok {
		return nil, out
	}
	d.Verified = true
	d.Matches = matchesOf(repos, push{})

	switch {
	case m.kind == pingEvent && len(repos) == 0 && len(m.urls) > 0:
		return nil, ignored("ping: the secret is right, but " + noMatch(m))
	case m.kind == pingEvent:
		return nil, ignored("ping: the secret is right")
	case m.kind != pushEvent:
		return nil, ignored(fmt.Sprintf("the event %q is not a push", clip(m.event, maxName)))
	}
	pushed, err := m.decode()
	if err != nil {
		return nil, malformed(p, err)
	}
	d.Refs = pushed.refs()
	if len(repos) == 0 {
		return nil, ignored(noMatch(m))
	}
	announcements := pushed.announcements(repos)
	d.Pushes = pushesOf(pushed, m.payload)
	d.Matches = matchesOf(repos, pushed)
	if len(announcements) > 0 {
		return announcements, outcome{}
	}
	return nil, ignored(untracked(pushed, repos))
}

func (h *Handler) announce(ctx context.Context, announcements []Announcement) outcome {
	ctx, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	queued, err := h.sink.Announce(ctx, announcements)
	if err == nil && len(queued) != len(announcements) {
		err = fmt.Errorf("the queue answered for %d of %d GitRepos", len(queued), len(announcements))
	}
	if err != nil {
		return unavailable("the push could not be stored: " + err.Error())
	}
	var fresh, repeated []string
	for i, a := range announcements {
		if queued[i] {
			fresh = append(fresh, a.Repo)
		} else {
			repeated = append(repeated, a.Repo)
		}
	}
	return announced(fresh, repeated)
}

// announced is the outcome of a push that was news to the fresh GitRepos, and not to the repeated ones.
func announced(fresh, repeated []string) outcome {
	if len(fresh) == 0 {
		return outcome{status: http.StatusOK, Reply: Reply{Result: ResultDuplicate, Reason: "this commit is already waiting, running or at the tip", Repos: repeated}}
	}
	reason := "queued " + model.Plural(len(fresh), "GitRepo")
	if len(repeated) > 0 {
		reason += fmt.Sprintf("; %d more already had this commit", len(repeated))
	}
	return outcome{status: http.StatusAccepted, Reply: Reply{Result: ResultQueued, Reason: reason, Repos: fresh}}
}

func (h *Handler) record(ctx context.Context, d Delivery) {
	level := slog.LevelInfo
	if d.Status >= http.StatusBadRequest {
		level = slog.LevelWarn
	}
	h.log.Log(ctx, level, "webhook "+d.Result, "status", d.Status, "reason", d.Reason,
		"provider", d.Provider, "event", d.Event, "id", d.ID, "url", d.URL, "refs", d.Refs, "repos", d.Repos)

	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	h.sink.Record(ctx, d)
}

// reply ignores errors: they mean that the sender has gone, or that w is no
// network connection and has no deadlines.
func reply(w http.ResponseWriter, r *http.Request, out outcome) {
	if out.Repos == nil {
		out.Repos = []string{}
	}
	body, _ := json.Marshal(out)
	body = append(body, '\n')

	conn := http.NewResponseController(w)
	_ = conn.SetWriteDeadline(time.Now().Add(replyTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if out.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "5")
	}
	if out.bodyUnread {
		w.Header().Set("Connection", "close")
		_ = conn.EnableFullDuplex()
	}
	w.WriteHeader(out.status)
	_, _ = w.Write(body)
	if out.bodyUnread {
		_ = conn.Flush()
		discard(conn, r.Body)
	}
}

func noMatch(m *message) string {
	if url := m.displayURL(); url != "" {
		return "no GitRepo uses " + url + "; if one spells it differently, add this URL to its webhookAliases"
	}
	return "no GitRepo matches, because the payload has no repository URL"
}

func untracked(p push, repos []*Repo) string {
	if len(p.updates) == 0 {
		return "the push changed no ref"
	}
	tracked := make([]string, len(repos))
	for i, repo := range repos {
		tracked[i] = repo.Name + " tracks " + describeTracked(repo, p.defaultBranch)
	}
	return "no GitRepo tracks " + summarize(p.refs()) + ": " + summarize(tracked)
}

func summarize(items []string) string {
	const shown = 3
	text := strings.Join(clipAll(items, shown), ", ")
	if len(items) > shown {
		text += fmt.Sprintf(" and %d more", len(items)-shown)
	}
	return text
}
