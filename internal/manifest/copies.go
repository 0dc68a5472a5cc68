package manifest

import (
	"slices"

	"github.com/pushboat/pushboat/internal/model"
)

// ID is the same for all copies of an object, in whichever API version. The object must have its final namespace.
func (o Object) ID() model.Ref { return RefOf(o.Unstructured).ID() }

// LastCopies keeps the last copy of each object. That is what Helm leaves in the cluster, as it applies them in turn.
func LastCopies(objects []Object) []Object {
	last := make(map[model.Ref]Object, len(objects))
	for _, o := range objects {
		last[o.ID()] = o
	}
	return slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return last[o.ID()].Unstructured != o.Unstructured })
}
