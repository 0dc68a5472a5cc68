package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	// hugeGrowth is how many times larger the fleet is than its floor.
	hugeGrowth = 8
	// oneClusterRounds is how often each change to one Cluster is made.
	oneClusterRounds = 5
)

// hugeFleet is one GitRepo on the stand-in's clusters. Its last bundle is a chart, and the others are small bundles.
type hugeFleet struct {
	*gitRepo
	places []place
	value  string
	// slowCalls has the slowest of each part.
	slowCalls []slowCall
}

// hugeFigures are what one size of fleet gave.
type hugeFigures struct {
	// firstDeploy and update are in seconds for each deployment.
	firstDeploy, update float64
	redisBytes          float64
	slowCall            slowCall
	peaks               map[string]float64
	// These are for one Cluster: a commit of its values, the request for the status after that, and an edit of its labels.
	commit, status, relabel traffic
}

func hugeFleetCase(s *stage) {
	s.measure("huge-fleet", fmt.Sprintf("%d bundles on %d clusters in one GitRepo, on a stand-in for their API servers", s.fleetBundles, s.hugeClusters), func(r *result) {
		s.apis = []*apiServer{startStandIn(s.t)}
		fewClusters := s.hugeClusters / hugeGrowth
		few, many := s.playHugeFleet(r, fewClusters), s.playHugeFleet(r, s.hugeClusters)

		floor := fmt.Sprintf("at %d clusters", fewClusters)
		r.compare("First deploy, time per deployment", seconds, many.firstDeploy, few.firstDeploy, floor, 1.25)
		r.compare("Update, time per deployment", seconds, many.update, few.update, floor, 1.25)
		r.limit("The slowest Redis call", seconds, many.slowCall.took.Seconds(), 0.05)
		r.limit("Redis' memory per deployment", kilobytes, many.redisBytes/1e3/float64(s.hugeClusters*s.fleetBundles), 2.5)
		for _, name := range slices.Sorted(maps.Keys(many.peaks)) {
			r.limit("Peak memory of "+name, mebibytes, many.peaks[name]/(1<<20), 1536)
		}
		for _, change := range []struct {
			name      string
			many, few traffic
		}{
			{"One Cluster's values", many.commit, few.commit},
			{"The status after that", many.status, few.status},
			{"One Cluster's labels", many.relabel, few.relabel},
		} {
			r.limit(change.name+", share of Redis read", percent, 100*change.many.bytesOut/many.redisBytes, 1)
			r.contrast(change.name+", bytes from Redis", kilobytes, change.many.bytesOut/1e3, change.few.bytesOut/1e3, floor)
			r.contrast(change.name+", Redis commands", number, change.many.commands, change.few.commands, floor)
		}
		r.note("STAND-IN: the API servers are one process that keeps each cluster's objects in memory. Every object was found there after each rollout.")
		r.note("One bundle is a chart with values for each Cluster, and the others are small. One of those is there before the first deploy, which changes it, so that the GitRepo is valid.")
		r.note("During the rollouts, the receiver is asked for the GitRepo's status and the overview page every two seconds.")
		r.note("A Redis call's time is by the clock, with Redis first in line for a core. Scripts and transactions count whole.")
		r.note("Reads are medians of %d rounds, each less what an idle window of the same length read. A share is of Redis' used memory.", oneClusterRounds)
	})
}

// playHugeFleet measures a new installation with so many Clusters.
func (s *stage) playHugeFleet(r *result, clusters int) (figures hugeFigures) {
	in := s.newInstallation()
	defer in.stop()
	if !in.noteSlowCalls() {
		r.note("At %d clusters, Redis could not be given priority, so a call's time may include long waits for a core.", clusters)
	}
	empty, usages := in.redisMemory(), len(r.Usage)
	h := newHugeFleet(in, clusters)
	h.noteSlowest(r, "the first bundle")

	figures.firstDeploy = h.timedRollout(r, "first deploy").Seconds() / float64(h.deployments())
	figures.update = h.timedRollout(r, "update").Seconds() / float64(h.deployments())
	figures.redisBytes = h.redisMemory() - empty
	figures.commit, figures.status = h.commitToOneCluster(r)
	figures.relabel = h.relabelOneCluster(r)
	h.verify(h.places[2:], h.fleetBundles, h.value)

	figures.slowCall = slices.MaxFunc(h.slowCalls, func(x, y slowCall) int { return cmp.Compare(x.took, y.took) })
	figures.peaks = map[string]float64{}
	for _, u := range r.Usage[usages:] {
		for name, peak := range u.Peak {
			figures.peaks[name] = max(figures.peaks[name], peak)
		}
	}
	return figures
}

// relabelledFile holds the one Cluster whose labels are edited.
const relabelledFile = "relabelled"

// newHugeFleet returns once one bundle is on each Cluster.
func newHugeFleet(in *installation, clusters int) *hugeFleet {
	in.progress("deploying one bundle to %d clusters", clusters)
	h := &hugeFleet{places: in.newPlaces(in.apis[0], clusters)}
	in.configureFile(relabelledFile, clusterYAML(h.places[0], shopName))
	in.configureClusters(shopName, h.places[1:])
	h.gitRepo = in.openShop(smallBundles(0, 1, in.newValue()), clusters)
	return h
}

