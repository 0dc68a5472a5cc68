package report

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

func (r *Reporter) setFinalizer(ctx context.Context, name model.Name, repo *unstructured.Unstructured, want bool) (*unstructured.Unstructured, error) {
	finalizers := repo.GetFinalizers()
	if slices.Contains(finalizers, v1alpha1.Finalizer) == want {
		return repo, nil
	}
	finalizers = slices.DeleteFunc(finalizers, func(f string) bool { return f == v1alpha1.Finalizer })
	if want {
		finalizers = append(finalizers, v1alpha1.Finalizer)
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": repo.GetResourceVersion(), "finalizers": finalizers}})
	if err != nil {
		return nil, err
	}
	return r.Config.Client.Resource(config.Resource(config.RepoPlural(name))).Namespace(repo.GetNamespace()).
		Patch(ctx, repo.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
}

// finalize uninstalls a deleted GitRepo. To the plan it has vanished, so its
// deployments are orphans and stay; only this job can ask for their removal. It returns what it waits for.
func (r *Reporter) finalize(ctx context.Context, tx *queue.Tx, name model.Name, object *unstructured.Unstructured) (waiting model.Condition, err error) {
	snapshot := r.Config.Current()
	repo := snapshot.Deleting(name)
	if repo == nil || !slices.Contains(object.GetFinalizers(), v1alpha1.Finalizer) {
		return waiting, nil
	}
	meant, err := r.deletedOnPurpose(ctx, name)
	if err != nil {
		return waiting, err
	}
	v, err := status.Read(ctx, r.Store, name)
	if err != nil {
		return waiting, err
	}
	waiting = model.Condition{State: model.Ready}
	if keep, _, _ := unstructured.NestedBool(object.Object, "spec", "keepResources"); meant && !keep {
		abandoned := strings.Fields(strings.ReplaceAll(object.GetAnnotations()[v1alpha1.AbandonAnnotation], ",", " "))
		waiting = uninstall(tx, snapshot, repo, v, abandoned)
	} else if keep && awaitsWindow(v) {
		// Only the plan can take that removal back, and only while it still sees keepResources.
		waiting = model.Condition{State: model.Pending, Message: "cancelling the uninstall that waits for its window"}
		tx.Add(queue.Changes, state.PlanKey(name))
	}
	if waiting.State == model.Ready {
		_, err := r.setFinalizer(ctx, name, object, false)
		return waiting, err
	}
	return waiting, r.write(ctx, config.RepoPlural(name), object, statusOf(object), object.GetGeneration(), waiting, 0)
}

// awaitsWindow reports whether a removal that was asked for is still to happen when a window opens.
func awaitsWindow(v status.View) bool {
	for _, d := range v.State.Desired.All() {
		if d.Approved && d.Closed != nil {
			return true
		}
	}
	return false
}

// deletedOnPurpose is false when a GitRepo is only going down with its CRD or
// its namespace, as when Pushboat itself is removed.
func (r *Reporter) deletedOnPurpose(ctx context.Context, name model.Name) (bool, error) {
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	crd, err := r.Config.Client.Resource(crds).Get(ctx, config.RepoPlural(name)+"."+v1alpha1.Group, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || (err == nil && crd.GetDeletionTimestamp() != nil) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	home, err := r.Core.Namespaces().Get(ctx, name.Namespace, metav1.GetOptions{})
	return err == nil && home.DeletionTimestamp == nil, err
}

// uninstall asks for the removal of what is left, and returns what it waits for: Ready if nothing.
func uninstall(tx *queue.Tx, snapshot *config.Snapshot, repo *config.Repo, v status.View, abandoned []string) model.Condition {
	waiting := model.Condition{State: model.Ready}
	awaited := func(cluster string) bool {
		return !slices.Contains(abandoned, cluster) && snapshot.Cluster(model.Name{Namespace: v.Name.Namespace, Name: cluster}) != nil
	}
	wait := func(cluster, detail string, failure *model.Failure) {
		c := model.Condition{State: model.Pending, Message: "uninstalling from cluster " + cluster + detail}
		if failure != nil {
			c = model.Condition{State: failure.State, Message: fmt.Sprintf("cannot uninstall from cluster %s: %s. To give up on it, annotate this %s with %s=%s",
				cluster, failure.Message, v.Name.RepoKind(), v1alpha1.AbandonAnnotation, cluster)}
		}
		waiting = worse(waiting, c)
	}
	for slot, d := range v.State.Desired.All() {
		if o := v.State.Observed.At(slot); awaited(slot.Cluster) && !model.Gone(d, o) {
			detail := ""
			if o.PruneWait.Message != "" || d.Prune.Dependant != "" {
				detail = ": " + model.ConditionOf(d, o).Message
			}
			wait(slot.Cluster, detail, o.Failure)
			if d.Closed != nil {
				c := *d.Closed
				c.Message = fmt.Sprintf("uninstalling from cluster %s is %s. To uninstall now, set spec.override; to leave the workloads, set spec.keepResources", slot.Cluster, c.Message)
				waiting = worse(waiting, c)
			}
			if d.Action == model.Orphan {
				state.Approve(tx, model.Deployment{Repo: v.Name, Slot: slot}, d.Generation)
				tx.Add(queue.Changes, state.PlanKey(v.Name))
			}
		}
	}
	for slot := range v.State.Observed.Slots() {
		if !v.State.Desired.Has(slot) && awaited(slot.Cluster) {
			wait(slot.Cluster, "", nil)
		}
	}
	// Redis may have been lost, so a cluster's records count as unknown until they have been read.
	for _, cluster := range plan.Targeted(repo, snapshot.Namespace(v.Name.Namespace)) {
		if check := v.Checks[cluster.Key()]; awaited(cluster.Name) && check.ContactAt.IsZero() {
			wait(cluster.Name, "", check.Failure)
		}
	}
	return waiting
}

// worse returns the worse of two conditions. Of two that are as bad, the longer message
// wins and then the first in order, so that every run shows the same one.
func worse(a, b model.Condition) model.Condition {
	saysMore := cmp.Or(len(b.Message)-len(a.Message), strings.Compare(a.Message, b.Message)) > 0
	if a.State == b.State && saysMore {
		return b
	}
	return a.Or(b)
}
