package status

import (
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
)

var (
	euWeb = model.Slot{Cluster: "eu", Bundle: "web"}
	shop  = &config.Repo{GitRepo: &v1alpha1.GitRepo{}}
)

// scene is a GitRepo whose commit T has one deployment, which is ready until a test changes something.
type scene struct {
	View
	d model.Desired
	o model.Observed
}

func sceneAfter(change func(*scene)) View {
	s := scene{
		View: tipAt(),
		d:    model.Desired{Action: model.Deploy, Generation: 2, Digest: "new"},
		o:    model.Observed{Generation: 2, Digest: "new", Health: model.Condition{State: model.Ready}, At: time.Unix(50, 0)},
	}
	change(&s)
	s.put(euWeb, s.d, s.o)
	s.State.Plan.Entries = s.State.Desired.Len()
	return s.View
}

func is(state model.State, message string) model.Condition {
	return model.Condition{State: state, Message: message}
}

func failing(state model.State, message string) *model.Failure {
	return &model.Failure{Condition: is(state, message), Count: 1, Tries: 1}
}

func (s *scene) hold(state model.State, message string) {
	s.d.Generation++
	s.d.Hold = new(is(state, message))
}

func (s *scene) waitInStage(asks bool) {
	s.d.Staging = &model.Staging{Stage: "rest", Next: "newer", Asks: asks, Note: is(model.Waiting, "stage rest has not started")}
	s.State.Plan.Rollouts = []model.Rollout{{Bundle: "web", Message: "stage canary has 0 of 1 clusters ready"}}
}

// wantEverywhere checks that the readiness, the GitRepo's status and the commit's verdict agree, and say why.
func wantEverywhere(t *testing.T, v View, state model.State, reason Reason, says string) {
	t.Helper()
	readiness, repo, verdict := v.Readiness(), v.Repo(shop, nil), verdictOf(v, "T", "")
	if readiness.State != state || repo.State != state {
		t.Errorf("the commit is %s and the GitRepo %s, want %s", readiness.State, repo.State, state)
	}
	if verdict.Reason != reason || (verdict.Outcome == Succeeded) != (state == model.Ready) {
		t.Errorf("the verdict is %s for the reason %s, want %s", verdict.Outcome, verdict.Reason, reason)
	}
	if (repo.ReadyCommit == "T") != (state == model.Ready) {
		t.Errorf("the ready commit is %q", repo.ReadyCommit)
	}
	for _, message := range []string{readiness.Message, repo.Message, verdict.Message} {
		if !strings.Contains(message, says) {
			t.Errorf("%q does not say %q", message, says)
		}
	}
}

