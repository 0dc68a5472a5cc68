package resync

import (
	"testing"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

func TestMissingObservationsAskForAPlanOnlyIfTheLastDidNotKnowOfThem(t *testing.T) {
	for name, c := range map[string]struct {
		unobserved, observations int
		want                     bool
	}{
		"a first deploy has just begun": {100, 0, false},
		"it is under way":               {100, 40, false},
		"it is over":                    {0, 100, false},
		"some are lost meanwhile":       {60, 30, true},
		"one is lost afterwards":        {0, 99, true},
	} {
		h := state.Head{HasScan: true, Entries: 100, Observations: c.observations}
		h.Plan = model.Plan{Rules: model.PlanRules, Entries: 100, Unobserved: c.unobserved}
		if got := mustPlan(&config.Repo{}, h, ""); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
