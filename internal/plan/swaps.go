package plan

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/model"
)

// Staged bundles that swap objects can wait for each other in a circle: each has its turn on one cluster, and needs
// an object that the other gives up there only in its own turn. A member that waits like this has changed no object.
// So it lends its turn to a cluster on which its bundle is waited for.
//
// Turns are lent only to clusters that come earlier by name. Every circle has such a loan,
// and its rollouts then meet on one cluster, instead of each starting on all the others'.

// awaitedSibling returns the deployment, itself waiting for its turn, whose object one that has its turn needs.
func (p *planner) awaitedSibling(slot model.Slot) (sibling model.Slot, waits bool) {
	d, o := p.Desired.At(slot), p.Observed.At(slot)
	if o.AwaitedSibling == "" || o.Generation != d.Generation || d.Behind() {
		return model.Slot{}, false
	}
	sibling = model.Slot{Cluster: slot.Cluster, Bundle: o.AwaitedSibling}
	return sibling, p.Desired.At(sibling).Behind()
}

// siblingWaits says who waits for whom, among all of a GitRepo's deployments.
type siblingWaits struct {
	awaited sets.Set[model.Slot]
	// owners holds, for each bundle, those that it waits for on some cluster.
	owners map[string][]string
}

func (p *planner) findSiblingWaits() *siblingWaits {
	if p.siblingWaits != nil {
		return p.siblingWaits
	}
	w := &siblingWaits{awaited: sets.New[model.Slot](), owners: map[string][]string{}}
	for slot, o := range p.Observed.All() {
		if o.AwaitedSibling == "" {
			continue
		}
		if sibling, waits := p.awaitedSibling(slot); waits {
			w.awaited.Insert(sibling)
			w.owners[slot.Bundle] = append(w.owners[slot.Bundle], sibling.Bundle)
		}
	}
	p.siblingWaits = w
	return w
}

// leadsTo reports whether one bundle waits for another, directly or through others.
func (w *siblingWaits) leadsTo(from, to string) bool {
	seen := sets.New(from)
	for next := []string{from}; len(next) > 0; next = next[1:] {
		for _, owner := range w.owners[next[0]] {
			if !seen.Has(owner) {
				seen.Insert(owner)
				next = append(next, owner)
			}
		}
	}
	return seen.Has(to)
}

// lenders returns the members that wait in a circle.
func (r *rollout) lenders() (lenders []*member) {
	for _, m := range r.members {
		if m.seen.AwaitedSibling == "" || !m.unavailable() || !m.same() {
			continue
		}
		if sibling, waits := r.awaitedSibling(m.slot); waits && r.findSiblingWaits().leadsTo(sibling.Bundle, r.bundle) {
			lenders = append(lenders, m)
		}
	}
	return lenders
}

// turnsLentTo counts the lenders whose turn a member may take: those of its stage, and all.
func (r *rollout) turnsLentTo(m *member, lenders []*member) (inStage, inAll int) {
	if len(lenders) == 0 || !r.findSiblingWaits().awaited.Has(m.slot) {
		return 0, 0
	}
	later := only(lenders, func(l *member) bool { return l.slot.Cluster > m.slot.Cluster })
	return count(later, func(l *member) bool { return l.staging.Stage == m.staging.Stage }), len(later)
}
