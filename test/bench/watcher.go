package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// watcher notes when one ConfigMap changes.
type watcher struct {
	*stage
	name    string
	changes chan change
	stop    func()
}

type change struct {
	value string
	at    time.Time
}

// watch returns once the watch is open. The ConfigMap must exist.
func (s *stage) watch(p place, name string) *watcher {
	ctx, cancel := context.WithCancel(s.ctx)
	w := &watcher{stage: s, name: name, changes: make(chan change, 1000), stop: cancel}
	s.t.Cleanup(cancel)
	events, err := p.api.core.ConfigMaps(p.namespace).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	s.must(err)
	go func() {
		defer close(w.changes)
		for event := range events.ResultChan() {
			if object, ok := event.Object.(*corev1.ConfigMap); ok {
				w.changes <- change{object.Data["value"], time.Now()}
			}
		}
	}()
	w.next() // its present state
	return w
}

func (w *watcher) next() change {
	select {
	case c, open := <-w.changes:
		if open {
			return c
		}
	case <-time.After(w.patience):
	}
	w.t.Fatalf("the watch saw no change of ConfigMap %s", w.name)
	return change{}
}

// since waits for a value, and returns how long after start it came.
func (w *watcher) since(start time.Time, value string) time.Duration {
	c := w.next()
	for c.value != value {
		c = w.next()
	}
	if c.at.Before(start) {
		w.t.Fatalf("ConfigMap %s changed before the clock was started", w.name)
	}
	return c.at.Sub(start)
}

// shows reports whether a value has come, without waiting.
func (w *watcher) shows(value string) bool {
	for len(w.changes) > 0 {
		if w.next().value == value {
			return true
		}
	}
	return false
}
