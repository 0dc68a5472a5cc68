// Package describe is the describe job: it reads one deployment's objects for a person who looks at it.
// It acts as the bundle's own account, writes nothing to the cluster, and stores only its masked answer.
package describe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/state"
)

const (
	// readsAtOnce bounds a worker's describe jobs, so that deploys always find room.
	readsAtOnce = 8
	// timeLimit bounds a whole read. A cluster has contactLimit to answer the first request.
	// Its end is kept for the comparison with git, and then for pods and events.
	timeLimit      = 7 * time.Second
	contactLimit   = 3 * time.Second
	comparisonTime = time.Second
	diagnosisTime  = 1500 * time.Millisecond
)

var (
	errTimeLimit = fmt.Errorf("the read reached its limit of %s", timeLimit)
	errSlow      = errors.New("the read took too long")
	errNoContact = fmt.Errorf("the cluster has not answered within %s", contactLimit)
)

// Handler runs describe jobs. Its settings are those of the deploy job.
type Handler struct {
	Clusters      *kube.Pool
	Renderer      prepare.Renderer
	Installation  string
	DriftInterval time.Duration
	ChartDNS      bool

	running atomic.Int32
}

// Run describes one deployment, unless nobody is waiting for that any more.
func (h *Handler) Run(ctx context.Context, run *job.Run, id model.Deployment) error {
	running := h.running.Add(1)
	defer h.running.Add(-1)
	if running > readsAtOnce {
		return run.Job.Postpone(ctx, 200*time.Millisecond)
	}
	stored, err := run.Store.Describing(ctx, id)
	if err != nil {
		return err
	}
	if !stored.Asked {
		return run.Finish(ctx)
	}

	began := run.Clock.Now()
	r := &reader{Run: run, handler: h, id: id, stored: stored.Deployment}
	work, cancel := context.WithTimeoutCause(kube.ReadOnly(ctx), timeLimit, errTimeLimit)
	defer cancel()
	var found findings
	err = run.Guard(func() (err error) {
		found, err = r.read(work)
		return err
	})
	if stop := cmp.Or(run.Interrupted(ctx, err), context.Cause(ctx)); stop != nil {
		return stop
	}

	var description model.Description
	if mask := r.masker(); err != nil {
		description.ObjectsError = model.Clip(mask.Text(explain(work, err)))
	} else {
		description = fit(found.describe(mask), maxBytes)
	}
	description.ReadAt = began
	state.PutDescribed(&run.Tx, id, state.Described{Description: description, Basis: stored.Version(), Took: run.Clock.Since(began)})
	return run.Finish(ctx)
}

// explain words an error by its cause, if that is the end of the context or an outage.
func explain(ctx context.Context, err error) string {
	if cause := kube.Unreachable(err); cause != nil {
		return cause.Error()
	}
	return cmp.Or(context.Cause(ctx), err).Error()
}
