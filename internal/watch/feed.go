package watch

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/timing"
)

// sink receives what a feed finds. Its methods are exported, or the linter would take them for unused.
type sink[T any] interface {
	// Collection is asked before each list.
	Collection(ctx context.Context) (kube.Collection[T], error)
	// Forget drops all objects, and Listed then brings each back.
	Forget()
	Listed(object T)
	Changed(object T, deleted bool)
	SetState(feedState)
}

// feed lists a collection, and then watches it for as long as it can.
type feed[T any] struct {
	sink    sink[T]
	listing *semaphore.Weighted
	// mayBeServed cuts short the wait for a kind that the cluster does not serve.
	mayBeServed <-chan struct{}

	collection kube.Collection[T]
	// version is the resource version from which to watch; empty if a list must come first.
	version string
	state   feedState
}

// run returns when ctx ends.
func (f *feed[T]) run(ctx context.Context) {
	for {
		err := f.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			f.state.cause, f.state.failures = nil, 0
			continue
		}

		f.state.cause = err
		f.state.failures++
		if needsNewList(err) {
			f.version = ""
		}
		var interrupt <-chan struct{}
		switch {
		case errors.Is(err, kube.ErrNotServed):
			f.sink.Forget() // first, since entering the phase has the objects looked at
			f.enter(unserved)
			interrupt = f.mayBeServed
		case kube.IsExpired(err) && f.state.failures == 1: // that is routine
			f.enter(starting)
		default:
			f.enter(failing)
		}
		if !pause(ctx, resync.Jitter(f.state.retryDelay()), interrupt) {
			return
		}
	}
}

// needsNewList reports whether a watch cannot carry on where it ended. A cluster that was unreachable may be a restored one.
func needsNewList(err error) bool {
	return kube.IsExpired(err) || apierrors.IsNotFound(err) || kube.Unreachable(err) != nil
}

// pause returns false if ctx ends first. An interrupt ends it early, but not at once, so that nothing spins.
func pause(ctx context.Context, delay time.Duration, interrupt <-chan struct{}) bool {
	if timing.Sleep(ctx, firstRetry) {
		select {
		case <-time.After(delay - firstRetry):
		case <-interrupt:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

var errCutShort = errors.New("the watch ends as soon as it begins")

// follow runs one watch, after a list if one is needed. It returns nil if the watch worked.
func (f *feed[T]) follow(ctx context.Context) error {
	if f.version == "" {
		if err := f.list(ctx); err != nil {
			return err
		}
	}
	changes, err := f.collection.Watch(ctx, f.version)
	if err != nil {
		return err
	}
	f.enter(watching)
	err = changes.Read(f.sink.Changed)
	f.version = changes.Version
	switch {
	case f.state.works(time.Now()):
		return nil // if what ended it lasts, the next watch will meet that
	case err == nil:
		return errCutShort
	}
	return err
}

// slowList is how long a list keeps others waiting, so that clusters which hang hold up no other.
const slowList = 2 * time.Second

func (f *feed[T]) list(ctx context.Context) (err error) {
	if err := f.listing.Acquire(ctx, 1); err != nil {
		return err
	}
	release := sync.OnceFunc(func() { f.listing.Release(1) })
	defer release()
	defer time.AfterFunc(slowList, release).Stop()

	if f.collection, err = f.sink.Collection(ctx); err != nil {
		return err
	}
	if f.state.phase == unserved {
		f.state = feedState{}
		f.enter(starting)
	}
	f.sink.Forget()
	f.version, err = f.collection.List(ctx, f.sink.Listed)
	return err
}

func (f *feed[T]) enter(p phase) {
	f.state.phase, f.state.since = p, time.Now()
	f.sink.SetState(f.state)
}
