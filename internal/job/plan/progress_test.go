package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

// tell plans once for each word, which has a letter for each cluster's state, and returns the steps that the history gets.
func tell(states string) []model.Step {
	var summary model.Plan
	for word := range strings.FieldsSeq(states) {
		readiness := status.Readiness{Condition: model.Condition{State: model.Ready}, Applied: strings.Trim(word, "rh") == ""}
		var standing status.Standing
		for i, letter := range word {
			a := status.Arrival{Cluster: fmt.Sprint(i)}
			switch letter {
			case 'r':
				a.State, a.AppliedAt, a.ReadyAt = model.Ready, time.Unix(1, 0), time.Unix(2, 0)
			case 'h':
				a.State, a.AppliedAt, standing.Settling = model.Progressing, time.Unix(1, 0), true
			case 'q':
				a.State, standing.Applying = model.Pending, true
			case 'f':
				a.State, readiness.Failure = model.Failed, "refused"
			case 'u':
				a.State = model.Unreachable
				standing.Waits = append(standing.Waits, status.Wait{Wait: model.Wait{Reason: string(status.ClusterUnreachable)}})
			case 'p':
				a.State = model.Paused
				standing.Waits = append(standing.Waits, status.Wait{Wait: model.Wait{Reason: string(status.Paused)}})
			}
			readiness.Condition = readiness.Or(model.Condition{State: a.State})
			standing.Arrivals = append(standing.Arrivals, a)
		}
		j, _ := progress(summary, readiness, standing)
		summary.Steps, summary.Recorded = j.steps, j.Recorded
	}
	return summary.Steps
}

func TestTheHistoryNamesWaitsAndRecoveries(t *testing.T) {
	for states, want := range map[string]string{
		"qq hq hh rr":       "[applied ready]",
		"qu hu ru ru rh rr": "[partly-applied waiting partly-ready continued applied ready]",
		"fu ru":             "[failed waiting recovered partly-applied partly-ready]",
		"fr ur":             "[failed partly-applied partly-ready waiting]",
		"pp qq rr":          "[held continued applied ready]",
		"rr ru rr":          "[applied ready]",
		"rr fu ru rr":       "[applied ready failed waiting recovered partly-ready ready]",
	} {
		if got := fmt.Sprint(tell(states)); got != want {
			t.Errorf("%s: got %s, want %s", states, got, want)
		}
	}
}

func TestACommitThatFlapsNeitherFillsTheHistoryNorStaysFailed(t *testing.T) {
	steps := tell(strings.Repeat("fu ru rh ", 200) + "rr")
	if len(steps) > 50 || steps[len(steps)-1] != model.BecameReady {
		t.Errorf("got %v", steps)
	}
}
