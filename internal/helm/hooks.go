package helm

import (
	"cmp"
	"context"
	"crypto/rand"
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

// patience says how long a hook is waited for.
type patience struct {
	timeout time.Duration
	// superseded, if set, fails once the outcome no longer matters.
	superseded func() error
}

// runHooks runs an event's hooks one by one. As in Helm, those that succeed are
// deleted only at the end, since later ones may need them.
func (r *Release) runHooks(ctx context.Context, revision *release.Release, event release.HookEvent, p patience) error {
	var spent []*unstructured.Unstructured
	var failure error
	run := rand.Text()
	if revision.Info.Status.IsPending() {
		run = mark(revision, attemptMark) + "-" + event.String()
	}
	for _, hook := range hooksFor(revision, event) {
		hook.LastRun = release.HookExecution{StartedAt: helmtime.Now(), Phase: release.HookPhaseSucceeded}
		created, err := r.runHook(ctx, hook, run, p)
		hook.LastRun.CompletedAt = helmtime.Now()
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
	return failure
}

// runHook returns the object that it created, also when that then failed.
func (r *Release) runHook(ctx context.Context, hook *release.Hook, run string, p patience) (*unstructured.Unstructured, error) {
	objects, err := manifest.ParseGenerated(hook.Path, []byte(hook.Manifest))
	if err != nil || len(objects) != 1 {
		return nil, cmp.Or(err, fmt.Errorf("%s does not hold one object", hook.Path))
	}
	object := objects[0]
	// Helm itself stores hooks with the namespace that the template gave them, if any.
	switch kind, err := r.session.Client.Kind(ctx, apply.RefOf(object.Unstructured)); {
	case err != nil && !errors.Is(err, kube.ErrNotServed):
		return nil, err
	case err == nil && kind.Namespaced && object.GetNamespace() == "":
		object.SetNamespace(r.name.Namespace)
	}
	// What a worker started before it died is waited for: it may be a migration.
	created, err := r.session.StartedHook(ctx, object, run)
	if created == nil && err == nil {
		// An earlier run's object goes whatever the delete policy says: it would fail every retry.
		if err = r.outwait(ctx, apply.RefOf(object.Unstructured), p.timeout); err == nil {
			err = r.clearHook(ctx, object.Unstructured, p.timeout)
		}
		if err == nil {
			created, err = r.session.CreateHook(ctx, object, r.name.Namespace, run)
		}
	}
	if apierrors.IsAlreadyExists(err) {
		return nil, r.awaitHook(ctx, apply.RefOf(object.Unstructured), p) // it is kept, and so is its outcome
	}
	if err != nil {
		return nil, err
	}
	return created, r.awaitHook(ctx, apply.RefOf(created), p)
}

// awaitHook waits for a Job or a Pod to end. Other kinds are done once they exist.
func (r *Release) awaitHook(ctx context.Context, ref model.Ref, p patience) error {
	if !runs(ref) {
		return nil
	}
	return apply.Poll(ctx, p.timeout, func() (string, error) {
		live, err := apply.Get(ctx, r.session.Client, ref)
		if live == nil {
			return "", err // a Job may delete itself when it ends
		}
		unstructured.RemoveNestedField(live.Object, "spec", "suspend") // a suspended Job is healthy, but has not finished
		phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
		switch h := health.Of(live, nil); {
		case phase == "Failed" || (ref.Kind == "Job" && h.State == model.Failed):
			return "", fmt.Errorf("%s: %s", ref, h.Message)
		case phase == "Succeeded" || (ref.Kind == "Job" && h.State == model.Ready):
			return "", nil
		case p.superseded != nil:
			// A newer change overtakes a hook that cannot start, but never one that is at work.
			if err := p.superseded(); err != nil && !r.atWork(ctx, live) {
				return "", err
			}
		}
		return ref.String() + " to finish", nil
	})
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
			return apply.RefOf(hook).String() + " to be deleted", nil
		}
		return "", err
	})
}
