package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

func hooksOf(objects []manifest.Object) ([]*release.Hook, error) {
	var hooks []*release.Hook
	for _, o := range objects {
		text, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, o.Problemf("%v", err)
		}
		annotations := o.GetAnnotations()
		hook := &release.Hook{Name: o.GetName(), Kind: o.GetKind(), Path: o.File, Manifest: string(text)}
		hook.Weight, _ = strconv.Atoi(annotations[release.HookWeightAnnotation])
		for _, event := range words(annotations[release.HookAnnotation]) {
			hook.Events = append(hook.Events, release.HookEvent(strings.TrimSuffix(event, "-success")))
		}
		for _, policy := range words(annotations[release.HookDeleteAnnotation]) {
			hook.DeletePolicies = append(hook.DeletePolicies, release.HookDeletePolicy(policy))
		}
		hooks = append(hooks, hook)
	}
	return hooks, nil
}

func words(list string) []string {
	return strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " ")))
}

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
}

// markDone stores that a hook or an event has succeeded.
func (r hookRunner) markDone(ctx context.Context, key string) error {
	r.progress.Done = append(r.progress.Done, key)
	r.progress.markOn(r.holder)
	return r.save(ctx, r.holder)
}

// run runs an event's hooks one by one, apart from the Jobs and Pods that an earlier
// try saw succeed. Hooks of other kinds are made to exist again, since later
// ones may need them. For that reason too, as in Helm, none is deleted until the end.
func (r hookRunner) run(ctx context.Context, revision *release.Release, event release.HookEvent) error {
	hooks := hooksFor(revision, event)
	if len(hooks) == 0 || r.progress.has(event.String()) {
		return nil
	}
	var spent []*unstructured.Unstructured
	var failure error
	for _, hook := range hooks {
		started := helmtime.Now()
		created, err := r.runHook(ctx, hook, hookKey(revision, hook, event), r.progress.ID+"-"+event.String())
		hook.LastRun = release.HookExecution{StartedAt: started, CompletedAt: helmtime.Now(), Phase: release.HookPhaseSucceeded}
		policy := release.HookSucceeded
		if err != nil {
			hook.LastRun.Phase, policy, failure = release.HookPhaseFailed, release.HookFailed, fmt.Errorf("%s hook: %w", event, err)
		}
		if created != nil && slices.Contains(hook.DeletePolicies, policy) {
			spent = append(spent, created)
		}
		if failure != nil {
			break
		}
	}
	for _, object := range slices.Backward(spent) {
		failure = cmp.Or(failure, r.clearHook(ctx, object, 0))
	}
	if failure != nil {
		return failure
	}
	return r.markDone(ctx, event.String())
}

