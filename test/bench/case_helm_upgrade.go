package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// charts returns bundles that are each a chart of one ConfigMap.
func charts(n int, value string) map[string]string {
	files := map[string]string{}
	for i := range n {
		maps.Copy(files, configMapChart(appName(i), fmt.Sprintf("{value: %q}", value)))
	}
	return files
}

// helmParallel is the number of Helm loops in the second, tighter floor.
const helmParallel = 8

func helmReleases(s *stage) {
	s.measure("helm-upgrade", fmt.Sprintf("Upgrade of %d Helm releases", s.releases), func(r *result) {
		helm := s.buildHelmLoop()
		shop, cluster := s.newShop(charts(s.releases, s.newValue()), s.releases)
		twin := s.newPlace(cluster.api)
		loop := func(parallel int, install bool) time.Duration {
			value := s.newValue()
			work := helmWork{Chart: filepath.Join(shop.repo.Dir, "apps", appName(0)), Parallel: parallel, Install: install}
			for i := range s.releases {
				work.Releases = append(work.Releases, helmRelease{Kubeconfig: twin.kubeconfig(), Name: appName(i), Values: map[string]string{"value": value}})
			}
			took := helm.run(work)
			s.verify([]place{twin}, s.releases, value)
			return took
		}
		revision := 1
		upgrade := func(m *meter) time.Duration {
			value := s.newValue()
			took := shop.rollOut(m, charts(s.releases, value), s.releases)
			s.verify([]place{cluster}, s.releases, value)
			revision++
			s.verifyRevision(cluster, revision)
			return took
		}
		// From the second upgrade on, each also deletes an old revision.
		loop(helmParallel, true)
		loop(helmParallel, false)
		warmUp := shop.meter(&result{Case: "set-up"}, "releases")
		upgrade(warmUp)
		warmUp.close()

		m := shop.meter(r, "upgrades")
		defer m.close()
		var times, serial, parallel samples
		for run := range s.runs {
			inTurn(run,
				func() { times = append(times, upgrade(m)) },
				func() { serial = append(serial, loop(1, false)) },
				func() { parallel = append(parallel, loop(helmParallel, false)) })
		}
		r.compare("Webhook to Ready", seconds, times.seconds(), serial.seconds(), "a bare Helm SDK loop", 1.5)
		r.contrast("The same", seconds, times.seconds(), parallel.seconds(), fmt.Sprint(helmParallel, " such loops at once"))
		r.note("Pushboat: %s. Floor: %s, with shared discovery, no OpenAPI validation and no rate limit.", times, serial)
	})
}

// verifyRevision fails unless every release has this revision deployed.
func (s *stage) verifyRevision(p place, revision int) {
	list, err := p.api.core.Secrets(p.namespace).List(s.ctx, metav1.ListOptions{
		LabelSelector: fmt.Sprint("owner=helm,status=deployed,version=", revision),
	})
	if s.must(err); len(list.Items) != s.releases {
		s.t.Fatalf("%d of %d releases have revision %d deployed", len(list.Items), s.releases, revision)
	}
}
