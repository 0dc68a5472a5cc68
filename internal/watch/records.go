package watch

import (
	"context"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// recordSink keeps an outline of each of a cluster's records.
type recordSink struct {
	cluster *cluster
	state   feedState
	// outlines is by the name of each record's ConfigMap.
	outlines map[string]apply.Outline
	// users counts the records that list each place.
	users map[unique.Handle[model.Ref]]int
}

func newRecordSink(c *cluster) *recordSink {
	return &recordSink{cluster: c, outlines: map[string]apply.Outline{}, users: map[unique.Handle[model.Ref]]int{}}
}

// places lists each kind that the records hold, with each of its namespaces. The caller holds the cluster's mu.
func (s *recordSink) places() (places []model.Ref) {
	for place := range s.users {
		places = append(places, place.Value())
	}
	return places
}

func (s *recordSink) Collection(context.Context) (kube.Collection[*corev1.ConfigMap], error) {
	c := s.cluster
	return apply.RecordConfigMaps(c.client, c.watcher.Installation, c.name), nil
}

func (s *recordSink) Forget() {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	clear(s.outlines)
	clear(s.users)
}

func (s *recordSink) Listed(cm *corev1.ConfigMap) {
	outline, readable := apply.OutlineOf(cm)
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	if readable {
		s.add(cm.Name, outline)
	}
}

func (s *recordSink) Changed(cm *corev1.ConfigMap, deleted bool) {
	outline, readable := apply.OutlineOf(cm)
	e := event{object: apply.KeyOf(model.Ref{Name: cm.Name}), deleted: deleted || !readable}
	c := s.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, known := s.outlines[cm.Name]; known {
		s.remove(cm.Name, old)
		c.suspect(old.Owner(), e)
	}
	if readable && !deleted {
		s.add(cm.Name, outline)
		c.suspect(outline.Owner(), e)
		c.retryUnserved()
	}
}

func (s *recordSink) add(name string, outline apply.Outline) {
	s.outlines[name] = outline
	for _, place := range outline.Places {
		s.users[place]++
	}
}

func (s *recordSink) remove(name string, outline apply.Outline) {
	delete(s.outlines, name)
	for _, place := range outline.Places {
		s.users[place]--
		if s.users[place] == 0 {
			delete(s.users, place)
		}
	}
}

func (s *recordSink) SetState(state feedState) {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	s.cluster.noteState(s.state, state)
	s.state = state
}
