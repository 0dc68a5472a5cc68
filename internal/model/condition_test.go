package model

import "testing"

func TestDeploymentIsNotReadyWhileAPauseHoldsItsPruning(t *testing.T) {
	d := Desired{Action: Deploy, Generation: 1, Digest: "a", Hold: &Condition{State: Paused}}
	o := Observed{Generation: 1, Digest: "a", Health: Condition{State: Ready}}
	if c := ConditionOf(d, o); c.State != Ready {
		t.Errorf("with nothing held it is %v", c)
	}
	o.Dropped = 1
	if c := ConditionOf(d, o); c.State != Paused {
		t.Errorf("with objects left to prune it is %v", c)
	}
}

func TestWhatAStageCountsAsAvailable(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Observed)
		want   bool
	}{
		"healthy":                 {func(*Observed) {}, true},
		"still pruning":           {func(o *Observed) { o.Dropped = 1 }, true},
		"drifted":                 {func(o *Observed) { o.Health.State = Drifted }, true},
		"drifted and not healthy": {func(o *Observed) { o.Health.State, o.Unfinished = Drifted, true }, false},
		"not yet healthy":         {func(o *Observed) { o.Health.State = Progressing }, false},
		"on an older generation":  {func(o *Observed) { o.Generation-- }, false},
		"unreachable":             {func(o *Observed) { o.Failure = &Failure{Condition: Condition{State: Unreachable}} }, false},
		"ahead of the plan":       {func(o *Observed) { o.Newer = 9 }, false},
	} {
		o := Observed{Generation: 2, Digest: "a", Health: Condition{State: Ready}}
		c.change(&o)
		if got := o.Available(Desired{Action: Deploy, Generation: 2, Digest: "a"}); got != c.want {
			t.Errorf("%s: available is %t", name, got)
		}
	}
}

func TestOnlyAHeldChangeHasTheAilmentOfAnEarlierVersion(t *testing.T) {
	broken := Condition{State: Failed, Message: "crashed"}
	o := Observed{Generation: 2, Digest: "a", Outgoing: &Outgoing{Condition: broken}}
	hold := &Condition{State: Waiting}
	for name, c := range map[string]struct {
		desired Desired
		want    Condition
	}{
		"held":      {Desired{Action: Deploy, Generation: 2, Digest: "b", Hold: hold}, broken},
		"released":  {Desired{Action: Deploy, Generation: 2, Digest: "b"}, Condition{}},
		"an orphan": {Desired{Action: Orphan, Generation: 3, Hold: hold}, Condition{}},
	} {
		if got := o.Ailment(c.desired); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
