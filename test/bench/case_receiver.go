package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pushboat/pushboat/internal/testenv"
)

const (
	fewHookRepos = 10
	connections  = 16
)

// hookTarget is a server that takes bursts of webhooks, spread over its GitRepos.
type hookTarget struct {
	*stage
	address     string
	repos, sent int
	times       samples // for each delivery
}

func (s *stage) hookURL(i int) string { return fmt.Sprintf("%s/team/repo-%05d.git", s.git.URL, i) }

func webhooks(s *stage) {
	s.measure("receiver", "Receiver", func(r *result) {
		self, err := os.Executable()
		s.must(err)
		bare, bareRedis := &hookTarget{stage: s, repos: fewHookRepos}, testenv.Redis(s.t)
		testenv.Serve(s.t, func() testenv.Command {
			bare.address = testenv.FreeAddr(s.t)
			return testenv.Command{Path: self, Args: []string{bareCommand, bare.address, bareRedis.Addr}}
		}, func() error { return testenv.GetOK("http://" + bare.address + "/readyz") })
		bare.burst(s.deliveries)
		steps := []func(){func() { bare.times = append(bare.times, bare.burst(s.deliveries)) }}

		var targets []*hookTarget
		for _, repos := range []int{fewHookRepos, s.hookRepos} {
			in, documents := s.newInstallation(), make([]string, repos)
			for i := range documents {
				documents[i] = gitRepoYAML(appName(i), s.hookURL(i), "paths: [apps/*]")
			}
			in.configure(documents...)
			in.startReceiver()
			h := &hookTarget{stage: s, address: in.receiver.listen, repos: repos}
			if h.burst(max(repos, s.deliveries)); in.jobs() != repos {
				s.t.Fatalf("Redis holds %d jobs after webhooks for %d GitRepos", in.jobs(), repos)
			}
			m := in.meter(r, fmt.Sprint(repos, " GitRepos"))
			defer m.close()
			targets = append(targets, h)
			steps = append(steps, func() {
				requests := h.prepare(s.deliveries)
				m.during(func() { h.times = append(h.times, h.deliver(requests)) })
			})
		}
		for round := range 3 * s.runs {
			inTurn(round, steps...)
		}
		if stored, err := bareRedis.Client().Get(s.ctx, bareCounter).Int(); stored != bare.sent {
			s.t.Fatalf("the bare handler stored %d of %d deliveries: %v", stored, bare.sent, err)
		}

		few, many := targets[0].times, targets[1].times
		r.contrast(fmt.Sprintf("Time per delivery, %d GitRepos", fewHookRepos), seconds, few.seconds(), bare.times.seconds(), "a bare handler")
		r.contrast(fmt.Sprintf("Time per delivery, %d GitRepos", s.hookRepos), seconds, many.seconds(), few.seconds(), fmt.Sprint("with ", fewHookRepos))
		r.note("Deliveries a second: %.0f with %d GitRepos (%s), %.0f with %d (%s), and %.0f for the bare handler (%s).",
			1/few.seconds(), fewHookRepos, few, 1/many.seconds(), s.hookRepos, many, 1/bare.times.seconds(), bare.times)
		_, body := pushEvent(s.hookURL(0), strings.Repeat("0", 40))
		r.note("Bursts of %d imitated GitHub events of %d bytes, on %d connections. Each has a new commit and is answered 202. No worker runs.",
			s.deliveries, len(body), connections)
	})
}

func (h *hookTarget) burst(n int) time.Duration { return h.deliver(h.prepare(n)) }

// prepare signs and encodes requests in advance, since the sender shares the cores.
func (h *hookTarget) prepare(n int) [][]byte {
	requests := make([][]byte, n)
	for i := range requests {
		h.sent++
		header, body := pushEvent(h.hookURL(h.sent%h.repos), fmt.Sprintf("%040x", h.sent))
		request, err := http.NewRequest(http.MethodPost, "http://"+h.address+"/webhook", strings.NewReader(body))
		h.must(err)
		request.Header = header
		var wire bytes.Buffer
		h.must(request.Write(&wire))
		requests[i] = wire.Bytes()
	}
	return requests
}

// deliver returns the time of all the requests, divided by their number.
func (h *hookTarget) deliver(requests [][]byte) time.Duration {
	var senders errgroup.Group
	var taken atomic.Int64
	start := time.Now()
	for range connections {
		senders.Go(func() error {
			conn, err := new(net.Dialer).DialContext(h.ctx, "tcp", h.address)
			if err != nil {
				return err
			}
			defer conn.Close()
			err = conn.SetDeadline(start.Add(h.patience))
			replies := bufio.NewReader(conn)
			for i := taken.Add(1); err == nil && i <= int64(len(requests)); i = taken.Add(1) {
				if _, err = conn.Write(requests[i-1]); err == nil {
					err = accepted(replies)
				}
			}
			return err
		})
	}
	h.must(senders.Wait())
	return time.Since(start) / time.Duration(len(requests))
}

func accepted(replies *bufio.Reader) error {
	response, err := http.ReadResponse(replies, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusAccepted {
		body, _ := io.ReadAll(response.Body)
		return fmt.Errorf("a webhook was answered %s: %s", response.Status, body)
	}
	return nil
}
