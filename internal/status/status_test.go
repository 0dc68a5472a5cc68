package status

import (
	"testing"

	"github.com/pushboat/pushboat/internal/model"
)

func TestDeploymentNamesItsOwnCommitWhileThePlanIsLost(t *testing.T) {
	slot := model.Slot{Cluster: "eu", Bundle: "web"}
	var v View
	v.State.Desired = map[model.Slot]model.Desired{slot: {Action: model.Deploy, Generation: 1, Digest: "d"}}
	v.State.Observed = map[model.Slot]model.Observed{slot: {Generation: 1, Digest: "d", Commit: "abc", Health: model.Condition{State: model.Ready}}}
	if d := v.Deployments()[0]; d.Commit != "abc" {
		t.Errorf("got %+v", d)
	}
}
