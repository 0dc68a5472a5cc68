package helm

import (
	"fmt"
	"slices"

	"github.com/pushboat/pushboat/internal/model"
)

// decideAdoption takes a revision of another program whose stored inputs are git's. It stays, however a
// new rendering differs, unless an input that Helm does not store may be the cause. The result says which, or is "".
func decideAdoption(found []mismatch, unstored unstoredInputs) string {
	for _, m := range found {
		if suspect := unstored.suspect(m); suspect != "" {
			alike := slices.DeleteFunc(slices.Clone(found), func(other mismatch) bool { return unstored.suspect(other) != suspect })
			return fmt.Sprintf("%s must have changed, since %s", suspect, renderingDiffers(namesOf(alike)))
		}
	}
	return ""
}

// decideStillAdopted takes a revision that a bundle has made or adopted before, with the mismatches that it had then.
// Any other mismatch comes from a change since: in git, in an option or in the cluster's APIs.
func decideStillAdopted(found []mismatch, known []string) string {
	fresh := slices.DeleteFunc(namesOf(found), func(name string) bool { return slices.Contains(known, name) })
	if len(fresh) == 0 {
		return ""
	}
	return renderingDiffers(fresh)
}

func renderingDiffers(names []string) string {
	return "a new rendering differs in " + model.JoinFirst(names, shownDifferences, ", ")
}

func namesOf(found []mismatch) (names []string) {
	for _, m := range found {
		names = append(names, m.name)
	}
	return names
}
