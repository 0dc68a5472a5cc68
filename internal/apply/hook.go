package apply

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
)

// Hooks are not in the record, since Helm leaves them behind on uninstall. They
// carry the owner's mark, and only an object that is itself a hook is deleted as one.

// runAnnotation tells one run of a hook from the next.
const runAnnotation = "pushboat.dev/hook-run"

// StartedHook returns the object that CreateHook has made for this run, or nil.
func (s *Session) StartedHook(ctx context.Context, hook manifest.Object, run string) (*unstructured.Unstructured, error) {
	live, err := Get(ctx, s.Client, RefOf(hook.Unstructured))
	if !marked(s.Owner, live) || live.GetAnnotations()[runAnnotation] != run || live.GetDeletionTimestamp() != nil {
		return nil, err
	}
	return live, nil
}

// CreateHook creates a hook's object, and returns it as the server has it.
func (s *Session) CreateHook(ctx context.Context, hook manifest.Object, namespace, run string) (*unstructured.Unstructured, error) {
	o, err := prepare(hook, s.Owner, nil)
	if err != nil {
		return nil, err
	}
	if err := unstructured.SetNestedField(o.want.Object, run, "metadata", "annotations", runAnnotation); err != nil {
		return nil, o.fail(err)
	}
	c := &Change{session: s, objects: []*object{o}}
	kind, err := c.kind(ctx, o)
	if err != nil {
		return nil, o.fail(err)
	}
	err = s.InNamespace(ctx, namespace, func() error {
		o.live, err = s.Client.Objects(kind, o.ref.Namespace).Create(ctx, o.want, metav1.CreateOptions{
			FieldManager: fieldManager, FieldValidation: metav1.FieldValidationStrict,
		})
		return err
	})
	if err != nil {
		return nil, o.fail(err)
	}
	return o.live, c.establish(ctx, o)
}

// DeleteHook deletes what a run of a hook left, unless it is of a kind that is
// kept. It reports whether there is an object that is going away.
func (s *Session) DeleteHook(ctx context.Context, hook *unstructured.Unstructured, a Adoption) (going bool, err error) {
	ref := RefOf(hook)
	if isNamespace(ref) || isCRD(ref) {
		return false, nil
	}
	live, err := Get(ctx, s.Client, ref)
	switch {
	case live == nil:
		return false, err
	case live.GetDeletionTimestamp() != nil:
		return true, nil
	case ref.Is("", "PersistentVolumeClaim") && keepReason(s.Record.Policy, live) != "":
		return false, nil
	}
	annotations := live.GetAnnotations()
	if annotations[manifest.HookAnnotation] == "" && (!s.Record.dropped(ref) || !marked(s.Owner, live)) {
		return false, fmt.Errorf("%s already exists and is not a hook, so it is not replaced", ref)
	}
	// Another bundle's hook is free once that bundle is on its way out.
	inUse := func(r *Record) bool { return r.Release != nil }
	if err := s.Yields(ctx, a, ref.String(), annotations[OwnerAnnotation], inUse); err != nil {
		return false, err
	}
	// An object that has become a hook is no longer the record's to prune.
	s.Record.Dropped = slices.DeleteFunc(s.Record.Dropped, func(e Entry) bool { return e.ID() == ref.ID() })
	return true, s.delete(ctx, live)
}
