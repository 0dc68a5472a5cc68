package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"time"
)

// renameGrowth is how many times more bundles the larger GitRepo has.
const renameGrowth = 10

// renamer is an installation whose bundles each hold one ConfigMap, with a suffix to its name.
type renamer struct {
	*gitRepo
	cluster place
	size    int
	suffix  string
	meter   *meter
	times   samples
}

func renameEverywhere(s *stage) {
	s.measure("rename", fmt.Sprintf("A ConfigMap renamed in each of %d bundles", s.renamedBundles), func(r *result) {
		few, many := s.newRenamer(r, s.renamedBundles/renameGrowth), s.newRenamer(r, s.renamedBundles)
		defer few.meter.close()
		defer many.meter.close()
		var floors samples
		for run := range s.runs {
			inTurn(run, few.rename, many.rename, func() { floors = append(floors, s.bareRename(many.size)) })
		}
		floor := fmt.Sprint("among ", few.size)
		r.compare("CPU per bundle", seconds, many.cpuPerBundle(), few.cpuPerBundle(), floor, 1.25)
		r.contrast("Time per bundle", seconds, many.times.seconds()/float64(many.size), few.times.seconds()/float64(few.size), floor)
		r.contrast("Webhook to Ready", seconds, many.times.seconds(), floors.seconds(), "bare parallel apply and delete")
		r.note("CPU is that of workers, receiver, Redis, API server and etcd, over all runs. Among %d: %s. Among %d: %s. Floor: %s.",
			many.size, many.times, few.size, few.times, floors)
	})
}

func (s *stage) newRenamer(r *result, size int) *renamer {
	n := &renamer{size: size, suffix: s.newValue()}
	n.gitRepo, n.cluster = s.newShop(n.files(), size)
	n.meter = n.installation.meter(r, fmt.Sprint("among ", size))
	return n
}

func (n *renamer) files() map[string]string {
	files := map[string]string{}
	for i := range n.size {
		maps.Copy(files, configMapFiles(appName(i), appName(i)+"-"+n.suffix, n.suffix))
	}
	return files
}

func (n *renamer) rename() {
	old := n.suffix
	n.suffix = n.newValue()
	n.times = append(n.times, n.rollOut(n.meter, n.files(), n.size))
	want := map[string]string{}
	for i := range n.size {
		want[appName(i)+"-"+old], want[appName(i)+"-"+n.suffix] = gone, n.suffix
	}
	n.verifyEach(n.cluster, want)
}

func (n *renamer) cpuPerBundle() float64 {
	m := n.meter
	return (m.ownCPU() + m.ServerCPU[n.cluster.api.name()] + m.ServerCPU["etcd"]) / float64(m.Parts*n.size)
}

// bareRename times one apply and one delete for each bundle.
func (s *stage) bareRename(bundles int) time.Duration {
	twin, value := s.newPlace(s.apis[0]), s.newValue()
	s.bareApply([]place{twin}, bundles)
	return s.timeParallel(bundles, func(ctx context.Context, i int) error {
		if err := twin.apply(ctx, appName(i)+"-"+value, value); err != nil {
			return err
		}
		_, err := send(ctx, twin.api.http, http.MethodDelete, twin.url(configMapPath)+"/"+appName(i), nil, "")
		return err
	})
}
