package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

// Peer is another GitRepo of the same namespace, whose bundles may be depended on.
type Peer struct {
	Name     model.Name
	Labels   map[string]string
	Commit   string
	Bundles  []bundle.Bundle
	Desired  model.Table[model.Desired]
	Observed model.Table[model.Observed]
	// Behind means that its plan is not for its newest commit, or, if it
	// follows the same ref, not for this GitRepo's. A GitRepo that is being deleted is behind too.
	Behind bool
}

// node is a bundle in the graph of dependencies.
type node struct {
	*bundle.Bundle
	repo   *Peer
	labels map[string]string
}

// graph holds the bundles of a GitRepo, which come first, and of its peers.
type graph struct {
	nodes   []*node
	byName  map[string][]*node
	matcher *Matcher
	found   map[*bundle.Dependency][]*node
}

func newGraph(repos []*Peer) *graph {
	g := &graph{byName: map[string][]*node{}, matcher: NewMatcher(nil), found: map[*bundle.Dependency][]*node{}}
	for _, repo := range repos {
		for i := range repo.Bundles {
			n := &node{Bundle: &repo.Bundles[i], repo: repo, labels: map[string]string{}}
			maps.Copy(n.labels, repo.Labels)
			maps.Copy(n.labels, n.Config.Labels)
			maps.Copy(n.labels, map[string]string{
				ownerLabel(repo.Name): repo.Name.Object().Name, "fleet.cattle.io/bundle-name": n.Name,
				"fleet.cattle.io/bundle-namespace": repo.Name.Namespace, "fleet.cattle.io/commit": repo.Commit,
			})
			g.nodes = append(g.nodes, n)
			g.byName[n.Name] = append(g.byName[n.Name], n)
		}
	}
	return g
}

// ownerLabel is the label in which Fleet names a bundle's GitRepo or HelmOp.
func ownerLabel(repo model.Name) string {
	if repo.IsHelmOp() {
		return "fleet.cattle.io/fleet-helm-name"
	}
	return "fleet.cattle.io/repo-name"
}

// matches returns the bundles that one of n's dependencies names. A selector never selects n itself.
func (g *graph) matches(n *node, d *bundle.Dependency) []*node {
	found, ok := g.found[d]
	if !ok {
		candidates := g.nodes
		if d.Name != "" {
			candidates = g.byName[d.Name]
		}
		found = slices.DeleteFunc(slices.Clone(candidates), func(other *node) bool {
			return (d.Name == "" && other == n) || (d.Selector != nil && !g.matcher.selects(d.Selector, other.labels))
		})
		g.found[d] = found
	}
	return found
}

// reachesOutside reports whether one of n's dependencies may name a bundle of another GitRepo.
func (g *graph) reachesOutside(n *node, d *bundle.Dependency) bool {
	matches := g.matches(n, d)
	return d.Name == "" || len(matches) == 0 || matches[0].repo != n.repo
}

// cycles searches from the bundles of the first GitRepo. For each node that it finds on a cycle, it returns the names along that cycle.
func (g *graph) cycles() map[*node][]string {
	onCycle, done := map[*node][]string{}, map[*node]bool{}
	var path []*node
	var visit func(*node)
	visit = func(n *node) {
		if i := slices.Index(path, n); i >= 0 {
			var names []string
			for _, member := range append(path[i:len(path):len(path)], n) {
				names = append(names, member.Name)
			}
			for _, member := range path[i:] {
				onCycle[member] = names
			}
		} else if !done[n] {
			done[n] = true
			path = append(path, n)
			for i := range n.Config.DependsOn {
				for _, next := range g.matches(n, &n.Config.DependsOn[i]) {
					visit(next)
				}
			}
			path = path[:len(path)-1]
		}
	}
	for _, n := range g.nodes {
		if n.repo == g.nodes[0].repo {
			visit(n)
		}
	}
	return onCycle
}

// Cycle returns the names along one cycle of dependencies among a repository's
// bundles, with the first again at the end, or nil if there is none.
func Cycle(repoName string, repoLabels map[string]string, bundles []bundle.Bundle) []string {
	g := newGraph([]*Peer{{Name: model.Name{Name: repoName}, Labels: repoLabels, Bundles: bundles}})
	cycles := g.cycles()
	for _, n := range g.nodes {
		if cycles[n] != nil {
			return cycles[n]
		}
	}
	return nil
}

func hasDependencies(bundles []bundle.Bundle) bool {
	return slices.ContainsFunc(bundles, func(b bundle.Bundle) bool { return len(b.Config.DependsOn) > 0 })
}

// self is the GitRepo that is being planned, as the graph knows it. Its entries are those of planned.
func (p *planner) self() *Peer {
	return &Peer{Name: p.Repo.Key(), Labels: p.Repo.Labels, Commit: p.Commit, Bundles: p.Scan.Bundles, Observed: p.Observed}
}

