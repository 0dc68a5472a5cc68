package main

import (
	"fmt"
	"time"
)

// route is a shop whose one Cluster is reached in one of the two ways.
type route struct {
	*gitRepo
	name    string
	cluster place
}

func (s *stage) newDirectRoute() route {
	shop, cluster := s.newShop(smallBundles(0, 1, s.newValue()), 1)
	return route{shop, "direct", cluster}
}

func (s *stage) newTunnelRoute() route {
	shop, cluster := s.newTunnelledShop((*installation).gatewayURL)
	return route{shop, "tunnel", cluster}
}

func tunnelledPushes(s *stage) {
	s.measure("tunnel", "A tunnel against a direct connection", func(r *result) {
		s.comparePushes(r)
		s.compareFirstDeploys(r)
		r.note("Each way has an installation of its own, on one API server. The agent dials the gateway with no ingress between them.")
	})
}

// comparePushes times both routes as one-push does, in turns.
func (s *stage) comparePushes(r *result) {
	var direct, tunnelled samples
	var steps []func()
	for _, way := range []struct {
		route
		times *samples
	}{{s.newDirectRoute(), &direct}, {s.newTunnelRoute(), &tunnelled}} {
		defer way.stop()
		changed := s.watch(way.cluster, appName(0))
		defer changed.stop()
		for range warmUps {
			commit, value := way.changeFirstBundle()
			way.deliver(commit, changed, value)
		}
		m := way.meter(r, way.name+" pushes")
		defer m.close()
		steps = append(steps, func() {
			commit, value := way.changeFirstBundle()
			m.during(func() { *way.times = append(*way.times, way.deliver(commit, changed, value)) })
		})
	}
	for round := range s.rounds {
		inTurn(round, steps...)
	}
	r.compare("Webhook to object changed", seconds, tunnelled.seconds(), direct.seconds(), "direct", 1.25)
	r.note("Pushes through the tunnel: %s. Direct: %s.", tunnelled, direct)
}

func (g *gitRepo) changeFirstBundle() (commit, value string) {
	value = g.newValue()
	return g.repo.Commit(smallBundles(0, 1, value)), value
}

// compareFirstDeploys times both routes as first-deploy does, in turns.
func (s *stage) compareFirstDeploys(r *result) {
	deploy := func(way route, run int) time.Duration {
		defer way.stop()
		m, value := way.meter(r, fmt.Sprint(way.name, " run ", run+1)), s.newValue()
		defer m.close()
		took := way.rollOut(m, smallBundles(0, s.bundles, value), s.bundles)
		s.verify([]place{way.cluster}, s.bundles, value)
		return took
	}
	s.bareApply([]place{s.newPlace(s.apis[0])}, s.bundles) // warms the API server
	var direct, tunnelled samples
	for run := range s.runs {
		inTurn(run,
			func() { direct = append(direct, deploy(s.newDirectRoute(), run)) },
			func() { tunnelled = append(tunnelled, deploy(s.newTunnelRoute(), run)) })
	}
	r.contrast(fmt.Sprintf("First deploy of %d bundles", s.bundles), seconds, tunnelled.seconds(), direct.seconds(), "direct")
	r.note("First deploys through the tunnel: %s. Direct: %s.", tunnelled, direct)
}
