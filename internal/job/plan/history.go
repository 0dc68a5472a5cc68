package plan

import (
	"cmp"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

// replacesUnreadyCommit reports whether a new commit is about to be planned, and the one before was never seen to be ready.
func replacesUnreadyCommit(stored state.Fetched) bool {
	return !stored.Plan.Partial && stored.Scan.Commit != stored.Plan.Commit && stored.Plan.ReadyCommit != stored.Plan.Commit
}

// recordProgress adds to the history how far a summary's commit has got, and returns the summary with that noted.
func (p *planning) recordProgress(summary model.Plan, source model.Source, all state.Deployments, checks map[model.Name]model.Check) model.Plan {
	if summary.Commit == "" || summary.Entries != all.Desired.Len() {
		return summary
	}
	view := status.View{Name: p.name, Checks: checks}
	view.State.Source, view.State.Plan = source, summary
	view.State.Deployments = all

	readiness := view.Readiness()
	var standing status.Standing
	if readiness.State != model.Ready {
		standing = view.Standing()
	}
	j, ready := progress(summary, readiness, standing)
	summary.Steps, summary.Recorded = j.steps, j.Recorded
	for _, event := range j.added {
		p.recordEvent(summary.Commit, event)
	}
	if !ready {
		return summary
	}
	firstTime := summary.ReadyCommit != summary.Commit
	if firstTime && source.Commit == summary.Commit && !source.SeenAt.IsZero() {
		p.Metrics.Ready(p.Clock.Since(source.SeenAt))
	}
	summary.ReadyCommit = summary.Commit
	return summary
}

func (p *planning) recordEvent(commit string, event model.Event) {
	event.Time = cmp.Or(event.Time, p.Clock.Now())
	event.Commit = commit
	event.Message = p.Secrets.Text(event.Message)
	state.PutEvent(&p.Tx, p.name, event)
}

// changesNothing reports whether a plan is the first of a new commit, and asks nothing new of any cluster.
func changesNothing(stored state.Planning, summary model.Plan, desired map[model.Slot]model.Desired) bool {
	newCommit := stored.Plan.Commit != "" && summary.Commit != "" && summary.Commit != stored.Plan.Commit
	if !newCommit || !summary.FullyRead() || summary.Entries == 0 || stored.Plan.Partial {
		return false
	}
	for slot, d := range desired {
		if old := stored.Desired.At(slot); d.Generation != old.Generation || d.Next() != old.Next() {
			return false
		}
	}
	return true
}
