package state

import (
	"unique"

	"github.com/pushboat/pushboat/internal/model"
)

// A large GitRepo repeats the same few digests, commits and names in all its deployments. The copies that a
// process keeps share one string for each, which saves memory, and leaves the garbage collector fewer objects.

func share[S ~string](texts ...*S) {
	for _, text := range texts {
		*text = unique.Make(*text).Value()
	}
}

func parseSharedSlot(field string) (model.Slot, bool) {
	slot, ok := model.ParseSlot(field)
	share(&slot.Cluster, &slot.Bundle)
	return slot, ok
}

func decodeSharedDesired(text string) (model.Desired, bool) {
	d, ok := decode[model.Desired](text)
	share(&d.Action)
	share(&d.Dir, &d.Digest, &d.Definition, &d.Context, &d.Endpoint, &d.Commit, &d.Signers)
	return d, ok
}

func decodeSharedObserved(text string) (model.Observed, bool) {
	o, ok := decode[model.Observed](text)
	share(&o.Health.State)
	share(&o.Dir, &o.Digest, &o.Commit)
	return o, ok
}
