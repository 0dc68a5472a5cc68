package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

// watchedName is the GitRepo of the case, and the group of its one Cluster.
const watchedName = "watched"

func (f *fleet) notice(r *result) {
	f.finish()
	cluster, value := f.newPlace(f.apis[0]), f.newValue()
	f.configure(clusterYAML(cluster, watchedName))
	files := smallBundles(0, 1, value)
	files["apps/"+appName(0)+"/fleet.yaml"] = "correctDrift: {enabled: true}"
	files["apps/web/deployment.yaml"] = workload("web", "1", "")
	watched := f.addGitRepo(watchedName, watchedName, files)
	f.await(func() error { return cluster.reportStatus(f.ctx, "web", 1, rolledOut) })
	watched.awaitReady(watched.repo.Head(), 2)
	watched.settle()
	repaired := f.watch(cluster, appName(0))
	defer repaired.stop()

	var breaks, recoveries, drifts, repairs samples
	for round := range max(f.rounds/3, 1) {
		f.sleep(time.Second)
		breaks = append(breaks, watched.timeUntil(cluster, "web", model.Failed, func() error { return cluster.reportStatus(f.ctx, "web", 1, timedOut) }))
		recoveries = append(recoveries, watched.timeUntil(cluster, "web", model.Ready, func() error { return cluster.reportStatus(f.ctx, "web", 1, rolledOut) }))

		start := time.Now()
		f.must(cluster.apply(f.ctx, appName(0), "by hand"))
		repairs = append(repairs, repaired.since(start, value))

		p := f.places[round%len(f.places)]
		drifts = append(drifts, f.timeUntil(p, appName(0), model.Drifted, func() error { return p.apply(f.ctx, appName(0), "by hand") }))
		f.timeUntil(p, appName(0), model.Ready, func() error { return p.apply(f.ctx, appName(0), f.value) })
	}
	f.finish()

	const goal = 2
	r.limit("A workload fails, until the API says so", seconds, breaks.seconds(), goal)
	r.limit("It recovers", seconds, recoveries.seconds(), goal)
	r.limit("An object of the fleet drifts", seconds, drifts.seconds(), goal)
	r.limit("An object drifts, until correctDrift has repaired it", seconds, repairs.seconds(), goal)
	r.limit("The slowest of all rounds", seconds, slices.Max(slices.Concat(breaks, recoveries, drifts, repairs)).Seconds(), goal)
	r.note("Failures: %s. Recoveries: %s. Drift: %s. Repairs: %s. The benchmark writes the workload's status, in place of a controller.",
		breaks, recoveries, drifts, repairs)
	f.describe(r)
}

// timeUntil times a change in a cluster until the GitRepo's list of deployments shows a state for the bundle in apps/dir.
func (g *gitRepo) timeUntil(p place, dir string, want model.State, change func() error) time.Duration {
	url := fmt.Sprintf("http://%s/api/v1/repos/%s/deployments?cluster=%s&bundle=%s-apps-%s", g.receiver.api, g.key(), p.namespace, g.name, dir)
	start := time.Now()
	g.must(change())
	g.await(func() error {
		data, err := g.get(url)
		g.must(err)
		var page status.Page[status.Deployment]
		g.must(json.Unmarshal(data, &page))
		if len(page.Items) != 1 || page.Items[0].State != want {
			return fmt.Errorf("want one deployment that is %s, have %+v", want, page.Items)
		}
		return nil
	})
	return time.Since(start)
}
