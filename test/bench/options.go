package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"
)

// options are the flags.
type options struct {
	cases        []string
	rounds, runs int

	bundles, manyBundles, fleetBundles, renamedBundles int
	clusters, hugeClusters, offlineClusters, tunnels   int
	apps, objects, releases, servers                   int
	hookRepos, deliveries, polledRepos, refs           int

	idle, troubledIdle, tunnelIdle, hang, patience time.Duration

	workerFlags                    []string
	programs, profile, json, again string
}

func parseOptions(args []string) (options, error) {
	var o options
	f := flag.NewFlagSet("bench", flag.ExitOnError)
	cases := f.String("cases", "all", "cases to run, separated by commas: "+strings.Join(caseNames(), ", "))
	f.IntVar(&o.rounds, "rounds", 30, "rounds of each push that is timed; fewer where a round is slow")
	f.IntVar(&o.runs, "runs", 3, "runs of each rollout that is timed; three times as many bursts of receiver")
	f.IntVar(&o.bundles, "bundles", 1260, "bundles of first-deploy, one-change, tunnel and agent")
	f.IntVar(&o.manyBundles, "many-bundles", 12600, "bundles of one-change's larger size; 0 leaves it out")
	f.IntVar(&o.objects, "objects", 200, "objects in the bundle of distant-change and distant-install; a multiple of 10")
	f.IntVar(&o.apps, "apps", 200, "apps of app-deploy")
	f.IntVar(&o.renamedBundles, "renamed-bundles", 1000, "bundles of rename, which is compared with a tenth as many")
	f.IntVar(&o.refs, "refs", 100000, "refs of many-refs")
	f.IntVar(&o.offlineClusters, "offline-clusters", 2000, "offline Clusters of troubled-idle; a quarter as many deployments fail, and as many are stuck")
	f.DurationVar(&o.troubledIdle, "troubled-idle", 150*time.Second, "how long troubled-idle waits for retries to back off, and then its window")
	f.IntVar(&o.clusters, "clusters", 500, "Clusters of chart-rollout, and of fleet-update and the cases that use its fleet")
	f.IntVar(&o.hugeClusters, "huge-clusters", 4000, "Clusters of huge-fleet, which is compared with an eighth as many")
	f.IntVar(&o.fleetBundles, "fleet-bundles", 50, "bundles on each Cluster of those fleets")
	f.IntVar(&o.servers, "servers", 3, "API servers behind the Clusters of chart-rollout and fleet-update")
	f.IntVar(&o.releases, "releases", 200, "Helm releases of helm-upgrade")
	f.IntVar(&o.hookRepos, "hook-repos", 10000, "GitRepos of the larger receiver")
	f.IntVar(&o.deliveries, "deliveries", 2000, "webhooks in each burst of receiver")
	f.IntVar(&o.polledRepos, "polled-repos", 300, "GitRepos that are polled in idle")
	f.IntVar(&o.tunnels, "tunnels", 2000, "tunnels of gateway")
	f.DurationVar(&o.tunnelIdle, "tunnel-idle", 30*time.Second, "each of gateway's two windows; 2m30s is sure to hold a garbage collection")
	f.DurationVar(&o.hang, "hang", 25*time.Second, "the time over which busy-push's rounds are spread")
	f.DurationVar(&o.idle, "idle", time.Minute, "the least window of idle; with 5m30s or more nothing is scaled")
	f.DurationVar(&o.patience, "patience", 20*time.Minute, "how long any one wait may take")
	workerFlags := f.String("worker-flags", "", "further flags of the workers, separated by spaces")
	f.StringVar(&o.programs, "programs", "", "folder with a receiver, a worker, a gateway and an agent to use (default: build them)")
	f.StringVar(&o.profile, "profile", "", "folder for CPU and heap profiles of each timed part; also prints the servers' CPU and the requests by kind")
	f.StringVar(&o.json, "json", "", "file for the results; a chart (.svg) and a table (.md) are written beside it")
	f.StringVar(&o.again, "from", "", "run nothing, and write the chart and the table of this file of results again")
	if err := f.Parse(args); err != nil {
		return o, err
	}
	o.workerFlags = strings.Fields(*workerFlags)
	var err error
	if o.cases, err = chooseCases(*cases); err != nil {
		return o, fmt.Errorf("-cases: %w", err)
	}
	switch {
	case f.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", f.Arg(0))
	case min(o.rounds, o.runs, o.bundles, o.fleetBundles, o.releases, o.deliveries, o.polledRepos, o.tunnels, o.objects, o.apps, o.refs, o.offlineClusters) < 1:
		return o, errors.New("rounds, runs and sizes must be positive")
	case o.manyBundles != 0 && o.manyBundles <= o.bundles:
		return o, errors.New("-many-bundles must be 0, or more than -bundles")
	case o.clusters < 10 || o.servers < 2:
		return o, errors.New("-clusters must be at least 10 and -servers at least 2, so that a tenth can hang")
	case o.hugeClusters < hugeGrowth || (o.wants("huge-fleet") && o.fleetBundles < 2):
		return o, fmt.Errorf("huge-fleet needs at least %d Clusters and 2 bundles", hugeGrowth)
	case o.objects%10 != 0:
		return o, errors.New("-objects must be a multiple of 10")
	case o.renamedBundles < renameGrowth:
		return o, fmt.Errorf("-renamed-bundles must be at least %d", renameGrowth)
	case o.hookRepos <= fewHookRepos:
		return o, fmt.Errorf("-hook-repos must be more than %d", fewHookRepos)
	}
	return o, nil
}

// wants reports whether any of the cases is to run.
func (o options) wants(cases ...string) bool {
	return slices.ContainsFunc(cases, func(name string) bool { return slices.Contains(o.cases, name) })
}
