package main

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pushboat/pushboat/internal/tunnel"
)

// The heavy work of the case: large ConfigMaps are deployed, and then listed several times at once.
const (
	largeBundles, largeBundleSize = 16, 512 << 10
	parallelLists                 = 16
)

// agentMemory meters no part, since that would reset the peak.
func agentMemory(s *stage) {
	s.measure("agent", "The agent's memory", func(r *result) {
		// Behind an ingress, an agent also holds a second TLS connection and the system's certificates.
		shop, cluster := s.newTunnelledShop((*installation).ingressURL)
		defer shop.stop()
		defer shop.meter(&result{Case: r.Case}, "all").close() // only for the profiles
		read := func(field string) float64 {
			if shop.agent.Exited() {
				s.t.Fatalf("the agent has ended:\n%s", shop.agent.Tail(20))
			}
			return memoryOf(shop.agent.PID(), field) / (1 << 20)
		}
		const goal = 30

		s.sleep(2 * tunnel.PingAfter)
		r.limit("Idle, with one bundle watched", mebibytes, read("VmRSS"), goal)

		changed := s.watch(cluster, appName(0))
		for range s.rounds {
			commit, value := shop.changeFirstBundle()
			shop.deliver(commit, changed, value)
		}
		changed.stop()
		r.limit(fmt.Sprintf("Peak, after %d pushes", s.rounds), mebibytes, read("VmHWM"), goal)

		deploy := func(bundles int, value string) {
			shop.deploy(smallBundles(0, bundles, value), s.bundles)
			s.verify([]place{cluster}, bundles, value)
		}
		deploy(s.bundles, s.newValue())
		r.limit(fmt.Sprintf("Peak, after a first deploy of %d bundles", s.bundles), mebibytes, read("VmHWM"), goal)

		large := min(largeBundles, s.bundles)
		deploy(large, strings.Repeat("x", largeBundleSize))
		r.limit(fmt.Sprintf("Peak, after %d bundles of %d KiB", large, largeBundleSize>>10), mebibytes, read("VmHWM"), goal)

		start := time.Now()
		size := shop.listThroughTunnel(cluster)
		r.limit(fmt.Sprintf("Peak, after %d large lists at once", parallelLists), mebibytes, read("VmHWM"), goal)
		r.note("Each list has %s, uncompressed, and all took %s. The benchmark asks the gateway for them, in place of a worker.",
			mebibytes.format(float64(size)/(1<<20)), seconds.format(time.Since(start).Seconds()))
		r.note("The agent is a real process behind a TLS ingress. Each peak is that of its whole life so far. At the end, %s of its %s are pages of files, such as its program.",
			mebibytes.format(read("RssFile")), mebibytes.format(read("VmRSS")))
	})
}

// listThroughTunnel lists a Cluster's ConfigMaps several times at once, and returns the bytes of one list.
func (in *installation) listThroughTunnel(p place) int {
	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig: tunnel.Secrets{in.parsedGatewaySecret()}.WorkerTLS(), ForceAttemptHTTP2: true, HTTP2: tunnel.HTTP2(), DisableCompression: true,
	}}
	defer client.CloseIdleConnections()
	url := "https://" + in.gateway.workerListen + "/api/v1/namespaces/" + p.namespace + "/configmaps"
	var sizes [parallelLists]int
	group, ctx := errgroup.WithContext(in.ctx)
	for i := range sizes {
		group.Go(func() error {
			header := http.Header{}
			header.Set(tunnel.ClusterHeader, p.clusterKey().String())
			list, err := send(ctx, client, http.MethodGet, url, header, "")
			sizes[i] = len(list)
			return err
		})
	}
	in.must(group.Wait())
	return sizes[0]
}
