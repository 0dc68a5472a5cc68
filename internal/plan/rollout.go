package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// load is what counts against the limits that all stages share.
type load struct {
	unavailable, installing int
	// unread means that some record has yet to be read, so that unavailable may be too low.
	unread bool
}

// provenEverywhere reports whether every member is ready on what it was last given, and has
// soaked. The last of those results may have come in together with the next commit.
func (r *rollout) provenEverywhere() bool {
	for _, st := range r.stages {
		for _, m := range st.members {
			if m.missedItsVersion() {
				continue // a long freeze must not keep the others' good version in the past
			}
			upToDate := m.old.Hold == nil && !m.old.Behind()
			if !upToDate || !m.seen.Available(m.old) || !m.seen.Soaked(st.soak) {
				return false
			}
		}
	}
	return true
}

// prepare examines every member, and deals with those that are to go back, which wait for no stage.
func (r *rollout) prepare() {
	proven := r.provenEverywhere()
	for _, st := range r.stages {
		for _, m := range st.members {
			r.examine(m, st, proven)
		}
		if r.strict {
			st.tolerance = min(st.tolerance, max(count(st.members, func(m *member) bool { return !m.skipped })-1, 0))
		}
	}
	full := count(r.members, (*member).undoable) >= r.pace
	for _, st := range r.stages {
		r.rollBack(st, full)
	}
	for _, m := range r.members {
		// A broken cluster need not wait for the version that was good everywhere.
		if m.waiting() && m.broken() && m.want.Digest == m.staging.Good.Digest {
			r.start(m)
		}
	}
}

// run gives the wanted version to the clusters whose turn it is.
func (r *rollout) run() {
	r.prepare()
	total := load{
		unavailable: count(r.members, (*member).unavailable),
		installing:  count(r.members, func(m *member) bool { return m.started && m.fresh() && !m.old.AwaitsDependency }),
		unread:      r.pace < len(r.members) && slices.ContainsFunc(r.stages, (*stage).unread),
	}

	progress := model.Rollout{Bundle: r.bundle}
	blocked := 0     // stages so far with more lagging members than they tolerate
	open := true     // whether the stages so far let the next one start
	finished := true // whether the wanted version can be called good
	for i, st := range r.stages {
		rejected := slices.ContainsFunc(st.members, (*member).rejected)
		asks := false
		if open && !rejected {
			asks = r.advance(st, r.stages[:i], &total)
		}
		soak := r.soakOf(st, r.stages[i+1:])
		lagging := r.lagging(st, soak)
		progress.Soaks = progress.Soaks || (soak > 0 && len(lagging) > 0)
		if len(lagging) > st.tolerance {
			blocked++
		}
		// A paused cluster must not keep the others' good version in the past.
		finished = finished && count(lagging, func(m *member) bool { return !r.clusterPaused(m) }) <= st.tolerance
		r.annotate(st, open)
		r.report(&progress, st, stageState{open: open, rejected: rejected, asks: asks, lagging: lagging})
		open = open && !rejected && !asks && !st.unread() && blocked <= r.maxBlocked
	}

	finished = finished && !slices.ContainsFunc(r.members, func(m *member) bool { return m.waiting() || m.updating() })
	if progress.Message != "" && slices.ContainsFunc(r.members, func(m *member) bool { return m.want.Hold == nil }) {
		r.out.Rollouts = append(r.out.Rollouts, progress)
	}
	for _, m := range r.members {
		if finished && m.ready && m.want.Hold == nil {
			m.staging.Good = versionOf(m.old)
		}
		r.enter(m)
	}
}

// rollBack takes the wanted version away from a stage in which enough clusters have failed to stop it. One failure
// is enough if full is set: failures have then used up the limit that all stages share. The failed clusters keep the stage halted.
func (r *rollout) rollBack(st *stage, full bool) {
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
			m.started, m.ready = false, false
			m.failure = ""
			m.returning = true
		}
	}
}

