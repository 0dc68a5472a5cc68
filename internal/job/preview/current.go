package preview

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// current is how things stand before the commit.
type current struct {
	stored state.Planning
	// installed says which bundles the clusters hold, and nothing of how far a rollout has come.
	installed map[model.Slot]model.Observed
	warnings  []string
}

// readCurrent asks Redis, and also each cluster that no check has reached yet.
func (p *previewing) readCurrent(ctx context.Context) (current, error) {
	// The checks come first: one that has ended has stored all that it found.
	checks, err := p.Store.Checks(ctx)
	if err != nil {
		return current{}, err
	}
	stored, err := p.Store.Planning(ctx, p.repo.Key(), state.Prompt)
	if err != nil {
		return current{}, err
	}
	return p.withClusterRecords(ctx, stored, checks), nil
}

// withClusterRecords adds to what Redis knows the records of the clusters that no check has reached.
func (p *previewing) withClusterRecords(ctx context.Context, stored state.Planning, checks map[model.Name]model.Check) current {
	c := current{stored: stored, installed: map[model.Slot]model.Observed{}}
	for slot, o := range stored.Observed.All() {
		if o.Recorded {
			c.installed[slot] = model.Observed{Recorded: true, Dir: o.Dir, RemovalHeld: o.RemovalHeld}
		}
	}

	clusters := p.Config.Namespace(p.repo.Namespace).Clusters
	records, failures := make([][]*apply.Record, len(clusters)), make([]error, len(clusters))
	var group errgroup.Group
	group.SetLimit(clustersAtOnce)
	for i, cluster := range clusters {
		if p.chosen(cluster.Name) {
			group.Go(func() error {
				records[i], failures[i] = p.uncheckedRecords(ctx, cluster.Key(), checks[cluster.Key()])
				return nil
			})
		}
	}
	_ = group.Wait() // the errors are in failures

	for i, cluster := range clusters {
		if failures[i] != nil {
			c.warnings = append(c.warnings, fmt.Sprintf("what would be uninstalled from cluster %s is not known: %v", cluster.Name, failures[i]))
		}
		for _, r := range records[i] {
			if owner, _ := model.ParseOwner(r.Owner); owner.Repo == p.repo.Key() {
				c.installed[owner.Slot] = model.Observed{Recorded: true, Dir: r.Dir, RemovalHeld: r.Held}
			}
		}
	}
	return c
}

// uncheckedRecords reads a cluster's records, unless its check has told Redis of them or has found it down.
func (p *previewing) uncheckedRecords(ctx context.Context, cluster model.Name, check model.Check) ([]*apply.Record, error) {
	if !check.ContactAt.IsZero() && check.Endpoint == p.handler.Clusters.Endpoint(p.Config, cluster) {
		return nil, nil
	}
	if check.Failure != nil {
		return nil, errors.New(check.Failure.Message)
	}
	client, err := p.handler.Clusters.Get(p.Config, cluster)
	if err != nil {
		return nil, err
	}
	return apply.Records(ctx, client, p.handler.Installation, cluster)
}
