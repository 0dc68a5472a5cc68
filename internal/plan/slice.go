package plan

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

// A plan looks at a slice of its GitRepo's deployments. It leaves out those that an earlier plan
// found at rest, as long as their bundle, their entry and their observation are the same as then.
// A rollout weighs all of a bundle's clusters, so a staged bundle is in the slice whole, or not at all.

// Memory is what a plan hands on to a later one, to save it work. It must not be changed.
type Memory struct {
	// config is a hash of all but the scan and the deployments that the plan was made from.
	config  string
	bundles map[string]*placedBundle // by name
	rest    rest
	// Size is about how many bytes it keeps alive.
	Size int
}

// rest says which deployments were at rest: all those of two tables, but the ones in play.
type rest struct {
	// known is false if too few were at rest to be worth remembering.
	known    bool
	desired  model.Table[model.Desired]
	observed model.Table[model.Observed]
	inPlay   []model.Slot
	// generation is the newest of those at rest.
	generation int64
}

// placedBundle is a bundle as a plan has placed it.
type placedBundle struct {
	*resolvedBundle
	// staged means that it went through a rollout, whose warnings are kept for the plans that leave the bundle out.
	staged          bool
	rolloutWarnings []string
}

// A placement is a bundle, with those of its candidates that are in the slice.
type placement struct {
	*bundle.Bundle
	*placedBundle
	chosen []candidate
}

// chooseSlice resolves the bundles that have changed, and sets p.placements and p.unplaced.
func (p *planner) chooseSlice() {
	last := p.Memory
	p.out.Memory = Memory{config: p.configHash(), bundles: make(map[string]*placedBundle, len(p.Scan.Bundles))}
	if last.config != p.out.Memory.config {
		last = Memory{}
	}
	p.restGeneration = last.rest.generation
	p.unplaced = p.notAtRest(last.rest)
	clustersOf := map[string][]string{}
	for slot := range p.unplaced {
		clustersOf[slot.Bundle] = append(clustersOf[slot.Bundle], slot.Cluster)
	}

	p.placements = make([]placement, len(p.Scan.Bundles))
	for i := range p.Scan.Bundles {
		b := &p.Scan.Bundles[i]
		p.placements[i] = p.placementOf(b, last, clustersOf[b.Name])
		p.out.Memory.bundles[b.Name] = p.placements[i].placedBundle
		p.addResolved(p.placements[i].resolvedBundle)
	}

	// What was at rest in a bundle that is placed anew, or has gone, may be wanted no longer.
	for name, placed := range last.bundles {
		if last.rest.known && p.out.Memory.bundles[name] != placed {
			for _, c := range placed.candidates {
				p.unplaced.Insert(c.slot)
			}
		}
	}
}

// placementOf chooses a bundle's candidates. clusters are those on which it is not known to be at rest.
func (p *planner) placementOf(b *bundle.Bundle, last Memory, clusters []string) placement {
	placed := last.bundles[b.Name]
	switch {
	case placed == nil || !p.stillResolves(b, placed.resolvedBundle):
		placed = &placedBundle{resolvedBundle: p.resolveBundle(b)}
	case !last.rest.known || p.needsAllClusters(b, placed, clusters):
		placed = &placedBundle{resolvedBundle: placed.resolvedBundle}
	default:
		return placement{b, placed, placed.on(clusters)}
	}
	return placement{b, placed, p.holdForCharts(placed.candidates)}
}

func (p *planner) configHash() string {
	if p.Repo == nil {
		return ""
	}
	return model.Hash(p.Repo.PlanHash, p.Repo.SignersHash, p.Repo.Refusal, p.Endpoints, p.WidenTargets, p.RewoundAt)
}

// notAtRest returns the stored deployments, less those that are still as they were when they were found at rest.
func (p *planner) notAtRest(r rest) sets.Set[model.Slot] {
	slots := sets.New(r.inPlay...)
	for slot := range p.Desired.Changed(r.desired) {
		slots.Insert(slot)
	}
	for slot := range p.Observed.Changed(r.observed) {
		slots.Insert(slot)
	}
	return slots
}

// needsAllClusters reports whether a bundle that has not changed must be placed on all its clusters nevertheless.
func (p *planner) needsAllClusters(b *bundle.Bundle, placed *placedBundle, clusters []string) bool {
	hasStrategy := !strategyOf(p.Repo, b).Empty()
	waitedForTurn := func(cluster string) bool { return p.Desired.At(model.Slot{Cluster: cluster, Bundle: b.Name}).Behind() }
	hasSelector := func(d bundle.Dependency) bool { return d.Name == "" }
	switch {
	case hasStrategy && len(clusters) > 0:
		return true
	case !hasStrategy && (placed.staged || slices.ContainsFunc(clusters, waitedForTurn)):
		return true // its rollout may last a moment longer than its strategy
	case slices.ContainsFunc(b.Config.DependsOn, hasSelector):
		return true // what it needs depends on other bundles
	}
	for key := range placed.charts {
		if isUnresolved(p.Charts[key]) {
			return true
		}
	}
	return false
}

// on returns the candidates on some clusters.
func (r *resolvedBundle) on(clusters []string) []candidate {
	var found []candidate
	for _, cluster := range clusters {
		i, ok := slices.BinarySearchFunc(r.candidates, cluster, func(c candidate, name string) int { return strings.Compare(c.slot.Cluster, name) })
		if ok {
			found = append(found, r.candidates[i])
		}
	}
	return found
}

// isAtRest reports whether an entry is as it was, and has been carried out or waits only for its cluster to return.
// No later step of a plan would change it, and it names no part of an earlier commit.
func (p *planner) isAtRest(d, old model.Desired, o model.Observed) bool {
	done := o.Available(d) && o.Complete(d)
	waits := d.Hold != nil || !d.RemoveAt.IsZero() || d.Behind() || o.WindowClosed
	namesEarlier := d.Staging != nil && (d.Staging.Good != versionOf(d) || d.Staging.Given != model.Version{})
	return (done || p.awaitsOnlyItsCluster(d, o)) && !waits && !namesEarlier && d.Equal(old)
}

// awaitsOnlyItsCluster reports whether an entry has been tried on a cluster that is down. Its check will queue it again.
// A window, a rollout or a pin may have something to say of it meanwhile.
func (p *planner) awaitsOnlyItsCluster(d model.Desired, o model.Observed) bool {
	tried := o.Generation == d.Generation && o.Failure.Unreachable() && o.Dropped == 0 && o.Newer == 0
	return tried && d.Staging == nil && !p.hasSchedules() && p.Repo.Spec.Pin == nil
}

// About how many bytes a resolved bundle and each of its candidates take.
const (
	bundleBytes    = 500
	candidateBytes = 150
)

// smallRollout is the number of entries in play up to which the others are always remembered.
const smallRollout = 100

// remember completes the output's Memory.
func (p *planner) remember() {
	m := &p.out.Memory
	for _, b := range p.placements {
		m.Size += bundleBytes + candidateBytes*len(b.candidates) + len(b.Text)
	}
	// In a large rollout the tables would save little, and keep alive what is soon outdated.
	if len(p.out.Desired) > max(p.stored.Len()/2, smallRollout) {
		return
	}
	inPlay := slices.AppendSeq(slices.Clone(p.out.Forgotten), maps.Keys(p.out.Desired))
	m.rest = rest{known: true, desired: p.stored, observed: p.Observed, inPlay: inPlay, generation: p.restGeneration}
	m.Size += model.DeploymentBytes * p.stored.Len()
}
