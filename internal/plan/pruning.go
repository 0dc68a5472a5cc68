package plan

import (
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/model"
)

// change is a bundle's newest generation.
type change struct {
	bundle     string
	generation int64
}

// gatePruning says when a bundle may delete what it has dropped: once every sibling
// that changed along with it, or is being applied, has applied, since one of them may adopt the objects,
// once the downloads of that cluster's bundles are resolved, since the objects may have moved into one of them,
// and once the bundles that depend on it have deleted theirs.
func (p *planner) gatePruning() {
	var pruning []model.Slot
	for slot := range p.out.Desired {
		if p.Observed.At(slot).Dropped > 0 {
			pruning = append(pruning, slot)
		}
	}
	if len(pruning) == 0 {
		return
	}
	unapplied, unpaused := p.newestUnapplied(pruning)
	dependants := p.leavingDependants()
	for _, slot := range pruning {
		d := p.out.Desired[slot]
		if d.Closed != nil || !asksToPrune(d, p.Observed.At(slot)) {
			continue
		}
		sibling, contested := unapplied[slot.Cluster]
		if d.PassesPause {
			sibling, contested = unpaused[slot.Cluster]
		}
		download, unresolved := p.firstUnresolved(slot.Cluster, d.PassesPause)
		dependant, awaited := dependants.first(slot)
		switch {
		case contested && sibling.generation >= d.Since:
			d.Prune.After = sibling.bundle
		case unresolved:
			d.Prune.Download, d.Prune.Outage = download.bundle, download.outage
			p.out.AwaitsDownload = p.out.AwaitsDownload || download.outage
		case awaited && !deletesNothing(d):
			d.Prune.Dependant = dependant.bundle
			p.out.AwaitsPeers = p.out.AwaitsPeers || dependant.ofPeer
		case d.RemoveAt.IsZero():
			d.Prune.Allowed = true
		}
		p.out.Desired[slot] = d
	}
}

// asksToPrune reports whether a deployment has carried out its newest change, all but the pruning.
// It is false while a rollout keeps the deployment on an earlier version: the change that waits may want
// the objects back, and a change that was rolled back may have taken them from a sibling.
func asksToPrune(d model.Desired, o model.Observed) bool {
	if d.Action == model.Remove {
		return o.Generation == d.Generation
	}
	return o.Current(d)
}

// deletesNothing is true of a removal that awaits approval, which only forgets what others have adopted.
func deletesNothing(d model.Desired) bool { return d.Action == model.Remove && d.Hold != nil }

// newestUnapplied returns the newest change that has yet to be applied on each cluster that is pruning, and the newest that no pause holds.
func (p *planner) newestUnapplied(pruning []model.Slot) (all, unpaused newestChanges) {
	all, unpaused = newestChanges{}, newestChanges{}
	for slot := range p.siblingsOf(pruning) {
		d := p.planned(slot)
		if d.Action != model.Deploy || p.Observed.At(slot).Current(d) {
			continue
		}
		this := change{slot.Bundle, max(d.Generation, stagingOf(d).NextGeneration)}
		if onItsWay(d, p.Observed.At(slot)) {
			this.generation = math.MaxInt64
		}
		all.add(slot.Cluster, this)
		if d.Hold == nil || d.Hold.State != model.Paused {
			unpaused.add(slot.Cluster, this)
		}
	}
	return all, unpaused
}

// siblingsOf returns all deployments on the same clusters as some. Those at rest count too: they may await their cluster's return.
func (p *planner) siblingsOf(some []model.Slot) sets.Set[model.Slot] {
	siblings, clusters := sets.New[model.Slot](), sets.New[string]()
	for _, slot := range some {
		clusters.Insert(slot.Cluster)
	}
	for cluster := range clusters {
		siblings.Insert(slices.Collect(p.Desired.On(cluster).Slots())...)
	}
	for slot := range p.out.Desired {
		if clusters.Has(slot.Cluster) {
			siblings.Insert(slot)
		}
	}
	return siblings
}

// unresolvedDownload is one whose bundle keeps its digest for now, and so looks as if it had not changed.
type unresolvedDownload struct {
	bundle         string
	outage, paused bool
}

func isUnresolved(chart model.Chart) bool { return chart.Resolving || chart.StandIn }

func (p *planner) noteUnresolved(candidates []candidate) {
	for _, c := range candidates {
		for _, d := range c.downloads {
			if chart := p.Charts[d.key]; isUnresolved(chart) {
				paused := c.hold != nil && c.hold.State == model.Paused
				p.unresolved[c.slot.Cluster] = append(p.unresolved[c.slot.Cluster], unresolvedDownload{c.slot.Bundle, chart.StandIn, paused})
			}
		}
	}
}

// firstUnresolved returns a download that pruning on a cluster must wait for.
func (p *planner) firstUnresolved(cluster string, passesPause bool) (unresolvedDownload, bool) {
	for _, download := range p.unresolved[cluster] {
		if !download.paused || !passesPause {
			return download, true
		}
	}
	return unresolvedDownload{}, false
}

// onItsWay reports whether a change is about to be applied or to fail. Pruning waits for such a change, however old it is.
func onItsWay(d model.Desired, o model.Observed) bool {
	return d.Hold == nil && !o.Applied(d) && !failedOn(d, o)
}

// newestChanges holds the newest change for each cluster. Of two that are as new, the first by name wins.
type newestChanges map[string]change

func (n newestChanges) add(cluster string, c change) {
	other, ok := n[cluster]
	if !ok || c.generation > other.generation || (c.generation == other.generation && c.bundle < other.bundle) {
		n[cluster] = c
	}
}
