package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/state"
)

// shareAndKill times one rollout, in whose middle a worker is killed.
func (f *fleet) shareAndKill(r *result) {
	const workers = workerCount + 1
	// All are new, so that none starts with warmer caches than the others.
	f.replaceWorkers()
	f.startWorker()
	defer func() {
		for _, w := range f.workers[workerCount:] {
			_ = w.Stop() // how it exits is no part of the case
		}
		f.workers = f.workers[:workerCount]
	}()
	jobs := func() counts {
		run := counts{}
		for _, w := range f.workers {
			run[w.name] = f.jobsRunBy(w)[string(state.DeployJob)]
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
	if f.wants("busy-push") {
		r.note("This rollout supersedes the one that busy-push left unfinished.")
	}
	f.describe(r)
}
