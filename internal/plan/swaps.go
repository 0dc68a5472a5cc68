package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/model"
)

// Staged bundles can wait for each other in a circle: each has its turn on one cluster, and needs something that another
// does there only in its own turn. That is to give up an object, or to become ready for a bundle that depends on it.
// A member that waits like this has not applied its change. So it lends its turn to a cluster on which its bundle is waited for.
//
// Turns are lent only to clusters that come earlier in the rollout. Where the bundles have the same stages, every
// circle has such a loan. Its rollouts then meet on one cluster, instead of each starting on all the others'.

// awaitedSiblings returns the deployments, themselves waiting for their turn, that keep one which has its turn waiting.
func (p *planner) awaitedSiblings(slot model.Slot, d model.Desired, o model.Observed) (siblings []model.Slot) {
	var bundles []string
	switch {
	case d.Behind():
	case d.AwaitsDependency:
		bundles = d.Needs.Names()
	case o.AwaitedSibling != "" && o.Generation == d.Generation:
		bundles = []string{o.AwaitedSibling}
	}
	for _, bundle := range bundles {
		if sibling := (model.Slot{Cluster: slot.Cluster, Bundle: bundle}); p.Desired.At(sibling).Behind() {
			siblings = append(siblings, sibling)
		}
	}
	return siblings
}

// siblingWaits says who waits for whom, among all of a GitRepo's deployments.
type siblingWaits struct {
	awaited sets.Set[model.Slot]
	// waitsFor holds, for each bundle, those that it waits for on some cluster.
	waitsFor map[string][]string
}

func (p *planner) findSiblingWaits() *siblingWaits {
	if p.siblingWaits != nil {
		return p.siblingWaits
	}
	w := &siblingWaits{awaited: sets.New[model.Slot](), waitsFor: map[string][]string{}}
	for slot, d := range p.Desired.All() {
		if d.Staging == nil {
			continue
		}
		for _, sibling := range p.awaitedSiblings(slot, d, p.Observed.At(slot)) {
			w.awaited.Insert(sibling)
			w.waitsFor[slot.Bundle] = append(w.waitsFor[slot.Bundle], sibling.Bundle)
		}
	}
	p.siblingWaits = w
	return w
}

// leadsTo reports whether one bundle waits for another, directly or through others.
func (w *siblingWaits) leadsTo(from, to string) bool {
	seen := sets.New(from)
	for next := []string{from}; len(next) > 0; next = next[1:] {
		for _, other := range w.waitsFor[next[0]] {
			if !seen.Has(other) {
				seen.Insert(other)
				next = append(next, other)
			}
		}
	}
	return seen.Has(to)
}

// lenders returns the members that wait in a circle.
func (r *rollout) lenders() sets.Set[*member] {
	lenders := sets.New[*member]()
	closesCircle := func(sibling model.Slot) bool { return r.findSiblingWaits().leadsTo(sibling.Bundle, r.bundle) }
	for _, m := range r.members {
		if m.unavailable() && m.same() && slices.ContainsFunc(r.awaitedSiblings(m.slot, m.old, m.seen), closesCircle) {
			lenders.Insert(m)
		}
	}
	return lenders
}

// turnsLentTo counts the lenders whose turn a member may take: those of its stage, and all.
func (r *rollout) turnsLentTo(m *member, lenders sets.Set[*member]) (inStage, inAll int) {
	if len(lenders) == 0 || !r.findSiblingWaits().awaited.Has(m.slot) {
		return 0, 0
	}
	later := only(r.members[slices.Index(r.members, m):], lenders.Has)
	return count(later, func(l *member) bool { return l.staging.Stage == m.staging.Stage }), len(later)
}
