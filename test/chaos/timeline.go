package main

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
)

// state is what a cluster holds under one name. The zero state is nothing.
type state struct {
	object           // its bundle is the one whose mark it carries
	present     bool // false once it is deleted
	terminating bool // it is deleted, and lateFinalizer keeps it
}

func (s state) String() string {
	switch {
	case s.present:
		return s.value
	case s.terminating:
		return "terminating"
	default:
		return "absent"
	}
}

// change is a write that gave an object another state.
type change struct {
	from, to state
	// The request reached the proxy at arrived, and took effect between began and ended.
	arrived, began, ended time.Time
	// late means that its sender may have died, or lost its job, before it took effect.
	late bool
}

// altersContent is false for a mere change of owner, and for the end of a deletion.
func (c change) altersContent() bool {
	return c.from.present != c.to.present || (c.to.present && c.from.value != c.to.value)
}

// author is the bundle that wrote the object, or deleted it.
func (c change) author() string {
	if c.to.present {
		return c.to.bundle
	}
	return c.from.bundle
}

// timeline is every change of one object on one cluster, oldest first.
type timeline []change

func (t timeline) last() change {
	if len(t) == 0 {
		return change{}
	}
	return t[len(t)-1]
}

func clock(t time.Time) string { return t.Format("15:04:05.000") }

func isWrite(r *http.Request) bool { return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") }

// recording puts the writes that pass it on their objects' timelines. Watches
// would tell neither when a write was sent, nor exactly when it took effect.
func (c *cluster) recording(arrived time.Time, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isWrite(r) {
			next.ServeHTTP(w, r)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		// A write that was cancelled half-way would have no known outcome.
		detached, result := r.Clone(context.WithoutCancel(r.Context())), httptest.NewRecorder()
		detached.Body = io.NopCloser(bytes.NewReader(body))
		if target := targetOf(r, body); target.isModelled() {
			c.record(target, arrived, func(change) bool {
				next.ServeHTTP(result, detached)
				return time.Since(arrived) > lease/3
			})
		} else {
			next.ServeHTTP(result, detached)
		}
		replay(w, result)
	})
}

// targetOf returns the object that a write is for, or the zero ref.
func targetOf(r *http.Request, body []byte) ref {
	for kind, resource := range resources {
		_, rest, found := strings.Cut(r.URL.Path, "/"+resource.Resource)
		if !found {
			continue
		}
		if rest != "" {
			return ref{kind, strings.TrimPrefix(rest, "/")}
		}
		decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
		if created, ok := decoded.(metav1.Object); ok && err == nil {
			return ref{kind, created.GetName()}
		}
	}
	return ref{}
}

// record calls write, and notes what became of the object. Writes take turns,
// so that each change has one cause. write is given the object's last change,
// and reports whether its own is late.
func (c *cluster) record(r ref, arrived time.Time, write func(last change) (late bool)) {
	c.recorder.Lock()
	defer c.recorder.Unlock()
	last := c.timelines[r].last()
	next := change{from: last.to, arrived: arrived, began: time.Now()}
	next.late = write(last)
	next.ended = time.Now()

	var err error
	if next.to, err = c.stateOf(r); err != nil {
		c.recordErr = err
	} else if next.to != next.from {
		c.timelines[r] = append(c.timelines[r], next)
		c.journal.detail("%s: %s of %s went from %s to %s", c.name, r, next.author(), next.from, next.to)
	}
}

func (c *cluster) stateOf(r ref) (state, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	live, err := c.objects(r.kind).Get(ctx, r.name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return state{}, nil
	case err != nil:
		return state{}, err
	case live.GetDeletionTimestamp() == nil:
		return state{object: object{ownerOf(live), valueOf(r, *live)}, present: true}, nil
	case slices.Contains(live.GetFinalizers(), lateFinalizer):
		return state{object: object{bundle: ownerOf(live)}, terminating: true}, nil
	default:
		return state{}, nil // the garbage collector finishes it, with no write that passes here
	}
}

// ownerOf returns the bundle whose mark an object carries, or "".
func ownerOf(live *unstructured.Unstructured) string {
	for part := range strings.SplitSeq(live.GetAnnotations()["pushboat.dev/owner"], "/") {
		if bundle, ok := bundleNamed(part); ok {
			return bundle
		}
	}
	return ""
}

// recorded returns every timeline, with each write that has taken effect by now.
func (c *cluster) recorded() (map[ref]timeline, error) {
	c.recorder.Lock()
	defer c.recorder.Unlock()
	return maps.Clone(c.timelines), c.recordErr
}
