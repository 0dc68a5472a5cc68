package main

import (
	"fmt"
	"time"
)

// fleet is one GitRepo whose bundles go to many Clusters.
type fleet struct {
	*gitRepo
	places []place
	// value is what the newest commit holds.
	value string
}

// newFleet returns an installation that has deployed to one Cluster.
func newFleet(s *stage) *fleet {
	f := &fleet{value: s.newValue()}
	shop, first := s.newShop(smallBundles(0, s.fleetBundles, f.value), s.fleetBundles)
	f.gitRepo, f.places = shop, []place{first}
	return f
}

// fleetCases are fleet-update, and those that need its fleet deployed.
func fleetCases(s *stage) {
	f := newFleet(s)
	size := fmt.Sprintf("%d bundles on %d clusters", s.fleetBundles, s.clusters)
	s.measure("fleet-update", "Update of "+size+", until Ready", f.update)
	f.grow(s.clusters)
	s.measure("pages", "Dashboard and status API, with "+size, f.browse)
	s.measure("notice", "Time to notice a change in a cluster, with "+size, f.notice)
	s.measure("watch-cost", "Idle cost of watching, with "+size, f.watchCost)
	s.measure("busy-push", "A one-bundle push to another GitRepo during an update, with 10% of the clusters hanging", f.pushPastRollout)
	s.measure("worker-killed", "Three workers share an update's jobs, and one is killed", f.shareAndKill)
	s.measure("idle", fmt.Sprintf("Idle, with %s and %d GitRepos polled", size, s.polledRepos), f.rest)
}

func (f *fleet) deployments() int { return len(f.places) * f.fleetBundles }

func (f *fleet) describe(r *result) {
	r.note("The %d clusters are Cluster objects, each with its own client and namespace, on %d API servers that share one etcd.", len(f.places), len(f.apis))
}

// grow adds Clusters until there are n, and waits until they have the bundles.
func (f *fleet) grow(n int) {
	var documents []string
	for i := len(f.places); i < n; i++ {
		f.places = append(f.places, f.newPlace(f.serverOf(i)))
		documents = append(documents, clusterYAML(f.places[i], shopName))
	}
	if len(documents) > 0 {
		f.progress("deploying to %d clusters", n)
		f.configure(documents...)
		f.finish()
	}
}

// push changes every bundle, and returns the commit.
func (f *fleet) push() string {
	f.value = f.newValue()
	return f.repo.Commit(smallBundles(0, f.fleetBundles, f.value))
}

// finish waits until the newest commit is everywhere, and checks that it is.
func (f *fleet) finish() {
	f.awaitReady(f.repo.Head(), f.deployments())
	f.settle()
	f.sleep(300 * time.Millisecond) // the last results of a rollout are planned for a moment later
	f.awaitNoJobs()
	f.verify(f.places, f.fleetBundles, f.value)
}
