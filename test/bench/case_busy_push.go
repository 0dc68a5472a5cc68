package main

import (
	"slices"
	"syscall"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// otherName is the GitRepo of the case, and the group of its one Cluster.
const otherName = "other"

// pushPastRollout leaves its rollout unfinished.
func (f *fleet) pushPastRollout(r *result) {
	onePush, cluster := f.needOnePush(), f.newPlace(f.apis[0])
	f.configure(clusterYAML(cluster, otherName))
	value := f.newValue()
	other := f.addGitRepo(otherName, otherName, smallBundles(0, 1, value))
	other.awaitReady(other.repo.Head(), 1)
	other.settle()

	healthy := slices.DeleteFunc(slices.Clone(f.places), func(p place) bool { return p.api == f.tenthServer() })
	// Jobs start in the order of their bundles, so the first and the last frame a rollout.
	begun, ending := f.watch(healthy[0], appName(0)), f.watch(healthy[0], appName(f.fleetBundles-1))
	changed := f.watch(cluster, appName(0))
	defer begun.stop()
	defer ending.stop()
	defer changed.stop()

	var times samples
	var rollouts, unreachable int
	m := f.meter(r, "with the rollout")
	defer m.close()
	m.during(func() {
		f.tenthServer().process.Signal(syscall.SIGSTOP)
		defer f.tenthServer().process.Signal(syscall.SIGCONT)
		for range f.rounds {
			f.sleep(f.hang / time.Duration(f.rounds))
			value = f.newValue()
			commit := other.repo.Commit(smallBundles(0, 1, value))
			if rollouts == 0 || ending.shows(f.value) {
				rollouts++
				begun.since(f.announce(f.push()), f.value)
			}
			times = append(times, changed.since(other.announce(commit), value))
		}
		s, err := f.status()
		f.must(err)
		unreachable = s.Deployments.States[model.Unreachable]
	})
	other.awaitReady(other.repo.Head(), 1)
	f.verify([]place{cluster}, 1, value)

	r.compare("Webhook to object changed", seconds, times.seconds(), onePush, "one-push", 10)
	r.show("The slowest round", seconds, slices.Max(times).Seconds())
	r.note("Pushboat: %s, spread over %s. Every round began before the rollout had reached its last bundle, which took %d pushes to the fleet's GitRepo.",
		times, seconds.format(m.Seconds), rollouts)
	r.note("%d clusters hung, as their API server was stopped with SIGSTOP; %d deployments were Unreachable by the end.", len(f.places)-len(healthy), unreachable)
	f.describe(r)
}
