package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// hooksFor returns an event's hooks in the order they run: by weight, name and then kind.
func hooksFor(r *release.Release, event release.HookEvent) []*release.Hook {
	hooks := slices.DeleteFunc(slices.Clone(r.Hooks), func(h *release.Hook) bool { return !slices.Contains(h.Events, event) })
	slices.SortStableFunc(hooks, func(a, b *release.Hook) int { return cmp.Or(a.Weight-b.Weight, cmp.Compare(a.Name, b.Name)) })
	return hooks
}

// hookRunner runs the hooks of one change.
type hookRunner struct {
	*Release
	progress *progress
	// holder is the stored revision that keeps the progress.
	holder *release.Release
	// interrupted means that the last try ended without a result, as when its worker died.
	interrupted bool
	timeout     time.Duration
	// superseded, if set, fails once the outcome no longer matters.
	superseded func() error
	// event and revision are those whose hooks are being run.
	event    release.HookEvent
	revision *release.Release
}

// waitFor describes the wait for a hook's Job or Pod.
func (r hookRunner) waitFor(live *unstructured.Unstructured, what string) apply.Wait {
	w := apply.Wait{For: what, Live: live, HookEvent: r.event.String()}
	if justRendered := r.revision == r.holder && r.progress.Change != removal; !justRendered {
		w.Stored = func() (map[string]any, []manifest.Object) {
			objects, _ := objectsOf(r.revision) // one that does not parse has made no Secret
			for _, hook := range r.revision.Hooks {
				if object, err := parseHook(hook); err == nil {
					objects = append(objects, object)
				}
			}
			return r.revision.Config, objects
		}
	}
	return w
}

func (r hookRunner) saveProgress(ctx context.Context) error {
	r.progress.markOn(r.holder)
	return r.save(ctx, r.holder)
}

// markDone stores that a hook or an event has succeeded.
func (r hookRunner) markDone(ctx context.Context, key string) error {
	r.progress.Done = append(r.progress.Done, key)
	return r.saveProgress(ctx)
}

// run runs an event's hooks one by one, apart from the Jobs and Pods that an earlier
// try saw succeed. Hooks of other kinds are made to exist again, since later
// ones may need them. For that reason too, as in Helm, none is deleted until the end.
func (r hookRunner) run(ctx context.Context, revision *release.Release, event release.HookEvent) error {
	hooks := hooksFor(revision, event)
	if len(hooks) == 0 || r.progress.has(event.String()) {
		return nil
	}
	r.event, r.revision = event, revision
	var spent []*unstructured.Unstructured
	var failure error
	for _, hook := range hooks {
		started := helmtime.Now()
		created, err := r.runHook(ctx, hook, hookKey(revision, hook, event), r.progress.ID+"-"+event.String())
		hook.LastRun = release.HookExecution{StartedAt: started, CompletedAt: helmtime.Now(), Phase: release.HookPhaseSucceeded}
		policy := release.HookSucceeded
		if err != nil {
			hook.LastRun.Phase = release.HookPhaseFailed
			policy = release.HookFailed
			failure = fmt.Errorf("%s hook: %w", event, err)
		}
		if created != nil && slices.Contains(hook.DeletePolicies, policy) {
			spent = append(spent, created)
		}
		if failure != nil {
			break
		}
	}
	for _, object := range slices.Backward(spent) {
		failure = cmp.Or(failure, r.deleteHook(ctx, object, 0))
	}
	if failure != nil {
		return failure
	}
	return r.markDone(ctx, event.String())
}

// hookObject parses a stored hook, and gives it its namespace.
func (r *Release) hookObject(ctx context.Context, hook *release.Hook) (manifest.Object, error) {
	object, err := parseHook(hook)
	if err != nil {
		return object, err
	}
	// Helm itself stores hooks with the namespace that the template gave them, if any.
	kind, err := r.session.Client.Kind(ctx, manifest.RefOf(object.Unstructured))
	switch {
	case err != nil && !errors.Is(err, kube.ErrNotServed):
		return object, err
	case err == nil && kind.Namespaced && object.GetNamespace() == "":
		object.SetNamespace(r.name.Namespace)
	}
	return object, nil
}

