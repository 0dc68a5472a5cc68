package plan

import (
	"github.com/pushboat/pushboat/internal/model"
)

// renewOutdated deals with old entries that their clusters may be ahead of, as after
// Redis was restored from a backup. Their jobs change nothing until git has confirmed
// the scan. Each is then planned afresh from what its cluster runs: its old entry may
// name an earlier version as the one to keep, or to return to.
func (p *planner) renewOutdated() {
	p.renewed = map[model.Slot]bool{}
	if p.Repo == nil {
		p.Confirmed = p.generation // there is no git to ask, and its deployments are left alone
	}
	// Git cannot confirm a chart whose version range is yet to be resolved: the stored one may be as old as the rest of Redis.
	unresolved := map[string]bool{}
	for key, chart := range p.Charts {
		if chart.Resolving || chart.Unresolved {
			unresolved[model.BundleOf(key)] = true
		}
	}
	for slot, generation := range p.maybeOutdated() {
		if (generation > p.Confirmed && p.Repo != nil) || unresolved[slot.Bundle] {
			p.out.Unconfirmed = max(p.out.Unconfirmed, generation)
			continue
		}
		p.renewed[slot] = true
		p.Confirmed = max(p.Confirmed, generation)
		p.generation = max(p.generation, generation+1)
	}
	// A cluster that has merely been wiped keeps its entry, and so need not wait for its turn again.
	// So does one that is only to be read again, if its entry names no earlier version.
	outdated := map[model.Slot]*model.Desired{}
	for slot := range p.renewed {
		d, o := p.Desired.At(slot), p.Observed.At(slot)
		if (o.Recorded && o.Unconfirmed(d)) || (d.Staging != nil && d.PlannedBefore(p.RewoundAt)) {
			outdated[slot] = nil
		}
	}
	p.Desired = p.Desired.With(outdated)
}

// maybeOutdated returns the entries that may be out of date, each with the generation up to which git must confirm the scan.
func (p *planner) maybeOutdated() map[model.Slot]int64 {
	entries := map[model.Slot]int64{}
	for slot := range p.unplaced {
		d := p.Desired.At(slot)
		if o := p.Observed.At(slot); o.Newer > 0 && o.Unconfirmed(d) {
			entries[slot] = o.Newer
		}
		// Its cluster may have been changed since it was last observed. And a rollout keeps
		// clusters on versions that are not the tip's, which git cannot confirm.
		if d.PlannedBefore(p.RewoundAt) {
			entries[slot] = max(entries[slot], p.RewoundAt.UnixMilli())
		}
	}
	return entries
}
