package plan

import (
	"maps"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
)

// Reads is what a plan needs beyond its own GitRepo's state. For most plans it is empty.
type Reads struct {
	// Peers means that a change may depend on a bundle of another GitRepo. It asks for Input.Peers.
	Peers bool
	// Pruning holds the bundles that have objects to prune. It asks for Input.Dependants.
	Pruning map[string]bool
	// Parts are the hashes of the parts of earlier versions, which a rollout
	// may keep a cluster on or return it to. They ask for Input.Lost.
	Parts []string
}

// ReadsFor says what must be read and added to the input before Make is called.
func ReadsFor(in Input) Reads {
	reads := Reads{Pruning: map[string]bool{}}
	for slot, o := range in.Observed.All() {
		if o.Dropped > 0 {
			reads.Pruning[slot.Bundle] = true
		}
	}
	staged := stagedBundles(in)
	if len(staged) == 0 && !hasDependencies(in.Scan.Bundles) {
		return reads
	}

	p := newPlanner(in)
	if in.Repo != nil {
		g := newGraph([]*Peer{p.self()})
		for _, n := range g.nodes {
			candidates := p.addBundle(n.Bundle)
			reads.Peers = reads.Peers || p.needsPeers(g, n, candidates)
		}
	}
	var versions []model.Version
	for slot, old := range p.Desired.All() {
		if staged[slot.Bundle] {
			versions = append(versions, givenTo(old), stagingOf(old).Good)
		}
	}
	reads.Parts = p.out.earlierParts(versions)
	return reads
}

// stagedBundles returns the bundles that have a rollout strategy, or had one in the plan before.
func stagedBundles(in Input) map[string]bool {
	staged := map[string]bool{}
	for slot, d := range in.Desired.All() {
		if d.Staging != nil {
			staged[slot.Bundle] = true
		}
	}
	for i := range in.Scan.Bundles {
		if b := &in.Scan.Bundles[i]; in.Repo != nil && !strategyOf(in.Repo, b).Empty() {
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
		return p.aboutToStart(c.slot, p.entry(c.slot, c.desired))
	})
}

// EarlierParts returns the hashes of the parts that are not of this commit, and that the plan's rollouts still name.
func (out Output) EarlierParts() []string {
	var versions []model.Version
	for _, d := range out.Desired {
		if d.Staging == nil {
			continue
		}
		versions = append(versions, d.Staging.Given, d.Staging.Good)
		if d.Action == model.Deploy {
			versions = append(versions, versionOf(d))
		}
	}
	return out.earlierParts(versions)
}

// UnwantedParts returns the hashes of the definitions that only unwanted deployments name. Those need none of their files.
func (out Output) UnwantedParts() []string {
	var versions []model.Version
	for _, d := range out.Desired {
		if d.Action != model.Deploy {
			versions = append(versions, versionOf(d))
		}
	}
	return out.earlierParts(versions)
}

func (out Output) earlierParts(versions []model.Version) []string {
	parts := map[string]bool{}
	for _, v := range versions {
		for _, hash := range []string{v.Definition, v.Context} {
			if hash != "" && out.Parts[hash] == nil {
				parts[hash] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(parts))
}
