package cause

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// This file holds every request, and its bounds.

const (
	pageSize    = 250
	maxPodPages = 4
	// maxPageBytes is the most that is read of one reply. Its items are decoded one at a time.
	maxPageBytes = 16 << 20
)

// pods counts the workload's pods. It stops at the page on which one explains itself.
func (s *search) pods(ctx context.Context) census {
	if s.census != nil {
		return *s.census
	}
	w, counter := s.workload, newCounter(s.workload, s.now)
	switch {
	case w.is("Pod"):
		var pod corev1.Pod
		if runtime.DefaultUnstructuredConverter.FromUnstructured(w.Object, &pod) == nil {
			counter.add(&pod)
		}
	case w.selector != "":
		s.listPods(ctx, counter)
	}
	s.census = new(counter.result())
	return *s.census
}

func (s *search) listPods(ctx context.Context, counter *counter) {
	options := metav1.ListOptions{LabelSelector: s.workload.selector, Limit: pageSize}
	for range maxPodPages {
		options.Continue = list(ctx, s, "pods", options, func(pod *corev1.Pod) {
			if s.workload.owns(pod) {
				counter.add(pod)
			}
		})
		if options.Continue == "" {
			return
		}
		if counter.hasCause() {
			break
		}
	}
	counter.partial = true
	s.note("it has many pods, and only the first were looked at")
}

// events returns the recent warnings about an object, newest first.
func (s *search) events(ctx context.Context, about subject) []corev1.Event {
	if found, read := s.eventsAbout[about]; read {
		return found
	}
	selector := fields.AndSelectors(
		fields.OneTermEqualSelector("type", corev1.EventTypeWarning),
		fields.OneTermEqualSelector("involvedObject.kind", about.kind),
		fields.OneTermEqualSelector("involvedObject.name", about.name),
	)
	var found []corev1.Event
	list(ctx, s, "events", metav1.ListOptions{FieldSelector: selector.String(), Limit: pageSize}, func(e *corev1.Event) {
		if about.concerns(e) && s.now.Sub(lastSeen(e)) < eventLife {
			found = append(found, *e)
		}
	})
	slices.SortStableFunc(found, newestFirst)
	s.eventsAbout[about] = found
	return found
}

// list passes one page of a core resource to each, and returns the token of the next. A failure becomes a note.
func list[T any](ctx context.Context, s *search, resource string, options metav1.ListOptions, each func(*T)) (next string) {
	if s.forbidden[resource] || s.incomplete {
		return ""
	}
	// Events about an object that has no namespace are kept in the default one.
	namespace := cmp.Or(s.workload.GetNamespace(), metav1.NamespaceDefault)
	body, err := s.Client.Core.RESTClient().Get().Namespace(namespace).Resource(resource).
		VersionedParams(&options, scheme.ParameterCodec).SetHeader("Accept", runtime.ContentTypeJSON).MaxRetries(0).Stream(ctx)
	limited := &io.LimitedReader{R: body, N: maxPageBytes}
	if err == nil {
		defer body.Close()
		next, err = decodeList(json.NewDecoder(limited), each)
	}
	switch {
	case err == nil:
		return next
	case apierrors.IsForbidden(err):
		s.forbidden[resource] = true
		s.note(fmt.Sprintf("the bundle's account may not list %s in namespace %s", resource, namespace))
	case limited.N == 0:
		s.note(fmt.Sprintf("its %s are large, and only the first were looked at", resource))
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		s.incomplete = true
		s.note(fmt.Sprintf("its %s could not be listed in time", resource))
	default:
		s.incomplete = true
		s.note(fmt.Sprintf("its %s could not be listed: %s", resource, s.text(err.Error(), nil)))
	}
	return ""
}

func (s *search) note(note string) {
	if !slices.Contains(s.notes, note) {
		s.notes = append(s.notes, note)
	}
}

// decodeList reads a Kubernetes list without holding all of its items.
func decodeList[T any](d *json.Decoder, each func(*T)) (next string, err error) {
	if _, err := d.Token(); err != nil {
		return "", err
	}
	var meta metav1.ListMeta
	for d.More() {
		key, err := d.Token()
		switch {
		case err != nil:
		case key == "metadata":
			err = d.Decode(&meta)
		case key == "items":
			err = decodeItems(d, each)
		default:
			err = d.Decode(new(json.RawMessage))
		}
		if err != nil {
			return "", err
		}
	}
	_, err = d.Token()
	return meta.Continue, err
}

func decodeItems[T any](d *json.Decoder, each func(*T)) error {
	if start, err := d.Token(); start == nil { // an error, or null
		return err
	}
	for d.More() {
		var item T
		if err := d.Decode(&item); err != nil {
			return err
		}
		each(&item)
	}
	_, err := d.Token()
	return err
}
