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

// CreateHook creates a hook's object, and returns it as the server has it.
func (s *Session) CreateHook(ctx context.Context, hook manifest.Object, namespace string) (*unstructured.Unstructured, error) {
	o, err := prepare(hook, s.Owner, nil)
	if err != nil {
		return nil, err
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

// DeleteHook deletes what an earlier run of a hook left, and reports whether
// the name is now free. If it is not, the object is still going away.
// A protected kind stays, and is returned as kept.
func (s *Session) DeleteHook(ctx context.Context, hook *unstructured.Unstructured, a Adoption) (gone, kept bool, err error) {
	ref := RefOf(hook)
	if ref.Name == "" {
		return true, false, nil // it has a generated name
	}
	live, err := Get(ctx, s.Client, ref)
	if err != nil || live == nil {
		return live == nil, false, err
	}
	if isNamespace(ref) || isCRD(ref) || keepReason(s.Record.Policy, live) != "" && ref.Is("", "PersistentVolumeClaim") {
		return false, true, nil
	}
	if live.GetDeletionTimestamp() != nil {
		return false, false, nil
	}
	annotations := live.GetAnnotations()
	if annotations[helmHookAnnotation] == "" && (!s.Record.dropped(ref) || !marked(s.Owner, live)) {
		return false, false, fmt.Errorf("%s already exists and is not a hook, so it is not replaced", ref)
	}
	// Another bundle's hook is free once that bundle is on its way out.
	inUse := func(r *Record) bool { return r.Release != nil }
	if err := s.Yields(ctx, a, ref.String(), annotations[OwnerAnnotation], inUse); err != nil {
		return false, false, err
	}
	s.Record.Dropped = slices.DeleteFunc(s.Record.Dropped, func(e Entry) bool { return e.ID() == ref.ID() })
	return false, false, s.delete(ctx, live)
}