// runHook returns the object that this change has created for the hook, also when that then failed.
func (r hookRunner) runHook(ctx context.Context, hook *release.Hook, key, run string) (*unstructured.Unstructured, error) {
	object, err := r.hookObject(ctx, hook)
	if err != nil {
		return nil, err
	}
	if object.GetName() == "" {
		object.SetName(generatedName(object.GetGenerateName(), run, key))
	}
	ref := manifest.RefOf(object.Unstructured)
	created, same, err := r.session.StartedHook(ctx, object, run)
	if err != nil {
		return nil, err
	}
	earlier := earlierTry{succeeded: r.progress.has(key), live: created, sameManifest: same, interrupted: r.interrupted}
	switch decideHookRun(earlier, r.timeout, time.Now()) {
	case skipHook:
		return created, nil
	case createHook:
		created, err = r.replace(ctx, object, run)
	}
	live := created
	if apierrors.IsAlreadyExists(err) { // an object that may not be deleted stands in for the hook, with its outcome
		live, err = apply.Get(ctx, r.session.Client, ref)
		if live == nil && err == nil {
			err = fmt.Errorf("%s was deleted while its hook was being created", ref)
		}
	}
	if err != nil || !isJobOrPod(ref) {
		return created, err
	}

	outcome, last, err := r.await(ctx, live)
	if err == nil && outcome.State == model.Ready {
		err = r.markDone(ctx, key)
	}
	if err != nil {
		return created, err
	}
	if outcome.State == model.Failed { // before its time to live can take its pods
		err = apply.Explain(ctx, r.waitFor(last, ""), fmt.Errorf("%s: %s", ref, outcome.Message))
	}
	if created != nil {
		r.session.RestoreTTL(ctx, object, created)
	}
	return created, err
}

// replace creates a hook's object. It deletes an earlier run's object whatever
// the delete policy says, since every retry would otherwise fail on it.
func (r hookRunner) replace(ctx context.Context, object manifest.Object, run string) (*unstructured.Unstructured, error) {
	if err := r.awaitEarlierRun(ctx, manifest.RefOf(object.Unstructured)); err != nil {
		return nil, err
	}
	if err := r.deleteHook(ctx, object.Unstructured, r.timeout); err != nil {
		return nil, err
	}
	return r.session.CreateHook(ctx, object, r.name.Namespace, run)
}

// await waits for a Job or a Pod to end, and returns Ready or Failed, with the object as it was last seen.
func (r hookRunner) await(ctx context.Context, started *unstructured.Unstructured) (model.Condition, *unstructured.Unstructured, error) {
	last, outcome := started, apply.Outcome(started, health.Rules{})
	if outcome.State != model.Progressing {
		return outcome, last, nil
	}
	err := apply.Await(ctx, r.timeout, func() (apply.Wait, error) {
		run := apply.RunOf(last)
		live, err := apply.Get(ctx, r.session.Client, run.Ref)
		if err != nil {
			return apply.Wait{}, err
		}
		if live == nil || live.GetUID() != run.UID {
			outcome, err = r.session.OutcomeOfDeleted(ctx, run, health.Rules{})
			return apply.Wait{}, err
		}
		last, outcome = live, apply.Outcome(live, health.Rules{})
		if outcome.State != model.Progressing {
			return apply.Wait{}, nil
		}
		// A newer change overtakes a hook that cannot start, but never one that is at work.
		if r.superseded != nil {
			if err := r.superseded(); err != nil && !r.atWork(ctx, live) {
				return apply.Wait{}, err
			}
		}
		return r.waitFor(live, run.String()+" to finish"), nil
	})
	return outcome, last, err
}

// awaitEarlierRun gives an earlier run of a hook, which is still at work, the rest of its
// timeout. The worker that started it may have died.
func (r hookRunner) awaitEarlierRun(ctx context.Context, ref model.Ref) error {
	if !isJobOrPod(ref) {
		return nil
	}
	return apply.Await(ctx, r.timeout, func() (apply.Wait, error) {
		live, err := apply.Get(ctx, r.session.Client, ref)
		if !isRecentHook(live, r.timeout, time.Now()) || !r.atWork(ctx, live) {
			return apply.Wait{}, err
		}
		w := r.waitFor(live, "the earlier run of "+ref.String()+" to finish")
		w.EarlierRun = true
		return w, nil
	})
}

// deleteHook deletes a hook's object, and waits up to timeout for it to go.
// With no timeout it does not wait, but still tries again after a conflict.
func (r *Release) deleteHook(ctx context.Context, hook *unstructured.Unstructured, timeout time.Duration) error {
	return apply.Await(ctx, cmp.Or(timeout, time.Minute), func() (apply.Wait, error) {
		going, err := r.session.DeleteHook(ctx, hook, r.adoption)
		if apierrors.IsConflict(err) || (going && timeout > 0 && err == nil) {
			return apply.Wait{For: manifest.RefOf(hook).String() + " to be deleted"}, nil
		}
		return apply.Wait{}, err
	})
}
