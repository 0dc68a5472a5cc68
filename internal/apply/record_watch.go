package apply

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/pushboat/pushboat/internal/kube"
)

// recordWatch holds a cluster's records, and keeps them up to date until it fails or is stopped. See record_sharing.go.
type recordWatch struct {
	stop context.CancelFunc
	// started is closed once it has listed and is watching, and done once it has ended.
	started, done chan struct{}
	// worked is set once a token has come.
	worked atomic.Bool
	// held counts the stored size of its records, with those of other watches.
	held *atomic.Int64

	mu sync.Mutex
	// entries are in the order of their names, as in a list.
	entries  []watchedRecord
	expected map[string]chan struct{}
}

type watchedRecord struct {
	name  string
	bytes int64
	// record is nil if it is damaged, or of a newer version.
	record *Record
}

// watchRecords returns at once. Why a watch ends is not kept: the list that takes its place meets the same error, if that lasts.
func watchRecords(ctx context.Context, configMaps kube.Collection[*corev1.ConfigMap], held *atomic.Int64) *recordWatch {
	ctx, stop := context.WithCancel(kube.WithCaller(ctx, kube.Caller{UserAgent: "pushboat-watch"}))
	w := &recordWatch{stop: stop, started: make(chan struct{}), done: make(chan struct{}), held: held, expected: map[string]chan struct{}{}}
	go func() {
		defer close(w.done)
		defer stop()
		defer w.release()
		_ = w.run(ctx, configMaps)
	}()
	return w
}

func (w *recordWatch) run(ctx context.Context, configMaps kube.Collection[*corev1.ConfigMap]) error {
	version, err := configMaps.List(ctx, func(cm *corev1.ConfigMap) { w.note(cm, false) })
	if err != nil {
		return err
	}
	changes, err := configMaps.Watch(ctx, version)
	if err != nil {
		return err
	}
	close(w.started)
	return changes.Read(w.note)
}

func (w *recordWatch) note(cm *corev1.ConfigMap, deleted bool) {
	entry := watchedRecord{name: cm.Name, bytes: storedSize(cm)}
	entry.record, _ = decodeRecord(cm)

	w.mu.Lock()
	defer w.mu.Unlock()
	i, known := slices.BinarySearchFunc(w.entries, cm.Name, func(e watchedRecord, name string) int { return strings.Compare(e.name, name) })
	if !known {
		w.entries = slices.Insert(w.entries, i, watchedRecord{})
	}
	w.held.Add(-w.entries[i].bytes)
	if deleted {
		w.entries = slices.Delete(w.entries, i, i+1)
		return
	}
	w.entries[i] = entry
	if w.held.Add(entry.bytes) > sharingBytes {
		w.stop()
	}
	token := cm.Annotations[tokenAnnotation]
	if arrived, ok := w.expected[token]; ok {
		w.worked.Store(true)
		close(arrived)
		delete(w.expected, token)
	}
}

// release takes its records off the count. They stay, for a session whose token has just come.
func (w *recordWatch) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, entry := range w.entries {
		w.held.Add(-entry.bytes)
	}
}

// awaitStart reports whether the watch has begun, and is false if it or ctx ends first.
func (w *recordWatch) awaitStart(ctx context.Context) bool {
	select {
	case <-w.started:
		return !w.ended()
	case <-w.done:
	case <-ctx.Done():
	}
	return false
}

func (w *recordWatch) ended() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// expect returns a channel that is closed when a record with the token comes.
func (w *recordWatch) expect(token string) (arrived <-chan struct{}, forget func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.expected[token] = make(chan struct{})
	return w.expected[token], func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.expected, token)
	}
}

func (w *recordWatch) records() recordList {
	w.mu.Lock()
	defer w.mu.Unlock()
	list := recordList{records: make([]*Record, 0, len(w.entries))}
	for _, entry := range w.entries {
		list.add(entry.name, entry.record, entry.bytes)
	}
	return list
}
