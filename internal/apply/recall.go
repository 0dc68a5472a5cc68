package apply

import (
	"context"
	"encoding/json"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

// A Recollection is how a job left a deployment. It spares the next change the
// reads ahead of its writes, which cost an API server as much as the writes do.
// Each write is conditional on the version recalled, and nothing is deleted before
// the record has been confirmed by its own. The zero value recalls that there is no record.
type Recollection struct {
	record               []byte
	resourceVersion, uid string
	objects              map[model.Ref]recalled
}

type recalled struct {
	hash string
	json []byte
}

// ErrMisremembered means that a recalled record was out of date, and the work must begin again with Open.
var ErrMisremembered = errors.New("the record is not as it was remembered")

// maxRecalled is the size of the largest object worth keeping.
const maxRecalled = 32 << 10

// Recollect describes a change that has been applied in full, and says about how many bytes that takes.
func (c *Change) Recollect() (r Recollection, size int) {
	record := c.session.Record
	r = Recollection{resourceVersion: record.resourceVersion, uid: record.uid, objects: make(map[model.Ref]recalled, len(c.objects))}
	r.record, _ = json.Marshal(record) // it has just been stored as JSON
	size = 500 + len(r.record)
	for _, o := range c.objects {
		if o.live == nil || o.ref.Is("", "Secret") || isNamespace(o.ref) || !marked(c.session.Owner, o.live) || o.live.GetDeletionTimestamp() != nil {
			continue
		}
		if text, err := json.Marshal(o.live.Object); err == nil && len(text) <= maxRecalled {
			r.objects[o.ref] = recalled{o.live.GetAnnotations()[hashAnnotation], text}
			size += 300 + len(text)
		}
	}
	return r, size
}

// Resume is Open with no request. Saving the record fails with ErrMisremembered if r is out of date.
func Resume(client *kube.Client, owner model.Owner, r Recollection) (*Session, error) {
	record := &Record{Version: recordVersion, Owner: owner.String(), resourceVersion: r.resourceVersion, uid: r.uid}
	if r.record != nil {
		if err := json.Unmarshal(r.record, record); err != nil {
			return nil, err
		}
	}
	return &Session{Client: client, Owner: owner, Record: record, stored: model.Hash(record), recalled: r.objects, assumed: true}, nil
}

// Assumed reports whether the record is only recalled, and has not been confirmed by a write.
func (s *Session) Assumed() bool { return s.assumed }

// recall stands in for reading an object, if that is about to be written whatever it holds.
func (c *Change) recall(o *object) bool {
	r, ok := c.session.recalled[o.ref]
	if !ok || r.hash == o.hash || c.set.Helm || c.set.Settled {
		return false
	}
	live := &unstructured.Unstructured{}
	if live.UnmarshalJSON(r.json) != nil {
		return false
	}
	o.live = live
	return true
}

// create makes the one object of a new bundle without looking first: no other
// object needs checking, and the request fails if there is one of that name.
// Any failure is left for the usual way to meet, and to explain.
func (c *Change) create(ctx context.Context, o *object) bool {
	kind, err := c.session.Client.Kind(ctx, o.ref)
	if err != nil || isCRD(o.ref) || isNamespace(o.ref) {
		return false
	}
	live, err := c.send(ctx, kind, o, nil)
	if err == nil {
		o.live, o.written, o.created = live, true, true
	}
	return err == nil
}

func misremembered(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}
