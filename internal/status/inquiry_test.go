package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/webhook"
)

// graphOf reads commits as in "T<A,M", where A and M are the parents of T.
func graphOf(text string) model.Ancestry {
	var commits []model.Commit
	for word := range strings.FieldsSeq(text) {
		id, parents, _ := strings.Cut(word, "<")
		commits = append(commits, model.Commit{ID: id, Parents: strings.FieldsFunc(parents, func(r rune) bool { return r == ',' })})
	}
	return model.NewAncestry(commits...)
}

// deploymentsOf reads words as in "eu/web=A!": the commit that a deployment last applied, and how it has fared with T since.
func deploymentsOf(text string) View {
	v := tipAt()
	for word := range strings.FieldsSeq(text) {
		name, runs, _ := strings.Cut(word, "=")
		cluster, bundle, _ := strings.Cut(name, "/")
		d := model.Desired{Action: model.Deploy, Digest: "new"}
		o := model.Observed{Commit: runs[:1], AppliedAt: time.Unix(50, 0)}
		switch runs[1:] {
		case "":
			o.Digest, o.Health.State = d.Digest, model.Ready
		case "~":
			o.Digest, o.Health.State = d.Digest, model.Failed
		case "!":
			o.Failure = &model.Failure{Condition: model.Condition{State: model.Failed}, Cause: model.CauseRender, Tries: 1}
		case "?":
			o.Failure = &model.Failure{Condition: model.Condition{State: model.Unreachable}}
		case ".": // it has yet to be tried
		case "|":
			d.Hold = &model.Condition{State: model.Paused, Message: model.GitRepoIsPaused}
		}
		slot := model.Slot{Cluster: cluster, Bundle: bundle}
		v.put(slot, d, o)
	}
	v.State.Plan.Entries = v.State.Desired.Len()
	return v
}

func TestACommitsAnswerKnowsWhatContainsItAndWhatStillRuns(t *testing.T) {
	const readyA = "A:polled A:fetched A:applied A:ready T:polled T:fetched"
	for name, c := range map[string]struct{ commit, graph, history, deployments, want, text string }{
		"merged":                      {"M", "T<A,M M<A A", readyA, "eu/web=T", "succeeded live T", "Live on 1 of 1 cluster, as part of T"},
		"with a tip that fails":       {"M", "T<M M<A A", readyA, "eu/web=A!", "failed unreadable T", "As part of T: failed"},
		"with a tip that is held":     {"M", "T<M M<A A", readyA, "eu/web=A|", "pending paused T", "As part of T: held"},
		"live before the tip failed":  {"M", "T<A A<M M", readyA, "eu/web=T~", "succeeded replaced A", "The tip, T, contains it"},
		"overtaken":                   {"A", "T<A A", "A:polled A:fetched T:polled", "eu/web=T", "succeeded live T", ""},
		"overtaken before it is read": {"A", "T<A A", "A:hinted T:hinted T:announced", "eu/web=T", "succeeded live T", ""},
		"overtaken, and not traced":   {"A", "A", "A:polled A:fetched T:polled", "eu/web=T", "pending deploying ", "whether T contains it"},
		"amended":                     {"A", "T<R A<R R", "A:polled A:fetched T:polled", "eu/web=T", "skipped superseded ", "T does not contain it"},
		"failed, and then fixed":      {"A", "T<A A", "A:polled A:failed T:polled", "eu/web=T", "failed superseded T", "now live as part of T"},
		"forced away":                 {"M", "T<R A<M M<R R<Q", readyA, "eu/web=T", "skipped superseded A", "T does not contain it"},
		"older than is known":         {"M", "T<A A<Q", readyA, "eu/web=T", "pending not-seen ", "newest 2 commits of T, and older ones are not known"},

		"live, and then forced away":       {"A", "T<R A<R R", readyA, "eu/web=T", "skipped superseded ", "T does not contain it"},
		"live, and the next is not traced": {"A", "A", readyA, "eu/web=T", "pending deploying ", "whether T contains it"},
		"forced away from all but one":     {"A", "T<R A<R R", readyA, "eu/web=T us/web=A?", "skipped superseded ", "Still running on 1 of 2 clusters"},
		"forced away a moment ago":         {"A", "T<R A<R R", readyA, "eu/web=A.", "skipped superseded ", "Still running on 1 of 1 cluster"},
		"forced away by one that fails":    {"A", "T<R A<R R", readyA, "eu/web=A!", "succeeded still-running ", "on 1 of 1 cluster"},
		"forced away, and merged again":    {"A", "T<X,A X<R A<R R", "A:polled A:ready X:polled X:ready T:polled", "eu/web=X|", "pending paused T", "As part of T: held"},
		"its carrier is forced away, too":  {"M", "T<X,A X<R A<M M<R R", "A:polled A:ready X:polled X:ready T:polled", "eu/web=X|", "pending paused T", "As part of T: held"},
		"overtaken on its way, not traced": {"A", "A", "A:polled A:fetched T:polled", "eu/web=A| us/web=R|", "pending deploying ", "whether T contains it"},

		"the next fails everywhere":     {"A", "T<A A", readyA, "eu/web=A! us/web=A! us/db=R", "succeeded still-running ", "Still running on 2 of 2 clusters, because T failed"},
		"the next fails on one cluster": {"A", "T<A A", readyA, "eu/web=T us/web=A!", "succeeded still-running ", "on 1 of 2 clusters"},
		"the next fails for one bundle": {"A", "T<A A", readyA, "eu/web=T eu/db=R!", "succeeded still-running ", "in part on 1 of 1 cluster"},
		"the next is held":              {"A", "T<A A", readyA, "eu/web=A|", "succeeded still-running ", "because T is held"},
		"the next misses a cluster":     {"A", "T<A A", readyA, "eu/web=T us/web=A?", "succeeded still-running ", "T has not arrived there yet"},
		"the next is unhealthy":         {"A", "T<A A", readyA, "eu/web=T~ us/db=R", "succeeded replaced ", ""},
		"it had missed a cluster":       {"A", "T<A A<R R", "A:polled A:fetched T:polled", "eu/web=A! us/web=R?", "failed unreadable T", "Still running on 1 of 2 clusters"},
		"it came with one that had":     {"M", "T<A A<M M<R R", "R:polled R:ready A:polled A:fetched T:polled", "eu/web=A! us/web=R?", "failed unreadable T", "Still running on 1 of 2"},
		"its history is lost":           {"A", "T<A A", "T:polled", "eu/web=A!", "failed unreadable T", "Still running on 1 of 1 cluster"},
	} {
		records := Records{Events: eventsOf(c.history), Ancestry: graphOf(c.graph)}
		v := deploymentsOf(c.deployments).Commit(&config.Repo{GitRepo: &v1alpha1.GitRepo{}}, c.commit, records)
		if got := fmt.Sprint(v.Outcome, " ", v.Reason, " ", v.PartOf); got != c.want || !strings.Contains(v.Message, c.text) {
			t.Errorf("%s: got %s: %s", name, got, v.Message)
		}
	}
}