func (h *hugeFleet) deployments() int { return len(h.places) * h.fleetBundles }

func (h *hugeFleet) part(name string) string { return fmt.Sprintf("%s on %d", name, len(h.places)) }

func (h *hugeFleet) noteSlowest(r *result, name string) {
	call := h.slowestCall()
	h.slowCalls = append(h.slowCalls, call)
	r.note("The slowest Redis call of %s took %s: %.120s.", h.part(name), seconds.format(call.took.Seconds()), call.what)
}

// chartName is the chart's folder, release and ConfigMap.
func (h *hugeFleet) chartName() string { return appName(h.fleetBundles - 1) }

// chart gives each Cluster the fleet's value, followed by its label "suffix". customizations are further lines of fleet.yaml.
func (h *hugeFleet) chart(customizations string) map[string]string {
	files := configMapChart(h.chartName(), fmt.Sprintf(`{value: '%s${ get .ClusterLabels "suffix" }', cluster: '${ .ClusterName }'}`, h.value))
	files["apps/"+h.chartName()+"/fleet.yaml"] += customizations
	return files
}

// timedRollout gives every bundle a new value.
func (h *hugeFleet) timedRollout(r *result, name string) time.Duration {
	h.progress("%s clusters", h.part(name))
	h.value = h.newValue()
	files := smallBundles(0, h.fleetBundles-1, h.value)
	maps.Copy(files, h.chart(""))
	m := h.meter(r, h.part(name))
	defer m.close()
	var failure error
	reported := time.Now()
	stop := every(2*time.Second, func() {
		s, err := h.status()
		if err == nil {
			_, err = h.get("http://" + h.receiver.api + "/")
		}
		failure = cmp.Or(failure, err)
		if time.Since(reported) > 30*time.Second {
			reported = time.Now()
			h.progress("%v", s.Deployments.States)
		}
	})
	defer stop()
	took := h.rollOut(m, files, h.deployments())
	if stop(); failure != nil {
		r.Errors = append(r.Errors, fmt.Sprintf("during the %s: %v", h.part(name), failure))
	}
	h.awaitQuiet()
	h.progress("that took %s", seconds.format(took.Seconds()))
	h.noteSlowest(r, "the "+name)
	h.verify(h.places, h.fleetBundles, h.value)
	return took
}

// commitToOneCluster returns what Redis is asked for a commit that changes one Cluster's values, and for the next status.
func (h *hugeFleet) commitToOneCluster(r *result) (change, status traffic) {
	p := h.places[1]
	changed := h.watch(p, h.chartName())
	defer changed.stop()
	m := h.meter(r, h.part("commits"))
	defer m.close()
	var changes, statuses []traffic
	for range oneClusterRounds {
		value := h.newValue()
		commit := h.repo.Commit(h.chart(fmt.Sprintf("targetCustomizations: [{clusterName: %s, helm: {values: {value: %s}}}]\n", p.namespace, value)))
		m.during(func() {
			changes = append(changes, h.addedTraffic(func() {
				h.deliver(commit, changed, value)
				h.awaitQuiet()
			}))
			statuses = append(statuses, h.addedTraffic(func() { h.awaitReady(commit, h.deployments()) }))
		})
	}
	h.noteSlowest(r, "the commits")
	return medianTraffic(changes), medianTraffic(statuses)
}

// relabelOneCluster returns what Redis is asked for an edit of a label that one Cluster's values use.
func (h *hugeFleet) relabelOneCluster(r *result) traffic {
	p := h.places[0]
	changed := h.watch(p, h.chartName())
	defer changed.stop()
	m := h.meter(r, h.part("label edits"))
	defer m.close()
	var changes []traffic
	for range oneClusterRounds {
		suffix := h.newValue()
		m.during(func() {
			changes = append(changes, h.addedTraffic(func() {
				start := time.Now()
				h.configureFile(relabelledFile, clusterYAML(p, shopName, "suffix: "+suffix))
				changed.since(start, h.value+suffix)
				h.awaitQuiet()
			}))
		})
	}
	h.awaitReady(h.repo.Head(), h.deployments())
	h.noteSlowest(r, "the label edits")
	return medianTraffic(changes)
}

// addedTraffic is that of a part, less that of as long a wait. Checks and leases go on all the time.
func (in *installation) addedTraffic(part func()) traffic {
	start := time.Now()
	all := in.trafficDuring(part)
	took := time.Since(start)
	return all.less(in.trafficDuring(func() { in.sleep(took) }))
}

// medianTraffic is at least one command and one byte, which keeps noise from making a ratio meaningless.
func medianTraffic(rounds []traffic) traffic {
	var commands, bytes []float64
	for _, round := range rounds {
		commands, bytes = append(commands, round.commands), append(bytes, round.bytesOut)
	}
	return traffic{max(median(commands), 1), max(median(bytes), 1)}
}
