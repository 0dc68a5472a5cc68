package deploy

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/converge"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

var (
	now     = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	shop    = model.Deployment{Repo: model.Name{Namespace: "default", Name: "shop"}, Slot: model.Slot{Cluster: "eu", Bundle: "web"}}
	theJob  = model.Ref{Group: "batch", Version: "v1", Kind: "Job", Name: "migrate"}
	ready   = model.Condition{State: model.Ready}
	rolling = model.Condition{State: model.Progressing, Message: "1 of 2 replicas"}
)

// quiet is a run that finds a deployment as it was left an hour ago: applied and ready. Tests change what they are about.
func quiet() outcome {
	before := now.Add(-time.Hour)
	return outcome{
		id: shop, began: now, now: now, lease: 15 * time.Second, retryMax: time.Minute, urgent: true,
		redact: func(text string) string { return strings.ReplaceAll(text, "hunter22", "***") },
		stored: state.Deployment{
			Desired:  model.Desired{Action: model.Deploy, Generation: 5, Digest: "a", Commit: "c1"},
			Observed: model.Observed{Generation: 5, Digest: "a", Commit: "c1", Health: ready, HealthSince: before, AppliedAt: before, Known: 5, Recorded: true},
		},
		result: result{recordAccepted: true, generationIsKnown: true, generation: 5, work: work{action: converge.Deploy, completed: true, assessment: &assessment{worst: ready}}},
		record: &recordState{exists: true, digest: "a", commit: "c1", objects: "list"},
	}
}

func (o *outcome) push() {
	o.stored.Desired = model.Desired{Action: model.Deploy, Generation: 6, Digest: "b", Commit: "c2"}
}

func (o *outcome) endWith(err error) {
	o.result.work = work{action: converge.Deploy}
	o.ending = endingOf(err)
}

func (o *outcome) failedBefore(s model.State, times int) {
	o.stored.Observed.Failure = &model.Failure{Condition: model.Condition{State: s, Message: "before"}, Count: times, Tries: times}
}

func TestWhatADeploymentShowsAfterARun(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*outcome)
		state   model.State
		message string
	}{
		"nothing new":                  {func(*outcome) {}, model.Ready, ""},
		"a push is applied":            {(*outcome).push, model.Ready, ""},
		"and rolls out":                {func(o *outcome) { o.push(); o.result.work.assessment.worst = rolling }, model.Progressing, "1 of 2"},
		"it fails":                     {func(o *outcome) { o.push(); o.endWith(errors.New("refused hunter22")) }, model.Failed, "refused ***"},
		"a success replaces the error": {func(o *outcome) { o.failedBefore(model.Failed, 3) }, model.Ready, ""},
		"a wait does not":              {func(o *outcome) { o.push(); o.failedBefore(model.Failed, 3); o.endWith(errAwaitsGit) }, model.Failed, "before"},
		"a wait says for what":         {func(o *outcome) { o.push(); o.endWith(errAwaitsGit) }, model.Waiting, "until git has been asked"},
		"the cluster is newer":         {func(o *outcome) { o.endWith(&apply.NewerError{Generation: 9}) }, model.Waiting, "Redis does not know"},
		"drift":                        {func(o *outcome) { o.result.work.assessment.drift = "replicas" }, model.Drifted, "replicas"},
		"drift hides no failure": {func(o *outcome) {
			o.result.work.assessment = &assessment{worst: model.Condition{State: model.Failed, Message: "crashed"}, drift: "replicas"}
		}, model.Failed, "crashed"},
		"a wait within its timeout": {func(o *outcome) {
			o.stored.Observed.Health = rolling
			o.result = result{stillUnready: &assessment{worst: rolling, timeout: 2 * time.Hour}}
		}, model.Progressing, "1 of 2"},
		"a wait past its timeout": {func(o *outcome) {
			o.stored.Observed.Health = rolling
			o.result = result{stillUnready: &assessment{worst: rolling, timeout: time.Minute}}
		}, model.Failed, "not ready within 1m0s"},
		"a push starts the timeout again": {func(o *outcome) {
			o.push()
			o.stored.Observed.Health = rolling
			o.result.work.assessment = &assessment{worst: rolling, timeout: time.Minute}
		}, model.Progressing, "1 of 2"},
		"a failed Job deletes itself": {func(o *outcome) {
			o.stored.Observed.Health, o.stored.Observed.Unready = model.Condition{State: model.Failed, Message: theJob.String() + ": exit 1"}, &theJob
			o.result.work.assessment.expired = []model.Ref{theJob}
		}, model.Failed, "exit 1"},
		"an overdue Job deletes itself": {func(o *outcome) {
			o.stored.Observed.Health, o.stored.Observed.Unready = model.Condition{State: model.Failed, Message: "not ready within 1m0s"}, &theJob
			o.result.work.assessment.expired = []model.Ref{theJob}
		}, model.Ready, ""},
		"a change of values is held": {func(o *outcome) {
			o.result.work.assessment.skipped = &model.Condition{State: model.Paused, Message: "held"}
		}, model.Paused, "held"},
		"objects await pruning": {func(o *outcome) {
			o.record.dropped = 1
			o.result.work.pruning.obstacle.Message = "a finalizer of hunter22"
		}, model.Pending, "a finalizer of ***"},
	} {
		o := quiet()
		c.change(&o)
		if got := model.ConditionOf(o.stored.Desired, observe(o)); got.State != c.state || !strings.Contains(got.Message, c.message) {
			t.Errorf("%s: got %+v, want %s and %q", name, got, c.state, c.message)
		}
	}
}

