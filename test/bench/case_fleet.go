package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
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
	shop, first := s.newShop(apps(0, s.fleetBundles, f.value), s.fleetBundles)
	f.gitRepo, f.places = shop, []place{first}
	return f
}

// fleetCases are D, and those that need D deployed.
func fleetCases(s *stage) {
	f := newFleet(s)
	size := fmt.Sprintf("%d bundles on %d clusters", s.fleetBundles, s.clusters)
	s.measure("D", "Update of "+size+", until Ready", f.update)
	f.grow(s.clusters)
	s.measure("I", "Dashboard and status API, with "+size, f.browse)
	s.measure("J", "Time to notice a change in a cluster, with "+size, f.notice)
	s.measure("K", "Idle cost of watching, with "+size, f.watchCost)
	s.measure("F", "A one-bundle push to another GitRepo during D, with 10% of the clusters hanging", f.pushPastRollout)
	s.measure("W", "Three workers share D's jobs, and one is killed", f.shareAndKill)
	s.measure("H", fmt.Sprintf("Idle, with %s and %d GitRepos polled", size, s.polledRepos), f.rest)
}

func (f *fleet) deployments() int { return len(f.places) * f.fleetBundles }

func (f *fleet) describe(r *result) {
	r.note("The %d clusters are Cluster objects, each with its own client and namespace, on %d API servers that share one etcd.", len(f.places), len(f.apis))
}

// hanging is the API server that holds every tenth Cluster, and no other.
func (f *fleet) hanging() *apiServer { return f.apis[len(f.apis)-1] }

// grow adds Clusters until there are n, and waits until they have the bundles.
func (f *fleet) grow(n int) {
	var documents []string
	for i := len(f.places); i < n; i++ {
		api := f.apis[i%(len(f.apis)-1)]
		if i%10 == 9 {
			api = f.hanging()
		}
		f.places = append(f.places, f.newPlace(api))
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
	return f.repo.Commit(apps(0, f.fleetBundles, f.value))
}

// finish waits until the newest commit is everywhere, and checks that it is.
func (f *fleet) finish() {
	f.awaitReady(f.repo.Head(), f.deployments())
	f.settle()
	f.sleep(300 * time.Millisecond) // the last results of a rollout are planned for a moment later
	f.awaitNoJobs()
	f.verify(f.places, f.fleetBundles, f.value)
}

// timedUpdate changes every bundle.
func (f *fleet) timedUpdate(m *meter) time.Duration {
	f.progress("updating %d deployments", f.deployments())
	f.value = f.newValue()
	took := f.rollOut(m, apps(0, f.fleetBundles, f.value), f.deployments())
	f.verify(f.places, f.fleetBundles, f.value)
	return took
}

// update is case D. It takes turns with its floor, and with a second installation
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
	r.limit("Worker's peak memory", mebibytes, many.Peak["worker"]/(1<<20), 1024)
	r.limit("Redis' peak memory", megabytes, many.Peak["Redis"]/1e6, 150)
	r.note("Pushboat: %s. At %d clusters: %s. Floor: %s.", times, len(small.places), smallTimes, floors)
	r.note("The floor updates twins of the objects on the same API servers, %d at once, with one client for each server.", floorParallel)
	f.describe(r)
}

// otherName is the GitRepo of case F, and the group of its one Cluster.
const otherName = "other"

// pushPastRollout is case F. It leaves its rollout unfinished.
func (f *fleet) pushPastRollout(r *result) {
	caseA, cluster := f.needCaseA(), f.newPlace(f.apis[0])
	f.configure(clusterYAML(cluster, otherName))
	value := f.newValue()
	other := f.addGitRepo(otherName, otherName, apps(0, 1, value))
	other.awaitReady(other.repo.Head(), 1)
	other.settle()

	healthy := slices.DeleteFunc(slices.Clone(f.places), func(p place) bool { return p.api == f.hanging() })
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
		f.hanging().Process().Signal(syscall.SIGSTOP)
		defer f.hanging().Process().Signal(syscall.SIGCONT)
		for range f.rounds {
			f.sleep(f.hang / time.Duration(f.rounds))
			value = f.newValue()
			commit := other.repo.Commit(apps(0, 1, value))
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

	r.compare("Webhook to object changed", seconds, times.seconds(), caseA, "case A", 10)
	r.show("The slowest round", seconds, slices.Max(times).Seconds())
	r.note("Pushboat: %s, spread over %s. Every round began before the rollout had reached its last bundle, which took %d pushes to D's GitRepo.",
		times, seconds.format(m.Seconds), rollouts)
	r.note("%d clusters hung, as their API server was stopped with SIGSTOP; %d deployments were Unreachable by the end.", len(f.places)-len(healthy), unreachable)
	f.describe(r)
}

// shareAndKill is case W: one rollout, in whose middle a worker is killed.
func (f *fleet) shareAndKill(r *result) {
	const workers = 3
	// All are new, so that none starts with warmer caches than the others.
	f.must(f.workers[0].Stop())
	for f.workers = nil; len(f.workers) < workers; {
		f.startWorker()
	}
	defer func() {
		for _, w := range f.workers[1:] {
			_ = w.Stop() // how it exits is no part of the case
		}
		f.workers = f.workers[:1]
	}()
	jobs := func() counts {
		run := counts{}
		for _, w := range f.workers {
			run[w.name] = f.jobsRun(w, state.DeployJob)
		}
		return run
	}
	f.progress("updating %d deployments with %d workers", f.deployments(), workers)
	m := f.meter(r, "three workers")
	defer m.close()
	commit := f.push()
	var took time.Duration
	var held int64
	var shares counts
	victim := f.workers[workers-1]
	m.during(func() {
		start := f.announce(commit)
		f.await(func() error {
			if f.plan().Commit != commit {
				return errors.New("the commit is not planned")
			}
			return nil
		})
		earlier := jobs()
		f.await(func() error {
			f.sleep(time.Since(start) / 50) // metrics cost more than a look at Redis
			if shares = jobs().since(earlier); shares.total() < f.deployments()/2 && f.rolling() {
				return fmt.Errorf("%d jobs have run", shares.total())
			}
			return nil
		})
		m.kill(victim)
		held = f.heldBy(victim)
		took = f.awaitReady(commit, f.deployments()).Sub(start)
	})
	f.finish()
	if held == 0 || shares.total() == 0 {
		f.t.Fatalf("the killed worker held no job, or none had run: the rollout is too small to show anything")
	}

	var uneven float64
	for _, w := range append(slices.Clone(f.workers), victim) {
		share := float64(shares[w.name]) / float64(shares.total())
		uneven = max(uneven, math.Abs(share*workers-1))
		r.show("Share of "+w.name, percent, 100*share)
	}
	r.limit("Farthest from an even share", percent, 100*uneven, 25)
	r.show("Webhook to Ready, with one killed", seconds, took.Seconds())
	r.note("All three start with empty caches. Shares are of the first %d deploy jobs. Then %s got SIGKILL while it held %d jobs, and every object was found updated.", shares.total(), victim.name, held)
	if f.wants("F") {
		r.note("This rollout supersedes the one that F left unfinished.")
	}
	f.describe(r)
}
