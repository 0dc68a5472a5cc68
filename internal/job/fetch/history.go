package fetch

import (
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// chronicle adds to the history what a look at git has shown.
func (f *fetching) chronicle(announced bool) {
	old, name := f.stored.Source, f.repo.Key()
	note := func(at time.Time, step model.Step, message string) {
		state.PutEvent(&f.Tx, name, model.Event{Time: at, Commit: f.next.Commit, Step: step, Message: message})
	}
	moved := f.next.Commit != old.Commit
	switch {
	case f.next.Commit == "":
		return
	case moved && announced && f.stored.HookAt.After(old.SeenAt) && f.stored.HookAt.Before(f.Job.QueuedAt):
		f.next.SeenAt = f.stored.HookAt
		note(f.next.SeenAt, model.Announced, "")
	case moved && announced:
		f.next.SeenAt = f.Job.QueuedAt
		note(f.next.SeenAt, model.Announced, "")
	case moved:
		f.next.SeenAt = f.Job.QueuedAt
		note(f.next.SeenAt, model.Polled, "")
	}
	if f.read != nil && (moved || f.stored.Scan == nil || f.stored.Scan.Commit != f.next.Commit) {
		note(f.Clock.Now(), model.Fetched, f.subject())
	}
	// The plan reports on a commit that could be read.
	if f.read == nil && f.next.Failure != nil && moved {
		note(f.Clock.Now(), model.HasFailed, f.next.Failure.Message)
	}
}
