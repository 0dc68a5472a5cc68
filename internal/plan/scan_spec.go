package plan

import (
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
)

// ScanSpec says where a GitRepo's bundles are looked for.
func ScanSpec(repo *config.Repo) bundle.Spec {
	spec := bundle.Spec{RepoName: repo.Name, Paths: repo.Spec.Paths}
	for _, b := range repo.Spec.Bundles {
		spec.Bundles = append(spec.Bundles, bundle.Entry(b))
	}
	return spec
}
