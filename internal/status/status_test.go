package status

import (
	"testing"

	"github.com/pushboat/pushboat/internal/model"
)

func TestDeploymentNamesItsOwnCommitWhileThePlanIsLost(t *testing.T) {
	slot := model.Slot{Cluster: "eu", Bundle: "web"}
	var v View
	v.State.Desired = model.TableOf(map[model.Slot]model.Desired{slot: {Action: model.Deploy, Generation: 1, Digest: "d"}})
	v.State.Observed = model.TableOf(map[model.Slot]model.Observed{slot: {Generation: 1, Digest: "d", Commit: "abc", Health: model.Condition{State: model.Ready}}})
	if d := v.Deployments()[0]; d.Commit != "abc" {
		t.Errorf("got %+v", d)
	}
}

func (v *View) put(slot model.Slot, d model.Desired, o model.Observed) {
	v.State.Desired = v.State.Desired.With(map[model.Slot]*model.Desired{slot: &d})
	v.State.Observed = v.State.Observed.With(map[model.Slot]*model.Observed{slot: &o})
}
