package plan

import (
	"context"
	"slices"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// readPeers adds to a plan's input the other GitRepos of its namespace.
func readPeers(ctx context.Context, t *job.Run, in *plan.Input) error {
	in.UnknownPeer = ""
	for _, name := range t.Config.RepoNames() {
		if name.Namespace != in.Repo.Namespace || name == in.Repo.Key() {
			continue
		}
		stored, err := t.Store.Planning(ctx, name)
		if err != nil {
			return err
		}
		repo := t.Config.Repo(name)
		if stored.Scan == nil {
			// One that has never been read, and fails, must not hold up all the others.
			if stored.Source.Failure == nil {
				in.UnknownPeer = name.Name
			}
			continue
		}
		in.Peers = append(in.Peers, &plan.Peer{
			Name: name, Labels: repo.Labels, Commit: stored.Scan.Commit, Bundles: stored.Scan.Bundles,
			Desired: stored.Desired, Observed: stored.Observed, Behind: planIsBehind(repo, stored) || atOtherCommit(repo, stored, *in),
		})
	}
	return nil
}

func planIsBehind(peer *config.Repo, stored state.Planning) bool {
	return stored.Plan.Scan != stored.Source.Scan || stored.Plan.Config != peer.PlanHash
}

// atOtherCommit reports whether a peer follows the same ref, and has not come to the commit that is being planned.
func atOtherCommit(peer *config.Repo, stored state.Planning, in plan.Input) bool {
	return in.Repo != nil && followSameRef(peer, in.Repo) && stored.Plan.Commit != in.Commit
}

// followSameRef reports whether two GitRepos are bound to arrive at the same commit. A pinned one follows no ref.
func followSameRef(a, b *config.Repo) bool {
	return config.WithoutCredentials(a.Spec.Repo) == config.WithoutCredentials(b.Spec.Repo) &&
		a.Spec.Branch == b.Spec.Branch && a.Spec.Revision == b.Spec.Revision && a.Spec.Pin == nil && b.Spec.Pin == nil
}

// readDependants reads the other GitRepos that depend on a bundle which has objects to prune.
func (p *planning) readDependants(ctx context.Context, in plan.Input) ([]*plan.Peer, error) {
	pruning := map[string]bool{}
	for slot, o := range in.Observed {
		if o.Dropped > 0 {
			pruning[slot.Bundle] = true
		}
	}
	if len(pruning) == 0 {
		return nil, nil
	}
	names, err := p.Store.Dependants(ctx, p.name.Namespace, pruning)
	if err != nil {
		return nil, err
	}
	var peers []*plan.Peer
	for _, name := range slices.DeleteFunc(names, func(name model.Name) bool { return name == p.name }) {
		stored, err := p.Store.Planning(ctx, name)
		if err != nil {
			return nil, err
		}
		peer := &plan.Peer{Name: name, Desired: stored.Desired, Observed: stored.Observed, Behind: p.Config.Deleting(name) != nil}
		if repo := p.Config.Repo(name); repo != nil && atOtherCommit(repo, stored, in) && !keepsFailing(stored.Source) {
			// The same commit may drop its objects too. Either may be the one that has missed a push.
			peer.Behind = true
			p.Tx.AddWithin(queue.Background, state.FetchKey(name), replanBusy)
			p.Tx.AddWithin(queue.Background, state.FetchKey(p.name), replanBusy)
		}
		peers = append(peers, peer)
	}
	return peers, nil
}

// keepsFailing reports whether a GitRepo has failed to read git too often to be waited for.
func keepsFailing(source model.Source) bool {
	return source.Failure != nil && source.Failure.Count >= plan.TriesToFail
}

// storeNeeds keeps the index by which other GitRepos find this one as a dependant.
func (p *planning) storeNeeds(desired map[model.Slot]model.Desired) {
	before, now := map[model.Bundles]bool{}, map[model.Bundles]bool{}
	for slot, o := range p.stored.Observed {
		before[o.Needs], before[p.stored.Desired[slot].Needs] = true, true
	}
	for _, d := range desired {
		now[d.Needs] = true
	}
	for needs := range before {
		if !now[needs] {
			state.DeleteNeeds(&p.Tx, p.name, needs)
		}
	}
	for needs := range now {
		state.PutNeeds(&p.Tx, p.name, needs)
	}
}
