package describe

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/pushboat/pushboat/internal/cause"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/model"
)

// maxDiagnoses bounds the objects whose pods and events are read, of which diagnosesAtOnce are read at a time.
const (
	maxDiagnoses    = 10
	diagnosesAtOnce = 4
)

// diagnose returns the findings with the pods' reasons and the warning events of the objects that are not ready.
func (r *reader) diagnose(ctx context.Context, f findings, mask *diff.Masker) findings {
	f.objects = slices.Clone(f.objects)
	var unready []*object
	for i := range f.objects {
		if f.objects[i].unready {
			unready = append(unready, &f.objects[i])
		}
	}
	if len(unready) > maxDiagnoses {
		f.notes = append(f.notes, fmt.Sprintf("pods and events were read for only %d of the %d objects that are not ready", maxDiagnoses, len(unready)))
		slices.SortStableFunc(unready, func(a, b *object) int { return urgency(r.stored.Observed, b) - urgency(r.stored.Observed, a) })
		unready = unready[:maxDiagnoses]
	}
	finder := cause.Finder{Client: r.deployment.Session.Client, Redact: mask.Text}
	var group errgroup.Group
	group.SetLimit(diagnosesAtOnce)
	for _, o := range unready {
		group.Go(func() error {
			return r.Guard(func() error {
				o.diagnosis = finder.Diagnose(ctx, o.Live)
				return nil
			})
		})
	}
	if err := group.Wait(); err != nil {
		f.notes = append(f.notes, err.Error())
	}
	return f
}

// urgency is highest for the object that the deployment's own message names.
func urgency(observed model.Observed, o *object) int {
	switch {
	case observed.Unready != nil && observed.Unready.ID() == o.ID():
		return 2
	case o.condition.State == model.Failed:
		return 1
	}
	return 0
}
