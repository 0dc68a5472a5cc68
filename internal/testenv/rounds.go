package testenv

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
)

// Rounds counts round trips without a clock. It holds requests until a round of a given size is
// complete, and then lets those pass together. None in a round can have waited for another, so the
// number of rounds is at least the length of the longest chain of requests that wait for one another.
// A client that has a longer chain stays stuck in a round, which Check names.
type Rounds struct {
	mu    sync.Mutex
	sizes []int
	done  int
	held  []string
	full  chan struct{}
}

// NewRounds expects rounds of these sizes. Any later requests pass freely.
func NewRounds(sizes ...int) *Rounds { return &Rounds{sizes: sizes, full: make(chan struct{})} }

// Intercept is an [Interceptor].
func (r *Rounds) Intercept(w http.ResponseWriter, request *http.Request, next http.Handler) {
	HoldUntil(r.join(request))(w, request, next)
}

func (r *Rounds) join(request *http.Request) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	full := r.full
	if r.done == len(r.sizes) {
		return full
	}
	r.held = append(r.held, request.Method+" "+request.URL.Path)
	if len(r.held) == r.sizes[r.done] {
		close(full)
		r.done, r.held = r.done+1, nil
		if r.done < len(r.sizes) {
			r.full = make(chan struct{})
		}
	}
	return full
}

// Check returns nil once all rounds have passed.
func (r *Rounds) Check() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done == len(r.sizes) {
		return nil
	}
	return fmt.Errorf("round %d of %v has only %d requests: %s", r.done+1, r.sizes, len(r.held), strings.Join(r.held, ", "))
}
