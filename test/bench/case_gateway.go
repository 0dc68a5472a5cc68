package main

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/agent"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/testenv"
	"github.com/pushboat/pushboat/internal/tunnel"
)

// hub is an installation whose gateway holds a tunnel for each of many places.
type hub struct {
	*installation
	places []place
}

func manyTunnels(s *stage) {
	s.measure("gateway", fmt.Sprintf("One gateway with %d tunnels", s.tunnels), func(r *result) {
		h := &hub{s.newInstallation(), s.newPlaces(s.apis[0], s.tunnels)}
		tokens := h.invite(h.places...)
		h.startGateway()
		start := time.Now()
		stopAgents := h.runAgents(tokens)
		defer stopAgents()
		h.awaitTunnels(start)
		h.idleTunnels(r, "no worker")
		h.restartGateway(r, "no worker")

		s.progress("deploying to %d clusters", s.tunnels)
		others := s.openWatches()
		h.openTunnelledShop(s.tunnels)
		h.awaitWatches(others, s.tunnels)
		h.idleTunnels(r, "watched")
		h.restartGateway(r, "watched")

		r.note("The gateway is a real process. The agents are the real agent's code inside the benchmark's process, with no ingress, and share one API server.")
		r.note(`"Watched" means that the workers have deployed one bundle to each Cluster, and watch it. Memory is the peak of a window of %s.`, s.tunnelIdle)
		r.note("A restart is timed from SIGKILL, with a new gateway started at once, until its gauge and Redis both show every tunnel as open anew.")
	})
}

// runAgents runs an agent for each token in this process, since as many processes would not fit in memory.
func (h *hub) runAgents(tokens []tunnel.Token) (stop func()) {
	log := slog.New(slog.DiscardHandler)
	server, err := agent.NewAPIServer(h.apis[0].config, "default")
	h.must(err)
	client, err := agent.Network{Log: log}.Client(h.gatewayURL())
	h.must(err)
	ctx, cancel := context.WithCancel(h.ctx)
	var running sync.WaitGroup
	for _, token := range tokens {
		token.URL = h.gatewayURL()
		a := agent.New(agent.Options{Token: token, APIServer: server, Gateway: client, StateSecret: token.Name, Version: "bench", Log: log})
		running.Go(func() { a.Run(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// idleTunnels meters one window in which nothing is pushed.
func (h *hub) idleTunnels(r *result, name string) {
	h.progress("idling for %s, %s", h.tunnelIdle, name)
	h.sleep(tunnel.PingAfter) // for the pings to begin
	m, start := h.meter(r, name), time.Now()
	defer m.close()
	m.during(func() { h.sleep(h.tunnelIdle) })
	lost := h.countTunnels(func(opened time.Time) bool { return opened.IsZero() || opened.After(start) })

	r.limit("Gateway's memory, "+name, mebibytes, m.Peak["gateway"]/(1<<20), 1024)
	r.show("Gateway's CPU, of one core, "+name, percent, 100*m.CPU["gateway"]/m.Seconds)
	r.limit("Tunnels lost while idle, "+name, number, float64(lost), 0)
}

// restartGateway kills the gateway, and starts another at the same addresses.
func (h *hub) restartGateway(r *result, name string) {
	start := time.Now()
	h.gateway.Kill()
	h.gateway.Process = testenv.Start(h.t, h.gateway.command)
	h.awaitTunnels(start)
	r.limit("All back after a restart, "+name, seconds, time.Since(start).Seconds(), 60)
}

// awaitTunnels waits until every Cluster has a tunnel that opened after a time. Redis
// alone would not do without that time, as it lists a killed gateway's tunnels until its lease ends.
func (h *hub) awaitTunnels(since time.Time) {
	h.await(func() error {
		h.sleep(100 * time.Millisecond)
		page, err := h.get("http://" + h.gateway.metrics + "/metrics")
		if err != nil {
			return err
		}
		if !strings.Contains(string(page), fmt.Sprintf("\npushboat_tunnels %d\n", len(h.places))) {
			return fmt.Errorf("the gateway does not hold %d tunnels", len(h.places))
		}
		if n := h.countTunnels(since.Before); n < len(h.places) {
			return fmt.Errorf("only %d tunnels are listed in Redis", n)
		}
		return nil
	})
}

// countTunnels asks Redis for each Cluster's tunnel, as a worker does. matches gets the zero time if there is none.
func (h *hub) countTunnels(matches func(opened time.Time) bool) (n int) {
	store := state.New(h.keys)
	for _, p := range h.places {
		tunnels, err := store.Tunnels(h.ctx, p.clusterKey())
		h.must(err)
		var opened time.Time
		if tunnels.Agent.Connected {
			opened = tunnels.Agent.ConnectedAt
		}
		if matches(opened) {
			n++
		}
	}
	return n
}
