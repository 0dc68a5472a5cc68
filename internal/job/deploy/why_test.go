package deploy

import (
	"testing"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/cause"
	"github.com/pushboat/pushboat/internal/model"
)

func TestPodThatCrashesStaysFailedBetweenItsRestarts(t *testing.T) {
	crashes := cause.Finding{Problem: model.Problem{Reason: "CrashLoopBackOff", Summary: "exit code 3"}}
	pod := func(s model.State, message string) apply.Unready {
		return apply.Unready{Ref: model.Ref{Version: "v1", Kind: "Pod", Name: "web"}, Condition: model.Condition{State: s, Message: message}}
	}
	was := model.Observed{Health: withCause(pod(model.Failed, "Containers in CrashLoop state: web"), crashes, model.Observed{})}
	restarted := pod(model.Progressing, "Ready is False")
	if next := withCause(restarted, crashes, was); next != was.Health {
		t.Errorf("it went from %+v to %+v", was.Health, next)
	}
	if next := withCause(restarted, cause.Finding{}, was); next.State != model.Progressing {
		t.Errorf("once it no longer crashes, it is %+v", next)
	}
}
