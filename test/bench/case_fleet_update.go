package main

import (
	"fmt"
	"slices"
	"time"
)

// timedUpdate changes every bundle.
func (f *fleet) timedUpdate(m *meter) time.Duration {
	f.progress("updating %d deployments", f.deployments())
	f.value = f.newValue()
	took := f.rollOut(m, smallBundles(0, f.fleetBundles, f.value), f.deployments())
	f.verify(f.places, f.fleetBundles, f.value)
	return took
}

// update takes turns with its floor, and with a second installation
// that has a tenth of the Clusters, as a shared machine's speed drifts over minutes.
func (f *fleet) update(r *result) {
	small := newFleet(f.stage)
	defer small.stop()
	small.grow(f.clusters / 10)
	f.grow(f.clusters)
	f.progress("creating %d objects, for the floor", f.deployments())
	var twins []place
	for _, p := range f.places {
		twins = append(twins, f.newPlace(p.api))
	}
	f.bareApply(twins, f.fleetBundles)

	few, many := small.meter(r, fmt.Sprint(len(small.places), " clusters")), f.meter(r, fmt.Sprint(len(f.places), " clusters"))
	defer few.close()
	defer many.close()
	var times, smallTimes, floors samples
	for range f.runs {
		floors = append(floors, f.bareApply(twins, f.fleetBundles))
		times = append(times, f.timedUpdate(many))
		smallTimes = append(smallTimes, small.timedUpdate(few))
	}
	r.compare("Webhook to Ready", seconds, times.seconds(), floors.seconds(), "bare parallel apply", 3)
	r.compare("Time per deployment", seconds, times.seconds()/float64(f.deployments()), smallTimes.seconds()/float64(small.deployments()),
		fmt.Sprintf("at %d clusters", len(small.places)), 1.25)
	r.limit("Each worker's peak memory", mebibytes, slices.Max(many.workerPeaks())/(1<<20), 1024)
	r.limit("Redis' peak memory", megabytes, many.Peak["Redis"]/1e6, 150)
	r.note("Pushboat: %s. At %d clusters: %s. Floor: %s.", times, len(small.places), smallTimes, floors)
	r.note("The floor updates twins of the objects on the same API servers, %d at once, with one client for each server.", floorParallel)
	f.describe(r)
}
