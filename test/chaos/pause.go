package main

import (
	"slices"
	"time"
)

// pause is a time for which the GitRepo or a Cluster was paused.
type pause struct {
	target  string // repoName, or a cluster's name
	edition int    // of the configuration that brought it
	// The span starts once the pause is surely in force. Each end is zero until it has come.
	span
}

func (p pause) covers(cluster string) bool { return p.target == repoName || p.target == cluster }

// holds reports whether the pause had to prevent a change that comes from a tip.
// Work on an older tip may have been under way, and nothing bounds how long that takes under faults.
func (p pause) holds(origin tip, c change) bool {
	return !p.from.IsZero() && origin.pushed.After(p.from) && (p.to.IsZero() || c.arrived.Before(p.to))
}

// pauseAndDrop pauses a target, drops something from git meanwhile, and resumes.
func (s *storm) pauseAndDrop(target string) string {
	name := "the pause of " + target
	if s.down(name) {
		return ""
	}
	// Nothing else is pushed meanwhile: a held change of a sibling would hold the removal anyway.
	// The wait is short, as a frozen worker reads nothing.
	resume := s.pause(target, 4*step)
	s.drop(s.victim())
	time.Sleep(step)
	s.later(name, longestFault-s.random.IntN(longestFault/2), resume)
	return target
}

// pause pauses a target, and waits up to timeout for that to be surely in force.
func (s *storm) pause(target string, timeout time.Duration) (resume func()) {
	index := len(s.oracle.pauses)
	s.oracle.pauses = append(s.oracle.pauses, pause{target: target, edition: s.setPaused(target, true)})
	s.journal.note("%s is paused", target)
	for deadline := time.Now().Add(timeout); s.oracle.pauses[index].from.IsZero() && time.Now().Before(deadline); {
		time.Sleep(step / 5)
		s.notePauses()
	}
	time.Sleep(time.Until(s.oracle.pauses[index].from))
	return func() {
		s.oracle.pauses[index].to = time.Now()
		s.setPaused(target, false)
		s.journal.note("%s is resumed", target)
	}
}

// notePauses starts the span of each pause that every worker has read by now.
func (s *storm) notePauses() {
	for i, p := range s.oracle.pauses {
		lacksIt := func(worker *member) bool { return !worker.process.Exited() && editionOf(worker) < p.edition }
		if p.from.IsZero() && p.to.IsZero() && !slices.ContainsFunc(s.workers, lacksIt) {
			// The step is for a plan that has just begun with the earlier configuration.
			s.oracle.pauses[i].from = time.Now().Add(step)
			s.journal.note("every worker has read the pause of %s", p.target)
		}
	}
}
