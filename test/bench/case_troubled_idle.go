package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

const (
	// offlineBundles are on each Cluster that goes offline.
	offlineBundles = 5
	// Each ailing Cluster has ailingBundles that fail, and as many that are stuck. There is one for every offlinePerAiling.
	ailingBundles, offlinePerAiling = 10, 40
	// healthyName is the one bundle of the one Cluster that stays well.
	healthyName = "healthy"
)

// troubledFleet is one GitRepo whose Clusters have the label "role", by which they get their bundles.
type troubledFleet struct {
	*gitRepo
	healthy         place
	offline, ailing []place
}

func idleInTrouble(s *stage) {
	ailing := max(s.offlineClusters/offlinePerAiling, 1)
	title := fmt.Sprintf("Idle, with %d clusters offline, %d deployments failing and %[2]d stuck", s.offlineClusters, ailing*ailingBundles)
	s.measure("troubled-idle", title, func(r *result) {
		s.startController(s.apis[0])
		standIn, value := startStandIn(s.t), s.newValue()
		f := &troubledFleet{healthy: s.newPlace(s.apis[0]), offline: s.newPlaces(standIn, s.offlineClusters), ailing: s.newPlaces(s.apis[0], ailing)}
		f.open(s, value)
		f.verify(f.offline, offlineBundles, value)
		green := f.pushToHealthy(r, "pushes, all green")

		standIn.process.Kill()
		commit := f.repo.Commit(troubledFiles(s.newValue(), true))
		f.announce(commit)
		f.awaitStates(commit, f.troubles())
		s.progress("waiting %s for the retries to back off, and idling for as long", s.troubledIdle)
		s.sleep(s.troubledIdle)
		window, jobs := f.idleAndCountJobs(r)
		troubled := f.pushToHealthy(r, "pushes, in trouble")
		f.awaitStates(f.repo.Head(), f.troubles())

		r.limit("CPU, of one core", percent, 100*window.ownCPU()/window.Seconds, 5)
		r.compare("A push to a healthy cluster", seconds, troubled.seconds(), green.seconds(), "all green", 2)
		r.note("CPU is that of workers, receiver and Redis, in a window of %s that began as long after every trouble had shown. Its jobs: %s.", s.troubledIdle, jobs)
		r.note("Pushes, from webhook to object changed: %s. All green, before the trouble: %s.", troubled, green)
		r.note("All are in one GitRepo. Each offline cluster got %d small bundles on a stand-in, which now refuses connections, and a change waits for each. "+
			"On %d other clusters, the API server refuses the failing ConfigMaps, and the stuck Deployments never become ready.", offlineBundles, ailing)
		r.note(controllerNote)
	})
}

// open returns once everything is deployed and well.
func (f *troubledFleet) open(s *stage, value string) {
	s.progress("deploying to %d clusters", len(f.offline)+len(f.ailing)+1)
	in := s.newInstallation()
	in.configureClusters(shopName, f.offline, "role: offline")
	in.configureClusters(shopName, f.ailing, "role: ailing")
	in.configureClusters(shopName, []place{f.healthy}, "role: healthy")
	files := troubledFiles(value, false)
	addBundle(files, healthyName, "healthy", configMap(healthyName, value))
	f.gitRepo = in.openShop(files, 1+len(f.offline)*offlineBundles+2*len(f.ailing)*ailingBundles)
	f.awaitQuiet()
}

func (f *troubledFleet) troubles() states {
	return states{
		model.Ready: 1, model.Unreachable: len(f.offline) * offlineBundles,
		model.Failed: len(f.ailing) * ailingBundles, model.Progressing: len(f.ailing) * ailingBundles,
	}
}

func addBundle(files map[string]string, name, role, manifest string) {
	files["apps/"+name+"/object.yaml"] = manifest
	files["apps/"+name+"/fleet.yaml"] = fmt.Sprintf("overrideTargets: [{clusterSelector: {matchLabels: {role: %s}}}]\n", role)
}

// troubledFiles returns all bundles but the healthy one.
func troubledFiles(value string, broken bool) map[string]string {
	files := map[string]string{}
	for i := range offlineBundles {
		addBundle(files, appName(i), "offline", configMap(appName(i), value))
	}
	for i := range ailingBundles {
		failing, stuck := fmt.Sprint("failing-", i), fmt.Sprint("stuck-", i)
		settings, labels := configMap(failing, value), ""
		if broken {
			settings, labels = strings.Replace(settings, "value:", "not a key:", 1), stuckLabel+": forever"
		}
		addBundle(files, failing, "ailing", settings)
		addBundle(files, stuck, "ailing", workload(stuck, value, labels))
	}
	return files
}

func (f *troubledFleet) idleAndCountJobs(r *result) (window *usage, jobs string) {
	m, before := f.meter(r, "window"), f.jobsRunBy(f.workers...)
	defer m.close()
	m.during(func() { f.sleep(f.troubledIdle) })
	return m.usage, list(f.jobsRunBy(f.workers...).since(before), strconv.Itoa)
}

// pushToHealthy pauses between its rounds, since a fleet in trouble may never be without jobs.
func (f *troubledFleet) pushToHealthy(r *result, name string) (times samples) {
	changed := f.watch(f.healthy, healthyName)
	defer changed.stop()
	m := f.meter(r, name)
	defer m.close()
	m.during(func() {
		for range warmUps + f.rounds {
			files, value := map[string]string{}, f.newValue()
			addBundle(files, healthyName, "healthy", configMap(healthyName, value))
			times = append(times, changed.since(f.announce(f.repo.Commit(files)), value))
			f.sleep(time.Second)
		}
	})
	return times[warmUps:]
}