// readDependencies builds the graph, if any bundle has dependsOn.
func (p *planner) readDependencies() {
	if hasDependencies(p.Scan.Bundles) {
		p.graph = newGraph(append([]*Peer{p.self()}, p.Peers...))
		p.declared, p.partial = p.declaredNeeds()
	}
}

// gateDependencies holds each change until the bundles that it depends on are
// in an accepted state on its cluster, with their own newest change applied.
func (p *planner) gateDependencies() {
	if p.graph == nil {
		return
	}
	cycles := p.graph.cycles()
	for _, n := range p.graph.nodes[:len(p.Scan.Bundles)] {
		if len(n.Config.DependsOn) == 0 {
			continue
		}
		cycle := ""
		if cycles[n] != nil {
			cycle = "dependency cycle: " + strings.Join(cycles[n], " -> ")
			if !slices.Contains(p.out.Errors, cycle) {
				p.out.Errors = append(p.out.Errors, cycle)
			}
		}
		for cluster := range p.clusters {
			slot := model.Slot{Cluster: cluster, Bundle: n.Name}
			d := p.out.Desired[slot]
			if !p.aboutToStart(slot, d) {
				continue
			}
			if cycle != "" {
				d.Hold = &model.Condition{State: model.Failed, Message: cycle}
			} else if reason := p.reasonToWait(n, slot, d); reason != "" {
				d.Hold = &model.Condition{State: model.Waiting, Message: reason}
				d.AwaitsDependency = true
			}
			p.out.Desired[slot] = d
		}
	}
}

// aboutToStart reports whether this plan would be the first to let an entry be deployed.
// Once a change has started, its dependencies no longer hold it.
func (p *planner) aboutToStart(slot model.Slot, d model.Desired) bool {
	if d.Action != model.Deploy || d.Hold != nil || d.Behind() {
		return false
	}
	old := p.Desired.At(slot)
	released := old.Generation == d.Generation && old.Hold == nil
	return !released && !p.Observed.At(slot).Applied(d)
}

// reasonToWait puts a closed window before the dependencies, which may be in another state by the time it opens.
func (p *planner) reasonToWait(n *node, slot model.Slot, d model.Desired) string {
	if p.closedFor(slot, d) {
		return "waiting for its window, and then for the bundles that it depends on"
	}
	return p.blocker(n, slot.Cluster)
}

// blocker says what n waits for on a cluster, or returns "".
func (p *planner) blocker(n *node, cluster string) string {
	for i := range n.Config.DependsOn {
		dependency := &n.Config.DependsOn[i]
		if p.graph.reachesOutside(n, dependency) {
			p.out.UsesPeers = true
			if !p.PeersRead {
				return "waiting until the other GitRepos have been read, as it may depend on one"
			}
			if p.UnknownPeer != "" {
				return "waiting until the bundles of GitRepo " + p.UnknownPeer + " are known, as it may depend on one"
			}
		}
		present := 0
		for _, other := range p.graph.matches(n, dependency) {
			slot := model.Slot{Cluster: cluster, Bundle: other.Name}
			d, o := other.repo.Desired.At(slot), other.repo.Observed.At(slot)
			if other.repo == n.repo {
				d = p.planned(slot)
			}
			if other.repo.Behind {
				p.out.Lagging = other.repo.Name
				return fmt.Sprintf("waiting for bundle %s: its GitRepo %s has yet to plan the newest commit", other.Name, other.repo.Name.Name)
			}
			if d.Action != model.Deploy {
				continue
			}
			present++
			if state := model.Running(d, o).State; !accepts(dependency.AcceptedStates, state, o.Current(d)) {
				return fmt.Sprintf("waiting for bundle %s, which is %s", other.Name, state)
			}
		}
		if present == 0 {
			return "waiting for " + describeDependency(dependency) + ", which no GitRepo deploys to this cluster"
		}
	}
	return ""
}

func describeDependency(d *bundle.Dependency) string {
	if d.Selector == nil {
		return "bundle " + d.Name
	}
	return strings.Join(strings.Fields("a bundle "+d.Name+" with labels "+formatSelector(d.Selector)), " ")
}

// accepts reports whether a dependency's acceptedStates allow a state. They may use Pushboat's names or Fleet's.
func accepts(accepted []string, state model.State, applied bool) bool {
	if len(accepted) == 0 {
		return state == model.Ready
	}
	fleet := map[model.State]string{
		model.Failed: "ErrApplied", model.Unreachable: "WaitApplied", model.Drifted: "Modified", model.Waiting: "ErrApplied",
		model.Paused: "OutOfSync", model.Pending: "WaitApplied", model.Progressing: "NotReady",
	}[state]
	if state == model.Failed && applied {
		fleet = "NotReady"
	}
	return slices.Contains(accepted, string(state)) || slices.Contains(accepted, fleet)
}
