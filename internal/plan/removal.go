package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

// retire plans the deployments that exist, or may, and are no longer wanted.
func (p *planner) retire() {
	var removable []model.Slot
	for _, slot := range slices.SortedFunc(maps.Keys(p.unplaced), model.Slot.Compare) {
		old := p.Desired.At(slot)
		asked := old.Action != model.Deploy && old.Generation > 0 && p.Approved[slot] == old.Generation
		approved := (old.Approved || asked) && !p.cancelsRemoval(old)
		// An approval of a Remove comes from `pushboat approve`, and only lets a mass removal go ahead.
		// Any other comes from a person who named this very deployment or its GitRepo, so it also passes a pause.
		passesPause := old.PassesPause || (asked && old.Action != model.Remove)
		switch {
		case !p.stored.Has(slot) && !p.Observed.Has(slot): // it is forgotten already
		case p.gone(slot):
			p.out.Forgotten = append(p.out.Forgotten, slot)
		case p.clusters[slot.Cluster] == nil:
			p.orphan(slot, "its Cluster is no longer configured")
		case approved && (passesPause || p.pausedRemoval(slot) == nil):
			p.setUnwanted(slot, model.Desired{Action: model.Remove, Approved: true, PassesPause: passesPause})
		case p.Repo == nil:
			p.orphan(slot, "its GitRepo is no longer configured")
		case p.reasonToKeep(slot) != "":
			p.setUnwanted(slot, model.Desired{Action: model.Keep, Hold: &model.Condition{
				State: model.Waiting, Message: "no longer wanted, but not removed while " + p.reasonToKeep(slot),
			}})
		default:
			removable = append(removable, slot)
		}
	}
	p.remove(removable)
}

// cancelsRemoval reports whether a GitRepo that is being deleted has been given keepResources while its uninstall waited for a window.
func (p *planner) cancelsRemoval(old model.Desired) bool {
	return old.Closed != nil && p.Deleting != nil && p.Deleting.Spec.KeepResources
}

// gone reports whether a deployment has left no trace to be looked after.
func (p *planner) gone(slot model.Slot) bool {
	if !p.Desired.Has(slot) && !p.Observed.Has(slot) {
		return true
	}
	old, o := p.Desired.At(slot), p.Observed.At(slot)
	if p.clusters[slot.Cluster] == nil {
		// Giving up on a cluster that cannot be reached only takes it off the list.
		return !o.Recorded || (old.Action == model.Orphan && p.Approved[slot] == old.Generation)
	}
	return model.Gone(old, o)
}

// reasonToKeep says why an unwanted deployment may be unwanted by mistake. It returns ""
// if there is positive evidence that it should go.
func (p *planner) reasonToKeep(slot model.Slot) string {
	b := p.Scan.Find(slot.Bundle)
	listed := b != nil
	var override []v1alpha1.Target
	if listed {
		override = b.Config.OverrideTargets
	}
	cluster := p.clusters[slot.Cluster].Cluster
	chosen := p.targeting.Any(p.targeting.targets, cluster)
	allowed := chosen || p.WidenTargets // the bundle's own targets could choose the cluster
	scanIsSound := len(p.Scan.Errors) == 0 && len(p.Scan.Bundles) > 0
	dir := cmp.Or(p.Desired.At(slot).Dir, p.Observed.At(slot).Dir)
	brokenInDir := func(b bundle.Bundle) bool { return b.Dir == dir && len(b.Errors) > 0 }
	unmatched := p.unmatchedTarget
	switch {
	case !listed && slices.ContainsFunc(p.Scan.Bundles, brokenInDir):
		// Its name comes from its fleet.yaml, so it may be this very bundle.
		return "the bundle in its folder cannot be read"
	case listed && p.isExcluded(slot), !listed && scanIsSound:
		return ""
	case listed && len(b.Errors) > 0 && allowed:
		return "the bundle cannot be read"
	case !listed && allowed:
		return "the repository's bundles cannot all be read"
	case len(override) > 0 && !chosen && p.targeting.Any(override, cluster):
		return "its overrideTargets match the cluster, which the worker's --allow-override-targets would allow"
	case len(override) > 0 && allowed:
		unmatched = p.targeting.unmatched(override)
	}
	if unmatched != "" {
		return "target " + unmatched + " matches no cluster"
	}
	return ""
}

// isExcluded reports whether doNotDeploy rules out a deployment of a bundle that the scan lists.
func (p *planner) isExcluded(slot model.Slot) bool {
	_, excluded := slices.BinarySearch(p.out.Memory.bundles[slot.Bundle].excluded, slot.Cluster)
	return excluded
}

// remove plans removals for which there is evidence, within the limits of Safety.
func (p *planner) remove(slots []model.Slot) {
	if len(slots) == 0 {
		return
	}
	installed, going := 0, 0
	for _, o := range p.Observed.All() {
		if o.Recorded {
			installed++
		}
	}
	for _, slot := range slots {
		if p.Observed.At(slot).Recorded {
			going++
		}
	}
	mass := going > p.Safety.MassCount && going*100 > installed*p.Safety.MassPercent
	byCommit := !p.configChanged() && p.Previous.Commit != p.Commit

	for _, slot := range slots {
		old, planned := p.Desired.At(slot), p.Desired.Has(slot)
		d := model.Desired{Action: model.Remove}
		due := old.RemoveAt
		if due.IsZero() {
			due = p.Now
			if !planned || !byCommit {
				due = p.Now.Add(p.Safety.Delay)
			}
		}
		switch paused := p.pausedRemoval(slot); {
		case paused != nil:
			d = model.Desired{Action: model.Keep, Hold: paused}
		case old.Action == model.Remove && old.Hold == nil: // under way
		case mass || old.Action == model.Remove || p.Observed.At(slot).RemovalHeld:
			d.Hold = &model.Condition{State: model.Waiting, Message: fmt.Sprintf(
				"%d of %d deployments would be uninstalled: run `pushboat approve %s` if that is meant", going, installed, p.Repo.Key())}
		case p.Unchecked != "":
			d = postponed(due, "to be removed once the records of Cluster "+p.Unchecked+" have been read")
		case due.After(p.Now):
			d = postponed(due, "to be removed at "+due.UTC().Format(time.RFC3339)+", unless it is wanted again by then")
		}
		p.setUnwanted(slot, d)
	}
}

// pausedRemoval returns the hold that a pause puts on a removal, or nil.
// A bundle's own pause is in its fleet.yaml, so it does not hold the removal of a bundle that has left git.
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
	p.setUnwanted(slot, model.Desired{Action: model.Orphan, Hold: &model.Condition{State: model.Waiting, Message: reason}})
}

// setUnwanted adds the entry of a deployment that is no longer wanted.
func (p *planner) setUnwanted(slot model.Slot, d model.Desired) {
	old := p.Desired.At(slot)
	d.Dir = cmp.Or(old.Dir, p.Observed.At(slot).Dir)
	d.Endpoint = cmp.Or(p.Endpoints[slot.Cluster], old.Endpoint)
	if d.Action != model.Orphan {
		d.Definition = old.Definition // its objects are judged by it while their removal waits
	}
	if d.Action != model.Remove && old.Staging != nil && d.Endpoint == old.Endpoint {
		d.Staging = suspended(old) // it may be wanted again
	}
	p.out.Desired[slot] = p.entry(slot, d)
}
