package plan

import (
	"context"
	"slices"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/state"
)

// readPeers reads the other GitRepos of the namespace. unknown names one whose bundles have yet to be read from git.
func (p *planning) readPeers(ctx context.Context, in plan.Input) (peers []*plan.Peer, unknown string, err error) {
	for _, name := range p.Config.RepoNames() {
		if name.Namespace != p.name.Namespace || name == p.name {
			continue
		}
		stored, err := p.Store.Planning(ctx, name, state.Prompt)
		if err != nil {
			return nil, "", err
		}
		if stored.Scan == nil {
			// One that has never been read, and fails, must not hold up all the others.
			if stored.Source.Failure == nil {
				unknown = name.Name
			}
			continue
		}
		repo := p.Config.Repo(name)
		peers = append(peers, &plan.Peer{
			Name: name, Labels: repo.Labels, Commit: stored.Scan.Commit, Bundles: stored.Scan.Bundles,
			Desired: stored.Desired, Observed: stored.Observed, Behind: stored.PlanIsBehind(repo.PlanHash) || atOtherCommit(repo, stored, in),
		})
	}
	return peers, unknown, nil
}

// atOtherCommit reports whether a peer follows the same ref, and has not come to the commit that is being planned.
func atOtherCommit(peer *config.Repo, stored state.Planning, in plan.Input) bool {
	return in.Repo != nil && followSameRef(peer, in.Repo) && stored.Plan.Commit != in.Commit
}

// followSameRef reports whether two GitRepos are bound to arrive at the same commit. A pinned one follows no ref.
func followSameRef(a, b *config.Repo) bool {
	inGit := a.Chart == nil && b.Chart == nil
	return inGit && config.WithoutCredentials(a.Spec.Repo) == config.WithoutCredentials(b.Spec.Repo) &&
		a.Spec.Branch == b.Spec.Branch && a.Spec.Revision == b.Spec.Revision && a.Spec.Pin == nil && b.Spec.Pin == nil
}

// readDependants reads the other GitRepos that depend on one of the bundles that are pruning.
func (p *planning) readDependants(ctx context.Context, in plan.Input, pruning map[string]bool) ([]*plan.Peer, error) {
	if len(pruning) == 0 {
		return nil, nil
	}
	names, err := p.Store.Dependants(ctx, p.name.Namespace, pruning)
	if err != nil {
		return nil, err
	}
	var peers []*plan.Peer
	for _, name := range slices.DeleteFunc(names, func(name model.Name) bool { return name == p.name }) {
		stored, err := p.Store.Planning(ctx, name, state.Prompt)
		if err != nil {
			return nil, err
		}
		peer := &plan.Peer{Name: name, Desired: stored.Desired, Observed: stored.Observed, Behind: p.Config.Deleting(name) != nil}
		if repo := p.Config.Repo(name); repo != nil && atOtherCommit(repo, stored, in) && !keepsFailing(stored.Source) {
			peer.Behind = true // the same commit may drop its objects too
			p.Schedule(fetchBoth(name, p.name, replanBusy)...)
		}
		peers = append(peers, peer)
	}
	return peers, nil
}

// keepsFailing reports whether a GitRepo has failed to read git too often to be waited for.
func keepsFailing(source model.Source) bool {
	return source.Failure != nil && source.Failure.Count >= plan.TriesToFail
}
