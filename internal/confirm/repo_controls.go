package confirm

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/state"
)

// repoState is what a control of a GitRepo depends on.
type repoState struct {
	Control
	stored   state.Repo
	events   []model.Event
	pausedBy state.Pause
	// following are the GitRepo's Clusters that take changes, and paused those that do not.
	following, paused []string
}

func (c Control) readRepo(ctx context.Context, store *state.Store) (s repoState, err error) {
	s.Control = c
	name := c.Subject.Name
	for _, cluster := range plan.Targeted(c.Config.Repo(name), c.Config.Namespace(name.Namespace)) {
		if cluster.Spec.Paused {
			s.paused = append(s.paused, cluster.Name)
		} else {
			s.following = append(s.following, cluster.Name)
		}
	}
	if s.stored, err = store.Repo(ctx, name); err != nil {
		return s, err
	}
	if s.pausedBy, err = c.readPause(ctx, store); err != nil {
		return s, err
	}
	s.events, err = store.Events(ctx, name)
	return s, err
}

func (s repoState) pause() string {
	pause := "the pause" + s.Present.PauseTerms().Text()
	if s.pausedBy.At.IsZero() { // an earlier version told only the history
		e := lastControl(s.events, model.WasPaused, "")
		return pause + origin(e.By, e.Time)
	}
	return pause + origin(s.pausedBy.By, s.pausedBy.At)
}

func (s repoState) pin() string {
	e := lastControl(s.events, model.WasPinned, s.Present.Pinned())
	return "the pin to " + model.CommitTitle(s.Present.Pinned()) + origin(e.By, e.Time)
}

func (s repoState) override() string {
	terms := s.Present.OverrideTerms()
	for _, e := range slices.Backward(s.events) {
		if e.Step == model.WasOverridden && e.Terms == terms {
			return "the override" + terms.Text() + origin(e.By, e.Time)
		}
	}
	return "the override" + terms.Text()
}

func (s repoState) ask() (q Question) {
	switch s.Action {
	case model.Sync:
		s.sayOfSync(&q)
	case model.Pause:
		s.sayOfPause(&q)
	case model.Resume:
		s.sayOfResume(&q)
	case model.Rollback:
		s.sayOfRollback(&q)
	case model.Override:
		s.sayOfOverride(&q)
	case model.EndOverride:
		s.sayOfEndOverride(&q)
	}
	return q
}

func (s repoState) sayOfSync(q *Question) {
	q.say("Pushboat looks at %s now, checks the clusters, and retries whatever has failed.", s.Subject.Name.ServerNoun())
	q.Notes = retryAfterNotes(s.stored.Source.Failure, time.Now())
	var rolledBack []string
	for slot, d := range s.stored.Desired.All() {
		if d.Staging != nil && d.Staging.Rejected.Digest != "" {
			rolledBack = append(rolledBack, slot.Bundle)
		}
	}
	if len(rolledBack) > 0 {
		slices.Sort(rolledBack)
		q.say("It sends out again the change that was rolled back automatically, of %s.", some(slices.Compact(rolledBack)))
	}
	if s.Present.Paused {
		q.say("It does not end %s.", s.pause())
	}
	if s.Present.Pin != nil {
		q.say("It does not end %s.", s.pin())
	}
}

// sayOfPause names no commit and no cluster, so that a push cannot keep anyone from stopping it.
func (s repoState) sayOfPause(q *Question) {
	q.say("Installs, upgrades, drift repair and removals wait until it is resumed.")
	if s.Present.Paused {
		q.sayOfPausingAgain(s.pause())
	}
	if s.Present.Pin != nil {
		q.say("It keeps %s. A cluster that has yet to roll back waits too.", s.pin())
	}
}

func (s repoState) sayOfResume(q *Question) {
	if s.Present.Paused {
		q.say("This ends %s.", s.pause())
	}
	if s.Present.Pin != nil {
		q.say("This ends %s, and so undoes that rollback.", s.pin())
	}
	if len(q.Effects) == 0 {
		q.say("This changes nothing, as the %s has no pause or pin.", s.Subject.ObjectKind())
		s.sayOfPausedClusters(q)
		return
	}
	q.Commit, q.Clusters = cmp.Or(s.stored.Held, s.stored.Source.Commit), s.following
	if q.Commit == "" {
		q.say("The newest %s, which has not been read yet, is then deployed to %s.", s.Subject.Name.CommitNoun(), model.Plural(len(s.following), "cluster"))
	} else {
		q.say("%s is then deployed to %s.", model.Sentence(model.CommitTitle(q.Commit)), model.Plural(len(s.following), "cluster"))
	}
	removals := 0
	for slot, d := range s.stored.Desired.All() {
		if removalIsPaused(d) && s.Present.Paused && !slices.Contains(s.paused, slot.Cluster) {
			removals++
		}
	}
	q.sayRemovals(removals)
	s.sayOfPausedClusters(q)
}

// sayOfRollback leaves out the commit to return to, which the request itself names.
func (s repoState) sayOfRollback(q *Question) {
	q.Clusters = s.following
	q.say("The %s is pinned to an earlier %s, which is deployed to %s. Newer %[2]ss wait until it is resumed.",
		s.Subject.ObjectKind(), s.Subject.Name.CommitNoun(), model.Plural(len(s.following), "cluster"))
	if s.Present.Pin != nil {
		q.say("This replaces %s.", s.pin())
	} else if current := cmp.Or(s.stored.Held, s.stored.Source.Commit); current != "" {
		q.say("It leaves %s.", model.CommitTitle(current))
	}
	if s.Present.Paused {
		q.say("This ends %s.", s.pause())
	}
	s.sayOfPausedClusters(q)
}

// sayOfOverride names no commit, as the fix for an emergency may be pushed at any moment.
func (s repoState) sayOfOverride(q *Question) {
	q.Clusters = s.following
	q.say("Until the override expires, every change of this %s passes closed windows and freezes, on %s. Those that wait for a window go now.",
		s.Subject.ObjectKind(), model.Plural(len(s.following), "cluster"))
	if s.Present.Override != nil {
		q.say("This replaces %s.", s.override())
	}
	if s.Present.Paused {
		q.say("It does not end %s, so changes stay held.", s.pause())
	} else {
		q.say("An override lifts no pause.")
	}
	if s.Present.Pin != nil {
		q.say("It does not end %s.", s.pin())
	}
	s.sayOfPausedClusters(q)
}

func (s repoState) sayOfEndOverride(q *Question) {
	if s.Present.Override == nil {
		q.say("This changes nothing, as the %s has no override.", s.Subject.ObjectKind())
		return
	}
	q.say("This ends %s. Changes then wait for closed windows and freezes again.", s.override())
}

func (s repoState) sayOfPausedClusters(q *Question) {
	if len(s.paused) > 0 {
		q.say("A paused Cluster stays as it is, until that Cluster is resumed: %s.", some(s.paused))
	}
}
