package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"
)

// span is a stretch of time.
type span struct{ from, to time.Time }

// claim is a status that said that a commit was ready, at some moment of a span.
type claim struct {
	span
	field  string // where the status said so
	commit string
	// Both are empty for a claim about the whole GitRepo.
	cluster, bundle string
}

// sampleEvery is how often each receiver is asked for the status.
const sampleEvery = 100 * time.Millisecond

// sample passes on every claim that a receiver makes, until its process ends.
func sample(address string, ended <-chan struct{}, heard func(claim)) {
	var readyCommit string
	for {
		select {
		case <-ended:
			return
		case <-time.After(sampleEvery):
		}
		var repo struct{ State, Commit, ReadyCommit string }
		during := readStatus(address+statusPath, &repo)
		if repo.State == "Ready" {
			heard(claim{span: during, field: "the GitRepo", commit: repo.Commit})
		}
		if repo.ReadyCommit != "" && repo.ReadyCommit != readyCommit {
			readyCommit = repo.ReadyCommit
			// This speaks of the past, so its span has no start.
			heard(claim{span: span{to: during.to}, field: "readyCommit", commit: readyCommit})
		}

		var page struct {
			Items []struct{ Bundle, Cluster, State, Commit, Action string }
		}
		during = readStatus(address+statusPath+"/deployments", &page)
		for _, d := range page.Items {
			if bundle, _ := bundleNamed(d.Bundle); d.State == "Ready" && d.Action == "deploy" {
				heard(claim{span: during, field: "bundle " + bundle, commit: d.Commit, cluster: d.Cluster, bundle: bundle})
			}
		}
	}
}

// readStatus returns how long the request was under way. One that fails, as many do under faults, leaves into empty.
func readStatus(address string, into any) span {
	from := time.Now()
	if body, err := getFrom(address); err == nil {
		_ = json.Unmarshal([]byte(body), into) // saysReady reports a reply that is not JSON
	}
	return span{from, time.Now()}
}

// amnesia is what faults have kept Pushboat from knowing.
type amnesia struct {
	// losses are the times at which Redis lost some or all of its data.
	losses []time.Time
	// snapshots are those that Redis was restored from since the clusters last settled.
	snapshots []snapshot
}

// mayBeUnknown reports whether the stored state can lack a change through no fault
// of Pushboat's. When Redis forgets a job, its worker still writes until the lease ends.
func (a amnesia) mayBeUnknown(c change) bool {
	return c.late || slices.ContainsFunc(a.losses, func(lost time.Time) bool { return c.arrived.Sub(lost).Abs() < lease })
}

// believable returns the states that the object may have had during a span, newest
// first, and then those from before changes that may be unknown.
func (t timeline) believable(during span, a amnesia) []state {
	var states []state
	for _, c := range slices.Backward(t) {
		if c.began.After(during.to) {
			continue
		}
		states = append(states, c.to)
		if c.ended.Before(during.from) && !a.mayBeUnknown(c) {
			return states
		}
	}
	return append(states, state{})
}

// allows reports whether the claim can be true while an object has a state.
func (c claim) allows(want tree, r ref, s state) bool {
	wanted, isWanted := want.objects[r]
	if isWanted {
		return !c.covers(wanted.bundle) || (s.present && s.value == wanted.value)
	}
	return s == state{} || !c.covers(s.bundle)
}

func (c claim) covers(bundle string) bool { return c.bundle == "" || c.bundle == bundle }

// refutations lists what a cluster lacked of a commit while it was claimed to be
// ready. The commit was first pushed as the tip t.
func (c claim) refutations(t tip, timelines map[ref]timeline, a amnesia) []string {
	spans := []span{c.span}
	for _, s := range a.snapshots {
		// Restored, Redis repeats what it said then. Of a later commit it said nothing.
		if s.restored.Before(c.to) && t.pushed.Before(s.taken.to) {
			spans = append(spans, s.taken)
		}
	}
	var found []string
	if t.tree.broken != "" && c.covers(t.tree.broken) {
		found = append(found, fmt.Sprintf("bundle %s has %s", t.tree.broken, flaws[t.tree.flaw].what))
	}
	refs := maps.Clone(t.tree.objects)
	for r := range timelines {
		refs[r] = object{}
	}
	for r := range refs {
		var states []state
		for _, during := range spans {
			states = append(states, timelines[r].believable(during, a)...)
		}
		if !slices.ContainsFunc(states, func(s state) bool { return c.allows(t.tree, r, s) }) {
			wanted, isWanted := t.tree.objects[r]
			found = append(found, fmt.Sprintf("%s was %s, not %s", r, states[0], state{object: wanted, present: isWanted}))
		}
	}
	slices.Sort(found)
	return found
}
