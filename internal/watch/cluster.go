package watch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/timing"
)

// cluster watches one Cluster. Its feeds note what changes, and run looks into that.
type cluster struct {
	watcher *Watcher
	name    model.Name
	client  *kube.Client
	stop    context.CancelFunc
	feeds   sync.WaitGroup
	// news wakes run.
	news chan struct{}

	// mu guards the rest, and the content of records and of kinds.
	mu      sync.Mutex
	records *recordSink
	// kinds holds a sink for each place that is watched: a kind, in one namespace or in all.
	kinds map[model.Ref]*kindSink
	// namespaced holds the kinds that the account may not watch in all namespaces at once.
	namespaced map[model.Ref]bool
	suspects   suspects
	// missedEvents means that every deployment is to become a suspect, and lostContact that the Cluster is to be checked.
	missedEvents, lostContact bool
}

func newCluster(w *Watcher, name model.Name, client *kube.Client, stop context.CancelFunc) *cluster {
	c := &cluster{
		watcher: w, name: name, client: client, stop: stop, news: make(chan struct{}, 1),
		kinds: map[model.Ref]*kindSink{}, namespaced: map[model.Ref]bool{}, suspects: newSuspects(),
	}
	c.records = newRecordSink(c)
	return c
}

// gather is how long events are gathered before they are looked into.
const gather = 50 * time.Millisecond

// run returns once ctx has ended, and the feeds with it.
func (c *cluster) run(ctx context.Context) {
	defer c.feeds.Wait()
	c.feeds.Go(func() { (&feed[*corev1.ConfigMap]{sink: c.records, listing: c.watcher.listing}).run(ctx) })
	var due <-chan time.Time
	for {
		select {
		case <-c.news:
		case <-due:
		case <-ctx.Done():
		}
		if !timing.Sleep(ctx, gather) {
			return
		}
		c.followKinds(ctx)
		due = nil
		if next, pending := c.examine(ctx); pending {
			due = time.After(time.Until(next))
		}
	}
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// kindOf returns the place that stands for a kind in all namespaces.
func kindOf(place model.Ref) model.Ref {
	place.Namespace = ""
	return place
}

// placesToWatch gives each kind one watch: in its namespace if it has just one, and otherwise in all.
// A kind in namespaced needs one for each of its namespaces.
func placesToWatch(listed []model.Ref, namespaced map[model.Ref]bool) map[model.Ref]bool {
	namespaces := map[model.Ref]int{}
	for _, place := range listed {
		namespaces[kindOf(place)]++
	}
	places := map[model.Ref]bool{}
	for _, place := range listed {
		if kind := kindOf(place); namespaces[kind] > 1 && !namespaced[kind] {
			place = kind
		}
		places[place] = true
	}
	return places
}

// followKinds starts and stops feeds, to match what the records list.
func (c *cluster) followKinds(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.records.state.phase.isCurrent() {
		return
	}
	wanted := placesToWatch(c.records.places(), c.namespaced)
	for place, sink := range c.kinds {
		if !wanted[place] {
			sink.stop()
			delete(c.kinds, place)
		}
	}
	for place := range wanted {
		if c.kinds[place] != nil {
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		sink := &kindSink{cluster: c, place: place, stop: stop, mayBeServed: make(chan struct{}, 1), traces: map[apply.ObjectKey]apply.Trace{}}
		c.kinds[place] = sink
		c.feeds.Go(func() {
			(&feed[*unstructured.Unstructured]{sink: sink, listing: c.watcher.listing, mayBeServed: sink.mayBeServed}).run(ctx)
		})
	}
}

// noteState acts on a feed's change of state. The caller holds mu.
func (c *cluster) noteState(was, now feedState) {
	if now.phase.isCurrent() && now.phase != was.phase {
		c.missedEvents = true
	}
	if now.phase == failing && kube.Unreachable(now.cause) != nil {
		c.lostContact = true
	}
	signal(c.news)
}

// suspect notes that an object or a record of an owner has changed. The caller holds mu.
func (c *cluster) suspect(owner model.Owner, e event) {
	if owner.Installation == c.watcher.Installation && owner.ClusterName() == c.name {
		c.suspects.add(owner.Deployment, e, time.Now())
		signal(c.news)
	}
}

// retryUnserved follows a sign that a CRD may have come. The caller holds mu.
func (c *cluster) retryUnserved() {
	for _, sink := range c.kinds {
		if sink.state.phase == unserved {
			signal(sink.mayBeServed)
		}
	}
}

// gap says what cannot be watched, and why. It is not known while c is nil, or a feed has yet to work or to fail.
func (c *cluster) gap() (text string, known bool) {
	if c == nil {
		return "", false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.records.state.isGap(now) {
		return describeGap("the ConfigMaps that hold Pushboat's records", c.records.state.cause), true
	}
	known = c.records.state.works(now)
	causes := map[string]error{}
	for place, sink := range c.kinds {
		if sink.state.isGap(now) {
			causes[schema.GroupKind{Group: place.Group, Kind: place.Kind}.String()] = sink.state.cause
		} else if !sink.state.works(now) {
			known = false
		}
	}
	if len(causes) == 0 {
		return "", known
	}
	const shown = 5
	kinds := slices.Sorted(maps.Keys(causes))
	return describeGap(model.JoinFirst(kinds, shown, ", "), causes[kinds[0]]), true
}

func describeGap(what string, cause error) string {
	if apierrors.IsForbidden(cause) {
		return "its account may not list and watch " + what
	}
	return fmt.Sprintf("watching %s keeps failing (%v)", what, cause)
}
