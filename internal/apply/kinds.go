package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/builtin"
	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// The cluster may come to serve an object's kind only through the change itself: by one of its CRDs,
// a hook, or a controller that makes a CRD from another object. So such an object waits for all others.

const (
	// establishTime is how long a job waits for its CRDs. After that, a later job looks again.
	establishTime = 2 * time.Second
	// establishLimit is the age from which a CRD that is not established is a failure.
	establishLimit = 5 * time.Minute
)

// ErrAwaitsCRD is found in the error of a change that has only to wait for the cluster to establish a CRD.
var ErrAwaitsCRD = errors.New("waiting for the cluster to establish it")

func isBuiltIn(ref model.Ref) bool { return builtin.HasGroup(ref.Group) }

// kindOf leaves out an object's namespace and name.
func kindOf(ref model.Ref) model.Ref {
	return model.Ref{Group: ref.Group, Version: ref.Version, Kind: ref.Kind}
}

// lookUpKinds asks for each of the objects' kinds once, and returns the errors by kindOf.
// The client remembers only the kinds that it finds, so each object of another would ask again.
func (c *Change) lookUpKinds(ctx context.Context, objects []*object) map[model.Ref]error {
	errs := map[model.Ref]error{}
	for _, o := range objects {
		errs[kindOf(o.ref)] = nil
	}
	kinds := slices.Collect(maps.Keys(errs))
	found, _ := collect(kinds, func(kind model.Ref) (error, error) { // the errors are the results
		_, err := c.session.Client.Kind(ctx, kind)
		return err, nil
	})
	for i, kind := range kinds {
		errs[kind] = found[i]
	}
	return errs
}

// learnNewKinds looks up the kinds whose CRDs the change has written, or else all of their objects would do so at once.
func (c *Change) learnNewKinds(ctx context.Context, objects []*object) {
	c.lookUpKinds(ctx, slices.DeleteFunc(slices.Clone(objects), func(o *object) bool {
		if isBuiltIn(o.ref) {
			return true
		}
		crd := c.crdOf(o.ref)
		return crd == nil || !crd.written
	}))
}

// mayComeToBeServed reports whether err only says that ref's kind is not served, and the change might mend that.
func (c *Change) mayComeToBeServed(ref model.Ref, err error) bool {
	if !errors.Is(err, kube.ErrNotServed) || isBuiltIn(ref) {
		return false
	}
	crd := c.crdOf(ref)
	return crd == nil || slices.ContainsFunc(manifest.MapsAt(crd.want.Object, "spec", "versions"), func(version map[string]any) bool {
		return version["name"] == ref.Version && version["served"] == true
	})
}

// crdOf returns the change's CRD for ref's kind, or nil.
func (c *Change) crdOf(ref model.Ref) *object {
	if i := slices.IndexFunc(c.objects, func(o *object) bool { return o.defines(ref) }); i >= 0 {
		return c.objects[i]
	}
	return nil
}

// schemaMayLag reports whether the change has only just updated the CRD of ref's kind, so that the server may still go by the old one.
func (c *Change) schemaMayLag(ref model.Ref) bool {
	crd := c.crdOf(ref)
	return crd != nil && crd.before != nil && time.Since(crd.writtenAt) < establishTime
}

// awaitKind looks up an object's kind. If the change defines that, it waits for discovery to list it.
func (c *Change) awaitKind(ctx context.Context, o *object) (kind kube.Kind, err error) {
	err = Poll(ctx, catchUpTime, func() (string, error) {
		kind, err = c.session.Client.Kind(ctx, o.ref)
		if !errors.Is(err, kube.ErrNotServed) {
			return "", err
		}
		crd := c.crdOf(o.ref)
		if crd == nil || !crd.written {
			return "", err
		}
		return fmt.Sprintf("the cluster to serve version %s of its kind", o.ref.Version), checkEstablished(crd)
	})
	return kind, err
}

// explainUnserved says why an object is still left when all others have been applied.
func (c *Change) explainUnserved(o *object, err error) error {
	if crd := c.crdOf(o.ref); crd != nil {
		if waiting := checkEstablished(crd); waiting != nil {
			return waiting
		}
		return o.fail(err)
	}
	return o.fail(fmt.Errorf("%w. If its CRD is still to come, from a controller or another bundle, a retry will apply it", err))
}

// establish gives CRDs that have just been written a moment to become usable. It does not fail if they take longer.
func (s *Session) establish(ctx context.Context, objects ...*object) error {
	start := time.Now()
	waiting := slices.DeleteFunc(slices.Clone(objects), func(o *object) bool { return !isCRD(o.ref) })
	return Poll(ctx, catchUpTime, func() (string, error) {
		waiting = slices.DeleteFunc(waiting, func(o *object) bool { return checkEstablished(o) == nil })
		if len(waiting) == 0 || time.Since(start) > establishTime {
			return "", nil
		}
		return "CRDs to be established", each(waiting, func(o *object) error {
			live, err := Get(ctx, s.Client, o.ref)
			if live != nil && live.GetUID() == o.live.GetUID() { // any other has not had its owner checked
				o.live = live
			}
			return err
		})
	})
}

// checkEstablished goes by the CRD as it was last read.
func checkEstablished(crd *object) error {
	if crd.live == nil {
		return nil
	}
	h := health.Of(crd.live, nil)
	switch {
	case h.State == model.Ready:
		return nil
	case h.State == model.Failed || time.Since(crd.live.GetCreationTimestamp().Time) > establishLimit:
		return crd.fail(errors.New("the cluster does not establish it: " + h.Message))
	}
	return crd.fail(ErrAwaitsCRD)
}
