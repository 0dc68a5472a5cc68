package plan

import (
	"cmp"
	"slices"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
)

// A closed window is no Hold. It marks only the entries that have something to do, and leaves them as
// they are otherwise, so that its closing and opening cost an up-to-date deployment nothing.

func (p *planner) hasSchedules() bool { return len(p.Namespace.Schedules)+len(p.Namespace.Former) > 0 }

// window returns how things stand for a cluster, whatever passes a closed window.
func (p *planner) window(cluster string) Window {
	if !p.hasSchedules() || p.clusters[cluster] == nil {
		return Window{}
	}
	if p.windows == nil {
		name, repo := p.Name, p.Deleting
		if p.Repo != nil {
			name, repo = p.Repo.Key(), p.Repo
		}
		p.windows, p.windowOf = repoWindows(p.Namespace, name, repo, p.Now), map[string]Window{}
	}
	w, known := p.windowOf[cluster]
	if !known {
		w = p.windows.On(p.clusters[cluster])
		p.windowOf[cluster] = w
	}
	return w
}

// closedFor reports whether a deployment's change has to wait for its window.
func (p *planner) closedFor(slot model.Slot, change model.Desired) bool {
	return p.window(slot.Cluster).Closed != nil && !p.returnsToPin(slot, change)
}

// awaitWindow returns the wait for a cluster's closed window, and has the plan made again when that may open.
func (p *planner) awaitWindow(cluster string) *model.Condition {
	w := p.window(cluster)
	if !w.Recheck.IsZero() {
		p.wake(w.Recheck)
	}
	return w.Closed
}

// returnsToPin reports whether a deployment's change is part of a rollback. Only the plan in which a pin moves the
// GitRepo to another commit can tell, and later ones go by its entries. So a pin that stays for days opens nothing else.
func (p *planner) returnsToPin(slot model.Slot, change model.Desired) bool {
	if p.Repo == nil || p.Repo.Spec.Pin == nil {
		return false
	}
	old := p.Desired.At(slot)
	same := aimOf(old) == aimOf(change)
	switch {
	case p.Previous.Commit == "" || p.Previous.Commit == p.Commit:
		return old.ToPin && (same || !p.configChanged())
	case change.Action == model.Deploy && p.Observed.At(slot).Recorded:
		return true // even if it is the same, as when a revert in git has been waiting for the window
	}
	return !same && p.hasRecordsOn(slot.Cluster)
}

// aimOf is the digest that an entry leads to in the end, or "" if it leads to no deployment.
func aimOf(d model.Desired) string {
	if d.Action != model.Deploy {
		return ""
	}
	return cmp.Or(d.Next(), d.Digest)
}

func (p *planner) hasRecordsOn(cluster string) bool {
	if p.recordedOn == nil {
		p.recordedOn = map[string]bool{}
		for slot, o := range p.Observed.All() {
			p.recordedOn[slot.Cluster] = p.recordedOn[slot.Cluster] || o.Recorded
		}
	}
	return p.recordedOn[cluster]
}

// gateWindows marks each entry that a closed window holds, or that passes one.
func (p *planner) gateWindows() {
	for slot, d := range p.out.Desired {
		o := p.Observed.At(slot)
		d.ToPin = p.returnsToPin(slot, d) && (d.Behind() || !o.Complete(d))
		switch {
		case p.window(slot.Cluster).Closed == nil || !d.MayWrite():
		case d.ToPin && !d.Behind(), d.Returned() && !o.Applied(d):
			d.Rollback = true
		case !o.Complete(d) || o.WindowClosed:
			d.Closed = p.awaitWindow(slot.Cluster)
		}
		if d.ToPin || d.Rollback || d.Closed != nil {
			p.out.Desired[slot] = d
		}
	}
}

// checkSchedules warns of the Schedules that may be meant for the GitRepo, and are faulty or match less than they seem to.
func (p *planner) checkSchedules() {
	for _, schedule := range p.Namespace.Schedules {
		if !slices.ContainsFunc(schedule.Scopes, func(s config.Scope) bool { return s.HasRepo(p.Repo.Key(), p.Repo) }) {
			continue
		}
		clusters, unmatched := Scheduled(schedule, p.Namespace)
		if unmatched != "" {
			p.warn("Schedule %s: %s", schedule.Name, unmatched)
		}
		for _, cluster := range clusters {
			if _, err := schedule.On(cluster); err != nil && p.targeting.Any(p.targeting.targets, cluster.Cluster) {
				p.warn("Schedule %s holds changes, as %v", schedule.Name, err)
				break
			}
		}
	}
}
