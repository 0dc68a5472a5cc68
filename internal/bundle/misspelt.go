package bundle

import (
	"path"
	"strings"

	"github.com/pushboat/pushboat/internal/manifest"
)

// misspelt returns the faults of a bundle that has no chart and no object, if its options
// file has warnings. A mistyped helm.chart would otherwise read as a wish to remove the release.
func misspelt(options *optionsFile, files Files) []Problem {
	if len(options.warnings) == 0 {
		return nil
	}
	for name, data := range files {
		if mayDeploy(name, data) {
			return nil
		}
	}
	problem := options.warnings[0]
	problem.Message += ". As it stands, the bundle has nothing to deploy"
	return []Problem{problem}
}

func mayDeploy(name string, data []byte) bool {
	switch base, ext := path.Base(name), path.Ext(name); {
	case base == ChartFile, strings.HasPrefix(strings.ToLower(base), "kustomization"), ext == ".tgz", strings.Contains("/"+name, "/templates/"):
		return true
	case ext == ".yaml", ext == ".yml", ext == ".json":
		objects, _, err := manifest.Parse(name, data)
		return len(objects) > 0 || err != nil
	}
	return false
}
