package pipeline

import (
	"context"
	"errors"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
)

// noteTrial has the record say that a rollout's change failed here, so that
// the loss of Redis does not give this cluster's turn to another.
func (d *deploying) noteTrial(ctx context.Context, failure error) {
	r := d.session.Record
	ownFault := failure != nil && kube.Unreachable(failure) == nil && !errors.As(failure, new(*apply.NewerError)) && !errors.Is(failure, errAwaitsGit)
	if !ownFault || d.desired.Staging == nil || d.desired.Behind() || d.held() ||
		!r.Exists() || r.Digest == d.desired.Digest || r.Tried == (model.Trial{Digest: d.desired.Digest}) {
		return
	}
	session, err := apply.Open(ctx, d.client, d.session.Owner) // the failure may have left the other half changed
	if err == nil {
		session.Plan = d.session.Plan
		session.Record.Tried = model.Trial{Digest: d.desired.Digest}
		err = session.Save(ctx)
		d.trialVersion = session.Record.Unfinished()
	}
	if err != nil {
		d.Log.Warn("could not note a failed change in its record; the next try will", "deployment", d.id.String(), "error", err)
	}
}

// concernsRollout reports whether a result may move a gate, though it leaves the deployment's state alone.
func concernsRollout(old, next model.Observed) bool {
	return old.Unfinished != next.Unfinished || old.Tried != next.Tried ||
		(old.Failure != nil && next.Failure != nil && (old.Failure.State != next.Failure.State || next.Failure.Tries == plan.TriesToFail))
}
