package status

import (
	"fmt"
	"strings"

	"github.com/pushboat/pushboat/internal/model"
)

// remainsOf finds the clusters on which the tip has not taken the commit's place. turnOf is the commit whose verdict it has.
func (q *inquiry) remainsOf(turnOf string) remains {
	tip := q.State.Source.Commit
	switch {
	case tip == "" || q.tip().Outcome == Succeeded || q.tip().ChangedNothing:
		return remains{}
	case turnOf == tip:
		return q.findRemains(q.commit)
	}
	return q.findRemains(turnOf)
}

// keepsRunning reports whether every cluster runs the commit, and the tip is not about to take its place.
func (q *inquiry) keepsRunning(r remains) bool {
	everywhere := r.whole > 0 && r.whole == r.total
	return everywhere && (q.tip().Outcome == Failed || q.tip().Hold != nil)
}

// stillRunning corrects the verdict of a commit that the history shows as replaced, and that clusters still run.
func (q *inquiry) stillRunning(out *Verdict, r remains) {
	tip := q.tip()
	out.SupersededBy, out.Newer = "", tip.Commit
	out.say(Succeeded, StillRunning, "Still running %s, because %s %s. %s", r, model.Short(tip.Commit), whyNotLive(tip),
		strings.TrimPrefix(tip.Message, tip.Clusters.liveOn()))
}

// whyNotLive continues a sentence that starts with the tip.
func whyNotLive(tip Verdict) string {
	switch {
	case tip.Reason == Refused, tip.Reason == DeployFailed:
		return "failed, though some of its objects may have been applied"
	case tip.Outcome == Failed:
		return "failed"
	case tip.Hold != nil:
		return "is held"
	}
	return "has not arrived there yet"
}

// remains counts the clusters that run a former commit: whole, or beside bundles of a newer one.
type remains struct{ whole, partly, total int }

func (r remains) clusters() int { return r.whole + r.partly }

func (r remains) String() string {
	switch {
	case r.partly == 0:
		return "on " + Progress{r.whole, r.total}.share()
	case r.whole == 0:
		return "in part on " + Progress{r.partly, r.total}.share()
	}
	return fmt.Sprintf("on %s and in part on %d more", Progress{r.whole, r.total}.share(), r.partly)
}

// findRemains goes by the commit that each deployment last applied. Nothing remains once a newer commit has been ready.
func (q *inquiry) findRemains(commit string) (r remains) {
	own := q.timeline(commit)
	isNewer := map[string]bool{q.State.Source.Commit: true}
	for _, t := range q.newerTimelines(commit) {
		// A commit that was never the tip has no place in the history, and runs as part of whichever contains it.
		if t.has(model.BecameReady) && (own.wasTip() || q.carriers[t.Commit]) {
			return r
		}
		isNewer[t.Commit] = isNewer[t.Commit] || own.wasTip()
	}

	// got means that a cluster was given the commit, moved that a bundle has had a newer one since, and behind that one still lacks the tip.
	type cluster struct{ got, moved, behind bool }
	clusters := map[string]cluster{}
	var anyMoved, anyBehind bool
	for slot, d := range q.State.Desired.All() {
		if d.Action != model.Deploy {
			continue
		}
		c, o := clusters[slot.Cluster], q.State.Observed.At(slot)
		switch {
		case o.Commit == "":
		case isNewer[o.Commit] && !o.AppliedAt.Before(own.Seen): // a rollback's commit may also have come before
			c.moved, anyMoved = true, true
		default:
			c.got = c.got || own.has(model.Applied) || o.Commit == commit || q.carriers[o.Commit]
			c.behind = c.behind || !o.Current(d)
			anyBehind = anyBehind || c.behind
		}
		clusters[slot.Cluster] = c
	}
	if anyMoved && !anyBehind {
		return r
	}
	r.total = len(clusters)
	for _, c := range clusters {
		switch {
		case c.got && !c.moved:
			r.whole++
		case c.got && c.behind:
			r.partly++
		}
	}
	return r
}
