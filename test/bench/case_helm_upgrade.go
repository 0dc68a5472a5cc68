package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/testenv"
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
		program := filepath.Join(s.t.TempDir(), "helmloop")
		s.output(testenv.Command{
			Path: testenv.Program(s.t, "go"), Args: []string{"build", "-buildvcs=false", "-ldflags=-w", "-o", program, "."},
			Dir: filepath.Join(testenv.Root(s.t), "test", "bench", "helmloop"),
		})
		shop, cluster := s.newShop(charts(s.releases, s.newValue()), s.releases)
		twin := s.newPlace(cluster.api)
		loop := func(parallel int, flags ...string) time.Duration {
			value := s.newValue()
			flags = append(flags, "-kubeconfig", s.kubeconfigFile(twin), "-value", value,
				"-chart", filepath.Join(shop.repo.Dir, "apps", appName(0)), "-parallel", strconv.Itoa(parallel))
			for i := range s.releases {
				flags = append(flags, appName(i))
			}
			took, err := time.ParseDuration(s.output(testenv.Command{Path: program, Args: flags}) + "s")
			s.must(err)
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
		loop(helmParallel, "-install")
		loop(helmParallel)
		warmUp := shop.meter(&result{Case: "set-up"}, "releases")
		upgrade(warmUp)
		warmUp.close()

		m := shop.meter(r, "upgrades")
		defer m.close()
		var times, serial, parallel samples
		for run := range s.runs {
			inTurn(run,
				func() { times = append(times, upgrade(m)) },
				func() { serial = append(serial, loop(1)) },
				func() { parallel = append(parallel, loop(helmParallel)) })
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

// output runs a program to its end, and returns the last line that it wrote.
func (s *stage) output(c testenv.Command) string {
	p := testenv.Start(s.t, c)
	select {
	case <-p.Done():
	case <-s.ctx.Done():
		s.t.Fatalf("interrupted")
	case <-time.After(s.patience):
	}
	if err := p.Wait(time.Second); err != nil {
		s.t.Fatalf("%s: %v\n%s", filepath.Base(c.Path), err, p.Tail(20))
	}
	return strings.TrimSpace(p.Tail(1))
}
