package fetch

import (
	"maps"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// maxAmendedBundles is how many updated bundles are worth planning ahead of the rest.
const maxAmendedBundles = 20

// updatedBundles names the bundles in which two scans differ. It returns nil if
// they are many, or the scans differ in anything else.
func updatedBundles(old, next *state.Scan) []string {
	if old == nil || old.SourceHash != next.SourceHash || next.Fault() != nil {
		return nil
	}
	if len(old.Bundles) != len(next.Bundles) || len(old.Charts) != len(next.Charts) {
		return nil
	}
	updated := map[string]bool{}
	for i := range next.Bundles {
		was, is := &old.Bundles[i], &next.Bundles[i]
		if was.Name != is.Name {
			return nil
		}
		if is.Text == "" || was.Text != is.Text {
			updated[is.Name] = true
		}
	}
	for key, is := range next.Charts {
		if was, had := old.Charts[key]; !had || was.Content != is.Content {
			updated[model.BundleOf(key)] = true
		}
	}
	if len(updated) > maxAmendedBundles {
		return nil
	}
	return slices.Sorted(maps.Keys(updated))
}
