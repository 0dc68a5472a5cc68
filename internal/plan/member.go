package plan

import (
	"fmt"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// TriesToFail is how often an apply must fail before a rollout believes it.
const TriesToFail = 3

// member is one cluster in a rollout. All that it says of health is about the
// wanted digest: what an earlier commit did there holds nothing back.
type member struct {
	slot      model.Slot
	want, old model.Desired
	seen      model.Observed
	staging   model.Staging

	// started means that the cluster has been given want, and ready that it is healthy on it.
	started, ready bool
	// unread means that only its record can tell what it has been given.
	unread bool
	// lost means that Redis no longer has the version that it was last given.
	lost bool
	// skipped means that it is unreachable, and the strategy lets that pass.
	skipped bool
	// failure says why want counts as failed there.
	failure string
}

func versionOf(d model.Desired) model.Version {
	return model.Version{Dir: d.Dir, Digest: d.Digest, Spec: d.Spec, Context: d.Context, Commit: d.Commit}
}

func stagingOf(d model.Desired) model.Staging {
	if d.Staging == nil {
		return model.Staging{}
	}
	return *d.Staging
}

// released reports whether the cluster has been given some version, which it can keep while want waits.
func (m *member) released() bool {
	return m.old.Action == model.Deploy && m.old.Hold == nil && m.old.Endpoint == m.want.Endpoint && !m.lost
}

func (m *member) same() bool {
	return m.old.Action == model.Deploy && m.old.Digest == m.want.Digest && m.old.Endpoint == m.want.Endpoint
}

// broken reports whether the cluster is unavailable already, so that a change costs nothing.
func (m *member) broken() bool { return m.released() && !m.unread && !m.seen.Available(m.old) }

// fresh reports whether the bundle is known not to be installed there.
func (m *member) fresh() bool { return !m.unread && !m.seen.Recorded && m.seen.Failure == nil }

func (m *member) rejected() bool { return m.staging.Rejected.Digest != "" }

// waiting reports whether only the rollout keeps want from the cluster.
func (m *member) waiting() bool { return !m.started && m.want.Hold == nil }

func (m *member) unavailable() bool { return m.started && !m.ready && !m.skipped }

// returnable reports whether the cluster has an earlier version to return to.
func (m *member) returnable() bool {
	return m.staging.Good.Digest != "" && m.staging.Good.Digest != m.want.Digest && m.want.Hold == nil
}

// examine works out where a member stands.
func (r *rollout) examine(m *member, st *stage) {
	before := stagingOf(m.old)
	m.staging = model.Staging{Stage: st.name}
	m.lost = r.Lost[m.old.Spec] || r.Lost[m.old.Context]
	if m.old.Endpoint == m.want.Endpoint && !r.Lost[before.Good.Spec] && !r.Lost[before.Good.Context] {
		m.staging.Good = before.Good
	}
	if m.old.Staging == nil && m.released() && m.seen.Available(m.old) {
		m.staging.Good = versionOf(m.old)
	}

	// A held entry has been compared with the record once its job has run.
	read := m.same() && m.old.Hold != nil && m.seen.Generation == m.old.Generation
	trial := before.Rejected
	if read && trial.Digest == "" {
		trial = m.seen.Tried
	}
	tried := trial.Digest == m.want.Digest
	if tried && trial.Reason != "" && trial.At.After(r.SyncAt) && r.autoRollback {
		m.staging.Rejected = trial
	}
	m.started = m.same() && !m.rejected() &&
		(m.old.Hold == nil || m.old.Dependent || m.seen.Applied(m.old) || (tried && trial.Reason == ""))
	m.unread = m.waiting() && !read && (!m.released() || m.seen.Generation == 0)
	m.ready = m.started && m.seen.Available(m.old)
	m.skipped = r.skipUnreachable && m.seen.Failure != nil && m.seen.Failure.State == model.Unreachable

	if before.Next == m.want.Digest {
		m.staging.Approved = before.Approved || r.Approved[m.slot] == before.NextGeneration
	}
	if m.started && !m.ready && !m.skipped && m.want.Hold == nil {
		r.judge(m, before)
	}
}

// judge decides whether a member that has started, and is not ready, has failed.
func (r *rollout) judge(m *member, before model.Staging) {
	o := m.seen
	if f := o.Failure; f != nil && f.State == model.Failed && o.Generation == m.old.Generation &&
		(f.Tries >= TriesToFail || o.Health.State == model.Failed) {
		m.failure = f.Message
	}
	if r.deadline == 0 || m.old.Dependent || m.staging.Good.Digest == m.want.Digest {
		return
	}
	if m.staging.StartedAt = before.StartedAt; before.StartedAt.IsZero() {
		m.staging.StartedAt = r.Now
	}
	if due := m.staging.StartedAt.Add(r.deadline); due.After(r.Now) {
		r.wake(due)
	} else if m.failure == "" {
		m.failure = fmt.Sprintf("not ready within the progressDeadline of %s: %s", r.deadline, o.Condition(m.old).Message)
		m.staging.Note = model.Condition{State: model.Failed, Message: model.Clip(m.failure)}
	}
}

// soaked reports whether a ready member has been seen to stay so. If not, it asks for another look.
func (r *rollout) soaked(m *member, soak time.Duration) bool {
	end := m.seen.HealthSince.Add(soak)
	if soak == 0 || !m.seen.ReadAt.Before(end) {
		return true
	}
	look := m.seen.ReadAt.Add(min(max(soak/10, time.Second), 30*time.Second))
	if look.After(end) {
		look = end
	}
	r.out.Looks[m.slot] = look
	return false
}

// start gives the cluster the wanted version.
func (r *rollout) start(m *member) {
	if m.started = true; r.deadline > 0 {
		m.staging.StartedAt = r.Now
		r.wake(r.Now.Add(r.deadline))
	}
}

// enter puts a member's entry in the plan. One that must wait keeps the version it was last given.
func (r *rollout) enter(m *member, returning bool) {
	before, d := stagingOf(m.old), m.want
	if m.waiting() {
		m.staging.Next, m.staging.NextGeneration, m.staging.NextSince = m.want.Digest, r.generation, r.generation
		if before.Next == m.want.Digest {
			m.staging.NextGeneration = before.NextGeneration
		}
		if before.Next != "" {
			m.staging.NextSince = before.NextSince
		}
		switch version := versionOf(m.old); {
		case returning:
			version = m.staging.Good
			fallthrough
		case m.released():
			d.Dir, d.Digest, d.Spec, d.Context, d.Commit = version.Dir, version.Digest, version.Spec, version.Context, version.Commit
			m.staging.Returned, m.staging.StartedAt = returning || before.Returned, time.Time{}
		default:
			d.Hold = &m.staging.Note
		}
	} else {
		m.staging.Approved = false
	}
	d.Staging = &m.staging
	r.set(m.slot, d)
}