// advance starts as many members of an open stage as the limits allow, and
// reports whether any waits for approval.
func (r *rollout) advance(st *stage, earlier []*stage, total *load) (asks bool) {
	unread := st.unread()
	if unread && r.autoRollback {
		return false // a record may say that the stage was rolled back
	}
	var due []*member
	for _, m := range st.members {
		if !m.waiting() || m.unread {
			continue
		}
		if st.approval && !m.staging.Approved {
			m.staging.Asks = true
			asks = true
		} else if m.staging.NotBefore.IsZero() && !m.closed { // or it would take the turn of a cluster whose window is open
			due = append(due, m)
		}
	}
	due = r.afterFreshReading(due, earlier)
	unavailable := count(st.members, (*member).unavailable)
	start := func(m *member) {
		r.start(m)
		if m.unavailable() {
			unavailable++
			total.unavailable++
		}
	}
	// Those that are down already, or have nothing installed, do not count against maxUnavailable.
	for _, m := range due {
		if m.broken() || m.skipped {
			start(m)
		} else if m.fresh() && total.installing < r.maxNew {
			total.installing++
			start(m)
		}
	}
	if total.unread || (unread && st.pace < len(st.members)) {
		return asks
	}
	lenders := r.lenders()
	for _, m := range due {
		lentInStage, lent := r.turnsLentTo(m, lenders)
		withinLimits := unavailable-lentInStage < st.pace && total.unavailable-lent < r.pace
		if !m.started && !m.fresh() && withinLimits {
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

// lagging returns the members that keep a stage from being done, and asks for another look at those that are soaking.
func (r *rollout) lagging(st *stage, soak time.Duration) []*member {
	lagging := only(st.members, func(m *member) bool { return !m.skipped && (!m.ready || !m.seen.Soaked(soak)) })
	for _, m := range lagging {
		if m.ready {
			r.out.Looks[m.slot] = nextSoakLook(m.seen, soak)
		}
	}
	return lagging
}

// soakOf is how long a stage must stay ready. That is zero if no later stage waits for it, and it cannot be rolled back.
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
		case m.closed:
			note = *r.awaitWindow(m.slot.Cluster)
		case !m.staging.NotBefore.IsZero():
			note.Message = "waiting for a moment in stage " + st.name + ", as the configuration has changed"
		}
		m.staging.Note = note
	}
}

// start gives the cluster the wanted version.
func (r *rollout) start(m *member) {
	m.started = true
	m.staging.NotBefore = time.Time{}
	if r.deadline > 0 && !m.closed {
		m.staging.StartedAt = r.Now
		r.wake(r.Now.Add(r.deadline))
	}
}

// enter puts a member's entry in the plan. One that must wait keeps the version it was last given.
func (r *rollout) enter(m *member) {
	before, d := stagingOf(m.old), m.want
	if m.waiting() {
		m.staging.Next = m.want.Digest
		m.staging.NextGeneration, m.staging.NextSince = r.generation, r.generation
		if before.Next == m.want.Digest {
			m.staging.NextGeneration = before.NextGeneration
		}
		if before.Next != "" {
			m.staging.NextSince = before.NextSince
		} else if m.old.Action != "" && !m.seen.Complete(m.old) {
			m.staging.NextSince = m.old.Since // as when a pause has held it, and the siblings that changed with it
		}
		if m.returning {
			m.given = m.staging.Good
		}
		if v := m.given; v.Digest != "" {
			d.Dir, d.Digest, d.Definition, d.Context, d.Commit = v.Dir, v.Digest, v.Definition, v.Context, v.Commit
		} else {
			d.Hold = new(m.staging.Note)
		}
		m.staging.StartedAt = time.Time{}
	} else {
		m.staging.Approved = false
		m.staging.DueAt = time.Time{}
	}
	m.staging.Returned = !m.started && (m.returning || before.Returned)
	// An entry with a hold does not say what the cluster was given, and a dependency may yet put a hold on one that has just started.
	if d.Hold != nil || (d.Digest != m.given.Digest && r.dependent) {
		m.staging.Given = m.given
	}
	d.Staging = new(m.staging) // a copy, which does not keep the member alive
	r.set(m.slot, d)
}