func TestReadErrorDoesNotEraseWhatIsWrongBehindAHold(t *testing.T) {
	o := quiet()
	o.heldWith(rolling, time.Hour)
	o.result.work.outgoing, o.result.work.outgoingUnread = nil, true
	if got := observe(o).Ailment(o.stored.Desired); got != rolling {
		t.Errorf("got %v, want %v", got, rolling)
	}
}

func TestFailuresAreCountedAndTheirBackoffStartsAgainWithNewInput(t *testing.T) {
	down := &kube.UnreachableError{Cause: "refused"}
	for name, c := range map[string]struct {
		before       model.State
		pushed       bool
		err          error
		count, tries int
	}{
		"the same again":       {before: model.Failed, err: errors.New("no"), count: 4, tries: 4},
		"after a push":         {before: model.Failed, pushed: true, err: errors.New("no"), count: 4, tries: 1},
		"the cluster returns":  {before: model.Unreachable, err: errors.New("no"), count: 4, tries: 1},
		"it is still down":     {before: model.Unreachable, err: down, count: 4, tries: 4},
		"a wait is no failure": {before: model.Failed, err: errSuperseded, count: 3, tries: 3},
	} {
		o := quiet()
		if c.pushed {
			o.push()
		}
		o.failedBefore(c.before, 3)
		o.endWith(c.err)
		if f := observe(o).Failure; f.Count != c.count || f.Tries != c.tries {
			t.Errorf("%s: got %d failures and %d tries, want %d and %d", name, f.Count, f.Tries, c.count, c.tries)
		}
	}
}

func TestADeploymentIsGoneOnlyOnceItsRecordIs(t *testing.T) {
	for name, c := range map[string]struct {
		planned model.Action
		work    work
		exists  bool
		gone    bool
	}{
		"the removal has begun":     {model.Remove, work{action: converge.Remove}, true, false},
		"it has ended":              {model.Remove, work{action: converge.Remove, completed: true}, true, true},
		"an orphan runs on":         {model.Orphan, work{action: converge.Observe}, true, false},
		"an orphan has no record":   {model.Orphan, work{action: converge.Observe}, false, true},
		"an install is being held":  {model.Deploy, work{action: converge.Observe}, false, false},
		"the run got to no action ": {model.Remove, work{}, false, false},
	} {
		o := quiet()
		o.stored.Desired = model.Desired{Action: c.planned, Generation: 6}
		o.result.work, o.record.exists = c.work, c.exists
		next := observe(o)
		if model.Gone(o.stored.Desired, next) != c.gone || next.Recorded != (c.exists && !c.gone) {
			t.Errorf("%s: got %+v", name, next)
		}
	}
}

func TestErrorsAreSortedByWhatHappensNext(t *testing.T) {
	problem := manifest.Problem{File: "a.yaml", Message: "broken"}
	for _, c := range []struct {
		err  error
		want ending
	}{
		{nil, ending{kind: succeeded}},
		{problem, ending{kind: failed, cause: model.CauseRender}},
		{apierrors.NewBadRequest("no"), ending{kind: failed, cause: model.CauseRefused}},
		{apierrors.NewTimeoutError("slow", 0), ending{kind: failed, cause: model.CauseRefused, unanswered: true}},
		{&kube.UnreachableError{Cause: "refused"}, ending{kind: unreachable, unanswered: true}},
		{fmt.Errorf("%w; %w", problem, &apply.NewerError{Generation: 9}), ending{kind: clusterIsNewer, generation: 9}},
		{fmt.Errorf("hook: %w", errSuperseded), ending{kind: superseded}},
		{errAwaitsGit, ending{kind: waiting}},
	} {
		got := endingOf(c.err)
		got.message = ""
		if got != c.want {
			t.Errorf("%v: got %+v, want %+v", c.err, got, c.want)
		}
	}
}
