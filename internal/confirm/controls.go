package confirm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/state"
)

// Control is a sync, pause, resume or rollback of a GitRepo or Cluster that is in Config.
type Control struct {
	Action  model.Control
	Subject model.Subject
	Config  *config.Snapshot
	// Present are the subject's pause and pin. A worker has them from Kubernetes, so they may be newer than Config.
	Present config.Controls
}

// Ask reads the state that the control depends on, and says what it would do.
func (c Control) Ask(ctx context.Context, store *state.Store) (Question, error) {
	if _, exists := c.Config.Controls(c.Subject); !exists {
		return Question{}, fmt.Errorf("there is no %s", c.Subject)
	}
	if c.Subject.Kind == model.ClusterKind {
		s, err := c.readCluster(ctx, store)
		return s.ask().Sealed(c.Action, c.Subject, c.Present, s.repos), err
	}
	s, err := c.readRepo(ctx, store)
	return s.ask().Sealed(c.Action, c.Subject, c.Present), err
}

// origin says who set a pause or a pin, and when. It is empty if that is not known.
func origin(by string, at time.Time) string {
	switch {
	case by != "":
		return fmt.Sprintf(" (set by %s on %s)", by, Moment(at))
	case !at.IsZero():
		return fmt.Sprintf(" (found in the configuration on %s)", Moment(at))
	}
	return ""
}

// lastControl returns the event of a GitRepo's present pause or pin. It is zero if the history has yet to hear of that.
func lastControl(events []model.Event, step model.Step, commit string) model.Event {
	for _, e := range slices.Backward(events) {
		switch {
		case e.Cluster != "":
		case e.Step == step && e.Commit == commit:
			return e
		case e.Step == step, e.Step == model.WasResumed:
			return model.Event{}
		}
	}
	return model.Event{}
}

// readPause returns who paused the subject, as far as that is on record.
func (c Control) readPause(ctx context.Context, store *state.Store) (state.Pause, error) {
	pauses, err := store.Pauses(ctx, c.Subject.Kind, []model.Name{c.Subject.Name})
	return pauses[0], err
}

// removalIsPaused reports whether a deployment is no longer wanted, and stays because of a pause.
func removalIsPaused(d model.Desired) bool {
	return d.Action == model.Keep && d.Hold != nil && d.Hold.State == model.Paused
}

func (q *Question) sayRemovals(n int) {
	if n > 0 {
		q.say("It also stops holding back the removal of %s.", model.Plural(n, "deployment"))
	}
}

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
	if s.pausedBy.At.IsZero() { // an earlier version told only the history
		e := lastControl(s.events, model.WasPaused, "")
		return "the pause" + origin(e.By, e.Time)
	}
	return "the pause" + origin(s.pausedBy.By, s.pausedBy.At)
}

func (s repoState) pin() string {
	e := lastControl(s.events, model.WasPinned, s.Present.Pinned())
	return "the pin to commit " + model.Short(s.Present.Pinned()) + origin(e.By, e.Time)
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
	}
	return q
}

