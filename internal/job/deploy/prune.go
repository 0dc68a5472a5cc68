package deploy

import (
	"context"
	"errors"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/model"
)

// prune deletes what the record has dropped, once three things hold: the plan has allowed
// it, no interrupted run's writes can still land, and git has been asked since
// this worker started and since Redis last went back.
func (d *deploying) prune(ctx context.Context) (pruning, error) {
	record := d.deployment.Session.Record
	if record.Leftovers() == 0 || !d.stored.Desired.Prune.Allowed {
		return pruning{}, nil
	}
	inFlight := inFlightAtStart(d.stored.Observed.InFlight, d.interruption, d.began, d.handler.Lease)
	if wait := lateWritesWait(inFlight, hashObjects(record), d.Clock.Now()); wait > 0 {
		return pruning{lateWrites: wait}, nil
	}
	// A worker that has just started cannot know whether Redis has gone back, and a deletion cannot be undone.
	err := d.checkGitWasAsked(ctx, model.Later(d.handler.Started, d.stored.RewoundAt))
	if errors.Is(err, errAwaitsGit) {
		return pruning{obstacle: apply.Obstacle{Message: "pruning: " + err.Error()}}, nil
	}
	if err != nil {
		return pruning{}, err
	}
	obstacle, err := d.deployment.Prune(ctx)
	return pruning{obstacle: obstacle}, err
}
