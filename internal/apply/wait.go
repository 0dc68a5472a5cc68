package apply

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// Wait is something for which a job waits in mid-run: a hook, or an object's readiness.
type Wait struct {
	// For completes "waiting for". It is empty once the wait is over.
	For string
	// Live is the object, if its pods or events may say why it takes so long. Others are awaited after it.
	Live   *unstructured.Unstructured
	Others []model.Ref
	// HookEvent is set if Live is a running hook, and EarlierRun if another change or try has started it.
	HookEvent  string
	EarlierRun bool
	// Stored is set for a hook from a stored revision, whose secrets the job has not come across.
	// It returns that revision's values and objects.
	Stored func() (values map[string]any, objects []manifest.Object)
}

// Observer follows the waits of a job, which may last for minutes.
type Observer interface {
	// Waiting is called after each look that leaves the wait going, and Over at its end.
	Waiting(context.Context, Wait)
	Over(context.Context)
	// Explain adds to the error of a wait what the cluster says of its cause.
	Explain(context.Context, Wait, error) error
}

type observerKey struct{}

// WithObserver returns a context whose waits are told to o.
func WithObserver(ctx context.Context, o Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, o)
}

// Await is Poll for a wait that a user should know of. With an error, check may return the object that has failed.
func Await(ctx context.Context, timeout time.Duration, check func() (Wait, error)) error {
	observer, observed := ctx.Value(observerKey{}).(Observer)
	var last Wait
	err := Poll(ctx, timeout, func() (_ string, err error) {
		last, err = check()
		if observed && err == nil && last.For != "" {
			observer.Waiting(ctx, last)
		}
		return last.For, err
	})
	if observed {
		observer.Over(ctx)
	}
	return Explain(ctx, last, err)
}

// Explain has the context's Observer add the cause to a wait's error, if there is one. It
// must come before an undo or a hook's delete policy, which take the pods away.
func Explain(ctx context.Context, w Wait, err error) error {
	observer, observed := ctx.Value(observerKey{}).(Observer)
	if !observed || err == nil || w.Live == nil {
		return err
	}
	return observer.Explain(ctx, w, err)
}
