package dashboard

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/pushboat/pushboat/internal/server"
)

const (
	maxStreams = 200
	// maxBuilding is how many streams may build their page at once.
	maxBuilding = 2
	// A stream rests for at least minRest, and for restFactor times as long as it
	// last waited and worked. Large pages and crowds thus slow their own updates.
	minRest    = time.Second
	maxRest    = 15 * time.Second
	restFactor = 8
	// buildTimeout and writeTimeout bound one update. The latter takes the place
	// of the server's, which is for a whole reply.
	buildTimeout = 15 * time.Second
	writeTimeout = 20 * time.Second
)

// update is one event. With neither HTML nor Problem, it says that nothing has changed.
type update struct {
	// Now lets a browser with a wrong clock show right ages.
	Now   int64  `json:"now"`
	Title string `json:"title,omitempty"`
	HTML  string `json:"html,omitempty"`
	// Problem says why the page cannot be brought up to date.
	Problem string `json:"problem,omitempty"`
}

// stream sends a page whenever it differs, until the browser leaves, its token
// stops working, it logs out or the server shuts down.
func (d *dashboard) stream(w http.ResponseWriter, r *http.Request, build builder) {
	if _, err := d.admit(r); err != nil {
		p := d.problem(err)
		http.Error(w, p.Title, p.code)
		return
	}
	admitted := d.streaming.TryAcquire(1)
	if !admitted {
		w.Header().Set("Retry-After", "10")
		http.Error(w, fmt.Sprintf("this receiver already updates %d pages", maxStreams), http.StatusServiceUnavailable)
		return
	}
	defer d.streaming.Release(1)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	stop := context.AfterFunc(d.running, cancel)
	defer stop()

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	loggedOut := d.watchLogout(ctx, r)
	var shown [sha256.Size]byte
	for {
		start := time.Now()
		u, err := d.refresh(r.WithContext(ctx), build)
		if err != nil || ctx.Err() != nil || loggedOut() {
			return
		}
		rest := min(max(restFactor*time.Since(start), minRest), maxRest)
		if sum := sha256.Sum256([]byte(u.HTML)); sum == shown {
			u.HTML = ""
		} else {
			shown = sum
		}
		if err := send(w, u); err != nil {
			return
		}
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return
		}
	}
}

// watchLogout returns a test for whether the request's login has ended since this call. While Redis fails, the answer is no.
func (d *dashboard) watchLogout(ctx context.Context, r *http.Request) func() bool {
	login := loginOf(r)
	if login == "" {
		return func() bool { return false }
	}
	last := func() string {
		ctx, cancel := context.WithTimeout(ctx, logoutPatience)
		defer cancel()
		mark, _ := d.Store.LastLogout(ctx, login)
		return mark
	}
	before := last()
	return func() bool {
		mark := last()
		return mark != "" && mark != before
	}
}

// refresh builds a page again, for which the token is checked again. An error ends the stream.
func (d *dashboard) refresh(r *http.Request, build builder) (update, error) {
	ctx, cancel := context.WithTimeout(r.Context(), buildTimeout)
	defer cancel()
	if err := d.building.Acquire(ctx, 1); err != nil {
		return update{Problem: "the receiver is too busy"}, nil
	}
	defer d.building.Release(1)
	v, p, err := d.build(r.WithContext(ctx), build)
	if errors.Is(err, server.ErrNoLogin) {
		return update{}, err
	}
	if err != nil {
		// During an outage the browser keeps what it has. After a refusal it must not.
		p = d.problem(err)
		if p.code >= http.StatusInternalServerError {
			return update{Problem: fmt.Sprint(p.Data)}, nil
		}
	}
	var html bytes.Buffer
	err = d.render(&html, "main", frame{page: p, Visit: v})
	return update{Title: p.Title, HTML: html.String()}, err
}

func send(w http.ResponseWriter, u update) error {
	control := http.NewResponseController(w)
	if err := control.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	u.Now = time.Now().UnixMilli()
	event := bytes.NewBufferString("data: ")
	encoder := json.NewEncoder(event) // JSON has no line break but the last, so no text can start an event
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(u); err != nil {
		return err
	}
	if _, err := w.Write(append(event.Bytes(), '\n')); err != nil {
		return err
	}
	return control.Flush()
}
