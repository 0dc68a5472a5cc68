package plan

import (
	"fmt"
	"testing"
	"time"
)

// outlast lets the pause after a change of the configuration pass, and the rollout go as far as it can.
func (f *fleet) outlast() {
	for range 2 {
		f.Now = f.Now.Add(time.Hour)
		f.finish()
	}
}

func TestAClusterThatJoinsAStageAfterItsApprovalNeedsAnother(t *testing.T) {
	for name, planned := range map[string]bool{"before the approval is planned": false, "afterwards": true} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 3)
			f.strategy = fmt.Sprintf(tiers, "", ", requireApproval: true")
			digest := f.push()
			f.finish()
			if planned {
				f.approve()
			}
			f.setCluster("c002", "{env: prod, tier: t1}")
			if !planned {
				f.approve() // of what the last plan has shown
			}
			f.outlast()
			f.wantRunning(digest, "c000", "c001")
			f.wantMessage("stage second waits for approval")
			f.approve()
			f.finish()
			f.wantRunning(digest, "c000", "c001", "c002")
		})
	}
}

func TestAClusterDoesNotTakeItsApprovalToAnotherStage(t *testing.T) {
	f := newFleet(t, 5)
	f.strategy = "maxUnavailable: 0, " + fmt.Sprintf(tiers, ", requireApproval: true", ", requireApproval: true")
	digest := f.push()
	f.finish()
	f.approve() // c000 starts, and c003 waits for its turn
	f.setCluster("c003", "{env: prod, tier: t1}")
	f.outlast()
	f.wantRunning(digest, "c000")
}
