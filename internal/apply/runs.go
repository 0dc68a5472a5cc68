package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// Run is a Job or a Pod that has not been seen to succeed. It may be deleted between
// two looks, as by a Job's ttlSecondsAfterFinished, and that alone is no success.
type Run struct {
	model.Ref
	UID types.UID `json:"uid"`
	// SeenAt is a resourceVersion at which it existed.
	SeenAt string `json:"seenAt"`
	// Failure is set once it is known not to have succeeded.
	Failure string `json:"failure,omitempty"`
}

// RunOf describes a live Job or Pod.
func RunOf(live *unstructured.Unstructured) Run {
	return Run{Ref: manifest.RefOf(live), UID: live.GetUID(), SeenAt: live.GetResourceVersion()}
}

// Outcome is Ready for a Job or a Pod that has succeeded, Failed for one that has
// failed, and otherwise Progressing. It makes no difference if it is being deleted.
func Outcome(live *unstructured.Unstructured, rules health.Rules) model.Condition {
	if live.GetKind() == "Pod" {
		switch corev1.PodPhase(stringAt(live, "status", "phase")) {
		case corev1.PodSucceeded:
			return model.Condition{State: model.Ready}
		case corev1.PodFailed:
			return model.Condition{State: model.Failed, Message: "has failed"}
		}
		return model.Condition{State: model.Progressing}
	}
	job := live.DeepCopy()
	job.SetDeletionTimestamp(nil)
	// A Job that may start no pods is healthy, but has not finished.
	unstructured.RemoveNestedField(job.Object, "spec", "suspend")
	unstructured.RemoveNestedField(job.Object, "spec", "parallelism")
	return rules.Of(job)
}

// OutcomeOfDeleted finds out how a run ended whose object is gone. It is Ready or Failed.
func (s *Session) OutcomeOfDeleted(ctx context.Context, run Run, rules health.Rules) (model.Condition, error) {
	last, err := s.lastState(ctx, run, run.SeenAt)
	if oldest := oldestVersion(err); oldest != "" {
		last, err = s.lastState(ctx, run, oldest)
	}
	if last != nil {
		if outcome := Outcome(last, rules); outcome.State != model.Progressing {
			return outcome, nil
		}
		return model.Condition{State: model.Failed, Message: "was deleted before it finished"}, nil
	}
	advice := "raise its ttlSecondsAfterFinished"
	switch {
	case apierrors.IsForbidden(err):
		advice = "let the account watch its kind, or " + advice
	case err != nil && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err):
		return model.Condition{}, fmt.Errorf("find out how %s ended: %w", run.Ref, err)
	}
	if completed, err := s.completedByEvent(ctx, run); completed || err != nil {
		return model.Condition{State: model.Ready}, err
	}
	return model.Condition{State: model.Failed, Message: "was deleted, and was not seen to succeed: " + advice + "; a forced sync runs it again"}, nil
}

// replaySeconds bounds a watch that only reads what has already happened.
const replaySeconds = 5

// lastState replays the changes since a resourceVersion, and returns the run's
// object as it was deleted. It returns nil if the deletion is not among them.
func (s *Session) lastState(ctx context.Context, run Run, since string) (*unstructured.Unstructured, error) {
	kind, err := s.Client.Kind(ctx, run.Ref)
	if err != nil {
		return nil, err
	}
	changes, err := s.Client.Objects(kind, run.Namespace).Watch(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", run.Name).String(), ResourceVersion: since, TimeoutSeconds: new(int64(replaySeconds)),
	})
	if err != nil {
		return nil, err
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		if change.Type == watch.Error {
			return nil, apierrors.FromObject(change.Object)
		}
		if object, ok := change.Object.(*unstructured.Unstructured); ok && change.Type == watch.Deleted && object.GetUID() == run.UID {
			return object, nil
		}
	}
	return nil, context.Cause(ctx)
}

// eventTime is how long an Event may come after what it reports.
const eventTime = 3 * time.Second

// completedByEvent looks for the Event by which the Job controller reports a success. Events last about an hour.
func (s *Session) completedByEvent(ctx context.Context, run Run) (completed bool, err error) {
	events := s.Client.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("events")).Namespace(run.Namespace)
	selector := fields.SelectorFromSet(fields.Set{"involvedObject.uid": string(run.UID), "reason": "Completed"})
	err = wait.PollUntilContextTimeout(ctx, eventTime/6, eventTime, true, func(context.Context) (bool, error) {
		list, err := events.List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
		return err == nil && len(list.Items) > 0, err
	})
	switch {
	case err == nil:
		return true, nil
	case apierrors.IsForbidden(err) || (wait.Interrupted(err) && ctx.Err() == nil):
		return false, nil
	}
	return false, fmt.Errorf("list the Events of %s: %w", run.Ref, err)
}

// noteRuns has the record follow the change's self-deleting Jobs that have yet to succeed.
func (c *Change) noteRuns() {
	r := c.record
	for _, o := range c.objects {
		if !o.entry().Transient || (o.live == nil && !o.written) {
			continue
		}
		r.Runs = slices.DeleteFunc(r.Runs, func(run Run) bool { return run.ID() == o.ref.ID() })
		// A Job that this change wrote is absent only after Unready has seen it end.
		if o.live != nil && health.Of(o.live, nil).State != model.Ready {
			r.Runs = append(r.Runs, RunOf(o.live))
		}
	}
}

// FollowRuns stores how the record's runs have ended. It forgets those that have succeeded or left the bundle.
func (s *Session) FollowRuns(ctx context.Context, live Live, rules health.Rules) error {
	var open []Run
	for _, run := range s.Record.Runs {
		outcome := model.Condition{State: model.Failed, Message: run.Failure}
		switch job := live[run.ID()]; {
		case !s.Record.Wants(run.Ref):
			continue
		case job != nil:
			if job.GetUID() != run.UID {
				run = RunOf(job) // someone has started it again
			}
			outcome = Outcome(job, rules)
		case run.Failure == "":
			var err error
			outcome, err = s.OutcomeOfDeleted(ctx, run, rules)
			if err != nil {
				return err
			}
		}
		if outcome.State == model.Failed {
			run.Failure = model.Clip(outcome.Message)
		}
		if outcome.State != model.Ready {
			open = append(open, run)
		}
	}
	s.Record.Runs = open
	return s.Save(ctx)
}

// healthOf judges one of the record's objects, which is nil if it is absent.
func (r *Record) healthOf(e Entry, live *unstructured.Unstructured, rules health.Rules) model.Condition {
	switch {
	case e.Transient && terminating(live):
		return Outcome(live, rules)
	case live != nil:
		return rules.Of(live)
	}
	if i := slices.IndexFunc(r.Runs, func(run Run) bool { return run.ID() == e.ID() && run.Failure != "" }); i >= 0 {
		return model.Condition{State: model.Failed, Message: r.Runs[i].Failure}
	}
	return model.Condition{State: model.Ready} // any other absence is a matter of drift
}
