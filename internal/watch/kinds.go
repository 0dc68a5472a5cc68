package watch

import (
	"context"
	"slices"
	"unique"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// kindSink keeps a trace of each object in one place.
type kindSink struct {
	cluster     *cluster
	place       model.Ref
	stop        context.CancelFunc
	mayBeServed chan struct{}

	// kind is what the feed last listed. Only the feed uses it.
	kind   kube.Kind
	state  feedState
	traces map[apply.ObjectKey]apply.Trace
}

func (s *kindSink) Collection(ctx context.Context) (_ kube.Collection[*unstructured.Unstructured], err error) {
	c := s.cluster
	if s.kind, err = c.client.AnyKind(ctx, s.place); err != nil {
		return kube.Collection[*unstructured.Unstructured]{}, err
	}
	return apply.LabelledObjects(c.client, c.watcher.Installation, c.name, s.kind, s.place), nil
}

func (s *kindSink) Forget() {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	clear(s.traces)
}

// keyOf names an object as the records do, though the cluster may serve it in another version.
func (s *kindSink) keyOf(object *unstructured.Unstructured) apply.ObjectKey {
	ref := s.place
	ref.Namespace, ref.Name = object.GetNamespace(), object.GetName()
	return apply.KeyOf(ref)
}

func (s *kindSink) Listed(object *unstructured.Unstructured) {
	trace := apply.TraceOf(object)
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	s.traces[s.keyOf(object)] = trace
}

func (s *kindSink) Changed(object *unstructured.Unstructured, deleted bool) {
	key, trace := s.keyOf(object), apply.Trace{}
	if !deleted {
		trace = apply.TraceOf(object)
	}
	c := s.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	old := s.traces[key]
	if deleted {
		delete(s.traces, key)
	} else {
		s.traces[key] = trace
	}
	if trace.Equal(old) {
		return
	}
	owners := trace.Owners()
	for _, owner := range slices.Concat(old.Owners(), owners) {
		// To a deployment, an object that loses its mark is as good as deleted.
		c.suspect(owner, event{object: key, deleted: !slices.Contains(owners, owner)})
	}
	if s.place.Is("apiextensions.k8s.io", "CustomResourceDefinition") {
		c.retryUnserved()
	}
}

func (s *kindSink) SetState(state feedState) {
	c := s.cluster
	if state.phase == failing && apierrors.IsNotFound(state.cause) { // its CRD, or that version of it, has gone
		c.client.ForgetKind(model.Ref{Group: s.kind.Resource.Group, Version: s.kind.Resource.Version})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	inAllNamespaces := s.kind.Namespaced && s.place.Namespace == "" && c.records.users[unique.Make(s.place)] == 0
	if apierrors.IsForbidden(state.cause) && inAllNamespaces {
		c.namespaced[s.place] = true
		state = feedState{phase: starting} // other feeds are about to take its place
	}
	c.noteState(s.state, state)
	s.state = state
}
