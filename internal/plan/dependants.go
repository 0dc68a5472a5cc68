package plan

import (
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/model"
)

// Objects go in the reverse of the order of dependsOn, so that an operator outlives
// the resources whose finalizers it clears. A bundle that has left git no longer says
// what it depends on, so its entry and its record remember.

// noteNeeds has each entry name the bundles that its objects may depend on.
func (p *planner) noteNeeds() {
	for slot, d := range p.out.Desired {
		old, o := p.Desired.At(slot), p.Observed.At(slot)
		if !p.Desired.Has(slot) {
			old.Needs = o.Needs
		}
		d.Needs = p.declared[slot.Bundle]
		// Until a change is carried out in full, objects of the version before may remain.
		mayRemain := !o.Complete(d) || d.Behind()
		if old.Needs != "" && old.Needs != d.Needs && (mayRemain || p.partial[slot.Bundle]) {
			d.Needs = d.Needs.With(old.Needs.Names()...)
		}
		p.out.Needs.Insert(d.Needs)
		if d.Needs != "" {
			p.out.Desired[slot] = d
		}
	}
}

// declaredNeeds returns what each bundle's dependsOn names. That is partial for
// a bundle with a selector, unless the other GitRepos have been read.
func (p *planner) declaredNeeds() (declared map[string]model.Bundles, partial map[string]bool) {
	declared, partial = map[string]model.Bundles{}, map[string]bool{}
	for _, n := range p.graph.nodes[:len(p.Scan.Bundles)] {
		var names []string
		for i, dependency := range n.Config.DependsOn {
			if dependency.Name != "" {
				names = append(names, dependency.Name)
				continue
			}
			for _, match := range p.graph.matches(n, &n.Config.DependsOn[i]) {
				names = append(names, match.Name)
			}
			partial[n.Name] = !p.PeersRead || p.UnknownPeer != ""
			p.out.UsesPeers = p.out.UsesPeers || p.lacksNeeds()
		}
		declared[n.Name] = model.Bundles("").With(names...)
	}
	return declared, partial
}

// lacksNeeds reports whether the old entries were made by a release that did not note their needs.
func (p *planner) lacksNeeds() bool { return p.Previous.Rules < model.PlanRules }

// dependant is a deployment that depends on another, and has objects that are about to go.
type dependant struct {
	bundle string
	ofPeer bool
}

// dependants lists, for each deployment, its dependants in order of name.
type dependants map[model.Slot][]dependant

func (p *planner) leavingDependants() dependants {
	all := dependants{}
	add := func(slot model.Slot, needs model.Bundles, ofPeer bool) {
		for _, name := range needs.Names() {
			needed := model.Slot{Cluster: slot.Cluster, Bundle: name}
			all[needed] = append(all[needed], dependant{slot.Bundle, ofPeer})
		}
	}
	for slot, d := range p.out.Desired {
		if d.Needs != "" && leaving(d, p.Observed.At(slot)) {
			add(slot, d.Needs, false)
		}
	}
	for _, peer := range p.Dependants {
		for slot, o := range peer.Observed.All() {
			d, planned := peer.Desired.At(slot), peer.Desired.Has(slot)
			// A peer that has yet to plan or to apply a change may turn out to drop objects too.
			unapplied := d.Hold == nil && o.Generation != d.Generation
			switch {
			case !o.Recorded:
			case !planned:
				add(slot, o.Needs, true)
			case leaving(d, o) || peer.Behind || unapplied:
				add(slot, d.Needs, true)
			}
		}
	}
	for _, list := range all {
		slices.SortFunc(list, func(a, b dependant) int { return strings.Compare(a.bundle, b.bundle) })
	}
	return all
}

// leaving reports whether some of a deployment's objects are to be deleted, now or once a hold ends.
func leaving(d model.Desired, o model.Observed) bool {
	switch d.Action {
	case model.Deploy:
		return o.Dropped > 0
	case model.Orphan:
		return false
	}
	return !model.Gone(d, o)
}

// first returns a dependant that a deployment waits for. Those on a cycle with it would wait for each other, and do not count.
func (all dependants) first(slot model.Slot) (dependant, bool) {
	for _, d := range all[slot] {
		if !all.awaits(model.Slot{Cluster: slot.Cluster, Bundle: d.bundle}, slot.Bundle, map[string]bool{}) {
			return d, true
		}
	}
	return dependant{}, false
}

// awaits reports whether a deployment is the bundle, or waits for it by way of its dependants.
func (all dependants) awaits(slot model.Slot, bundle string, visited map[string]bool) bool {
	if slot.Bundle == bundle || visited[slot.Bundle] {
		return slot.Bundle == bundle
	}
	visited[slot.Bundle] = true
	return slices.ContainsFunc(all[slot], func(d dependant) bool {
		return all.awaits(model.Slot{Cluster: slot.Cluster, Bundle: d.bundle}, bundle, visited)
	})
}
