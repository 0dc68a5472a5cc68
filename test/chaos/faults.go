package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// longestFault is in steps, and is well over a lease.
const longestFault = 12

// faultKinds lists what can go wrong. A cause returns what it struck, or "" if
// its target is already down, and then does not count.
var faultKinds = []struct {
	name   string
	weight int
	cause  func(*storm) string
}{
	{"broken commit", 2, (*storm).breakBundle},
	{"force push", 4, (*storm).rewind},
	{"webhook lost", 3, func(s *storm) string { return s.change()[:7] }},
	{"webhook repeated", 3, (*storm).repeatWebhook},
	{"webhook reordered", 3, (*storm).reorderWebhooks},
	{"worker killed", 5, func(s *storm) string { return s.kill(s.workers) }},
	{"worker frozen", 5, func(s *storm) string { return s.freeze(s.workers) }},
	{"receiver killed", 2, func(s *storm) string { return s.kill(s.receivers) }},
	{"receiver frozen", 2, func(s *storm) string { return s.freeze(s.receivers) }},
	{"Redis flushed", 2, (*storm).flushRedis},
	{"Redis restarted", 1, (*storm).restartRedis},
	{"Redis key deleted", 3, (*storm).deleteKey},
	{"git server fails", 1, (*storm).failGit},
	{"cluster hangs", 2, func(s *storm) string { return s.outage(testenv.Hang()) }},
	{"cluster refuses", 2, func(s *storm) string {
		return s.outage(pick(s.random, []testenv.Interceptor{testenv.Disconnect(), testenv.Refuse(http.StatusServiceUnavailable)}))
	}},
	{"cluster throttles", 2, func(s *storm) string { return s.outage(testenv.Refuse(http.StatusTooManyRequests)) }},
	{"cluster writes land late", 4, (*storm).holdWrites},
	{"cluster answers are lost", 2, (*storm).loseAnswers},
}

// strike causes one fault.
func (s *storm) strike() {
	total := 0
	for _, kind := range faultKinds {
		total += kind.weight
	}
	for {
		i := 0
		for n := s.random.IntN(total); n >= faultKinds[i].weight; i++ {
			n -= faultKinds[i].weight
		}
		if struck := faultKinds[i].cause(s); struck != "" {
			s.counts[faultKinds[i].name]++
			s.journal.note("%s: %s", faultKinds[i].name, struck)
			return
		}
	}
}

// remedy ends the fault of a target at a step.
type remedy struct {
	target string
	at     int
	apply  func()
}

func (s *storm) down(target string) bool {
	return slices.ContainsFunc(s.pending, func(r remedy) bool { return r.target == target })
}

// disable starts a fault that lasts for up to so many steps, unless the target has one.
func (s *storm) disable(target string, steps int, start, end func()) string {
	if s.down(target) {
		return ""
	}
	start()
	s.pending = append(s.pending, remedy{target, s.now + 2 + s.random.IntN(steps-1), end})
	return target
}

// mend ends the faults that are due by a step.
func (s *storm) mend(by int) {
	s.pending = slices.DeleteFunc(s.pending, func(r remedy) bool {
		if r.at <= by {
			r.apply()
			s.journal.note("%s is back", r.target)
		}
		return r.at <= by
	})
}

func (s *storm) breakBundle() string {
	t := s.tip().tree.clone()
	edit := t.mutate(s.random, fmt.Sprint("v", len(s.history)))
	t.broken, t.flaw = pick(s.random, t.bundleNames()), s.random.IntN(len(flaws))
	s.deliver(s.commit(t, edit))
	return t.broken + " has " + flaws[t.flaw].what
}

// recent returns one of the last few tips.
func (s *storm) recent() commit { return pick(s.random, s.history[max(0, len(s.history)-6):]) }

// rewind returns to an earlier tip, and half the time builds on it at once.
func (s *storm) rewind() string {
	to := s.recent()
	if to.hash == s.tip().hash {
		return ""
	}
	if s.returnTo(to); s.random.IntN(2) == 0 {
		s.change()
	}
	s.deliver(s.tip().hash)
	return "back to " + to.hash[:7]
}

func (s *storm) repeatWebhook() string {
	hash := s.recent().hash
	for range 1 + s.random.IntN(3) {
		s.deliver(hash)
	}
	return hash[:7]
}

func (s *storm) reorderWebhooks() string {
	first, second := s.change(), s.change()
	s.deliver(second)
	return s.disable("the webhook of "+first[:7], 4, func() {}, func() { s.deliver(first) })
}

func (s *storm) kill(members []*member) string {
	m := pick(s.random, members)
	return s.disable(m.name, 4, func() {
		if m.process.Exited() {
			_ = s.alive() // fails the run if it crashed, which the kill would hide
		}
		m.process.Kill()
	}, func() { s.start(m) })
}

func (s *storm) freeze(members []*member) string {
	m := pick(s.random, members)
	return s.disable(m.name, longestFault, func() { m.process.Signal(syscall.SIGSTOP) }, func() { m.process.Signal(syscall.SIGCONT) })
}

const redisTarget = "Redis"

func (s *storm) restartRedis() string {
	return s.disable(redisTarget, 4, s.redis.Stop, func() {
		s.redis.Start()
		s.keys = s.redis.Client()
	})
}

func (s *storm) flushRedis() string {
	if s.down(redisTarget) {
		return ""
	}
	must(s.t, s.keys.FlushAll(context.Background()).Err())
	return "all keys"
}

func (s *storm) deleteKey() string {
	if s.down(redisTarget) {
		return ""
	}
	// Drawn whatever Redis holds, which depends on timing.
	n := s.random.IntN(1 << 20)
	keys, err := s.keys.Keys(context.Background(), "*").Result()
	must(s.t, err)
	if len(keys) == 0 {
		return "none, as Redis is empty"
	}
	slices.Sort(keys)
	must(s.t, s.keys.Del(context.Background(), keys[n%len(keys)]).Err())
	return keys[n%len(keys)]
}

func (s *storm) failGit() string {
	how := pick(s.random, []testenv.Interceptor{testenv.Hang(), testenv.Disconnect(), testenv.Refuse(http.StatusBadGateway)})
	return s.disable("the git server", 4, func() { s.git.Intercept(how) }, func() { s.git.Intercept(nil) })
}

func (s *storm) outage(how testenv.Interceptor) string {
	return s.intercept(pick(s.random, s.clusters), how)
}

func (s *storm) intercept(c *cluster, how testenv.Interceptor) string {
	return s.disable(c.name, 8, func() { c.proxy.Intercept(how) }, c.restore)
}

func (s *storm) holdWrites() string {
	c, delay := pick(s.random, s.clusters), time.Duration(2+s.random.IntN(15))*step
	return s.intercept(c, c.relay(delay, true))
}

func (s *storm) loseAnswers() string {
	c := pick(s.random, s.clusters)
	return s.intercept(c, c.relay(0, false))
}
