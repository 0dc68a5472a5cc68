package standin

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// historyLength is how many changes a watch may fall behind before it expires.
const historyLength = 128

// cluster is the objects of one API server.
type cluster struct {
	mu      sync.Mutex
	objects map[*kind]map[key]*object
	// version is that of the last change. Those in history lead up to it.
	version int
	history []change
	// changed is closed, and replaced, at each change.
	changed chan struct{}
}

type key struct{ namespace, name string }

// object never changes once it is stored.
type object struct {
	key
	labels labels.Set
	json   []byte
}

// change has no before for a new object. For a deleted one, after is its last state.
type change struct {
	kind          *kind
	before, after *object
	deleted       bool
}

func newCluster() *cluster {
	c := &cluster{objects: map[*kind]map[key]*object{}, version: 1, changed: make(chan struct{})}
	for _, k := range kinds {
		c.objects[k] = map[key]*object{}
	}
	return c
}

func encode(u *unstructured.Unstructured) (*object, error) {
	data, err := u.MarshalJSON()
	return &object{key{u.GetNamespace(), u.GetName()}, u.GetLabels(), data}, err
}

func (o *object) decode() (*unstructured.Unstructured, error) { return decodeJSON(o.json) }

// commit needs the lock, and an object that has the next version.
func (c *cluster) commit(made change) {
	if made.deleted {
		delete(c.objects[made.kind], made.after.key)
	} else {
		c.objects[made.kind][made.after.key] = made.after
	}
	c.version++
	c.history = append(c.history[max(0, len(c.history)+1-historyLength):], made)
	close(c.changed)
	c.changed = make(chan struct{})
}

// since returns the changes after a version, and a channel that is closed at the next. ok is false if some are forgotten.
func (c *cluster) since(version int) (changes []change, next <-chan struct{}, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	missed := c.version - version
	if missed < 0 || missed > len(c.history) {
		return nil, nil, false
	}
	return slices.Clone(c.history[len(c.history)-missed:]), c.changed, true
}
