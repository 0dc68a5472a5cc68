package kube

import (
	"net/http"
	"strings"
	"sync"
	"time"
)

// isBrief reports whether 429s that began at since are still worth waiting out.
func isBrief(since time.Time, retryAfter time.Duration) bool {
	return time.Since(since)+retryAfter <= patience
}

// throttledKinds remembers since when a kind has answered only 429, as one with a
// dead conversion webhook does, so that later requests for it fail without a wait.
type throttledKinds struct {
	mu    sync.Mutex
	since map[operation]time.Time
}

// operation is what one request has in common with those for other objects of its kind.
type operation struct {
	method, resource string
	named            bool
}

func operationOf(req *http.Request) operation {
	path := req.URL.Path
	if before, after, ok := strings.Cut(path, "/namespaces/"); ok {
		if _, rest, inNamespace := strings.Cut(after, "/"); inNamespace {
			path = before + "/" + rest
		}
	}
	length := 2 // version and resource
	_, rest, ok := strings.Cut(path, "/apis/")
	if ok {
		length++ // and group
	} else {
		_, rest, _ = strings.Cut(path, "/api/")
	}
	steps := strings.Split(rest, "/")
	return operation{req.Method, strings.Join(steps[:min(length, len(steps))], "/"), len(steps) > length}
}

// note records a 429, and returns when the first of them came.
func (k *throttledKinds) note(req *http.Request) time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.since == nil {
		k.since = map[operation]time.Time{}
	}
	op := operationOf(req)
	if k.since[op].IsZero() {
		k.since[op] = time.Now()
	}
	return k.since[op]
}

// clear records any other answer.
func (k *throttledKinds) clear(req *http.Request) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.since) > 0 {
		delete(k.since, operationOf(req))
	}
}
