package control

import (
	"context"
	"fmt"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// heldWarnings warn of a rollback that takes nothing back, because all that came after its commit is still held.
func (c *controlling) heldWarnings(ctx context.Context, past history, commit string) ([]string, error) {
	name := c.subject.Name
	stored, err := c.Store.Repo(ctx, name)
	if err != nil || stored.Plan.ReadyCommit != commit || !allHeld(stored.Deployments, past.after(commit)) {
		return nil, err
	}
	further := "name an earlier one with --to"
	if earlier, err := rollbackTarget(name, past.events, commit, commit, ""); err == nil {
		further = "roll back with --to " + model.Short(earlier)
	}
	return []string{fmt.Sprintf("the clusters already run %s, as what came after it is still held, so this takes nothing back. To go further back, %s",
		model.CommitTitle(commit), further)}, nil
}

// after returns the other commits that the GitRepo has had since a commit was last ready.
func (h history) after(commit string) map[string]bool {
	later := map[string]bool{h.current: true}
	for _, e := range slices.Backward(h.events) {
		if e.Commit == commit && e.Step == model.BecameReady {
			break
		}
		later[e.Commit] = true
	}
	delete(later, commit)
	delete(later, "")
	return later
}

// allHeld reports whether a change of these commits waits, and no cluster has been given one.
func allHeld(all state.Deployments, commits map[string]bool) bool {
	someWait := false
	for slot, d := range all.Desired.All() {
		o := all.Observed.At(slot)
		waits := d.Closed != nil || (d.Hold != nil && d.Hold.State.IsWait())
		if commits[o.Commit] || (commits[d.Commit] && (!waits || o.FailedAt(d))) {
			return false
		}
		someWait = someWait || waits || d.Behind()
	}
	return someWait
}
