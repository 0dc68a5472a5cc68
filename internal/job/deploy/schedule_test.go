package deploy

import (
	"errors"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/converge"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

func TestWhateverWaitsHasATimeToReturn(t *testing.T) {
	adopter := model.Owner{Deployment: model.Deployment{Repo: shop.Repo, Slot: model.Slot{Cluster: "eu", Bundle: "api"}}}
	self, plan, check := state.DeployKey(shop), state.PlanKey(shop.Repo), state.CheckKey(shop.ClusterName())
	type delays = map[string]time.Duration
	for name, c := range map[string]struct {
		change func(*outcome)
		want   delays
	}{
		"nothing new":              {func(*outcome) {}, delays{}},
		"a push is ready":          {(*outcome).push, delays{plan: 0}},
		"in a large rollout":       {func(o *outcome) { o.push(); o.urgent, o.stored.Entries, o.stored.Backlog = false, 5000, 1000 }, delays{plan: 2 * time.Second}},
		"a push rolls out":         {func(o *outcome) { o.push(); o.result.work.assessment.worst = rolling }, delays{self: 100 * time.Millisecond, plan: 0}},
		"it has for half a minute": {func(o *outcome) { o.rollingFor(30 * time.Second) }, delays{self: 5 * time.Second}},
		"its timeout is near":      {func(o *outcome) { o.rollingFor(time.Hour); o.result.work.assessment.timeout = time.Hour + time.Second }, delays{self: time.Second}},
		"a first failure":          {func(o *outcome) { o.endWith(errors.New("no")) }, delays{self: time.Second, plan: 0}},
		"a fourth":                 {func(o *outcome) { o.failedBefore(model.Failed, 3); o.endWith(errors.New("no")) }, delays{self: 8 * time.Second}},
		"a hundredth":              {func(o *outcome) { o.failedBefore(model.Failed, 99); o.endWith(errors.New("no")) }, delays{self: time.Minute}},
		"a wait for git":           {func(o *outcome) { o.endWith(errAwaitsGit) }, delays{self: 100 * time.Millisecond, plan: 0}},
		"a newer change":           {func(o *outcome) { o.endWith(errSuperseded) }, delays{self: 0}},
		"a newer cluster":          {func(o *outcome) { o.endWith(&apply.NewerError{Generation: 9}) }, delays{plan: 0}},
		"a pause the plan lacks":   {func(o *outcome) { o.paused = true }, delays{self: time.Minute}},
		"late writes":              {func(o *outcome) { o.result.work.pruning.lateWrites = 30 * time.Second }, delays{self: 30 * time.Second}},
		"replicas for a sibling":   {func(o *outcome) { o.result.work.assessment.awaitsSibling = true }, delays{self: time.Second}},
		"a held one is healthy":    {func(o *outcome) { o.heldWith(model.Condition{State: model.Ready}, time.Hour) }, delays{}},
		"a held one has broken":    {func(o *outcome) { o.heldWith(rolling, 30*time.Second) }, delays{self: 5 * time.Second}},
		"a held one is stuck":      {func(o *outcome) { o.heldWith(rolling, time.Hour) }, delays{}},
		"a held one has no pods to ask": {func(o *outcome) {
			o.heldWith(rolling, time.Second)
			o.result.work.outgoing.hasSuspects = false
		}, delays{}},
		"a held one fails": {func(o *outcome) {
			o.heldWith(rolling, time.Hour)
			o.result.work.outgoing.health.State = model.Failed
		}, delays{self: 5 * time.Second, plan: 0}},
		"a held one cannot be read": {func(o *outcome) {
			o.heldWith(rolling, time.Hour)
			o.result.work.outgoing, o.result.work.outgoingUnread = nil, true
		}, delays{self: time.Minute}},
		"an outage is news": {func(o *outcome) {
			o.endWith(&kube.UnreachableError{Cause: "refused"})
			o.ending.newOutage = true
		}, delays{plan: 0, check: 0}},
		"an outage is known": {func(o *outcome) { o.endWith(&kube.UnreachableError{Cause: "refused"}) }, delays{plan: 0, check: time.Second}},
		"only the checks get an answer": {func(o *outcome) {
			o.failedBefore(model.Unreachable, 3)
			o.endWith(&kube.UnreachableError{Cause: "refused"})
			o.ending.newOutage = true
		}, delays{check: 8 * time.Second}},
		"an object awaits its adopter": {func(o *outcome) {
			o.result.work.pruning.obstacle = apply.Obstacle{Message: "adoption", Adopter: adopter}
		}, delays{self: 100 * time.Millisecond, state.DeployKey(adopter.Deployment): 0}},
		"it has for an hour": {func(o *outcome) {
			o.stored.Observed.PruneWait = model.PruneWait{Message: "adoption", Since: now.Add(-time.Hour)}
			o.result.work.pruning.obstacle = apply.Obstacle{Message: "adoption", Adopter: adopter}
		}, delays{self: time.Minute}},
	} {
		o := quiet()
		c.change(&o)
		jobs := nextJobs(o, observe(o))
		if len(jobs) != len(c.want) {
			t.Errorf("%s: got %v, want %v", name, jobs, c.want)
		}
		for _, next := range jobs {
			// A retry's jitter takes off up to a tenth.
			if want, ok := c.want[next.Key]; !ok || next.Within > want || next.Within < model.OnBeat(now, want*9/10) {
				t.Errorf("%s: got %v, want %v", name, next, c.want)
			}
		}
	}
}

func (o *outcome) rollingFor(waited time.Duration) {
	o.stored.Observed.Health, o.stored.Observed.HealthSince = rolling, now.Add(-waited)
	o.result.work.assessment.worst = rolling
}

func TestAStuckWorkloadIsPolledLessAndLess(t *testing.T) {
	for waited, least := range map[time.Duration]time.Duration{2 * time.Minute: time.Minute, 4 * time.Minute: 2 * time.Minute, time.Hour: slowestPoll / 2} {
		o := quiet()
		o.rollingFor(waited)
		if jobs := nextJobs(o, observe(o)); len(jobs) != 1 || jobs[0].Within < model.OnBeat(now, least) || jobs[0].Within > 2*least {
			t.Errorf("after %s: got %v", waited, jobs)
		}
	}
}

func TestPruningWaitsWhileAnInterruptedRunsWritesMayLand(t *testing.T) {
	const lease = 10 * time.Second
	for name, c := range map[string]struct {
		stored       *model.InFlight
		interruption string
		want         time.Duration
	}{
		"no interruption":            {},
		"one with other objects":     {interruption: "other", want: 3 * lease},
		"one with the same objects":  {interruption: "wanted"},
		"an earlier one":             {stored: &model.InFlight{Objects: "other", Until: now.Add(time.Second)}, want: time.Second},
		"an earlier one is over":     {stored: &model.InFlight{Objects: "other", Until: now.Add(-time.Second)}},
		"two with different objects": {stored: &model.InFlight{Objects: "other", Until: now.Add(time.Second)}, interruption: "wanted", want: 3 * lease},
		"noted by a fast clock":      {stored: &model.InFlight{Objects: "other", Until: now.Add(time.Hour)}, want: 3 * lease},
	} {
		if got := lateWritesWait(inFlightAtStart(c.stored, c.interruption, now, lease), "wanted", now); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}

	o := quiet()
	o.wrote, o.record.unfinished = true, "7"
	o.endWith(&kube.UnreachableError{Cause: "cut off"})
	if got := observe(o).InFlight; got == nil || *got != (model.InFlight{Objects: "list", Until: now.Add(3 * o.lease)}) {
		t.Errorf("after a write with no answer: got %+v", got)
	}
}

func TestARecordThatIsNewerThanThePlanStopsTheRun(t *testing.T) {
	at := func(generation int64, digest string) apply.Record {
		return apply.Record{Stamp: apply.Stamp{Generation: generation}, Applied: apply.Applied{Digest: digest}}
	}
	removal := model.Desired{Action: model.Remove, Generation: 6, Replaces: 5}
	for name, c := range map[string]struct {
		record apply.Record
		newer  bool
	}{
		"the generation that it replaces": {at(5, "a"), false},
		"its own":                         {at(6, ""), false},
		"a later one":                     {at(7, "b"), true},
		"undated, as it was last seen":    {at(0, "a"), false},
		"undated, and changed":            {at(0, "b"), true},
	} {
		_, _, err := checkRecordIsKnown(&c.record, state.Deployment{Desired: removal, Observed: model.Observed{Digest: "a"}}, now)
		if errors.As(err, new(*apply.NewerError)) != c.newer {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnObjectThatWasFoundToBeNewerStopsEveryRunUntilGitHasAnswered(t *testing.T) {
	record := apply.Record{Stamp: apply.Stamp{Generation: 9}}
	stored := state.Deployment{Desired: model.Desired{Action: model.Deploy, Generation: 9, Replaces: 5}, Observed: model.Observed{Newer: 7}}
	if _, _, err := checkRecordIsKnown(&record, stored, now); !errors.As(err, new(*apply.NewerError)) {
		t.Errorf("with a record that the plan itself has dated: got %v", err)
	}
	stored.Desired.Replaces = 7
	if plan, _, err := checkRecordIsKnown(&record, stored, now); err != nil || !plan.Knows(7) {
		t.Errorf("once git has answered: got %+v, %v", plan, err)
	}
}

// heldWith makes it the run of a held change, which finds what runs in the condition that it has had for some time.
func (o *outcome) heldWith(health model.Condition, since time.Duration) {
	o.stored.Desired.Digest, o.stored.Desired.Hold = "held", &model.Condition{State: model.Paused}
	o.stored.Observed.Health = model.Condition{}
	o.stored.Observed.Outgoing = &model.Outgoing{Condition: health, Since: now.Add(-since)}
	o.result.work = work{action: converge.Observe, outgoing: &outgoing{health: health, hasSuspects: health.State != model.Ready}}
}
