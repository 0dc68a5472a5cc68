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

func TestAClusterThatIsDownIsProbedSoon(t *testing.T) {
	for name, c := range map[string]struct {
		failure     *model.Failure
		least, most time.Duration
	}{
		"healthy":     {nil, 54 * time.Minute, 66 * time.Minute},
		"refusing":    {failure(model.Failed), time.Minute, time.Minute},
		"unreachable": {failure(model.Unreachable), probeMax, probeMax},
	} {
		if got := nextDelay(model.Check{At: now.Add(-time.Hour)}, model.Check{At: now, Failure: c.failure}, time.Hour); got < c.least || got > c.most {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
