package check

import (
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

func minute(n int) time.Time { return now.Add(time.Duration(n) * time.Minute) }

func TestAnOutageBeginsWithTheFirstAttemptAfterTheLastContact(t *testing.T) {
	failed := func(previous *model.Failure, s model.State, at int) *model.Failure {
		return previous.Again(model.Condition{State: s}, minute(at), time.Minute)
	}
	missed := func(at int) *model.Failure { return failed(nil, model.Unreachable, at) }
	// The check runs from minute 10 to 11.
	for name, c := range map[string]struct {
		contact            int
		deployments        []model.Observed
		since, lastContact int
	}{
		"the check is the first to notice":     {1, nil, 10, 1},
		"it was answered at first":             {10, nil, 11, 10},
		"deploy jobs noticed before":           {1, []model.Observed{{Failure: missed(7)}, {Failure: failed(missed(5), model.Unreachable, 9)}}, 5, 1},
		"one had been failing for another":     {1, []model.Observed{{Failure: failed(failed(nil, model.Failed, 2), model.Unreachable, 6)}}, 6, 1},
		"one is left from an earlier outage":   {3, []model.Observed{{Failure: missed(2)}}, 10, 3},
		"another worker has reached it since":  {1, []model.Observed{{Failure: missed(2)}, {ReadAt: minute(4)}}, 10, 4},
		"another worker's clock is well ahead": {1, []model.Observed{{ReadAt: minute(12)}}, 12, 12},
	} {
		want := model.Outage{Since: minute(c.since), LastContact: minute(c.lastContact)}
		if got := newOutage(minute(c.contact), c.deployments, minute(10), minute(11)); got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestAnOutageLastsUntilTheClusterAnswers(t *testing.T) {
	failing := model.Check{Failure: &model.Failure{Since: minute(5)}}
	if !continuesOutage(failing, minute(4)) || !continuesOutage(failing, time.Time{}) {
		t.Error("an outage began anew with no answer in between")
	}
	if continuesOutage(failing, minute(6)) || continuesOutage(model.Check{}, time.Time{}) {
		t.Error("an outage went on through an answer")
	}
}
