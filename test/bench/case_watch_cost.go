package main

import (
	"time"

	"github.com/pushboat/pushboat/internal/state"
)

// watchCost meters new workers in turn: two that do not watch, and two that do.
func (f *fleet) watchCost(r *result) {
	f.finish()
	f.replaceWorkers("--watch-clusters=false")
	without, others := f.idleWindow(r, "without watches"), f.openWatches()

	start := time.Now()
	f.replaceWorkers()
	f.awaitWatches(others, len(f.places))
	opening := time.Since(start)
	with := f.idleWindow(r, "with watches")

	r.limit("CPU with watches, of one core", percent, 100*with.ownCPU()/with.Seconds, 5)
	r.show("CPU without", percent, 100*without.ownCPU()/without.Seconds)
	r.show("Both workers' memory with watches", mebibytes, sum(with.workerPeaks())/(1<<20))
	r.show("Both workers' memory without", mebibytes, sum(without.workerPeaks())/(1<<20))
	r.show("Open watches", number, float64(f.openWatches()-others))
	r.show("From the workers' start until all are open", seconds, opening.Seconds())
	r.limit("Deploy jobs since then", number, float64(f.jobsRun(state.DeployJob)), 0)
	r.note("Each window lasted %s, with %d and %d API requests of checks; the case idle has a whole round of those. CPU is that of workers, receiver and Redis.",
		seconds.format(with.Seconds), with.Requests.total(), without.Requests.total())
	f.describe(r)
}

func (f *fleet) idleWindow(r *result, name string) *usage {
	f.progress("idling for a minute, %s", name)
	f.sleep(5 * time.Second) // a new worker sweeps, and compares what its watches have listed
	m := f.meter(r, name)
	defer m.close()
	m.during(func() { f.sleep(time.Minute) })
	return m.usage
}