func (s repoState) sayOfSync(q *Question) {
	q.say("Pushboat looks at git now, checks the clusters, and retries whatever has failed.")
	q.Notes = retryAfterNotes(s.stored.Source.Failure, time.Now())
	var rolledBack []string
	for slot, d := range s.stored.Desired {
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
		q.say("That is so already, because of %s.", s.pause())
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
		q.say("This changes nothing, as the GitRepo has no pause or pin.")
		s.sayOfPausedClusters(q)
		return
	}
	q.Commit, q.Clusters = cmp.Or(s.stored.Held, s.stored.Source.Commit), s.following
	if q.Commit == "" {
		q.say("The newest commit, which has not been read yet, is then deployed to %s.", model.Plural(len(s.following), "cluster"))
	} else {
		q.say("Commit %s is then deployed to %s.", model.Short(q.Commit), model.Plural(len(s.following), "cluster"))
	}
	removals := 0
	for slot, d := range s.stored.Desired {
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
	q.say("The GitRepo is pinned to an earlier commit, which is deployed to %s. Newer commits wait until it is resumed.", model.Plural(len(s.following), "cluster"))
	if s.Present.Pin != nil {
		q.say("This replaces %s.", s.pin())
	} else if current := cmp.Or(s.stored.Held, s.stored.Source.Commit); current != "" {
		q.say("It leaves commit %s.", model.Short(current))
	}
	if s.Present.Paused {
		q.say("This ends %s.", s.pause())
	}
	s.sayOfPausedClusters(q)
}

func (s repoState) sayOfPausedClusters(q *Question) {
	if len(s.paused) > 0 {
		q.say("A paused Cluster stays as it is, until that Cluster is resumed: %s.", some(s.paused))
	}
}

// clusterState is what a control of a Cluster depends on.
type clusterState struct {
	Control
	pause string
	// repos and removals are read only for a resume.
	repos    []repoOnCluster
	removals int
}

// repoOnCluster is a GitRepo that deploys to the Cluster.
type repoOnCluster struct {
	Name, Commit   string
	Paused, Pinned bool
}

func (c Control) readCluster(ctx context.Context, store *state.Store) (s clusterState, err error) {
	s.Control = c
	if !c.Present.Paused {
		return s, nil
	}
	pause, err := c.readPause(ctx, store)
	s.pause = "the Cluster's pause" + origin(pause.By, pause.At)
	if err != nil || c.Action != model.Resume {
		return s, err
	}
	hosted, err := store.Hosted(ctx, c.Subject.Name)
	if err != nil {
		return s, err
	}
	names := c.reposOfCluster(hosted)
	heads, err := store.Heads(ctx, names)
	if err != nil {
		return s, err
	}
	for i, name := range names {
		controls, _ := c.Config.Controls(model.Subject{Kind: model.GitRepoKind, Name: name})
		repo := repoOnCluster{Name: name.Name, Paused: controls.Paused}
		if !repo.Paused {
			repo.Pinned = controls.Pin != nil
			repo.Commit = cmp.Or(controls.Pinned(), heads[i].Held, heads[i].Source.Commit)
		}
		s.repos = append(s.repos, repo)
	}
	stored, err := store.Deployments(ctx, hosted...)
	for i, d := range stored {
		if repo := c.Config.Repo(hosted[i].Repo); repo != nil && !repo.Spec.Paused && removalIsPaused(d.Desired) {
			s.removals++
		}
	}
	return s, err
}

// reposOfCluster lists by name the GitRepos that target the Cluster, or have a deployment there.
func (c Control) reposOfCluster(hosted []model.Deployment) []model.Name {
	hosts := map[model.Name]bool{}
	for _, d := range hosted {
		hosts[d.Repo] = true
	}
	cluster := c.Config.Cluster(c.Subject.Name)
	alone := *c.Config.Namespace(cluster.Namespace)
	alone.Clusters = []*config.Cluster{cluster}
	return slices.DeleteFunc(slices.Clone(c.Config.RepoNames()), func(name model.Name) bool {
		return name.Namespace != cluster.Namespace || (!hosts[name] && len(plan.Targeted(c.Config.Repo(name), &alone)) == 0)
	})
}

func (s clusterState) ask() (q Question) {
	switch {
	case s.Action == model.Sync:
		q.say("Pushboat checks the cluster now, and retries whatever has failed there.")
		if s.Present.Paused {
			q.say("It does not end %s.", s.pause)
		}
	case s.Action == model.Pause:
		q.say("On this cluster, every GitRepo's installs, upgrades, drift repair and removals wait until it is resumed.")
		if s.Present.Paused {
			q.say("That is so already, because of %s.", s.pause)
		}
	case !s.Present.Paused:
		q.say("This changes nothing, as the Cluster is not paused.")
	default:
		s.sayOfResume(&q)
	}
	return q
}

func (s clusterState) sayOfResume(q *Question) {
	const maxNamed = 20
	q.say("This ends %s. It ends no GitRepo's pause or pin.", s.pause)
	for _, repo := range s.repos[:min(len(s.repos), maxNamed)] {
		switch {
		case repo.Paused:
			q.say("GitRepo %s is paused itself, so its changes still wait.", repo.Name)
		case repo.Pinned:
			q.say("GitRepo %s then deploys commit %s there, to which it is pinned.", repo.Name, model.Short(repo.Commit))
		case repo.Commit == "":
			q.say("GitRepo %s then deploys its newest commit there, which has not been read yet.", repo.Name)
		default:
			q.say("GitRepo %s then deploys commit %s there.", repo.Name, model.Short(repo.Commit))
		}
	}
	if more := len(s.repos) - maxNamed; more > 0 {
		q.say("The same goes for %s.", model.Plural(more, "more GitRepo"))
	}
	q.sayRemovals(s.removals)
}
