package report

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

const (
	maxMessage  = 1000
	maxWarnings = 5
)

func (r *Reporter) repo(ctx context.Context, name model.Name, object *unstructured.Unstructured) (busy bool, err error) {
	snapshot := r.Config.Current()
	repo := snapshot.Repo(name)
	if repo == nil {
		return true, nil
	}
	if object, err = r.setFinalizer(ctx, name, object, true); err != nil {
		return true, err
	}
	view, err := status.Read(ctx, r.Store, name)
	if err != nil {
		return true, err
	}
	view.Now = r.Clock.Now()
	s := view.Repo(repo, snapshot.WebhookSecrets(model.Name{}))
	next := v1alpha1.GitRepoStatus{
		Commit: s.Commit, ReadyCommit: s.ReadyCommit, Ready: fmt.Sprintf("%d/%d", s.Deployments.Ready, s.Deployments.Desired),
	}
	for _, w := range s.Warnings[:min(len(s.Warnings), maxWarnings)] {
		next.Warnings = append(next.Warnings, clip(w))
	}
	return s.State != model.Ready, r.write(ctx, config.RepoPlural(name), object, next, repo.Generation, model.Condition{State: s.State, Message: s.Message}, s.Failures)
}

func (r *Reporter) cluster(ctx context.Context, name model.Name, object *unstructured.Unstructured) (busy bool, err error) {
	cluster := r.Config.Current().Cluster(name)
	check, err := r.Store.Check(ctx, name)
	if cluster == nil || err != nil {
		return true, err
	}
	if object, err = r.storeClusterID(ctx, object, check.Agent); err != nil {
		return true, err
	}
	c := status.CheckCondition(check)
	failures := 0
	if check.Failure != nil {
		failures = check.Failure.Count
	}
	return false, r.write(ctx, "clusters", object, v1alpha1.GitRepoStatus{}, cluster.Generation, c, failures)
}

// write completes a status with its Summary, and stores it if it has changed. A Cluster's status is a Summary alone.
func (r *Reporter) write(ctx context.Context, plural string, object *unstructured.Unstructured, next v1alpha1.GitRepoStatus, generation int64, c model.Condition, failures int) error {
	old := statusOf(object)
	next.Summary = summarize(old.Summary, generation, c, failures)
	if reflect.DeepEqual(old, next) {
		return nil
	}
	objects := r.Config.Client.Resource(config.Resource(plural))
	var err error
	if isHelmOp(object) {
		_, err = config.SetField(ctx, objects, object, "/status", v1alpha1.HelmOpStatus{
			Summary: next.Summary, Version: next.Commit, ReadyVersion: next.ReadyCommit, Ready: next.Ready, Warnings: next.Warnings,
		})
	} else {
		_, err = config.SetField(ctx, objects, object, "/status", next)
	}
	if err != nil || (old.State == next.State && old.Commit == next.Commit) {
		return err
	}
	return r.event(ctx, object, next)
}

func isHelmOp(object *unstructured.Unstructured) bool { return object.GetKind() == "HelmOp" }

// statusOf gives a HelmOp's versions as commits.
func statusOf(object *unstructured.Unstructured) (s v1alpha1.GitRepoStatus) {
	fields, _ := object.Object["status"].(map[string]any)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &s) // what does not decode is replaced
	if isHelmOp(object) {
		s.Commit, _ = fields["version"].(string)
		s.ReadyCommit, _ = fields["readyVersion"].(string)
	}
	return s
}

func summarize(old v1alpha1.Summary, generation int64, c model.Condition, failures int) v1alpha1.Summary {
	next := v1alpha1.Summary{ObservedGeneration: generation, State: string(c.State), Message: clip(c.Message), Failures: failures}
	next.Conditions = append(next.Conditions, old.Conditions...)
	stalled := c.State == model.Failed || c.State == model.Unreachable
	for _, condition := range []struct {
		kind  string
		holds bool
	}{{"Ready", c.State == model.Ready}, {"Reconciling", c.State != model.Ready && !stalled}, {"Stalled", stalled}} {
		set := metav1.Condition{Type: condition.kind, Status: metav1.ConditionFalse, Reason: next.State, ObservedGeneration: generation}
		if condition.holds {
			set.Status = metav1.ConditionTrue
		}
		if condition.holds || condition.kind == "Ready" {
			set.Message = next.Message
		}
		meta.SetStatusCondition(&next.Conditions, set)
	}
	return next
}

func clip(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage], "") + "…"
}

// event creates a Kubernetes Event for a state that is an outcome: ready, failed, unreachable or drifted.
func (r *Reporter) event(ctx context.Context, object *unstructured.Unstructured, s v1alpha1.GitRepoStatus) error {
	kind, message := corev1.EventTypeWarning, s.Message
	switch model.State(s.State) {
	case model.Failed, model.Unreachable, model.Drifted:
	case model.Ready:
		kind, message = corev1.EventTypeNormal, "the cluster answers"
		if s.Commit != "" {
			message = fmt.Sprintf("%s is ready: %s deployments", model.CommitTitle(s.Commit), s.Ready)
		}
	default:
		return nil
	}
	now := metav1.NewTime(r.Clock.Now())
	_, err := r.Core.Events(object.GetNamespace()).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "pushboat-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		},
		Type: kind, Reason: s.State, Message: message, Source: corev1.EventSource{Component: "pushboat"},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	return err
}
