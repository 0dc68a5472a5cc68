package deploy

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// A deployment that cannot reach its cluster has no retries of its own. It has the cluster checked, and every check
// that gets an answer queues it again. So a cluster that is down costs one probe, however much waits for it.

// checkAfterOutage is the check that such a run asks for. That is stored together with the failure, so
// some check begins later and finds the failure, even if the cluster's return was noticed during the run.
func checkAfterOutage(o outcome, f *model.Failure) job.Next {
	check := job.Next{Lane: queue.Background, Key: state.CheckKey(o.id.ClusterName())}
	isNews := o.ending.newOutage && !o.stored.Observed.Failure.Unreachable()
	if !isNews {
		// In a large rollout, one check serves many of the cluster's deployments.
		check.Within = max(f.Retry.Sub(o.now), min(planDelay(o), o.retryMax))
	}
	return check
}

// knownOutageError ends a run that has not tried its cluster. It has the check's message.
type knownOutageError struct{ message string }

func (e *knownOutageError) Error() string { return e.message }

// answeredLately is how long after a cluster's last answer every job tries it.
const answeredLately = 10 * time.Second

// checkNotKnownDown keeps a large rollout from waiting for each cluster that is known to be down. A small change tries it all the same.
func (d *deploying) checkNotKnownDown(ctx context.Context) error {
	if d.Job.Lane == queue.Changes || d.began.Sub(d.client.LastContact()) < answeredLately {
		return nil
	}
	cluster := d.id.ClusterName()
	check, err := d.Store.Check(ctx, cluster)
	if err != nil {
		return err
	}
	if check.Unanswered && check.Failure != nil && check.Endpoint == d.handler.Clusters.Endpoint(d.Config, cluster) {
		return &knownOutageError{check.Failure.Message}
	}
	return nil
}
