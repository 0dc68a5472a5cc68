package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

func count(members []*member, is func(*member) bool) int {
	n := 0
	for _, m := range members {
		if is(m) {
			n++
		}
	}
	return n
}

func (p *planner) wake(at time.Time) {
	if p.out.Wake.IsZero() || at.Before(p.out.Wake) {
		p.out.Wake = at
	}
}

// room is what a pass over the stages has left to give.
type room struct {
	// unavailable and installing count over all stages.
	unavailable, installing int
	// unread means that some record has yet to be read, so that unavailable may be too low.
	unread bool
}

// provenEverywhere reports whether every member is ready on what it was last given, and has
// soaked. The last of those results may have come in together with the next commit.
func (r *rollout) provenEverywhere() bool {
	for _, st := range r.stages {
		for _, m := range st.members {
			if !m.seen.Soaked(st.soak) || m.old.Hold != nil || m.old.Behind() || !m.seen.Available(m.old) {
				return false
			}
		}
	}
	return true
}

// prepare examines every member, and deals with those that are to go back, which wait for no stage.
func (r *rollout) prepare() (all []*member, returning map[*member]bool) {
	proven := r.provenEverywhere()
	for _, st := range r.stages {
		for _, m := range st.members {
			r.examine(m, st, proven)
		}
		if all = append(all, st.members...); r.strict {
			st.tolerance = min(st.tolerance, max(count(st.members, func(m *member) bool { return !m.skipped })-1, 0))
		}
	}
	returning = map[*member]bool{}
	full := count(all, (*member).undoable) >= r.pace
	for _, st := range r.stages {
		r.rollBack(st, full, returning)
	}
	for _, m := range all {
		// A broken cluster need not wait for the version that was good everywhere.
		if m.waiting() && m.broken() && m.want.Digest == m.staging.Good.Digest {
			r.start(m)
		}
	}
	return all, returning
}

// run gives the wanted version to the clusters whose turn it is.
func (r *rollout) run() {
	all, returning := r.prepare()
	left := room{
		unavailable: count(all, (*member).unavailable),
		installing:  count(all, func(m *member) bool { return m.started && m.fresh() && !m.old.Dependent }),
		unread:      r.pace < r.size && slices.ContainsFunc(r.stages, (*stage).unread),
	}

	progress := model.Rollout{Bundle: r.bundle}
	blocked, open, finished := 0, true, true
	for i, st := range r.stages {
		rejected := slices.ContainsFunc(st.members, (*member).rejected)
		asks := open && !rejected && r.advance(st, r.stages[:i], &left)
		soak := r.soakOf(st, r.stages[i+1:])
		lagging := r.lagging(st, soak)
		progress.Soaks = progress.Soaks || (soak > 0 && len(lagging) > 0)
		if len(lagging) > st.tolerance {
			blocked++
		}
		// A paused cluster must not keep the others' good version in the past.
		finished = finished && count(lagging, func(m *member) bool { return !r.pausedAlone(m) }) <= st.tolerance
		r.annotate(st, open)
		r.report(&progress, st, standing{open: open, rejected: rejected, asks: asks, lagging: lagging, all: all})
		open = open && !rejected && !asks && !st.unread() && blocked <= r.maxBlocked
	}

	finished = finished && !slices.ContainsFunc(all, func(m *member) bool { return m.waiting() || (m.unavailable() && !m.troubled()) })
	if progress.Message != "" && slices.ContainsFunc(all, func(m *member) bool { return m.want.Hold == nil }) {
		r.out.Rollouts = append(r.out.Rollouts, progress)
	}
	for _, m := range all {
		if finished && m.ready && m.want.Hold == nil {
			m.staging.Good = versionOf(m.old)
		}
		r.enter(m, returning[m])
	}
}

func (m *member) undoable() bool { return m.failure != "" && m.returnable() }

// rollBack takes the wanted version away from a stage in which enough clusters have failed to
// stop it, or any if failures have used up the room of all stages. Those clusters then keep the stage halted.
func (r *rollout) rollBack(st *stage, full bool, returning map[*member]bool) {
	failed := count(st.members, (*member).undoable)
	stopped := failed >= min(st.tolerance+1, st.pace) || (full && failed > 0) || slices.ContainsFunc(st.members, (*member).rejected)
	if !r.autoRollback || !stopped {
		return
	}
	for _, m := range st.members {
		if m.undoable() {
			m.staging.Rejected = model.Trial{Digest: m.want.Digest, Reason: m.failure, At: r.Now}
		}
		if m.started && m.returnable() {
			m.started, m.ready, m.failure, returning[m] = false, false, "", true
		}
	}
}

