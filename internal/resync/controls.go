package resync

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// sweepControls tells the history of pauses and pins, however they got into the configuration.
func (s *Sweeper) sweepControls(ctx context.Context, snapshot *config.Snapshot) error {
	noted, err := s.Store.NotedControls(ctx)
	if err != nil {
		return err
	}
	for kind, names := range map[model.Kind][]model.Name{model.GitRepoKind: snapshot.RepoNames(), model.ClusterKind: snapshot.ClusterNames()} {
		for _, name := range names {
			subject := model.Subject{Kind: kind, Name: name}
			if c, _ := snapshot.Controls(subject); c != (config.Controls{}) {
				if _, known := noted[subject]; !known {
					noted[subject] = state.Noted{}
				}
			}
		}
	}
	for subject, old := range noted {
		if c, _ := snapshot.Controls(subject); NotedOf(c) != old {
			if err := s.NoteControls(ctx, snapshot, subject); err != nil {
				return err
			}
		}
	}
	return nil
}

// NotedOf is the part of c that the history follows.
func NotedOf(c config.Controls) state.Noted { return state.Noted{Paused: c.Paused, Pinned: c.Pinned()} }

// NoteControls adds a change of the subject's pause or pin to the history, unless
// another worker has. That of a Cluster goes to each GitRepo that deploys there.
func (s *Sweeper) NoteControls(ctx context.Context, snapshot *config.Snapshot, subject model.Subject) error {
	controls, exists := snapshot.Controls(subject)
	next := NotedOf(controls)
	intent, asked, err := s.Store.Intent(ctx, subject)
	if err != nil {
		return err
	}
	event := model.Event{Time: time.Now()}
	repos := map[model.Name]bool{}
	if subject.Kind == model.GitRepoKind {
		repos[subject.Name] = true
	} else {
		hosted, err := s.Store.Hosted(ctx, subject.Name)
		if err != nil {
			return err
		}
		for _, d := range hosted {
			repos[d.Repo] = true
		}
		event.Cluster = subject.Name.Name
	}
	old, first, err := s.Store.SwapNoted(ctx, snapshot.Hash, subject, next)
	if err != nil || !first {
		return err
	}
	var tx queue.Tx
	if !next.Paused {
		state.DeletePause(&tx, subject)
	}
	if !exists {
		return s.Queue.Commit(ctx, &tx)
	}
	if asked && intent.Noted == next {
		event.By = intent.By
		state.DeleteIntent(&tx, subject)
	} else {
		event.Message = "found in the configuration"
	}
	note := func(step model.Step, commit string) {
		event.Step, event.Commit = step, commit
		for repo := range repos {
			if snapshot.Repo(repo) != nil {
				state.PutEvent(&tx, repo, event)
			}
		}
	}
	unpaused := old.Paused && !next.Paused && next.Pinned == old.Pinned // a pin that replaces a pause is no resume
	unpinned := old.Pinned != "" && next.Pinned == ""
	if unpaused || unpinned {
		note(model.WasResumed, "")
	}
	if next.Pinned != "" && next.Pinned != old.Pinned {
		note(model.WasPinned, next.Pinned)
	}
	if next.Paused && !old.Paused {
		note(model.WasPaused, "")
		state.PutPause(&tx, subject, state.Pause{At: event.Time, By: event.By})
	}
	return s.Queue.Commit(ctx, &tx)
}
