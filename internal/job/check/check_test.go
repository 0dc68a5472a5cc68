package check

import (
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func failure(s model.State) *model.Failure {
	return &model.Failure{Condition: model.Condition{State: s}, Retry: now.Add(time.Minute)}
}

func TestACheckQueuesOnlyDeploymentsThatNeedALook(t *testing.T) {
	wasDown := model.Check{Failure: failure(model.Unreachable)}
	for name, c := range map[string]struct {
		observed      model.Observed
		previous      model.Check
		changed, want bool
	}{
		"nothing has changed":          {},
		"something has":                {changed: true, want: true},
		"its job has looked since":     {observed: model.Observed{ReadAt: now.Add(time.Second)}, changed: true},
		"it has retries of its own":    {observed: model.Observed{Failure: failure(model.Failed)}, changed: true},
		"the cluster is back":          {observed: model.Observed{Failure: failure(model.Failed)}, previous: wasDown, want: true},
		"it was only down for the job": {observed: model.Observed{Failure: failure(model.Unreachable)}, want: true},
		"a removal awaits an adoption": {observed: model.Observed{Leftover: &model.Leftover{Awaited: true}}, want: true},
	} {
		if got := needsLook(c.observed, c.changed, c.previous, now); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestWhenAClusterIsCheckedAgain(t *testing.T) {
	down := model.Check{Failure: failure(model.Unreachable), Unanswered: true}
	withAgent := func(agent model.Agent) model.Check {
		check := down
		check.Agent = &agent
		return check
	}
	for name, c := range map[string]struct {
		check       model.Check
		probed      int
		least, most time.Duration
	}{
		"healthy":                  {model.Check{}, 0, 54 * time.Minute, 66 * time.Minute},
		"refusing":                 {model.Check{Failure: failure(model.Failed)}, 0, time.Minute, time.Minute},
		"down":                     {down, 100, probeEvery, probeEvery},
		"down with hundreds":       {down, 300, 30 * time.Second, 30 * time.Second},
		"down with thousands":      {down, 2000, time.Minute, time.Minute},
		"its agent is away":        {withAgent(model.Agent{}), 0, 54 * time.Minute, 66 * time.Minute},
		"down behind a live agent": {withAgent(model.Agent{Connected: true}), 0, probeEvery, probeEvery},
	} {
		c.check.At = now
		if got := nextDelay(model.Check{At: now.Add(-time.Hour)}, c.check, time.Hour, c.probed); got < c.least || got > c.most {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
