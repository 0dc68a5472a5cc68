package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// chartFleet is one app's chart on many Clusters, and on a twin of each for the floor.
type chartFleet struct {
	*gitRepo
	app           application
	places, twins []place
	helm          helmLoop
	controllers   []*controller
	// offline is the API server that has been ended.
	offline *apiServer
}

func rollOutChart(s *stage) {
	s.measure("chart-rollout", fmt.Sprintf("A chart's new image on %d clusters, a tenth of them offline", s.clusters), func(r *result) {
		f := newChartFleet(s)
		table, err := readProcesses()
		s.must(err)
		var installPeak float64
		for _, w := range f.workers {
			installPeak = max(installPeak, table.peak(w.PID()))
		}
		f.takeTenthOffline()

		m := f.meter(r, "upgrades")
		defer m.close()
		var times, floors samples
		for run := range s.runs {
			f.app.tag = s.newValue()
			s.progress("upgrading %d releases and their twins", s.clusters)
			inTurn(run, func() { times = append(times, f.upgrade(m)) }, func() { floors = append(floors, f.runHelm(false)) })
		}
		r.compare("Webhook to Ready, where online", seconds, times.seconds(), floors.seconds(), "a parallel Helm SDK loop", 1)
		r.limit("Each worker's peak memory", mebibytes, slices.Max(m.workerPeaks())/(1<<20), 1024)
		r.show("The same, in the first install", mebibytes, installPeak/(1<<20))
		r.note("Pushboat: %s. Floor: %s, with %d upgrades at once, one discovery for all, no OpenAPI validation and no rate limit. It waits for no status.",
			times, floors, floorParallel)
		r.note("The chart has %d objects, and values for each Cluster. One Deployment gets the image. Offline clusters were deployed to, and now refuse connections.", appSize)
		r.note(controllerNote)
	})
}

// newChartFleet returns once the chart is installed everywhere.
func newChartFleet(s *stage) *chartFleet {
	f := &chartFleet{app: s.newApp(appName(0), appSize, true), helm: s.buildHelmLoop()}
	for _, api := range s.apis {
		f.controllers = append(f.controllers, s.startController(api))
	}
	for i := range s.clusters {
		f.places, f.twins = append(f.places, s.newPlace(s.serverOf(i))), append(f.twins, s.newPlace(s.serverOf(i)))
	}
	s.progress("installing %d releases and their twins", s.clusters)
	in := s.newInstallation()
	in.configureClusters(shopName, f.places)
	f.gitRepo = in.openShop(f.app.files(), s.clusters)
	f.runHelm(true)
	return f
}

func (f *chartFleet) takeTenthOffline() {
	last := len(f.apis) - 1
	f.controllers[last].stop()
	f.offline = f.tenthServer()
	f.offline.process.Kill()
	f.apis, f.controllers = f.apis[:last], f.controllers[:last]
}

func (f *chartFleet) online(places []place) []place {
	return slices.DeleteFunc(slices.Clone(places), func(p place) bool { return p.api == f.offline })
}

// upgrade is timed until each Cluster is either Ready or known to be offline.
func (f *chartFleet) upgrade(m *meter) (took time.Duration) {
	commit, online := f.repo.Commit(f.app.files()), f.online(f.places)
	m.during(func() {
		start := f.announce(commit)
		took = f.awaitStates(commit, states{model.Ready: len(online), model.Unreachable: len(f.places) - len(online)}).Sub(start)
	})
	for _, p := range online {
		f.verifyApps(p, f.app)
	}
	return took
}

// runHelm times the floor, which tries the offline twins too.
func (f *chartFleet) runHelm(install bool) time.Duration {
	work := helmWork{Chart: filepath.Join(f.repo.Dir, f.app.dir()), Parallel: floorParallel, Install: install}
	for _, p := range f.twins {
		work.Releases = append(work.Releases, helmRelease{Kubeconfig: p.kubeconfig(), Name: f.app.name, Values: f.app.valuesOn(p.namespace), Offline: p.api == f.offline})
	}
	took := f.helm.run(work)
	for _, c := range f.controllers {
		c.awaitIdle(f.stage)
	}
	for _, p := range f.online(f.twins) {
		f.verifyApps(p, f.app)
	}
	return took
}