func TestARollbackHoldsEveryCommitThatItTookAway(t *testing.T) {
	v := deploymentsOf("eu/web=T")
	v.State.Held = "B"
	repo := &config.Repo{GitRepo: &v1alpha1.GitRepo{Spec: v1alpha1.GitRepoSpec{Pin: &v1alpha1.Pin{Commit: "T"}}}}
	records := Records{
		Events:   eventsOf("R:polled R:ready T:polled T:ready A:polled A:ready B:polled B:ready T:restored T:ready"),
		Ancestry: graphOf("B<A A<M M<T T<R R"),
	}
	for commit, want := range map[string]Reason{"B": Pinned, "A": Pinned, "M": Pinned, "T": Live, "R": Replaced} {
		if got := v.Commit(repo, commit, records); got.Reason != want {
			t.Errorf("%s: got %s: %s", commit, got.Reason, got.Message)
		}
	}
}

func TestARollbackHoldsThoseCommitsBeforeAWorkerHasSeenIt(t *testing.T) {
	repo := &config.Repo{GitRepo: &v1alpha1.GitRepo{Spec: v1alpha1.GitRepoSpec{Pin: &v1alpha1.Pin{Commit: "P"}}}}
	records := Records{Events: eventsOf("R:polled R:ready P:polled P:ready A:polled A:ready T:polled T:ready"), Ancestry: graphOf("T<A A<M M<P P<R R")}
	for commit, want := range map[string]Reason{"T": Pinned, "A": Pinned, "M": Pinned, "R": Replaced} {
		if got := deploymentsOf("eu/web=T").Commit(repo, commit, records); got.Reason != want {
			t.Errorf("%s: got %s: %s", commit, got.Reason, got.Message)
		}
	}
}

func TestACommitWaitsWithTheLastOfItsPushUntilThatIsRead(t *testing.T) {
	v := deploymentsOf("eu/web=T")
	v.Name = model.Name{Namespace: "ns", Name: "shop"}
	const ref = "refs/heads/main"
	got := v.Commit(&config.Repo{GitRepo: &v1alpha1.GitRepo{}}, "M", Records{
		Events: eventsOf("T:polled T:ready N:hinted"), Ancestry: graphOf("T"),
		Deliveries: []webhook.Delivery{{
			Pushes: []webhook.Push{{Ref: ref, Commit: "N", Earlier: []string{"M"}}}, Matches: []webhook.Match{{Repo: "ns/shop", Tracks: ref}},
		}},
	})
	if got.Outcome != Pending || got.PartOf != "N" {
		t.Errorf("got %+v", got.Verdict)
	}
}

func TestAHoldIsThatOfThePauseInForce(t *testing.T) {
	control := func(second int64, step model.Step, by, cluster string) model.Event {
		return model.Event{Time: time.Unix(second, 0), Step: step, By: by, Cluster: cluster}
	}
	events := []model.Event{
		control(100, model.WasPaused, "ann", ""), control(200, model.WasResumed, "ann", ""),
		control(300, model.WasPaused, "bob", "eu"), control(401, model.WasPaused, "", ""),
	}
	for want, held := range map[string]model.Event{
		" by ann since 1970-01-01T00:01:40Z":                          control(150, model.WasHeld, "", ""),
		" since 1970-01-01T00:04:10Z":                                 control(250, model.WasHeld, "", ""),
		" by bob since 1970-01-01T00:05:00Z":                          control(500, model.WasHeld, "", "eu"),
		" by an edit of the configuration since 1970-01-01T00:06:41Z": control(400, model.WasHeld, "", ""),
	} {
		held.Reason, held.Message = string(Paused), model.GitRepoIsPaused
		if got := holdOf(held, held.Time, events).Text(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
