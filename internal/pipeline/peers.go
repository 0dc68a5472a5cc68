package pipeline

import (
	"context"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/plan"
)

// readPeers adds to a plan's input the other GitRepos of its namespace.
func (t *task) readPeers(ctx context.Context, in *plan.Input) error {
	in.UnknownPeer = ""
	for _, name := range t.config.RepoNames() {
		if name.Namespace != in.Repo.Namespace || name == in.Repo.Key() {
			continue
		}
		stored, err := t.Store.Planning(ctx, name)
		if err != nil {
			return err
		}
		repo := t.config.Repo(name)
		if stored.Scan == nil {
			// One that has never been read, and fails, must not hold up all the others.
			if stored.Source.Failure == nil {
				in.UnknownPeer = name.Name
			}
			continue
		}
		in.Peers = append(in.Peers, &plan.Peer{
			Name: name, Labels: repo.Labels, Commit: stored.Scan.Commit, Bundles: stored.Scan.Bundles,
			Desired: stored.Desired, Observed: stored.Observed,
			Behind: stored.Plan.Scan != stored.Source.Scan || stored.Plan.Config != repo.PlanHash ||
				(sameRef(repo, in.Repo) && stored.Scan.Commit != in.Commit),
		})
	}
	return nil
}

func sameRef(a, b *config.Repo) bool {
	return config.WithoutCredentials(a.Spec.Repo) == config.WithoutCredentials(b.Spec.Repo) &&
		a.Spec.Branch == b.Spec.Branch && a.Spec.Revision == b.Spec.Revision
}
