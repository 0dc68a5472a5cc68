// Package report writes status, Events and finalizers to the Kubernetes objects
// that configure Pushboat.
package report

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

const (
	// Pace is the least time between two reports that other jobs ask for, which
	// bounds the rate of writes however many clusters there are.
	Pace = 500 * time.Millisecond
	// An object is looked at again this often, for what changes without a job of its own.
	whenBusy = 5 * time.Second
	whenIdle = 30 * time.Second

	requestTimeout = 10 * time.Second
	maxMessage     = 1000
	maxWarnings    = 5
)

// Reporter runs the report jobs. As jobs, they give each object one writer.
type Reporter struct {
	Config *config.Kubernetes
	Core   typedcore.CoreV1Interface
	Queue  *queue.Queue
	Store  *state.Store
	// Gathered, if set, is the Secret in which receivers find the webhook secrets.
	Gathered model.Name
	Log      *slog.Logger
}

// Handle runs a job of the kind state.ReportJob.
func (r *Reporter) Handle(ctx context.Context, job *queue.Job) error {
	_, subject := state.SplitKey(job.Key)
	plural, rest, _ := strings.Cut(subject, "/")
	name, _ := model.ParseName(rest)
	var tx queue.Tx
	attempt, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	var busy bool
	var err error
	switch object := r.Config.Object(plural, name); {
	case plural == "secrets":
		err = r.gather(attempt)
	case object == nil:
		return job.Finish(ctx, &tx)
	case plural == "clusters":
		busy, err = r.cluster(attempt, name, object)
	case object.GetDeletionTimestamp() != nil:
		tx.AddWithin(queue.Background, job.Key, time.Second)
		err = r.finalize(attempt, &tx, name, object)
	default:
		busy, err = r.repo(attempt, name, object)
	}
	delay := whenIdle
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		delay = Pace // the watch is behind
	case err != nil:
		r.Log.Error("cannot write to Kubernetes; retrying", "job", job.Key, "error", err)
		delay = whenBusy
	case busy:
		delay = whenBusy
	}
	tx.AddWithin(queue.Background, job.Key, resync.Jitter(delay))
	return job.Finish(ctx, &tx)
}

// Run queues a report for each object that changes, and for any that has none due, until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	ticker := time.NewTicker(Pace)
	defer ticker.Stop()
	var seen *config.Snapshot
	var swept time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		snapshot := r.Config.Current()
		if snapshot == seen && time.Since(swept) < 2*whenBusy {
			continue
		}
		var tx queue.Tx
		ask := func(key string, changed bool) {
			if changed {
				tx.Add(queue.Background, key)
			} else {
				tx.Revive(queue.Background, key)
			}
		}
		for _, name := range snapshot.RepoNames() {
			ask(state.ReportKey("gitrepos", name), seen == nil || seen.Repo(name) == nil || seen.Repo(name).Generation != snapshot.Repo(name).Generation)
		}
		for _, name := range snapshot.DeletingNames() {
			ask(state.ReportKey("gitrepos", name), snapshot != seen)
		}
		for _, name := range snapshot.ClusterNames() {
			ask(state.ReportKey("clusters", name), seen == nil || seen.Cluster(name) == nil || seen.Cluster(name).Generation != snapshot.Cluster(name).Generation)
		}
		if r.Gathered.Name != "" {
			ask(state.ReportKey("secrets", r.Gathered), snapshot != seen)
		}
		if r.Queue.Commit(ctx, &tx) == nil { // the runner reports Redis' failures
			seen, swept = snapshot, time.Now()
		}
	}
}

