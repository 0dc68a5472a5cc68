// Package apply writes a deployment's objects to its cluster with server-side
// apply or else a patch, and deletes the ones it no longer wants.
//
// Every object carries its owner's mark, and every deployment has a Record that
// is widened before anything is applied. An object is pruned only if it is in
// the record and still carries the mark, and only as it was last read. A chart's
// hooks are in no record, and are deleted by the rules of DeleteHook.
//
// The files decide_*.go hold the choices: whether an object may be written,
// pruned, or deleted for a hook. They make no request and change nothing, and a
// deploy and a preview's Forecast both call them. Session.Begin widens the record,
// Change.send writes an object, and Session.delete deletes one.
package apply

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
)

const (
	// fieldManager owns the fields that bundles declare.
	fieldManager = "pushboat"
	// attempts bounds how often a write is tried on an object that keeps changing.
	attempts = 6
)

// Session is one job's work on one deployment. Its methods are not for concurrent use.
type Session struct {
	Client *kube.Client
	Owner  model.Owner
	Record *Record
	// Kept says which objects have been left in place, and why.
	Kept []string
	// Plan is zero for a session that only reads.
	Plan Plan
	// Orphaned, if set, tells whether a deployment's GitRepo or Cluster is no longer configured.
	Orphaned func(model.Deployment) bool
	// Shared, if set, spares lists of the cluster's records. It writes to the session's record.
	Shared *SharedRecords

	storedHash string // of Record as the cluster has it
	// hookWarnings are about the hooks that the session has created.
	hookWarnings []string

	// mu guards what the session's own parallel requests share.
	mu sync.Mutex
	// others holds the records of other bundles, as last read.
	others map[model.Owner]*Record
	// yielded holds the owners that have let this bundle have something.
	yielded map[model.Owner]bool
	// namespaces holds, by name, the call that has created each missing namespace.
	namespaces sync.Map
}

// Open reads a deployment's record.
func Open(ctx context.Context, client *kube.Client, owner model.Owner) (*Session, error) {
	record, err := readRecord(ctx, client, owner)
	if err != nil {
		return nil, err
	}
	return &Session{
		Client: client, Owner: owner, Record: record, storedHash: model.Hash(record),
		others: map[model.Owner]*Record{}, yielded: map[model.Owner]bool{},
	}, nil
}

// Save stores the record if it has changed. It fails if someone else has
// written the record since it was read.
func (s *Session) Save(ctx context.Context) error {
	if model.Hash(s.Record) == s.storedHash {
		return nil
	}
	if s.Plan.Generation != 0 {
		s.Record.Stamp = s.Plan.Stamp
	}
	cm, err := encodeRecord(s.Record, s.Owner)
	if err != nil {
		return err
	}
	ctx = kube.As(ctx, "")
	namespace := s.Client.RecordNamespace()
	configMaps := s.Client.Core.ConfigMaps(namespace)
	var saved *corev1.ConfigMap
	if s.Record.Exists() {
		saved, err = configMaps.Update(ctx, cm, metav1.UpdateOptions{FieldManager: fieldManager})
	} else {
		err = s.InNamespace(ctx, namespace, func() error {
			saved, err = configMaps.Create(ctx, cm, metav1.CreateOptions{FieldManager: fieldManager})
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("write the record: %w", err)
	}
	s.Record.storedAs(saved)
	s.storedHash = model.Hash(s.Record)
	return nil
}

// Complete records that a change has been applied.
func (s *Session) Complete(ctx context.Context, applied Applied) error {
	if s.Record.Digest == applied.Digest && s.Record.Commit != "" {
		applied.Commit = s.Record.Commit // a new commit alone is not worth a write
	}
	s.Record.Installed, s.Record.Replacing = true, false
	s.Record.Applied = applied
	return s.Save(ctx)
}

// clearDigest records that the cluster no longer holds what was last applied in full. replacing is as in Record.
func (s *Session) clearDigest(ctx context.Context, replacing bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Record.Digest, s.Record.AppliedDigest, s.Record.Replacing = "", "", replacing
	return s.Save(ctx)
}

// DeleteRecord deletes the record, on condition that it is as it was last read or written.
func (s *Session) DeleteRecord(ctx context.Context) error {
	if !s.Record.Exists() {
		return nil
	}
	err := s.Client.Core.ConfigMaps(s.Client.RecordNamespace()).Delete(kube.As(ctx, ""), RecordName(s.Owner), metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &s.Record.uid, ResourceVersion: &s.Record.resourceVersion},
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the record: %w", err)
	}
	return nil
}

// InNamespace runs write, and if that fails for want of the namespace, creates it and tries again.
func (s *Session) InNamespace(ctx context.Context, namespace string, write func() error) error {
	err := write()
	if !lacksNamespace(err, namespace) {
		return err
	}
	if err := s.createNamespace(ctx, namespace); err != nil {
		return err
	}
	return write()
}

// createNamespace makes one request for all the writes that have found a namespace missing.
func (s *Session) createNamespace(ctx context.Context, name string) error {
	create, _ := s.namespaces.LoadOrStore(name, sync.OnceValue(func() error {
		_, err := s.Client.Core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}},
			metav1.CreateOptions{FieldManager: fieldManager})
		return err
	}))
	if err := create.(func() error)(); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the namespace %s: %w", name, err)
	}
	return nil
}

// Get reads an object in whichever version the cluster serves. It returns nil if there is none.
func Get(ctx context.Context, client *kube.Client, ref model.Ref) (*unstructured.Unstructured, error) {
	return client.Get(ctx, ref, client.AnyKind)
}
