package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

const maxBlockers = 5

// standing is what a pass has found out about a stage.
type standing struct {
	open, rejected, asks bool
	lagging              []*member
	// all are the members of every stage.
	all []*member
}

// trouble is the state of a member that will not become ready by waiting, or "".
func (m *member) trouble() model.State {
	f := m.seen.Failure
	switch {
	case m.ready || m.skipped:
		return ""
	case m.rejected() || m.failure != "":
		return model.Failed
	case m.want.Hold != nil && m.want.Hold.State != model.Pending:
		return m.want.Hold.State
	case (m.started || m.unread) && f != nil && m.seen.Generation == m.old.Generation:
		return f.State
	}
	return ""
}

func (m *member) troubled() bool { return m.trouble() != "" }

func only(members []*member, is func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !is(m) })
}

// report adds a stage to the progress. The first that is not done speaks for the rollout, unless a later one is halted.
func (r *rollout) report(progress *model.Rollout, st *stage, s standing) {
	out := model.Stage{
		Name: st.name, Clusters: len(st.members),
		Started: count(st.members, func(m *member) bool { return m.started }), Ready: count(st.members, func(m *member) bool { return m.ready }),
	}
	var blockers []*member
	out.Phase, blockers = r.phase(st, s)
	var names []string
	for _, m := range blockers[:min(len(blockers), maxBlockers)] {
		out.Blockers, names = append(out.Blockers, m.slot.Cluster), append(names, m.slot.Cluster)
		if m.troubled() {
			names[len(names)-1] += " (" + string(m.trouble()) + ")"
		}
	}
	who := strings.Join(names, ", ")
	if out.MoreBlockers = len(blockers) - len(names); out.MoreBlockers > 0 {
		who += fmt.Sprintf(" and %d more", out.MoreBlockers)
	}

	var message string
	switch out.Phase {
	case model.RolledBack:
		message = fmt.Sprintf("stage %s was rolled back because of %s; push a fix, or run `pushboat sync %s` to try again", st.name, who, r.Repo.Key())
	case model.Halted:
		message = fmt.Sprintf("stage %s is halted by %s", st.name, who)
	case model.AwaitingApproval:
		message = fmt.Sprintf("stage %s waits for approval", st.name)
	case model.Soaking:
		out.Until = soakEnd(st, s.lagging)
		message = fmt.Sprintf("stage %s soaks until %s", st.name, out.Until.UTC().Format(time.RFC3339))
	case model.Updating:
		if message = fmt.Sprintf("stage %s has %d of %d clusters ready", st.name, out.Ready, out.Clusters); who != "" {
			message += ", and waits for " + who
		}
	}
	halted := out.Phase == model.Halted || out.Phase == model.RolledBack
	if progress.Message == "" || (halted && !progress.Halted) {
		progress.Message, progress.Halted = message, halted
	}
	progress.Stages = append(progress.Stages, out)
}

// phase also returns the clusters that the stage waits for.
func (r *rollout) phase(st *stage, s standing) (model.Phase, []*member) {
	waiting, troubled := slices.ContainsFunc(st.members, (*member).waiting), only(st.members, (*member).troubled)
	occupies := func(m *member) bool { return m.unavailable() && m.troubled() }
	switch {
	case s.rejected:
		return model.RolledBack, only(st.members, (*member).rejected)
	case !s.open && waiting:
		return model.Queued, nil
	case s.asks:
		return model.AwaitingApproval, nil
	case len(troubled) > st.tolerance, slices.ContainsFunc(troubled, func(m *member) bool { return m.unread }), waiting && count(st.members, occupies) >= st.pace:
		return model.Halted, troubled
	case waiting && count(s.all, occupies) >= r.pace:
		return model.Halted, only(s.all, occupies)
	case waiting && count(s.all, (*member).unavailable) >= r.pace:
		return model.Updating, only(s.all, (*member).unavailable)
	case waiting, len(st.members)-count(st.members, func(m *member) bool { return m.ready || m.skipped }) > st.tolerance:
		return model.Updating, only(st.members, (*member).unavailable)
	case len(s.lagging) > st.tolerance:
		return model.Soaking, nil
	case slices.ContainsFunc(st.members, func(m *member) bool { return m.unavailable() && !m.troubled() }):
		return model.Updating, only(st.members, (*member).unavailable)
	}
	return model.Done, nil
}

// soakEnd is when enough of a stage's members will have been ready for long enough.
func soakEnd(st *stage, lagging []*member) time.Time {
	var since []time.Time
	for _, m := range only(lagging, func(m *member) bool { return m.ready }) {
		since = append(since, m.seen.HealthSince)
	}
	slices.SortFunc(since, time.Time.Compare)
	return since[len(lagging)-st.tolerance-1].Add(st.soak)
}
