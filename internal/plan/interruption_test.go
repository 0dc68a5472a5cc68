package plan

import (
	"slices"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
)

func TestRolloutRemembersItsVersionsWhileTheConfigurationIsBrieflyIncomplete(t *testing.T) {
	for name, interrupt := range map[string]func(f *fleet){
		"a kubeconfig is missing": func(f *fleet) { f.Endpoints = map[string]string{"c000": "", "c001": "", "c002": ""} },
		"Clusters are missing":    func(f *fleet) { f.objects.Clusters = nil },
		"labels are missing":      func(f *fleet) { f.setCluster("c000", "{}"); f.setCluster("c001", "{}") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 3)
			endpoints, clusters := map[string]string{"c000": "a", "c001": "b", "c002": "c"}, slices.Clone(f.objects.Clusters)
			f.Endpoints, f.strategy = endpoints, "autoRollback: true, partitions: [{clusterName: c000}]"
			good := f.push()
			f.finish()
			bad := f.push()

			interrupt(f)
			f.plan()
			f.Endpoints, f.objects.Clusters = endpoints, clusters
			f.plan()
			if d := f.Desired[web("c001")]; d.Digest != good || d.Hold != nil {
				t.Errorf("a cluster that waits has lost its version: %+v", d)
			}
			f.bad[bad] = on("c000")
			f.finish()
			f.wantMessage("was rolled back")
			if d := f.Desired[web("c000")]; d.Digest != good || d.Action != model.Deploy {
				t.Errorf("the canary was not returned: %+v", d)
			}
		})
	}
}