// advance starts as many members of an open stage as the limits allow, and
// reports whether any waits for approval.
func (r *rollout) advance(st *stage, earlier []*stage, left *room) (asks bool) {
	unread := st.unread()
	if unread && r.autoRollback {
		return false // a record may say that the stage was rolled back
	}
	due := only(st.members, func(m *member) bool {
		if !m.waiting() || m.unread {
			return false
		}
		m.staging.Asks = st.approval && !m.staging.Approved
		asks = asks || m.staging.Asks
		return !m.staging.Asks && m.staging.NotBefore.IsZero()
	})
	due = r.afterFreshReading(due, earlier)
	unavailable := count(st.members, (*member).unavailable)
	start := func(m *member) {
		if r.start(m); m.unavailable() {
			unavailable++
			left.unavailable++
		}
	}
	// Those that are down already, or have nothing to lose, need no room.
	for _, m := range due {
		if m.broken() || m.skipped {
			start(m)
		} else if m.fresh() && left.installing < r.maxNew {
			left.installing++
			start(m)
		}
	}
	if left.unread || (unread && st.pace < len(st.members)) {
		return asks
	}
	for _, m := range due {
		if !m.started && !m.fresh() && unavailable < st.pace && left.unavailable < r.pace {
			start(m)
		}
	}
	return asks
}

// afterFreshReading returns those of the due members for which the earlier stages have
// been read since they fell due, and asks for the readings that the others lack. A
// canary may have broken while a person thought it over, or another stage took its time.
func (r *rollout) afterFreshReading(due []*member, earlier []*stage) []*member {
	var relied []*member
	for _, st := range earlier {
		if st.tolerance < len(st.members) {
			relied = append(relied, only(st.members, func(m *member) bool { return m.ready })...)
		}
	}
	if len(relied) == 0 {
		return due
	}
	var newest time.Time
	for _, m := range due {
		m.staging.DueAt = r.Now
		if before := stagingOf(m.old); before.Next == m.want.Digest && !before.DueAt.IsZero() && before.DueAt.Before(r.Now) {
			m.staging.DueAt = before.DueAt
		}
		newest = model.Later(newest, m.staging.DueAt)
	}
	oldest := newest
	for _, m := range relied {
		if m.seen.ReadAt.Before(newest) {
			r.out.Looks[m.slot] = r.Now
		}
		if m.seen.ReadAt.Before(oldest) {
			oldest = m.seen.ReadAt
		}
	}
	return only(due, func(m *member) bool { return !m.staging.DueAt.After(oldest) })
}

// lagging returns the members that keep a stage from being done.
func (r *rollout) lagging(st *stage, soak time.Duration) []*member {
	return only(st.members, func(m *member) bool { return !m.skipped && (!m.ready || !r.soaked(m, soak)) })
}

// soakOf is how long a stage must stay ready: not at all if nothing depends on how that ends.
func (r *rollout) soakOf(st *stage, later []*stage) time.Duration {
	awaited := slices.ContainsFunc(later, func(s *stage) bool { return slices.ContainsFunc(s.members, (*member).waiting) })
	if awaited || (r.autoRollback && slices.ContainsFunc(st.members, (*member).returnable)) {
		return st.soak
	}
	return 0
}

// annotate says why each member waits. What changes with every result stays
// out of these notes, or each would rewrite all the entries.
func (r *rollout) annotate(st *stage, open bool) {
	for _, m := range st.members {
		if !m.waiting() {
			continue
		}
		note := model.Condition{State: model.Waiting, Message: "waiting for its turn in stage " + st.name}
		switch {
		case m.rejected():
			note = model.Condition{State: model.Failed, Message: model.Clip("rolled back, as the change failed: " + m.staging.Rejected.Reason)}
		case m.unread:
			note = model.Condition{State: model.Pending, Message: "reading what the cluster runs"}
		case m.staging.Asks:
			note.Message = fmt.Sprintf("stage %s waits for approval: run `pushboat approve %s`", st.name, r.Repo.Key())
		case !open:
			note.Message = "stage " + st.name + " has not started"
		case !m.staging.NotBefore.IsZero():
			note.Message = "waiting for a moment in stage " + st.name + ", as the configuration has changed"
		}
		m.staging.Note = note
	}
}
