package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/render"
)

// checkSkipped refuses a change that drops objects because a file is no longer a
// manifest. Other YAML may lie beside manifests, so the record says which file was which.
func (c *converging) checkSkipped(input render.Input, out render.Output) error {
	record := c.session.Record
	if record.Digest == c.desired.Digest {
		return nil
	}
	// Paths are from the bundle's folder, which may move.
	name := func(file string) string { return strings.TrimPrefix(file, input.Dir+"/") }
	suspect := slices.IndexFunc(out.Skipped, func(s manifest.Skipped) bool {
		heldObjects, known := record.Files[name(s.File)]
		return heldObjects || (!known && s.Damaged)
	})
	// An earlier version that a rollout returns to has been deployed as it is.
	if suspect >= 0 && !c.desired.Returned() {
		if lost, ok := firstDropped(record, slices.Concat(out.CRDs, c.set.Copies, out.Objects, out.Hooks)); ok {
			return manifest.Problem{File: out.Skipped[suspect].File, Message: fmt.Sprintf(
				"the file is not a manifest, and %s would be deleted. If that is meant, empty or remove the file, or name it in .fleetignore", lost)}
		}
	}
	sources := out.CRDs
	if _, isChart := render.Chart(input); !isChart {
		sources = out.Objects
	}
	record.Files = map[string]bool{}
	for _, o := range sources {
		record.Files[name(o.File)] = true
	}
	for _, s := range out.Skipped {
		record.Files[name(s.File)] = false
	}
	return nil
}

// firstDropped returns an object that the record wants, and that is not among objects.
func firstDropped(record *apply.Record, objects []manifest.Object) (model.Ref, bool) {
	wanted := map[model.Ref]bool{}
	for _, o := range objects {
		wanted[manifest.RefOf(o.Unstructured).ID()] = true
	}
	for _, e := range record.Objects {
		if !wanted[e.ID()] {
			return e.Ref, true
		}
	}
	return model.Ref{}, false
}
