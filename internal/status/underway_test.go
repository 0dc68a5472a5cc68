package status

import (
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

func TestRunningHookShowsOnlyWhileItsWorkerLivesAndHidesNothing(t *testing.T) {
	const running = "running the pre-upgrade hook Job migrate"
	for name, c := range map[string]struct {
		change  func(*scene)
		state   model.State
		message string
	}{
		"for a push":               {func(s *scene) { s.d.Generation++ }, model.Progressing, running + " (since 1970-01-01T00:01:00Z)"},
		"for new values":           {func(*scene) {}, model.Progressing, running},
		"for a removal":            {func(s *scene) { s.d.Action = model.Remove }, model.Progressing, running},
		"after a failure":          {func(s *scene) { s.o.Failure = failing(model.Failed, "refused") }, model.Failed, "refused; now " + running},
		"with a change held":       {func(s *scene) { s.hold(model.Paused, "held") }, model.Paused, "held; now " + running},
		"once its worker has died": {func(s *scene) { s.d.Generation++; s.Now = time.Unix(91, 0) }, model.Pending, "queued"},
	} {
		v := sceneAfter(func(s *scene) {
			s.Now = time.Unix(70, 0)
			s.o.Underway = &model.Underway{Doing: running, Since: time.Unix(60, 0), Hook: &model.Hook{Name: "migrate"}, Until: time.Unix(90, 0)}
			c.change(s)
		})
		d := v.Deployments()[0]
		if d.State != c.state || !strings.Contains(d.Message, c.message) || (d.Hook == nil) != (c.state == model.Pending) {
			t.Errorf("%s: it is %s with %q and the hook %v", name, d.State, d.Message, d.Hook)
		}
		if message := v.Repo(shop, nil).Message; strings.Contains(message, "; now") {
			t.Errorf("%s: the GitRepo's message changes with each try: %q", name, message)
		}
		if strings.Contains(d.Detail, "since") {
			t.Errorf("%s: clusters cannot be grouped by %q", name, d.Detail)
		}
	}
}

func TestCommitWhoseHookRunsIsDeployingAndNotApplied(t *testing.T) {
	v := sceneAfter(func(s *scene) {
		s.d.Generation++
		s.o.Underway = &model.Underway{Doing: "running a hook", Until: s.Now.Add(time.Second)}
	})
	wantEverywhere(t, v, model.Progressing, Deploying, "running a hook")
	if v.Readiness().Applied {
		t.Error("it counts as applied")
	}
}
