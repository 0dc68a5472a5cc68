package main

import (
	"fmt"
	"slices"
	"time"
)

// tip is a commit that the branch was moved to, no sooner than pushed. A force
// push makes a new tip of an old commit, so clusters only ever move forward among tips.
type tip struct {
	commit
	pushed time.Time
}

// explains reports whether deploying the tip could make a change.
func (t tip) explains(r ref, c change) bool {
	wanted, ok := t.tree.objects[r]
	if c.to.present {
		return ok && wanted == c.to.object
	}
	return !ok || wanted.bundle != c.author()
}

// noTip is the origin of a change that no tip explains, and of one that alters no content.
const noTip = -1

// origins returns, for each change, the index of the oldest tip that explains it
// and is not older than the origin of an earlier change.
//
// Only changes by the same bundle count, as bundles reach a commit at different
// times. And only those that had ended when the request arrived count, as the
// proxy may hold one request while newer ones pass.
func (t timeline) origins(r ref, tips []tip) []int {
	origins := make([]int, len(t))
	for i, c := range t {
		origins[i] = noTip
		if !c.altersContent() {
			continue
		}
		oldest := 0
		for j, earlier := range t[:i] {
			if earlier.author() == c.author() && earlier.ended.Before(c.arrived) {
				oldest = max(oldest, origins[j])
			}
		}
		found := slices.IndexFunc(tips[oldest:], func(t tip) bool { return t.pushed.Before(c.arrived) && t.explains(r, c) })
		if found >= 0 {
			origins[i] = oldest + found
		}
	}
	return origins
}

// wrongChanges lists the changes that took an object back to an older commit,
// that passed one of its cluster's pauses, or that a failed hook had to prevent.
func (t timeline) wrongChanges(r ref, tips []tip, pauses []pause) []string {
	var found []string
	for i, origin := range t.origins(r, tips) {
		c := t[i]
		what := fmt.Sprintf("%s of bundle %s went from %s to %s at %s", r, c.author(), c.from, c.to, clock(c.ended))
		switch {
		case !c.altersContent():
		case r == behindFailedHook && c.to.present:
			found = append(found, "an upgrade went ahead after its hook failed: "+what)
		case origin == noTip:
			found = append(found, "the cluster went back, and git did not: "+what)
		case slices.ContainsFunc(pauses, func(p pause) bool { return p.holds(tips[origin], c) }):
			found = append(found, fmt.Sprintf("commit %.7s passed a pause: %s", tips[origin].hash, what))
		}
	}
	return found
}
