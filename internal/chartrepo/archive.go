package chartrepo

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/pushboat/pushboat/internal/bundle"
)

// openArchive unpacks a chart. It is in the folder that matches subdir, or
// else at the top or in the one folder there.
func openArchive(data []byte, subdir string) (folder, error) {
	files, err := newBudget().Unpack(data)
	if errors.Is(err, bundle.ErrNotArchive) {
		err = fmt.Errorf("%w: check the URL and the credentials, as this may be a sign-in page", err)
	}
	if err != nil {
		return folder{}, err
	}
	patterns := []string{".", "*"}
	if subdir != "" {
		patterns = []string{subdir}
	}
	names := slices.Sorted(maps.Keys(files))
	for _, pattern := range patterns {
		var found []string
		for _, name := range names {
			if ok, _ := path.Match(path.Join(pattern, bundle.ChartFile), name); ok {
				found = append(found, path.Dir(name))
			}
		}
		if len(found) > 1 {
			return folder{}, fmt.Errorf("the archive holds several charts, such as %q and %q: choose one with //folder", found[0], found[1])
		}
		if len(found) == 1 {
			return folder{tree: files, dir: found[0], packaged: subdir == ""}, nil
		}
	}
	return folder{}, fmt.Errorf("the archive has no %s", path.Join(subdir, bundle.ChartFile))
}
