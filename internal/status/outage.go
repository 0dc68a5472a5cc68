package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// Outage says since when the cluster of a deployment has not answered. It is zero if the cluster is not known to be down.
//
// The cluster's check keeps that time, so that it is the same for all deployments. A deploy job
// that is the first to miss the cluster queues a check, and its own time stands in until that has run.
func (v View) Outage(slot model.Slot) model.Outage {
	check, own := v.lastCheck(slot), v.State.Observed.At(slot).Failure
	if !check.Failure.Unreachable() && own.Unreachable() && own.Since.After(check.At) {
		return model.Outage{Since: own.Since, LastContact: check.ContactAt}
	}
	return check.Outage()
}

// Offline sums up the clusters on which a GitRepo's deployments are Unreachable.
type Offline struct {
	// Clusters are the first few, longest offline first. MoreClusters counts the rest.
	Clusters     []OfflineCluster `json:"clusters"`
	MoreClusters int              `json:"moreClusters,omitempty"`
	Deployments  int              `json:"deployments"`
}

// OfflineCluster is a cluster that does not answer.
type OfflineCluster struct {
	Name             string    `json:"name"`
	UnreachableSince time.Time `json:"unreachableSince,omitzero"`
	LastContact      time.Time `json:"lastContact,omitzero"`
	Message          string    `json:"message"`
}

const maxOffline = 40

// Count is the number of clusters.
func (o Offline) Count() int { return len(o.Clusters) + o.MoreClusters }

// Offline is nil if no deployment is Unreachable. Readers share it.
func (v View) Offline() *Offline { return v.tally().offline }

func offlineOf(deployments []Deployment) *Offline {
	var out Offline
	clusters := map[string]OfflineCluster{}
	for i := range deployments {
		d := &deployments[i]
		if d.State != model.Unreachable {
			continue
		}
		out.Deployments++
		if _, known := clusters[d.Cluster]; !known {
			clusters[d.Cluster] = OfflineCluster{Name: d.Cluster, UnreachableSince: d.UnreachableSince, LastContact: d.LastContact, Message: d.Detail}
		}
	}
	if len(clusters) == 0 {
		return nil
	}
	all := slices.SortedFunc(maps.Values(clusters), func(a, b OfflineCluster) int {
		return cmp.Or(a.UnreachableSince.Compare(b.UnreachableSince), cmp.Compare(a.Name, b.Name))
	})
	out.Clusters = all[:min(len(all), maxOffline)]
	out.MoreClusters = len(all) - len(out.Clusters)
	return &out
}

// Headline says how many clusters are offline.
func (o Offline) Headline() string {
	if o.Count() == 1 {
		return "1 cluster is unreachable"
	}
	return fmt.Sprintf("%d clusters are unreachable", o.Count())
}
