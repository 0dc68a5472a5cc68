package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/model"
)

// Reads is what a plan needs beyond its own GitRepo's state. For most plans it is empty.
type Reads struct {
	// Peers means that a change may depend on a bundle of another GitRepo. It asks for Extras.Peers.
	Peers bool
	// Pruning holds the bundles that have objects to prune. It asks for Extras.Dependants.
	Pruning map[string]bool
	// Parts are the hashes of the parts of earlier versions, which a rollout
	// may keep a cluster on or return it to. They ask for Extras.Lost.
	Parts []string
}

// Extras are the answers to Reads.
type Extras struct {
	// Peers are the other GitRepos of the namespace, and UnknownPeer names one whose bundles are not
	// known yet. Unless PeersRead is set, a change that may depend on one of them is held.
	Peers       []*Peer
	UnknownPeer string
	PeersRead   bool
	// Dependants are the other GitRepos that depend on a bundle which has objects to prune.
	Dependants []*Peer
	// Lost holds those of Reads.Parts that can no longer be deployed, because Redis lacks them or their files.
	Lost map[string]bool
}

// Reads says what must be read before Make is called.
func (d Draft) Reads() Reads {
	p := d.p
	reads := Reads{Pruning: map[string]bool{}}
	if hasDependencies(p.Scan.Bundles) {
		g := newGraph([]*Peer{p.self()})
		for i, n := range g.nodes {
			reads.Peers = reads.Peers || p.needsPeers(g, n, p.placements[i].chosen)
		}
	}
	staged := p.stagedBundles()
	earlier := p.out.newPartSet()
	for slot := range p.unplaced {
		if p.Observed.At(slot).Dropped > 0 {
			reads.Pruning[slot.Bundle] = true
		}
		if old := p.Desired.At(slot); staged[slot.Bundle] {
			earlier.add(givenTo(old), stagingOf(old).Good)
		}
	}
	reads.Parts = sets.List(earlier.hashes)
	return reads
}

// stagedBundles returns the bundles that have a rollout strategy, or had one in the plan before.
func (p *planner) stagedBundles() map[string]bool {
	staged := map[string]bool{}
	for slot := range p.unplaced {
		if p.stored.At(slot).Staging != nil {
			staged[slot.Bundle] = true
		}
	}
	for _, b := range p.placements {
		if !strategyOf(p.Repo, b.Bundle).Empty() {
			staged[b.Name] = true
		}
	}
	return staged
}

// needsPeers reports whether a bundle may depend on another GitRepo's, and has a change that may start.
// Whether a rollout gives the change its turn is not known yet, so it is assumed that it does.
func (p *planner) needsPeers(g *graph, n *node, candidates []candidate) bool {
	outside := false
	for i := range n.Config.DependsOn {
		dependency := &n.Config.DependsOn[i]
		if dependency.Name == "" && p.lacksNeeds() {
			return true
		}
		outside = outside || g.reachesOutside(n, dependency)
	}
	return outside && slices.ContainsFunc(candidates, func(c candidate) bool {
		return p.aboutToStart(c.slot, p.entry(c.slot, c.desired()))
	})
}

// EarlierParts returns the hashes of the parts that are not of this commit, and that the plan's rollouts still name.
func (out Output) EarlierParts() []string {
	earlier := out.newPartSet()
	for _, d := range out.Desired {
		if d.Staging == nil {
			continue
		}
		earlier.add(d.Staging.Given, d.Staging.Good)
		if d.Action == model.Deploy {
			earlier.add(versionOf(d))
		}
	}
	return sets.List(earlier.hashes)
}

// UnwantedParts returns the hashes of the definitions that only unwanted deployments name. Those need none of their files.
func (out Output) UnwantedParts() []string {
	earlier := out.newPartSet()
	for _, d := range out.Desired {
		if d.Action != model.Deploy {
			earlier.add(versionOf(d))
		}
	}
	return sets.List(earlier.hashes)
}

// partSet collects the hashes of the parts that are not of this commit.
type partSet struct {
	present map[string][]byte
	hashes  sets.Set[string]
}

func (out Output) newPartSet() partSet { return partSet{out.Parts, sets.New[string]()} }

func (s partSet) add(versions ...model.Version) {
	for _, v := range versions {
		for _, hash := range []string{v.Definition, v.Context} {
			if hash != "" && s.present[hash] == nil {
				s.hashes.Insert(hash)
			}
		}
	}
}
