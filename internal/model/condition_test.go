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
