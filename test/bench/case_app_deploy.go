package main

import (
	"fmt"
	"time"
)

func deployApps(s *stage) {
	s.measure("app-deploy", fmt.Sprintf("First deploy of %d apps of %d objects, half of them charts", s.apps, appSize), func(r *result) {
		controller, apps := s.startController(s.apis[0]), s.newApps(s.apps)
		floor := func(apps []application) time.Duration {
			twin := s.newPlace(s.apis[0])
			took := s.applyAll(twin, s.rendered(twin, apps...))
			controller.awaitIdle(s)
			s.verifyApps(twin, apps...)
			return took
		}
		deploy := func(run int) time.Duration {
			shop, cluster := s.newShop(configMapFiles("first", "first", s.newValue()), 1)
			defer shop.stop()
			m := shop.meter(r, fmt.Sprint("run ", run+1))
			defer m.close()
			took := shop.rollOut(m, filesOf(apps), len(apps)+1)
			s.verifyApps(cluster, apps...)
			return took
		}
		floor(apps[:len(apps)/10+1]) // warms the API server
		var times, floors samples
		for run := range s.runs {
			inTurn(run, func() { floors = append(floors, floor(apps)) }, func() { times = append(times, deploy(run)) })
		}
		r.compare("Webhook to Ready", seconds, times.seconds(), floors.seconds(), "bare parallel apply", 1.5)
		r.note("Pushboat: %s. Floor: %s, with %d applies at once of objects that are rendered already. It waits for no status.", times, floors, floorParallel)
		r.note("Each run has new workers, a new Redis and a new namespace. A small bundle is there already, so that the GitRepo is valid.")
		r.note(controllerNote)
	})
}
