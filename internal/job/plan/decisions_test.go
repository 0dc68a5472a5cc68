package plan

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

var (
	now  = time.Unix(1_800_000_000, 0)
	shop = model.Name{Namespace: "ns", Name: "shop"}
	web  = model.Slot{Cluster: "eu", Bundle: "web"}
)

// deployment is an old entry, the new one, and what was observed.
type deployment struct {
	old, new   model.Desired
	seen       model.Observed
	configured bool
}

func TestWhichDeploymentsStart(t *testing.T) {
	paused, closed := &model.Condition{State: model.Paused}, &model.Condition{State: model.Waiting}
	for name, c := range map[string]struct {
		change func(*deployment)
		want   string
	}{
		"at rest":          {func(*deployment) {}, ""},
		"a new generation": {func(d *deployment) { d.new.Generation++ }, "starts"},
		"a new generation whose Cluster has vanished": {func(d *deployment) { d.new.Generation++; d.configured = false }, ""},
		"a hold ends":             {func(d *deployment) { d.old.Hold = paused }, "starts"},
		"a hold begins":           {func(d *deployment) { d.new.Hold = paused }, ""},
		"a dependency takes over": {func(d *deployment) { d.old.Hold, d.new.Hold, d.new.AwaitsDependency = paused, paused, true }, "starts"},
		"pruning is allowed":      {func(d *deployment) { d.seen.Dropped = 1; d.new.Prune.Allowed = true }, "starts"},
		"pruning must wait":       {func(d *deployment) { d.seen.Dropped = 1; d.new.Prune.After = "db" }, ""},
		"pruning was allowed":     {func(d *deployment) { d.seen.Dropped = 1; d.old.Prune.Allowed, d.new.Prune.Allowed = true, true }, "unfinished"},
		"a change is rejected":    {func(d *deployment) { d.new.Staging = &model.Staging{Rejected: model.Trial{Digest: "bad"}} }, "starts"},
		"no result yet":           {func(d *deployment) { d.seen = model.Observed{} }, "unfinished"},
		"a failure":               {func(d *deployment) { d.seen.Failure = &model.Failure{} }, "unfinished"},
		"its cluster is down": {func(d *deployment) {
			d.seen.Failure = &model.Failure{Condition: model.Condition{State: model.Unreachable}}
		}, ""},
		"partly applied":        {func(d *deployment) { d.seen.Digest = "" }, "unfinished"},
		"not yet healthy":       {func(d *deployment) { d.seen.Health.State = model.Progressing }, "unfinished"},
		"held, and not applied": {func(d *deployment) { d.old.Hold, d.new.Hold, d.seen.Digest = paused, paused, "" }, ""},
		"held, and what runs is not judged, as by the first release": {func(d *deployment) {
			d.old.Hold, d.new.Hold, d.new.Definition, d.seen.Digest, d.seen.Recorded = paused, paused, "b", "earlier", true
		}, "unfinished"},
		"held, and what runs is judged": {func(d *deployment) {
			d.old.Hold, d.new.Hold, d.new.Definition, d.seen.Digest, d.seen.Recorded = paused, paused, "b", "earlier", true
			d.seen.Outgoing = &model.Outgoing{}
		}, ""},
		"a window opens":                         {func(d *deployment) { d.old.Closed = closed }, "starts"},
		"a rollback meets a closed one":          {func(d *deployment) { d.new.Rollback = true }, "starts"},
		"it closed and opened between two plans": {func(d *deployment) { d.seen.WindowClosed = true }, "unfinished"},
		"a change waits for it":                  {func(d *deployment) { d.new.Closed, d.seen.WindowClosed, d.seen.Digest = closed, true, "" }, ""},
		"a retry waits for it": {func(d *deployment) {
			d.new.Closed, d.seen.WindowClosed = closed, true
			d.seen.Failure = &model.Failure{Condition: model.Condition{State: model.Failed}, Deferred: true}
		}, ""},
		"waiting for git": {func(d *deployment) { d.seen.Digest, d.seen.Newer = "", 9 }, ""},
	} {
		entry := model.Desired{Action: model.Deploy, Generation: 1, Digest: "a"}
		d := deployment{old: entry, new: entry, seen: model.Observed{Generation: 1, Digest: "a"}, configured: true}
		c.change(&d)
		var stored state.Planning
		stored.Desired, stored.Observed = model.TableOf(map[model.Slot]model.Desired{web: d.old}), model.TableOf(map[model.Slot]model.Observed{web: d.seen})
		w := findWork(stored, map[model.Slot]model.Desired{web: d.new}, func(model.Slot) bool { return d.configured })
		got := ""
		if slices.Contains(w.starting, web) {
			got += "starts"
		}
		if slices.Contains(w.unfinished, web) {
			got += "unfinished"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhenThePlanIsMadeAgain(t *testing.T) {
	busy := work{unfinished: []model.Slot{web}}
	for name, c := range map[string]struct {
		work        work
		removeAt    time.Time
		least, most time.Duration
	}{
		"at rest":                {least: 270 * time.Second, most: 330 * time.Second},
		"with work left":         {work: busy, least: 13 * time.Second, most: 17 * time.Second},
		"with work that starts":  {work: work{starting: []model.Slot{web}}, least: 13 * time.Second, most: 17 * time.Second},
		"before a removal":       {work: busy, removeAt: now.Add(7 * time.Second), least: 7 * time.Second, most: 7 * time.Second},
		"with a removal overdue": {removeAt: now.Add(-time.Hour), least: time.Second, most: time.Second},
	} {
		if got := replanDelay(1, map[model.Slot]model.Desired{web: {RemoveAt: c.removeAt}}, c.work, now); got < c.least || got > c.most {
			t.Errorf("%s: after %s, want %s to %s", name, got, c.least, c.most)
		}
	}
}

func TestWhatAPlanAsksOfOtherJobs(t *testing.T) {
	fetchFails := state.Head{Source: model.Source{Failure: &model.Failure{}}}
	waitingSince := func(d time.Duration) map[model.Slot]model.Desired {
		return map[model.Slot]model.Desired{web: {AwaitsDependency: true, Generation: now.Add(-d).UnixMilli()}}
	}
	for name, c := range map[string]struct {
		stored state.Head
		out    plan.Output
		want   string
	}{
		"nothing":                    {want: "[]"},
		"a chart":                    {out: plan.Output{NeedsChart: true}, want: "[{changes fetch:ns/shop 0s}]"},
		"a chart while git fails":    {fetchFails, plan.Output{NeedsChart: true}, "[]"},
		"a cluster is newly ahead":   {fetchFails, plan.Output{Unconfirmed: 5}, "[{changes fetch:ns/shop 0s} {background plan:ns/shop 15s}]"},
		"a cluster is still ahead":   {state.Head{Plan: model.Plan{Unconfirmed: 5}}, plan.Output{Unconfirmed: 5}, "[{background fetch:ns/shop 5s} {background plan:ns/shop 15s}]"},
		"a deadline":                 {out: plan.Output{Wake: now.Add(time.Minute)}, want: "[{changes plan:ns/shop 1m0s}]"},
		"a look that is due":         {out: plan.Output{Looks: map[model.Slot]time.Time{web: now.Add(-time.Second)}}, want: "[{bulk deploy:ns/shop/eu/web 0s} {changes plan:ns/shop 250ms}]"},
		"a later look":               {out: plan.Output{Looks: map[model.Slot]time.Time{web: now.Add(time.Second)}}, want: "[{bulk deploy:ns/shop/eu/web 1s} {changes plan:ns/shop 1.25s}]"},
		"a new wait for a GitRepo":   {out: plan.Output{UsesPeers: true, Desired: waitingSince(time.Second)}, want: "[{background plan:ns/shop 300ms}]"},
		"a long wait for a GitRepo":  {out: plan.Output{AwaitsPeers: true, Desired: waitingSince(time.Hour)}, want: "[{background plan:ns/shop 3s}]"},
		"a wait within this GitRepo": {out: plan.Output{Desired: waitingSince(time.Second)}, want: "[]"},
		"a GitRepo lags": {
			out:  plan.Output{UsesPeers: true, Desired: waitingSince(0), Lagging: model.Name{Namespace: "ns", Name: "base"}},
			want: "[{background plan:ns/shop 200ms} {background fetch:ns/base 1s} {background fetch:ns/shop 1s}]",
		},
	} {
		// The first job is the periodic plan.
		if got := fmt.Sprint(nextJobs(shop, c.stored, c.out, work{}, now)[1:]); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestWhatTheHistoryIsTold(t *testing.T) {
	ready := status.Readiness{Condition: model.Condition{State: model.Ready}, Applied: true}
	failed := status.Readiness{Condition: model.Condition{State: model.Failed}, Failure: "refused"}
	halted := []model.Rollout{{Halted: true}}
	rolledBack := []model.Rollout{{Halted: true}, {Halted: true, Stages: []model.Stage{{Phase: model.RolledBack}}}}
	for name, c := range map[string]struct {
		summary   model.Plan
		readiness status.Readiness
		want      string
	}{
		"under way":     {model.Plan{}, status.Readiness{Condition: model.Condition{State: model.Pending}}, "[] false"},
		"ready at once": {model.Plan{}, ready, "[applied ready] true"},
		"still ready":   {model.Plan{Steps: []model.Step{model.Applied, model.BecameReady}}, ready, "[] true"},
		"recovered":     {model.Plan{Steps: []model.Step{model.Applied, model.HasFailed}}, ready, "[ready] true"},
		"flapping":      {model.Plan{Steps: slices.Repeat([]model.Step{model.HasFailed, model.Applied, model.BecameReady}, maxFailures)}, failed, "[] false"},
		"failed":        {model.Plan{}, failed, "[failed] false"},
		"still failed":  {model.Plan{Steps: []model.Step{model.HasFailed}}, failed, "[] false"},
		"halted":        {model.Plan{Rollouts: halted}, failed, "[failed halted] false"},
		"still halted":  {model.Plan{Rollouts: halted, Steps: []model.Step{model.HasFailed, model.HasHalted}}, failed, "[] false"},
		"rolled back":   {model.Plan{Rollouts: rolledBack, Steps: []model.Step{model.HasHalted}}, failed, "[failed reverted] false"},
	} {
		j, isReady := progress(c.summary, c.readiness, status.Standing{})
		var steps []model.Step
		for _, e := range j.added {
			steps = append(steps, e.Step)
		}
		if got := fmt.Sprint(steps, isReady); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestStoredRolloutsShowWhatIsHaltedAndTheCurrentStage(t *testing.T) {
	long := model.Rollout{Bundle: "long", Halted: true, Stages: slices.Repeat([]model.Stage{{Phase: model.Done}}, 100)}
	long.Stages[40].Phase = model.Halted
	got := abridgeRollouts(append(make([]model.Rollout, 60), long))
	if len(got) != maxRollouts || got[0].Bundle != "long" || len(got[0].Stages) != maxStages || got[0].Stages[1].Phase != model.Halted {
		t.Errorf("got %d rollouts, starting with %+v", len(got), got[0])
	}
}

func TestALargeRolloutFinishesOneGroupOfClustersAfterAnother(t *testing.T) {
	var slots []model.Slot
	for i := range 2 * groupSize {
		for _, bundle := range []string{"web", "db"} {
			slots = append(slots, model.Slot{Cluster: fmt.Sprintf("c%03d", i), Bundle: bundle})
		}
	}
	order := startOrder(slots)
	got := fmt.Sprint(len(order), order[:2], order[groupSize], order[2*groupSize], order[3*groupSize])
	if want := "1000 [c000/db c002/db] c000/web c001/db c001/web"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
