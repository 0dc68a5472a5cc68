package plan

import (
	"context"
	"slices"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

func (p *planning) readState(ctx context.Context) (state.Planning, map[model.Name]model.Check, error) {
	stored, err := p.Store.Planning(ctx, p.name, p.freshness())
	if err != nil {
		return state.Planning{}, nil, err
	}
	checks, err := p.Store.Checks(ctx)
	return stored, checks, err
}

// freshness leaves the search for damage to the periodic plans.
func (p *planning) freshness() state.Freshness {
	if p.Job.Lane == queue.Background {
		return state.Thorough
	}
	return state.Prompt
}

// hasScanFor reports whether the stored bundles were read with the GitRepo as it is now.
// Those that were read for another branch or other paths must not go to its new targets,
// nor those of a commit that its present keys have not accepted.
func hasScanFor(repo *config.Repo, stored state.Fetched) bool {
	return stored.Scan != nil && stored.Scan.SourceHash == repo.SourceHash && stored.Source.ScanIsTrusted(repo.SignersHash)
}

// input is the planner's input.
func (p *planning) input(stored state.Planning, checks map[model.Name]model.Check) plan.Input {
	in := plan.Input{
		Now:          p.Clock.Now(),
		Repo:         p.Config.Repo(p.name),
		Name:         p.name,
		Deleting:     p.Config.Deleting(p.name),
		Namespace:    p.Config.Namespace(p.name.Namespace),
		Endpoints:    p.handler.clusters.Endpoints(p.Config, p.name.Namespace),
		Previous:     stored.Plan,
		Desired:      stored.Desired,
		Observed:     stored.Observed,
		Approved:     stored.Approved,
		SyncAt:       stored.SyncAt,
		RewoundAt:    stored.RewoundAt,
		Safety:       p.handler.safety,
		WidenTargets: p.handler.widenTargets,
	}
	if in.Repo != nil {
		in.Commit = stored.Scan.Commit
		in.Scan = stored.Scan.Scan
		in.Charts = stored.Scan.Charts
		in.Confirmed = stored.Source.Confirmed
	}
	for _, cluster := range in.Namespace.Clusters {
		if check, ok := checks[cluster.Key()]; !ok || check.Endpoint != in.Endpoints[cluster.Name] {
			in.Unchecked = cluster.Name
		}
	}
	return in
}

// earlierParts is what Redis holds of the earlier versions that a rollout may use. Both maps are by a part's hash.
type earlierParts struct {
	// files holds the hashes of the files that each part needs.
	files map[string][]string
	// lost holds the parts that are missing, or whose files are.
	lost map[string]bool
}

func (p *planning) readEarlierParts(ctx context.Context, hashes []string) (earlierParts, error) {
	if len(hashes) == 0 {
		return earlierParts{}, nil
	}
	// A part that is a cluster's context decodes as a Definition with no files.
	definitions, contents, err := state.Parts[plan.Definition](ctx, p.Store, p.name, hashes)
	if err != nil {
		return earlierParts{}, err
	}
	parts := earlierParts{files: map[string][]string{}, lost: map[string]bool{}}
	for _, hash := range hashes {
		definition, found := definitions[hash]
		files := slices.DeleteFunc([]string{definition.Content, definition.Chart}, func(hash string) bool { return hash == "" })
		if !found || slices.ContainsFunc(files, func(hash string) bool { return !contents.Has(hash) }) {
			parts.lost[hash] = true
		} else {
			parts.files[hash] = files
		}
	}
	return parts, nil
}

// filesOf lists, in order and once each, the files that the parts need.
func (e earlierParts) filesOf(hashes []string) []string {
	var files []string
	for _, hash := range hashes {
		files = append(files, e.files[hash]...)
	}
	slices.Sort(files)
	return slices.Compact(files)
}
