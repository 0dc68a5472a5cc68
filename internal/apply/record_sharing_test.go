package apply

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/testenv"
)

// crowd is a site with many bundles, each of which has dropped one ConfigMap.
type crowd struct {
	*site
	sessions []*Session
	lists    atomic.Int64
}

// newCrowd spreads the bundles over two workers. It sends watches through an interceptor, if one is given.
func newCrowd(t *testing.T, bundles int, onWatch testenv.Interceptor) *crowd {
	t.Helper()
	t.Parallel()
	c := &crowd{site: newSite(t, Set{})}
	var workers [2]SharedRecords
	for i := range bundles {
		s := c.save(fmt.Sprintf("b%d", i), nil, []Entry{c.entry(i)})
		s.Shared = &workers[i%len(workers)]
		c.sessions = append(c.sessions, s)
		meta := metav1.ObjectMeta{Name: c.entry(i).Name, Annotations: map[string]string{OwnerAnnotation: s.Owner.String()}}
		_, err := c.client.Core.ConfigMaps(c.client.Namespace).Create(c.ctx(), &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
		must(t, err)
	}
	c.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		query := r.URL.Query()
		switch {
		case query.Has("watch") && onWatch != nil:
			onWatch(w, r, next)
			return
		case !query.Has("watch") && strings.Contains(query.Get("labelSelector"), recordLabel):
			c.lists.Add(1)
		}
		next.ServeHTTP(w, r)
	})
	return c
}

func (c *crowd) entry(i int) Entry {
	return Entry{Ref: model.Ref{Version: "v1", Kind: "ConfigMap", Namespace: c.client.Namespace, Name: fmt.Sprintf("old-%d", i)}}
}

func (c *crowd) save(bundle string, objects, dropped []Entry) *Session {
	c.t.Helper()
	s, err := Open(c.ctx(), c.client, ownerNamed("hub/team/shop/eu/"+bundle))
	must(c.t, err)
	s.Record.Objects, s.Record.Dropped = objects, dropped
	must(c.t, s.Save(c.ctx()))
	return s
}

// prune has bundle i prune, and checks whether its object is left.
func (c *crowd) prune(i int, wantLeft bool) error {
	if _, err := c.sessions[i].Prune(c.ctx(), Pruning{}); err != nil {
		return err
	}
	live, err := Get(c.ctx(), c.client, c.entry(i).Ref)
	if err == nil && (live != nil) != wantLeft {
		return fmt.Errorf("%s exists: %v", c.entry(i), live != nil)
	}
	return err
}

// startWatches has the first bundles prune, so that both workers try to watch. It returns how many have.
func (c *crowd) startWatches() int {
	c.t.Helper()
	const first = 4
	for i := range first {
		must(c.t, c.prune(i, false))
	}
	return first
}

func TestPruningInEveryBundleListsTheRecordsTwiceOnEachWorker(t *testing.T) {
	const bundles = 3 * watchFrom
	c := newCrowd(t, bundles, nil)
	must(t, each(c.sessions, func(s *Session) error { return c.prune(slices.Index(c.sessions, s), false) }))
	if n := c.lists.Load(); n != 4 {
		t.Errorf("%d lists for %d bundles, want 4", n, bundles)
	}
}

func TestOneBundleThatKeepsAskingForTheRecordsWritesNothing(t *testing.T) {
	c := newCrowd(t, watchFrom, nil)
	c.proxy.Reset()
	for range 3 {
		_, err := c.sessions[0].allRecords(c.ctx())
		must(t, err)
	}
	if writes := c.proxy.Writes(); len(writes) > 0 {
		t.Errorf("got %v", writes)
	}
}

// laggingWriter holds back each piece of a reply.
type laggingWriter struct {
	http.ResponseWriter
	lag func()
}

func (w laggingWriter) Write(p []byte) (int, error) {
	w.lag()
	return w.ResponseWriter.Write(p)
}

func (w laggingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestPruningSparesWhatARecordHasJustComeToWant(t *testing.T) {
	var stalled, broken atomic.Bool
	lagging := func(lag func(*http.Request)) testenv.Interceptor {
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			next.ServeHTTP(laggingWriter{w, func() { lag(r) }}, r)
		}
	}
	for name, c := range map[string]struct {
		onWatch testenv.Interceptor
		from    *atomic.Bool
	}{
		"the watch lags":       {lagging(func(*http.Request) { time.Sleep(100 * time.Millisecond) }), new(atomic.Bool)},
		"the watch is refused": {testenv.Refuse(http.StatusForbidden), new(atomic.Bool)},
		"the watch stalls": {lagging(func(r *http.Request) {
			if stalled.Load() {
				<-r.Context().Done()
			}
		}), &stalled},
		"the watch breaks": {lagging(func(*http.Request) {
			if broken.Load() {
				panic(http.ErrAbortHandler)
			}
		}), &broken},
	} {
		t.Run(name, func(t *testing.T) {
			crowd := newCrowd(t, watchFrom, c.onWatch)
			next := crowd.startWatches()
			c.from.Store(true)
			crowd.save("adopter", []Entry{crowd.entry(next)}, nil)
			must(t, crowd.prune(next, true))

			crowd.save("adopter", nil, nil)
			c.from.Store(false)
			must(t, crowd.prune(next, false))
		})
	}
}
