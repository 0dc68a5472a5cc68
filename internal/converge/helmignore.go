package converge

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/prepare"
)

// decideChart is decideRelease, but keeps a revision that was made from the same files with no regard to .helmignore,
// as Fleet and earlier versions of Pushboat made theirs. To obey the file then would delete objects, and run hooks, with no change in git.
func (d *Deployment) decideChart(ctx context.Context, b prepare.Bundle, set apply.Set) (Decision, error) {
	decision, err := d.decideRelease(ctx, b, set)
	if err == nil && !decision.mayHoldIgnored() {
		return decision, nil
	}
	whole, differs := b.WithIgnored()
	if !differs {
		return decision, err
	}
	if d.Session.Record.AppliedDigest == b.AppliedDigest { // The revision has been kept for this digest before.
		whole.AppliedDigest = b.AppliedDigest
	}
	kept, keptErr := d.decideRelease(ctx, whole, set)
	if keptErr != nil || kept.Method != KeepRevision || kept.deployed.ObeysHelmIgnore {
		return decision, err
	}
	if !reflect.DeepEqual(kept.Revision.Objects, decision.Revision.Objects) {
		kept.Warnings = append(slices.Clip(kept.Warnings), bundle.Problem{File: b.Dir, Message: fmt.Sprintf(
			"revision %d of the Helm release was made without the chart's .helmignore, which takes effect with the next change or forced redeploy", kept.deployed.Number)})
	}
	return kept, nil
}

// mayHoldIgnored reports whether the deployed revision may have objects that are missing from the decision's rendering because of .helmignore.
func (decision Decision) mayHoldIgnored() bool {
	if decision.deployed == nil || decision.deployed.ObeysHelmIgnore {
		return false
	}
	return decision.Method != KeepRevision || !sameRefs(decision.deployed.Objects, decision.Revision.Objects)
}

func sameRefs(a, b []manifest.Object) bool {
	ids := func(objects []manifest.Object) map[model.Ref]bool {
		all := map[model.Ref]bool{}
		for _, o := range objects {
			all[o.ID()] = true
		}
		return all
	}
	return maps.Equal(ids(a), ids(b))
}
