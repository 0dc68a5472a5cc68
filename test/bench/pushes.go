package main

import (
	"fmt"
	"time"

	"github.com/go-git/go-git/v5"
	gitconfig "github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/pushboat/pushboat/internal/state"
)

// pushes are the rounds in which one bundle changes.
type pushes struct {
	times, floors, fetches samples
	// requests is the most of any round, leaving out those that met a periodic check.
	requests, counted int
	// object is the one that changed, and value its last.
	object, value string
}

// warmUps is the number of rounds that do not count.
const warmUps = 2 * workerCount

// pushRounds changes one bundle again and again. Pushboat and the floor take turns
// on each commit, and each is timed by a watch on its own object.
func (g *gitRepo) pushRounds(r *result, cluster place, bundles, rounds int) (p pushes) {
	index, twin, fetch := bundles/2, g.newPlace(cluster.api), g.bareFetcher()
	p.object = appName(index)
	g.must(twin.apply(g.ctx, p.object, g.newValue()))
	changed, twinChanged := g.watch(cluster, p.object), g.watch(twin, p.object)
	defer changed.stop()
	defer twinChanged.stop()

	push := func() string {
		p.value = g.newValue()
		return g.repo.Commit(smallBundles(index, index+1, p.value))
	}
	deliver := func(commit string) time.Duration { return g.deliver(commit, changed, p.value) }
	floor := func(commit string) (fetched, applied time.Duration) {
		g.sleep(20 * time.Millisecond) // as the meter does
		start := time.Now()
		fetch(commit)
		fetched = time.Since(start)
		g.must(twin.apply(g.ctx, p.object, p.value))
		return fetched, twinChanged.since(start, p.value)
	}
	for range warmUps {
		commit := push()
		deliver(commit)
		floor(commit)
	}

	m := g.meter(r, fmt.Sprint("among ", bundles))
	defer m.close()
	for round := range rounds {
		commit := push()
		inTurn(round, func() {
			checks := g.jobsRun(state.CheckJob)
			requests := m.during(func() { p.times = append(p.times, deliver(commit)) })
			if g.awaitNoJobs(); g.jobsRun(state.CheckJob) == checks {
				p.requests, p.counted = max(p.requests, requests.total()), p.counted+1
			}
		}, func() {
			fetched, applied := floor(commit)
			p.fetches, p.floors = append(p.fetches, fetched), append(p.floors, applied)
		})
	}
	g.awaitReady(g.repo.Head(), bundles)
	return p
}

// deliver times a commit from its webhook until an object holds value, and then waits out the rest of its work.
func (g *gitRepo) deliver(commit string, object *watcher, value string) time.Duration {
	took := object.since(g.announce(commit), value)
	g.awaitConcluded(commit)
	g.awaitNoJobs()
	return took
}

// bareFetcher returns a go-git fetch over HTTP into a store in memory, which
// already holds the present commit.
func (g *gitRepo) bareFetcher() func(commit string) {
	store := memory.NewStorage()
	remote := git.NewRemote(store, &gitconfig.RemoteConfig{Name: "origin", URLs: []string{g.repo.URL}})
	fetch := func(commit string) {
		g.must(remote.FetchContext(g.ctx, &git.FetchOptions{RefSpecs: []gitconfig.RefSpec{"+refs/heads/main:refs/heads/main"}, Tags: git.NoTags}))
		g.must(store.HasEncodedObject(plumbing.NewHash(commit)))
	}
	fetch(g.repo.Head())
	return fetch
}
