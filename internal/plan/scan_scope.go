package plan

import (
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
)

// ScanScope says where a GitRepo's bundles are looked for.
func ScanScope(repo *config.Repo) bundle.Scope {
	scope := bundle.Scope{RepoName: repo.Name, Paths: repo.Spec.Paths}
	for _, b := range repo.Spec.Bundles {
		scope.Bundles = append(scope.Bundles, bundle.Entry(b))
	}
	return scope
}