// hookObject parses a stored hook.
func (r *Release) hookObject(ctx context.Context, hook *release.Hook) (manifest.Object, error) {
	objects, err := manifest.ParseGenerated(hook.Path, []byte(hook.Manifest))
	if err != nil || len(objects) != 1 {
		return manifest.Object{}, cmp.Or(err, fmt.Errorf("%s does not hold one object", hook.Path))
	}
	object := objects[0]
	// Helm itself stores hooks with the namespace that the template gave them, if any.
	switch kind, err := r.session.Client.Kind(ctx, manifest.RefOf(object.Unstructured)); {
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
	ref := manifest.RefOf(object.Unstructured)
	created, same, err := r.session.StartedHook(ctx, object, run)
	if err != nil || r.progress.has(key) {
		return created, err
	}
	if created == nil || !r.carriesOn(created, same) {
		created, err = r.replace(ctx, object, run)
	}
	live := created
	if apierrors.IsAlreadyExists(err) { // it is kept, and so is its outcome
		live, err = apply.Get(ctx, r.session.Client, ref)
		if live == nil && err == nil {
			err = fmt.Errorf("%s was deleted while its hook was being created", ref)
		}
	}
	if err != nil || !runs(ref) {
		return created, err
	}

	outcome, err := r.await(ctx, live)
	if err == nil && outcome.State == model.Ready {
		err = r.markDone(ctx, key)
	}
	if err != nil {
		return created, err
	}
	if created != nil {
		r.session.RestoreTTL(ctx, object, created)
	}
	if outcome.State == model.Failed {
		return created, fmt.Errorf("%s: %s", ref, outcome.Message)
	}
	return created, nil
}

// carriesOn reports whether the object that an earlier try made for a hook stands
// for this try too. same means that the hook's manifest has not changed since.
func (r hookRunner) carriesOn(live *unstructured.Unstructured, same bool) bool {
	deleted := live.GetDeletionTimestamp() != nil
	if !runs(manifest.RefOf(live)) {
		return same && !deleted
	}
	switch apply.Outcome(live, health.Rules{}).State {
	case model.Ready:
		return true
	case model.Failed:
		return r.interrupted // its failure is yet to be reported
	}
	// What a worker started and lost sight of is waited for: it may be a migration.
	return !deleted && (r.interrupted || time.Since(live.GetCreationTimestamp().Time) < r.timeout)
}

// replace creates a hook's object. An earlier run's goes whatever the delete policy says: it would fail every retry.
func (r hookRunner) replace(ctx context.Context, object manifest.Object, run string) (*unstructured.Unstructured, error) {
	if err := r.outwait(ctx, manifest.RefOf(object.Unstructured), r.timeout); err != nil {
		return nil, err
	}
	if err := r.clearHook(ctx, object.Unstructured, r.timeout); err != nil {
		return nil, err
	}
	return r.session.CreateHook(ctx, object, r.name.Namespace, run)
}

// await waits for a Job or a Pod to end, and returns Ready or Failed.
func (r hookRunner) await(ctx context.Context, started *unstructured.Unstructured) (model.Condition, error) {
	run, outcome := apply.RunOf(started), apply.Outcome(started, health.Rules{})
	if outcome.State != model.Progressing {
		return outcome, nil
	}
	err := apply.Poll(ctx, r.timeout, func() (string, error) {
		live, err := apply.Get(ctx, r.session.Client, run.Ref)
		if err != nil {
			return "", err
		}
		if live == nil || live.GetUID() != run.UID {
			outcome, err = r.session.OutcomeOfDeleted(ctx, run, health.Rules{})
			return "", err
		}
		run, outcome = apply.RunOf(live), apply.Outcome(live, health.Rules{})
		if outcome.State != model.Progressing {
			return "", nil
		}
		// A newer change overtakes a hook that cannot start, but never one that is at work.
		if r.superseded != nil {
			if err := r.superseded(); err != nil && !r.atWork(ctx, live) {
				return "", err
			}
		}
		return run.String() + " to finish", nil
	})
	return outcome, err
}

// outwait gives an earlier run of a hook, which is still at work, the rest of its
// time. Its worker may have died, or lost sight of it.
func (r *Release) outwait(ctx context.Context, ref model.Ref, timeout time.Duration) error {
	if !runs(ref) {
		return nil
	}
	return apply.Poll(ctx, timeout, func() (string, error) {
		live, err := apply.Get(ctx, r.session.Client, ref)
		if live == nil || live.GetAnnotations()[manifest.HookAnnotation] == "" ||
			time.Since(live.GetCreationTimestamp().Time) > timeout || !r.atWork(ctx, live) {
			return "", err
		}
		return "the earlier run of " + ref.String() + " to finish", nil
	})
}

// clearHook deletes a hook's object, and waits up to timeout for it to go.
func (r *Release) clearHook(ctx context.Context, hook *unstructured.Unstructured, timeout time.Duration) error {
	return apply.Poll(ctx, cmp.Or(timeout, time.Minute), func() (string, error) {
		going, err := r.session.DeleteHook(ctx, hook, r.adoption)
		if apierrors.IsConflict(err) || (going && timeout > 0 && err == nil) {
			return manifest.RefOf(hook).String() + " to be deleted", nil
		}
		return "", err
	})
}
