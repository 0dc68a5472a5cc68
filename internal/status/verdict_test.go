package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
)

// tipAt is a GitRepo whose commit T is planned, and was last looked at after every event.
func tipAt() View {
	v := View{}
	v.State.Source = model.Source{Commit: "T", CheckedAt: time.Unix(100, 0), ContactAt: time.Unix(100, 0)}
	v.State.Plan.Commit = "T"
	return v
}

func eventsOf(history string) (events []model.Event) {
	for i, word := range strings.Fields(history) {
		commit, step, _ := strings.Cut(word, ":")
		events = append(events, model.Event{Time: time.Unix(int64(i+1), 0), Commit: commit, Step: model.Step(step)})
	}
	return events
}

func verdictOf(v View, commit, history string) Verdict {
	v.State.Plan.Entries = v.State.Desired.Len()
	return v.Verdict(&config.Repo{GitRepo: &v1alpha1.GitRepo{}}, commit, eventsOf(history), nil)
}

func TestVerdictOfACommitThatIsNotTheTip(t *testing.T) {
	for history, want := range map[string]string{
		"T:polled":                                     "pending not-seen ",
		"T:polled A:hinted":                            "pending not-seen ",
		"A:hinted T:hinted T:announced":                "skipped superseded T",
		"A:polled A:applied T:polled":                  "skipped superseded T",
		"A:polled A:ready B:polled T:polled":           "succeeded replaced B",
		"A:ready T:polled":                             "succeeded replaced T",
		"A:polled A:failed A:ready T:polled":           "succeeded replaced T",
		"A:polled A:ready A:failed T:polled":           "failed superseded T",
		"A:polled A:reverted T:polled":                 "failed superseded T",
		"A:polled A:ready B:polled A:polled T:polled":  "skipped superseded T",
		"T:polled A:polled A:ready T:restored":         "skipped superseded T",
		"T:restored A:held B:held":                     "skipped superseded B",
		"T:restored A:held":                            "pending deploying ",
		"T:polled A:polled A:fetched A:ready":          "pending deploying ",
		"A:polled A:unchanged A:failed T:polled":       "failed superseded T",
		"A:polled A:ready A:paused X:hinted T:polled ": "succeeded replaced T",
	} {
		if v := verdictOf(tipAt(), "A", history); fmt.Sprint(v.Outcome, " ", v.Reason, " ", v.SupersededBy) != want {
			t.Errorf("after %s: want %s, have %+v", history, want, v)
		}
	}
}

func TestVerdictBlamesAnAnnouncedCommitOnlyForItsOwnLookAtGit(t *testing.T) {
	for want, source := range map[string]model.Source{
		"pending not-seen":        {Failure: &model.Failure{Condition: model.Condition{State: model.Failed}}, ContactAt: time.Unix(100, 0)},
		"failed unreadable":       {Failure: &model.Failure{Condition: model.Condition{State: model.Failed}}},
		"pending git-unreachable": {Failure: &model.Failure{Condition: model.Condition{State: model.Unreachable}}},
	} {
		view := tipAt()
		source.Commit, source.Awaited, source.CheckedAt = "T", "A", time.Unix(100, 0)
		view.State.Source = source
		if v := verdictOf(view, "A", "T:polled A:hinted"); fmt.Sprint(v.Outcome, " ", v.Reason) != want {
			t.Errorf("want %s, have %+v", want, v)
		}
	}
}

func TestVerdictCountsClustersAndKeepsTheWorstCulprits(t *testing.T) {
	view := tipAt()
	set := func(cluster int, bundle string, health model.State) {
		slot := model.Slot{Cluster: fmt.Sprintf("c%03d", cluster), Bundle: bundle}
		view.put(slot, model.Desired{Action: model.Deploy}, model.Observed{Health: model.Condition{State: health}})
	}
	for cluster := range 300 {
		set(cluster, "db", model.Ready)
		set(cluster, "web", model.Ready)
	}
	view.State.Source.Failure = &model.Failure{Condition: model.Condition{State: model.Failed, Message: "a later poll was refused"}}
	if v := verdictOf(view, "T", ""); v.Message != "Live on 300 of 300 clusters" {
		t.Errorf("have %+v", v)
	}
	for cluster := range 4 {
		set(cluster, "db", model.Progressing)
		set(cluster, "web", model.Progressing)
	}
	set(299, "web", model.Failed)
	v := verdictOf(view, "T", "")
	if v.Outcome != Failed || v.Reason != Unhealthy || v.Clusters.String() != "295 of 300 clusters ready" || v.Culprits[0].Cluster != "c299" || len(v.Culprits) != 5 || v.MoreCulprits != 4 {
		t.Errorf("have %+v", v)
	}
}

func TestVerdictTellsAPlanThatMatchesNoClusterFromOtherFailures(t *testing.T) {
	for message, want := range map[string]string{
		model.NoClusterMatches + ": target eu": "no-cluster No cluster matches: target eu",
		"dependency cycle":                     "deploy-failed Cannot be planned: dependency cycle",
	} {
		view := tipAt()
		view.State.Plan.Failure = &model.Failure{Condition: model.Condition{State: model.Failed, Message: message}}
		if v := verdictOf(view, "T", ""); fmt.Sprint(v.Reason, " ", v.Message) != want {
			t.Errorf("want %s, have %+v", want, v)
		}
	}
}