func (r *Reporter) repo(ctx context.Context, name model.Name, object *unstructured.Unstructured) (busy bool, err error) {
	snapshot := r.Config.Current()
	repo := snapshot.Repo(name)
	if repo == nil {
		return true, nil
	}
	if object, err = r.setFinalizer(ctx, object, true); err != nil {
		return true, err
	}
	var s status.Repo
	err = status.Each(ctx, r.Store, []model.Name{name}, func(v status.View) { s = v.Repo(repo, snapshot.WebhookSecrets(model.Name{})) })
	if err != nil {
		return true, err
	}
	next := v1alpha1.GitRepoStatus{
		Commit: s.Commit, ReadyCommit: s.ReadyCommit, Ready: fmt.Sprintf("%d/%d", s.Deployments.Ready, s.Deployments.Desired),
	}
	for _, w := range s.Warnings[:min(len(s.Warnings), maxWarnings)] {
		next.Warnings = append(next.Warnings, clip(w))
	}
	return s.State != model.Ready, r.write(ctx, "gitrepos", object, next, repo.Generation, model.Condition{State: s.State, Message: s.Message}, s.Failures)
}

func (r *Reporter) cluster(ctx context.Context, name model.Name, object *unstructured.Unstructured) (busy bool, err error) {
	cluster := r.Config.Current().Cluster(name)
	check, err := r.Store.Check(ctx, name)
	if cluster == nil || err != nil {
		return true, err
	}
	c, failures := model.Condition{State: model.Ready}, 0
	if check.At.IsZero() {
		c = model.Condition{State: model.Pending, Message: "waiting for its first check"}
	} else if check.Failure != nil {
		c, failures = check.Failure.Condition, check.Failure.Count
	}
	return c.State != model.Ready, r.write(ctx, "clusters", object, v1alpha1.GitRepoStatus{}, cluster.Generation, c, failures)
}

// write completes a status with its Summary, and stores it if it has changed. A Cluster's status is a Summary alone.
func (r *Reporter) write(ctx context.Context, plural string, object *unstructured.Unstructured, next v1alpha1.GitRepoStatus, generation int64, c model.Condition, failures int) error {
	old := statusOf(object)
	next.Summary = summarize(old.Summary, generation, c, failures)
	if reflect.DeepEqual(old, next) {
		return nil
	}
	// The version makes the patch fail if what it was compared with is out of date.
	patch, err := json.Marshal([]map[string]any{
		{"op": "replace", "path": "/metadata/resourceVersion", "value": object.GetResourceVersion()},
		{"op": "add", "path": "/status", "value": next},
	})
	if err != nil {
		return err
	}
	_, err = r.Config.Client.Resource(config.Resource(plural)).Namespace(object.GetNamespace()).
		Patch(ctx, object.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil || (old.State == next.State && old.Commit == next.Commit) {
		return err
	}
	return r.event(ctx, object, next)
}

func statusOf(object *unstructured.Unstructured) (s v1alpha1.GitRepoStatus) {
	fields, _ := object.Object["status"].(map[string]any)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &s) // what does not decode is replaced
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

// event tells of an outcome, and not of the steps on the way.
func (r *Reporter) event(ctx context.Context, object *unstructured.Unstructured, s v1alpha1.GitRepoStatus) error {
	kind, message := corev1.EventTypeWarning, s.Message
	switch model.State(s.State) {
	case model.Failed, model.Unreachable, model.Drifted:
	case model.Ready:
		kind, message = corev1.EventTypeNormal, "the cluster answers"
		if s.Commit != "" {
			message = fmt.Sprintf("commit %s is ready: %s deployments", model.Short(s.Commit), s.Ready)
		}
	default:
		return nil
	}
	now := metav1.Now()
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

// gather writes the webhook secrets to the one Secret that receivers may read.
func (r *Reporter) gather(ctx context.Context) error {
	data, err := json.Marshal(r.Config.Current().WebhookSecrets(model.Name{}))
	if err != nil {
		return err
	}
	secrets := r.Core.Secrets(r.Gathered.Namespace)
	current, err := secrets.Get(ctx, r.Gathered.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("--webhook-secrets: %s", err.Error()) // not to be taken for a watch that is behind
	}
	if string(current.Data[config.GatheredKey]) == string(data) {
		return nil
	}
	patch, err := json.Marshal(corev1.Secret{Data: map[string][]byte{config.GatheredKey: data}})
	if err == nil {
		_, err = secrets.Patch(ctx, r.Gathered.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