func TestDeploymentIsReadyOnlyWithNothingOutstandingAndSaysWhatItWaitsFor(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		state  model.State
		reason Reason
		says   string
	}{
		"applied and healthy":      {func(*scene) {}, model.Ready, Live, ""},
		"not yet applied":          {func(s *scene) { s.d.Generation++ }, model.Pending, Deploying, "queued"},
		"partly applied":           {func(s *scene) { s.o.Digest = "" }, model.Pending, Deploying, "queued"},
		"not yet healthy":          {func(s *scene) { s.o.Health = is(model.Progressing, "0 of 2 pods") }, model.Progressing, Progressing, "0 of 2 pods"},
		"unhealthy":                {func(s *scene) { s.o.Health = is(model.Failed, "crashes") }, model.Failed, Unhealthy, "crashes"},
		"drifted":                  {func(s *scene) { s.o.Health = is(model.Drifted, "edited") }, model.Drifted, Drifted, "edited"},
		"healthy, but a run fails": {func(s *scene) { s.o.Failure = failing(model.Failed, "hook") }, model.Failed, DeployFailed, "hook"},
		"refused": {func(s *scene) {
			s.o.Digest, s.o.Failure = "", failing(model.Failed, "invalid")
			s.o.Failure.Cause = model.CauseRefused
		}, model.Failed, Refused, "invalid"},
		"its bundle is broken":      {func(s *scene) { s.hold(model.Failed, "bad YAML") }, model.Failed, Unreadable, "bad YAML"},
		"paused before a change":    {func(s *scene) { s.hold(model.Paused, "is paused") }, model.Paused, Paused, "is paused"},
		"paused with nothing to do": {func(s *scene) { s.d.Hold = new(is(model.Paused, "")) }, model.Ready, Live, ""},
		"waiting for a dependency":  {func(s *scene) { s.hold(model.Waiting, "bundle db") }, model.Waiting, AwaitsDependency, "bundle db"},
		"waiting for a stage":       {func(s *scene) { s.waitInStage(false) }, model.Waiting, AwaitsStage, "has not started: stage canary has 0 of 1"},
		"waiting for approval":      {func(s *scene) { s.waitInStage(true) }, model.Waiting, AwaitsApproval, "stage rest"},
		"pruning":                   {func(s *scene) { s.o.Dropped = 1 }, model.Pending, Deploying, "pruning"},
		"pruning after a sibling":   {func(s *scene) { s.o.Dropped, s.d.Prune.After = 1, "db" }, model.Waiting, AwaitsDependency, "until bundle db has applied"},
		"pruning after a dependant": {func(s *scene) { s.o.Dropped, s.d.Prune.Dependant = 1, "app" }, model.Pending, Deploying, "waits for bundle app"},
		"its cluster is ahead":      {func(s *scene) { s.o.Newer = 9 }, model.Waiting, Deploying, "until git has been asked"},
		"a deletion is stuck": {func(s *scene) {
			s.o.Dropped, s.o.PruneWait = 1, model.PruneWait{Message: "a finalizer", Since: s.o.At.Add(-time.Hour)}
		}, model.Waiting, Deploying, "a finalizer"},
		"its cluster has failed a check since": {func(s *scene) {
			s.Checks = map[model.Name]model.Check{{Name: "eu"}: {At: s.o.At.Add(time.Second), Failure: failing(model.Unreachable, "timeout")}}
		}, model.Unreachable, ClusterUnreachable, "timeout"},
		"its cluster failed a check before": {func(s *scene) {
			s.Checks = map[model.Name]model.Check{{Name: "eu"}: {At: s.o.At.Add(-time.Second), Failure: failing(model.Unreachable, "timeout")}}
		}, model.Ready, Live, ""},
	} {
		t.Run(name, func(t *testing.T) {
			v := sceneAfter(c.change)
			if d := v.Deployments()[0]; d.State != c.state || !strings.Contains(d.Message, c.says) {
				t.Errorf("the deployment is %s: %s", d.State, d.Message)
			}
			wantEverywhere(t, v, c.state, c.reason, c.says)
		})
	}
}

func TestCommitIsNotReadyThoughEveryWantedDeploymentIs(t *testing.T) {
	old := model.Slot{Cluster: "eu", Bundle: "old"}
	unwanted := func(action model.Action, hold *model.Condition, o model.Observed) func(*scene) {
		return func(s *scene) {
			s.put(old, model.Desired{Action: action, Generation: 1, Hold: hold}, o)
		}
	}
	rollout := func(r model.Rollout) func(*scene) {
		r.Bundle, r.Message = "web", "stage all soaks"
		return func(s *scene) { s.State.Plan.Rollouts = []model.Rollout{r} }
	}
	for name, c := range map[string]struct {
		change func(*scene)
		state  model.State
		reason Reason
		says   string
	}{
		"a bundle is unread":   {func(s *scene) { s.State.Plan.Incomplete = true }, model.Pending, Deploying, "have yet to be read"},
		"a chart is resolving": {func(s *scene) { s.State.Plan.Resolving = "web" }, model.Pending, Deploying, "resolving the version"},
		"the plan fails":       {func(s *scene) { s.State.Plan.Failure = failing(model.Failed, "cycle") }, model.Failed, DeployFailed, "cycle"},
		"a bundle is unreadable": {func(s *scene) {
			s.State.Plan.Incomplete, s.State.Source.Failure = true, failing(model.Failed, "bad YAML")
		}, model.Failed, Unreadable, "bad YAML"},
		"the last stage soaks":            {rollout(model.Rollout{Soaks: true}), model.Progressing, AwaitsStage, "stage all soaks"},
		"it soaks, in an older plan":      {rollout(model.Rollout{Stages: []model.Stage{{Phase: model.Soaking}}}), model.Progressing, AwaitsStage, "stage all soaks"},
		"a removal is under way":          {unwanted(model.Remove, nil, model.Observed{}), model.Pending, Deploying, "being removed"},
		"a removal awaits approval":       {unwanted(model.Remove, new(is(model.Waiting, "approve")), model.Observed{}), model.Waiting, AwaitsApproval, "approve"},
		"a finished removal is no reason": {unwanted(model.Remove, nil, model.Observed{Generation: 1, Removed: true}), model.Ready, Live, ""},
		"nor is an orphan":                {unwanted(model.Orphan, new(is(model.Waiting, "gone")), model.Observed{}), model.Ready, Live, ""},
	} {
		t.Run(name, func(t *testing.T) { wantEverywhere(t, sceneAfter(c.change), c.state, c.reason, c.says) })
	}
	t.Run("nothing is deployed", func(t *testing.T) { wantEverywhere(t, tipAt(), model.Pending, NoCluster, "to have any bundle") })
}

