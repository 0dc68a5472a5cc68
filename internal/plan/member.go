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
	// given is the version that it was last given, and keeps while want waits. It is zero if that is not known.
	given model.Version
	// skipped means that it cannot be changed, and the strategy lets that pass.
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

// givenTo returns the version that an entry was last released with.
func givenTo(d model.Desired) model.Version {
	if d.Action == model.Deploy && d.Hold == nil {
		return versionOf(d)
	}
	return stagingOf(d).Given
}

// suspended is what an entry remembers of its rollout while it can take no part in it.
func suspended(old model.Desired) *model.Staging {
	return &model.Staging{Stage: old.Staging.Stage, Given: givenTo(old), Good: old.Staging.Good, Returned: old.Staging.Returned}
}

// released reports whether the cluster's entry is in force, so that its health is known.
func (m *member) released() bool { return m.old.Hold == nil && m.given.Digest != "" }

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

// usable returns a version unless it was for another endpoint, or Redis has lost it.
func (r *rollout) usable(m *member, v model.Version) model.Version {
	if m.old.Endpoint != m.want.Endpoint || r.Lost[v.Spec] || r.Lost[v.Context] {
		return model.Version{}
	}
	return v
}

// examine works out where a member stands.
func (r *rollout) examine(m *member, st *stage, proven bool) {
	before := stagingOf(m.old)
	m.given, m.staging = r.usable(m, givenTo(m.old)), model.Staging{Stage: st.name, Good: r.usable(m, before.Good)}
	if (proven || m.old.Staging == nil) && m.released() && m.seen.Available(m.old) {
		m.staging.Good = m.given
	}

	r.findStart(m, before)
	m.ready = m.started && m.same() && m.seen.Available(m.old)
	m.skipped = r.skips(m)
	m.unread = m.waiting() && !m.skipped && r.unknown(m)

	if before.Next == m.want.Digest && m.waiting() {
		m.staging.Approved = before.Approved || r.Approved[m.slot] == before.NextGeneration
		m.staging.NotBefore = r.settled(before)
	}
	if m.started && m.same() && !m.ready && !m.skipped && m.want.Hold == nil {
		r.judge(m, before)
	}
}

// findStart works out whether the cluster has been given want, or has rejected it.
func (r *rollout) findStart(m *member, before model.Staging) {
	trial := before.Rejected
	if m.old.Hold != nil && trial.Digest == "" {
		trial = m.seen.Tried
	}
	tried := trial.Digest == m.want.Digest
	if tried && trial.Reason != "" && trial.At.After(r.SyncAt) && r.autoRollback {
		m.staging.Rejected = trial
	}
	m.started = !m.rejected() && (m.given.Digest == m.want.Digest ||
		(m.same() && (m.old.Dependent || m.seen.Applied(m.old) || (tried && trial.Reason == ""))))
}

// unknown reports whether a job has yet to say what the cluster runs.
func (r *rollout) unknown(m *member) bool {
	answered := m.seen.Generation == m.old.Generation
	switch {
	case m.seen.Generation == 0:
		return true
	case m.released():
		return m.old.Behind() && !answered
	case m.given.Digest != "":
		return false
	}
	// A record that cannot be read may say that the change was rolled back. Nothing else in it is worth a halt.
	return !m.same() || !answered || (r.autoRollback && !m.seen.RecordRead)
}

// skips reports whether a member holds nothing back. One that went silent after the change had gone wrong there still does.
func (r *rollout) skips(m *member) bool {
	o := m.seen
	unreachable := o.Failure != nil && o.Failure.State == model.Unreachable
	if r.Repo.Spec.Pin != nil {
		return unreachable || r.pausedAlone(m)
	}
	unwell := o.Tried.Digest == m.want.Digest || (m.same() && o.Applied(m.old) && o.Health.State != model.Ready && o.Health.State != model.Drifted)
	return r.skipUnreachable && unreachable && !unwell
}

func (r *rollout) pausedAlone(m *member) bool { return r.clusters[m.slot.Cluster].Spec.Paused }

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
	if m.seen.Soaked(soak) {
		return true
	}
	end := m.seen.HealthSince.Add(soak)
	look := m.seen.ReadAt.Add(min(max(soak/10, time.Second), 30*time.Second))
	if look.After(end) {
		look = end
	}
	r.out.Looks[m.slot] = look
	return false
}

// start gives the cluster the wanted version.
func (r *rollout) start(m *member) {
	if m.started, m.staging.NotBefore = true, (time.Time{}); r.deadline > 0 {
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
		} else if m.old.Action != "" && !m.seen.Settled(m.old) {
			m.staging.NextSince = m.old.Since // as when a pause has held it, and the siblings that changed with it
		}
		if returning {
			m.given = m.staging.Good
		}
		if v := m.given; v.Digest != "" {
			d.Dir, d.Digest, d.Spec, d.Context, d.Commit = v.Dir, v.Digest, v.Spec, v.Context, v.Commit
		} else {
			d.Hold = &m.staging.Note
		}
		m.staging.StartedAt = time.Time{}
	} else {
		m.staging.Approved, m.staging.DueAt = false, time.Time{}
	}
	m.staging.Returned = !m.started && (returning || before.Returned)
	// A dependency may yet put a hold on an entry that has just started.
	if d.Hold != nil || (d.Digest != m.given.Digest && r.dependent) {
		m.staging.Given = m.given
	}
	d.Staging = &m.staging
	r.set(m.slot, d)
}
