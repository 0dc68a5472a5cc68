package plan

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

// retire plans the deployments that exist, or may, and are no longer wanted.
func (p *planner) retire() {
	unwanted := map[model.Slot]bool{}
	for _, slots := range []iter.Seq[model.Slot]{maps.Keys(p.Desired), maps.Keys(p.Observed)} {
		for slot := range slots {
			if _, wanted := p.out.Desired[slot]; !wanted && !p.gone(slot) {
				unwanted[slot] = true
			}
		}
	}
	var removable []model.Slot
	for _, slot := range slices.SortedFunc(maps.Keys(unwanted), model.Slot.Compare) {
		old := p.Desired[slot]
		asked := old.Action != model.Deploy && old.Generation > 0 && p.Approved[slot] == old.Generation
		// `pushboat approve` only lifts the brake on a mass removal. All else that a person asks for, they ask for by name.
		approved, passesPause := old.Approved || asked, old.PassesPause || (asked && old.Action != model.Remove)
		switch {
		case p.clusters[slot.Cluster] == nil:
			p.orphan(slot, "its Cluster is no longer configured")
		case approved && (passesPause || p.pausedRemoval(slot) == nil):
			p.retired(slot, model.Desired{Action: model.Remove, Approved: true, PassesPause: passesPause})
		case p.Repo == nil:
			p.orphan(slot, "its GitRepo is no longer configured")
		case p.doubt(slot) != "":
			p.retired(slot, model.Desired{Action: model.Keep, Hold: &model.Condition{
				State: model.Waiting, Message: "no longer wanted, but not removed while " + p.doubt(slot),
			}})
		default:
			removable = append(removable, slot)
		}
	}
	p.remove(removable)
}

// gone reports whether a deployment has left no trace to be looked after.
func (p *planner) gone(slot model.Slot) bool {
	old, o := p.Desired[slot], p.Observed[slot]
	if p.clusters[slot.Cluster] == nil {
		// Giving up on a cluster that cannot be reached only takes it off the list.
		return !o.Recorded || (old.Action == model.Orphan && p.Approved[slot] == old.Generation)
	}
	return model.Gone(old, o)
}

// doubt says why a deployment's being unwanted may be a mistake, or returns ""
// if there is positive evidence that it should go.
func (p *planner) doubt(slot model.Slot) string {
	b := p.Scan.Find(slot.Bundle)
	listed := b != nil
	var override []v1alpha1.Target
	if listed {
		override = b.Config.OverrideTargets
	}
	chosen := p.targeting.Any(p.targeting.targets, p.clusters[slot.Cluster].Cluster)
	idle := p.idleTarget
	dir := cmp.Or(p.Desired[slot].Dir, p.Observed[slot].Dir)
	switch {
	case !listed && slices.ContainsFunc(p.Scan.Bundles, func(b bundle.Bundle) bool { return b.Dir == dir && len(b.Errors) > 0 }):
		return "the bundle in its folder cannot be read" // nor, then, the name that its fleet.yaml gives it
	case p.excluded[slot], !listed && len(p.Scan.Errors) == 0 && len(p.Scan.Bundles) > 0:
		return ""
	case listed && len(b.Errors) > 0 && (chosen || p.WidenTargets):
		return "the bundle cannot be read"
	case !listed && (chosen || p.WidenTargets):
		return "the repository's bundles cannot all be read"
	case len(override) > 0 && !chosen && p.targeting.Any(override, p.clusters[slot.Cluster].Cluster):
		return "its overrideTargets match the cluster, which the worker's --allow-override-targets would allow"
	case len(override) > 0 && (chosen || p.WidenTargets):
		idle = p.targeting.idle(override)
	}
	if idle != "" {
		return "target " + idle + " matches no cluster"
	}
	return ""
}

// remove plans removals for which there is evidence, under the brakes of Safety.
func (p *planner) remove(slots []model.Slot) {
	if len(slots) == 0 {
		return
	}
	installed, going := 0, 0
	for _, o := range p.Observed {
		if o.Recorded {
			installed++
		}
	}
	for _, slot := range slots {
		if p.Observed[slot].Recorded {
			going++
		}
	}
	mass := going > p.Safety.MassCount && going*100 > installed*p.Safety.MassPercent
	byCommit := p.Repo != nil && p.Previous.Config == p.Repo.PlanHash && p.Previous.Commit != p.Commit

	for _, slot := range slots {
		old, planned := p.Desired[slot]
		d := model.Desired{Action: model.Remove}
		due := old.RemoveAt
		if due.IsZero() {
			if due = p.Now; !planned || !byCommit {
				due = p.Now.Add(p.Safety.Delay)
			}
		}
		switch paused := p.pausedRemoval(slot); {
		case paused != nil:
			d = model.Desired{Action: model.Keep, Hold: paused}
		case old.Action == model.Remove && old.Hold == nil: // under way
		case mass || old.Action == model.Remove || p.Observed[slot].RemovalHeld:
			d.Hold = &model.Condition{State: model.Waiting, Message: fmt.Sprintf(
				"%d of %d deployments would be uninstalled: run `pushboat approve %s` if that is meant", going, installed, p.Repo.Key())}
		case p.Unchecked != "":
			d = postponed(due, "to be removed once the records of Cluster "+p.Unchecked+" have been read")
		case due.After(p.Now):
			d = postponed(due, "to be removed at "+due.UTC().Format(time.RFC3339)+", unless it is wanted again by then")
		}
		p.retired(slot, d)
	}
}

// pausedRemoval returns the hold that a pause puts on a removal, or nil. A bundle's own pause leaves git with its folder.
func (p *planner) pausedRemoval(slot model.Slot) *model.Condition {
	if p.Repo == nil {
		return nil
	}
	cluster, b := p.clusters[slot.Cluster].Cluster, p.Scan.Find(slot.Bundle)
	return p.pause("its removal", cluster, b != nil && Resolve(p.Repo.Spec, b, cluster, p.targeting.Matcher).Paused)
}

func postponed(due time.Time, message string) model.Desired {
	return model.Desired{Action: model.Keep, RemoveAt: due, Hold: &model.Condition{State: model.Pending, Message: message}}
}

func (p *planner) orphan(slot model.Slot, reason string) {
	p.retired(slot, model.Desired{Action: model.Orphan, Hold: &model.Condition{State: model.Waiting, Message: reason}})
}

func (p *planner) retired(slot model.Slot, d model.Desired) {
	old := p.Desired[slot]
	d.Dir, d.Endpoint = cmp.Or(old.Dir, p.Observed[slot].Dir), cmp.Or(p.Endpoints[slot.Cluster], old.Endpoint)
	if d.Action != model.Remove && old.Staging != nil && d.Endpoint == old.Endpoint {
		d.Staging = suspended(old) // it may be wanted again
	}
	p.set(slot, d)
}
