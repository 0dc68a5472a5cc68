package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job/fetch"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
)

// Together these fit in the time that a receiver waits.
const (
	listPatience    = 6 * time.Second
	confirmPatience = 10 * time.Second
)

// choosePin decides what a rollback returns to.
func (c *controlling) choosePin(ctx context.Context, old config.Controls) (*v1alpha1.Pin, error) {
	repo := c.Config.Repo(c.subject.Name)
	switch {
	case repo == nil:
		return nil, fmt.Errorf("there is no %s", c.subject)
	case repo.Refusal != "":
		return nil, fmt.Errorf("%s cannot be deployed: %s", c.subject, repo.Refusal)
	}
	events, err := c.Store.Events(ctx, repo.Key())
	if err != nil {
		return nil, err
	}
	versions, err := c.Store.Versions(ctx, repo.Key())
	if err != nil {
		return nil, err
	}
	heads, err := c.Store.Heads(ctx, []model.Name{repo.Key()})
	if err != nil {
		return nil, err
	}
	// Just after a resume, the held commit is the one on its way.
	commit, err := rollbackTarget(events, cmp.Or(heads[0].Held, heads[0].Source.Commit), old.Pinned(), c.To)
	if err != nil {
		return nil, err
	}
	pin := old.Pin
	if commit != old.Pinned() {
		if err := c.confirm(ctx, repo, commit); err != nil {
			return nil, err
		}
		ready := lastEvent(events, commit, model.BecameReady)
		pin = &v1alpha1.Pin{Commit: commit, Charts: chartsAt(versions, commit, ready)}
		switch {
		case ready.IsZero() && lastEvent(events, commit, model.Fetched).IsZero() && pin.Charts == nil:
			c.warn("the history has no deployment of commit %s, so it may never have been ready, and its charts' version ranges are resolved afresh", model.Short(commit))
		case ready.IsZero():
			c.warn("the history does not show that commit %s was ever ready everywhere", model.Short(commit))
		}
	}
	if old.Paused {
		c.warn("the pin takes the place of the pause, which would hold the rollback back")
	}
	for _, cluster := range plan.Targeted(repo, c.Config.Namespace(repo.Namespace)) {
		if cluster.Spec.Paused {
			c.warn("Cluster %s is paused, so it is not rolled back until it is resumed", cluster.Key())
		}
	}
	return pin, nil
}

func (c *controlling) warn(format string, args ...any) {
	c.reply.Warnings = append(c.reply.Warnings, fmt.Sprintf(format, args...))
}

// confirm makes sure that every worker will be able to read the commit. While
// git is down, this worker's copy is better than no rollback.
func (c *controlling) confirm(ctx context.Context, repo *config.Repo, commit string) error {
	remote, err := fetch.RemoteOf(c.Config, repo)
	if err != nil {
		return err
	}
	remote.Revision = commit
	var tip source.Tip
	if err = c.handler.Fetch.Admit(source.Host(remote.URL)); err == nil {
		listing, cancel := context.WithTimeout(ctx, listPatience)
		defer cancel()
		tip, err = c.handler.Fetch.Git.Resolve(listing, remote, c.Job.QueuedAt)
	}
	switch {
	case err != nil && c.handler.Fetch.Git.Cached(remote, commit):
		c.warn("git cannot be asked, so only workers that have commit %s in their cache can deploy it for now: %v", model.Short(commit), err)
		return nil
	case err != nil:
		return fmt.Errorf("cannot ask git for commit %s: %w", model.Short(commit), err)
	case tip.Commit != commit:
		return fmt.Errorf("%s is a tag: give its commit, %s", model.Short(commit), tip.Commit)
	}
	confirming, cancel := context.WithTimeout(ctx, confirmPatience)
	defer cancel()
	switch err := c.handler.Fetch.Git.Confirm(confirming, remote, commit); {
	case err == nil:
		return nil
	case confirming.Err() == nil:
		return fmt.Errorf("git does not give commit %s, which is unknown or was dropped by a force push: %w", model.Short(commit), err)
	case c.handler.Fetch.Git.Cached(remote, commit):
		c.warn("git did not confirm within %s that it still has commit %s", confirmPatience, model.Short(commit))
		return nil
	default:
		return fmt.Errorf("commit %s is still being downloaded after %s: ask again shortly", model.Short(commit), confirmPatience)
	}
}

// rollbackTarget returns the commit that to names or, if that is empty, the last
// other one that was ready. From a pin it goes further back, and never forward
// to a commit that an earlier rollback left.
func rollbackTarget(events []model.Event, current, pinned, to string) (string, error) {
	if to != "" {
		return expand(events, []string{current, pinned}, to)
	}
	if current = cmp.Or(pinned, current); current == "" {
		return "", errors.New("there is nothing to return to: no commit has been read yet")
	}
	if pinned != "" {
		// What was ready before a commit that only a pin has brought is not older than it.
		pushed := slices.IndexFunc(events, func(e model.Event) bool {
			return e.Commit == pinned && (e.Step == model.Announced || e.Step == model.Polled)
		})
		events = events[:max(pushed, 0)]
	}
	for _, e := range slices.Backward(events) {
		if e.Step == model.BecameReady && e.Commit != current {
			return e.Commit, nil
		}
	}
	return "", fmt.Errorf("there is nothing to return to: the history has no commit before %s that was ready everywhere. Name one with --to", model.Short(current))
}

// expand completes a commit's first digits, which git's protocol cannot do.
func expand(events []model.Event, known []string, prefix string) (string, error) {
	if fetch.FullCommit.MatchString(prefix) {
		return prefix, nil
	}
	for _, e := range events {
		if e.Step != model.Hinted { // a webhook's word alone
			known = append(known, e.Commit)
		}
	}
	known = slices.DeleteFunc(known, func(commit string) bool { return !strings.HasPrefix(commit, prefix) })
	slices.Sort(known)
	switch known = slices.Compact(known); len(known) {
	case 0:
		return "", fmt.Errorf("commit %s is unknown: the history has none that starts so. For an older one, give all 40 digits", prefix)
	case 1:
		return known[0], nil
	default:
		return "", fmt.Errorf("commit %s is ambiguous: it starts both %s and %s", prefix, known[0], known[1])
	}
}

// lastEvent returns when a commit last took a step, or zero.
func lastEvent(events []model.Event, commit string, step model.Step) time.Time {
	for _, e := range slices.Backward(events) {
		if e.Commit == commit && e.Step == step {
			return e.Time
		}
	}
	return time.Time{}
}

// chartsAt returns the versions that a commit had when it was ready, or its newest if it never was.
func chartsAt(versions []state.Versions, commit string, ready time.Time) (charts []v1alpha1.PinnedChart) {
	for _, v := range versions {
		if v.Commit == commit && (charts == nil || ready.IsZero() || !v.Time.After(ready)) {
			charts = v.Charts
		}
	}
	return charts
}
