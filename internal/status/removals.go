package status

import (
	"slices"

	"github.com/pushboat/pushboat/internal/model"
)

// Removal is a deployment that is no longer wanted, and stays until a person says otherwise.
type Removal struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Bundle    string `json:"bundle"`
	Cluster   string `json:"cluster"`
	// Action is orphan, keep, or remove for one that awaits approval.
	Action model.Action `json:"action"`
	Reason string       `json:"reason"`
	// Approved means that its removal has been asked for. Reason then says how that is going.
	Approved bool `json:"approved,omitempty"`
	// Generation ties a request for removal to what was shown.
	Generation int64 `json:"generation"`
	// Objects are those in its record, unless Unread is set. MoreObjects counts those left out.
	Objects     []string `json:"objects"`
	MoreObjects int      `json:"moreObjects,omitempty"`
	// Unread means that its cluster has not been asked since, or cannot be.
	Unread bool `json:"unread,omitempty"`
	// ClusterGone means that it can only be taken off this list.
	ClusterGone bool `json:"clusterGone,omitempty"`
	// KeepResources means that removing it deletes no object.
	KeepResources bool `json:"keepResources,omitempty"`
}

// RemovalRequest asks for deployments to be uninstalled, in one of two ways.
type RemovalRequest struct {
	// Items name them. Of each, only Bundle, Cluster and Generation count.
	Items []Removal `json:"items,omitempty"`
	// Or Expect is that of the question which was asked with the same Bundle and Cluster.
	Expect  string `json:"expect,omitempty"`
	Bundle  string `json:"bundle,omitempty"`
	Cluster string `json:"cluster,omitempty"`
}

// Removals lists what a person may ask to have removed, by bundle and cluster,
// and what they have asked for until it is gone.
func (v View) Removals(configured func(cluster model.Name) bool) []Removal {
	removals := []Removal{}
	for _, slot := range slices.SortedFunc(v.State.Desired.Slots(), model.Slot.Compare) {
		d, o := v.State.Desired.At(slot), v.State.Observed.At(slot)
		needsNobody := d.Hold == nil && !d.Approved // a removal that goes ahead by itself
		if d.Action == model.Deploy || needsNobody || model.Gone(d, o) {
			continue
		}
		r := Removal{
			Namespace: v.Name.Namespace, Name: v.Name.Name, Bundle: slot.Bundle, Cluster: slot.Cluster,
			Action: d.Action, Reason: model.ConditionOf(d, o).Message, Approved: d.Approved, Generation: d.Generation, Objects: []string{},
			ClusterGone: !configured(model.Name{Namespace: v.Name.Namespace, Name: slot.Cluster}),
		}
		if d.Action == model.Orphan {
			r.Reason = d.Hold.Message
		}
		r.Unread = o.Generation != d.Generation || o.Leftover == nil
		if !r.Unread {
			r.Objects = append(r.Objects, o.Leftover.Objects...)
			r.MoreObjects = o.Leftover.More
			r.KeepResources = o.Leftover.KeepResources
		}
		removals = append(removals, r)
	}
	return removals
}

// HeldRemovals lists those of Removals that await approval.
func (v View) HeldRemovals(configured func(cluster model.Name) bool) []Removal {
	return slices.DeleteFunc(v.Removals(configured), func(r Removal) bool { return r.Action != model.Remove || r.Approved })
}
