package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// Hooks are not in the record, since Helm leaves them behind on uninstall. They
// carry the owner's mark, and only an object that is itself a hook is deleted as one.

// runAnnotation tells one run of a hook from the next.
const runAnnotation = "pushboat.dev/hook-run"

// forgetHooks takes the dropped objects that have become hooks off the record.
func (r *Record) forgetHooks(hooks []manifest.Object) {
	r.Dropped = slices.DeleteFunc(r.Dropped, func(e Entry) bool {
		return slices.ContainsFunc(hooks, func(hook manifest.Object) bool { return e.names(manifest.RefOf(hook.Unstructured)) })
	})
}

// StartedHook returns the object that CreateHook has made for this run, or nil, and whether it was made from this very manifest.
func (s *Session) StartedHook(ctx context.Context, hook manifest.Object, run string) (live *unstructured.Unstructured, same bool, err error) {
	o, err := prepare(hook, s.Owner, nil)
	if err != nil {
		return nil, false, err
	}
	live, err = Get(ctx, s.Client, o.ref)
	if !marked(s.Owner, live) || live.GetAnnotations()[runAnnotation] != run {
		return nil, false, err
	}
	o.live = live
	return live, s.claimant(Set{}).sameHash(o), nil
}

// hookTTL is the least ttlSecondsAfterFinished with which a hook's Job is created.
// It leaves time to see the Job's end, also for a worker that takes over.
const hookTTL = int64(3600)

// shortTTL returns a Job's ttlSecondsAfterFinished, and whether it has one below hookTTL.
func shortTTL(u *unstructured.Unstructured) (int64, bool) {
	ttl, found, _ := unstructured.NestedInt64(u.Object, "spec", "ttlSecondsAfterFinished")
	return ttl, found && ttl >= 0 && ttl < hookTTL && manifest.RefOf(u).Is("batch", "Job")
}

// RestoreTTL gives a hook's Job, whose end has been seen, the ttlSecondsAfterFinished
// that it declares. If that fails, the Job goes after hookTTL instead.
func (s *Session) RestoreTTL(ctx context.Context, hook manifest.Object, job *unstructured.Unstructured) {
	ttl, short := shortTTL(hook.Unstructured)
	if !short {
		return
	}
	if kind, err := s.Client.Kind(ctx, manifest.RefOf(job)); err == nil {
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"ttlSecondsAfterFinished":%d}}`, job.GetUID(), ttl)
		_, _ = s.Client.Objects(kind, job.GetNamespace()).Patch(ctx, job.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	}
}

// CreateHook creates a hook's object, and returns it as the server has it. As in Helm, a field that the server does not know is only warned of.
func (s *Session) CreateHook(ctx context.Context, hook manifest.Object, namespace, run string) (*unstructured.Unstructured, error) {
	o, err := prepare(hook, s.Owner, nil)
	if err != nil {
		return nil, err
	}
	if err := unstructured.SetNestedField(o.want.Object, run, "metadata", "annotations", runAnnotation); err != nil {
		return nil, o.fail(err)
	}
	if _, short := shortTTL(o.want); short {
		_ = unstructured.SetNestedField(o.want.Object, hookTTL, "spec", "ttlSecondsAfterFinished") // the field was just read
	}
	kind, err := s.Client.Kind(ctx, o.ref)
	if err != nil {
		return nil, o.fail(err)
	}
	warned := o.notingIgnored(ctx)
	err = s.InNamespace(ctx, namespace, func() error {
		o.live, err = s.create(warned, kind, o.want, metav1.CreateOptions{FieldManager: fieldManager, FieldValidation: metav1.FieldValidationWarn})
		return err
	})
	if err != nil {
		return nil, o.fail(err)
	}
	s.hookWarnings = append(s.hookWarnings, o.warnOfIgnored()...)
	if isCRD(o.ref) {
		err = s.awaitHookCRD(ctx, o)
	}
	return o.live, err
}

// awaitHookCRD holds the job until a CRD is established, since the next hook may be of its kind.
func (s *Session) awaitHookCRD(ctx context.Context, crd *object) error {
	for {
		if err := s.establish(ctx, crd); err != nil {
			return err
		}
		if err := checkEstablished(crd); !errors.Is(err, ErrAwaitsCRD) { // it fails at establishLimit
			return err
		}
	}
}

// DeleteHook deletes what a run of a hook left, unless it is to be kept, and
// refuses what is another's. It reports whether there is an object that is going away.
func (s *Session) DeleteHook(ctx context.Context, hook *unstructured.Unstructured, a Adoption) (going bool, err error) {
	ref := manifest.RefOf(hook)
	if !deletableAsHook(ref) {
		return false, nil
	}
	live, err := Get(ctx, s.Client, ref)
	if live == nil {
		return false, err
	}
	ref = manifest.RefOf(live)
	verdict, reason := decideHookDeletion(s.claimant(Set{Adoption: a}), live)
	switch verdict {
	case refuseHook:
		return false, fmt.Errorf("%s %s", ref, reason)
	case leaveHook:
		return false, nil
	case hookIsGoing:
		return true, nil
	case keepHookIfFree, deleteHookIfFree:
		if err := s.checkHookIsFree(ctx, live, a); err != nil {
			return false, err
		}
	}
	if verdict != deleteHookIfFree {
		s.reportKept(ref, reason+", so its hook does not create it again")
		return false, nil
	}
	// An object that has become a hook is no longer the record's to prune.
	s.Record.Dropped = slices.DeleteFunc(s.Record.Dropped, func(e Entry) bool { return e.names(ref) })
	return true, s.delete(ctx, live)
}

// checkHookIsFree returns nil if no other bundle holds or wants the object in a hook's place.
func (s *Session) checkHookIsFree(ctx context.Context, live *unstructured.Unstructured, a Adoption) error {
	ref := manifest.RefOf(live)
	err := s.Yields(ctx, a, ref.String(), ownerMark(live), func(owner *Record) bool { return holdsAgainstHook(owner, live) })
	if err != nil || !isOrdinary(live) {
		return err
	}
	adopter, err := s.Adopter(ctx, []model.Ref{ref})
	if adopter != "" {
		return fmt.Errorf("%s is wanted by %s, so it is not replaced", ref, adopter)
	}
	return err
}
