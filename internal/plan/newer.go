package plan

import (
	"maps"

	"github.com/pushboat/pushboat/internal/model"
)

// followClusters deals with clusters that hold a change which the old entries do
// not know of, as after Redis was restored from a backup. Their jobs change nothing
// until git has confirmed the scan. Each is then planned afresh from what it runs:
// its old entry may name an earlier version as the one to keep, or to return to.
func (p *planner) followClusters() {
	p.renewed = map[model.Slot]bool{}
	if p.Repo == nil {
		p.Confirmed = p.generation // there is no git to ask, and its deployments are left alone
	}
	// An earlier chart that stands in for a range's newest is as old as the rest of Redis.
	unresolved := map[string]bool{}
	for key, chart := range p.Charts {
		if chart.Resolving || chart.Unresolved {
			unresolved[BundleOf(key)] = true
		}
	}
	for slot, o := range p.Observed {
		switch {
		case o.Newer == 0 || !o.Unconfirmed(p.Desired[slot]):
		case (o.Newer > p.Confirmed && p.Repo != nil) || unresolved[slot.Bundle]:
			p.out.Unconfirmed = max(p.out.Unconfirmed, o.Newer)
		default:
			p.renewed[slot] = true
			p.Confirmed, p.generation = max(p.Confirmed, o.Newer), max(p.generation, o.Newer+1)
		}
	}
	if len(p.renewed) > 0 {
		p.Desired = maps.Clone(p.Desired)
		maps.DeleteFunc(p.Desired, func(slot model.Slot, _ model.Desired) bool { return p.renewed[slot] && p.Observed[slot].Recorded })
	}
}