func TestGitRepoIsNotReadyWhileItsPlanIsBehind(t *testing.T) {
	for says, change := range map[string]func(*scene){
		"to read commit U":           func(s *scene) { s.State.Announced = "U" },
		"to read a push":             func(s *scene) { s.State.Fetching, s.State.HookAt = true, time.Unix(200, 0) },
		"to read the repository":     func(s *scene) { s.State.Source.SourceHash = "another branch" },
		"to plan commit U":           func(s *scene) { s.State.Source.Commit = "U" },
		"to plan this configuration": func(s *scene) { s.State.Plan.Config = "older" },
		"(no worker is running)":     func(s *scene) { s.State.Announced, s.NoWorker = "U", true },
	} {
		if r := sceneAfter(change).Repo(shop, nil); r.State != model.Pending || !strings.Contains(r.Message, says) {
			t.Errorf("want Pending and %q, have %s: %s", says, r.State, r.Message)
		}
	}
}

func TestWorstDeploymentSpeaksForTheGitRepo(t *testing.T) {
	worstFirst := []model.State{model.Failed, model.Unreachable, model.Drifted, model.Waiting, model.Paused, model.Pending, model.Progressing, model.Ready}
	for i, worse := range worstFirst[:len(worstFirst)-1] {
		for _, cluster := range []string{"asia", "us"} { // before and after eu
			r := sceneAfter(func(s *scene) {
				other := model.Slot{Cluster: cluster, Bundle: "web"}
				s.o.Health.State = worse
				s.put(other, s.d, s.o)
				s.o.Health.State = worstFirst[i+1]
			}).Repo(shop, nil)
			if r.State != worse || !strings.Contains(r.Message, "cluster "+cluster) {
				t.Errorf("%s beside %s gives %s: %s", worse, worstFirst[i+1], r.State, r.Message)
			}
		}
	}
}

func TestFailureOfAnEarlierVersionStaysOnShowButIsNotTheCommits(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		own    bool
	}{
		"this generation":      {func(*scene) {}, true},
		"an older generation":  {func(s *scene) { s.d.Generation++ }, false},
		"not tried again yet":  {func(s *scene) { s.o.Failure.Tries = 0 }, false},
		"its turn has to come": {func(s *scene) { s.waitInStage(false) }, false},
	} {
		r := sceneAfter(func(s *scene) {
			s.o.Failure = failing(model.Failed, "refused")
			c.change(s)
		}).Readiness()
		if r.State != model.Failed || (r.Failure != "") != c.own {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestClusterShowsItsCheckBeforeItsPause(t *testing.T) {
	checked := model.Check{At: time.Unix(1, 0)}
	for _, c := range []struct {
		check  model.Check
		paused bool
		want   model.State
	}{
		{model.Check{}, false, model.Pending},
		{model.Check{}, true, model.Paused},
		{checked, false, model.Ready},
		{checked, true, model.Paused},
		{model.Check{At: checked.At, Failure: failing(model.Unreachable, "")}, true, model.Unreachable},
	} {
		cluster := &config.Cluster{Cluster: &v1alpha1.Cluster{Spec: v1alpha1.ClusterSpec{Paused: c.paused}}}
		if got := ClusterOf(cluster, c.check, 0).State; got != c.want {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}
