package pipeline

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/model"
)

// recollection is how this worker left a deployment, with the result that it stored at that time.
type recollection struct {
	apply.Recollection
	at time.Time
}

// resume returns a session that needs no read, if the job is an ordinary change
// or first install and nothing suggests that the cluster is not as it was left. Otherwise it returns nil.
func (d *deploying) resume(ctx context.Context) (*apply.Session, error) {
	was := d.stored.Observed
	if d.desired.Action != model.Deploy || d.held() || len(d.stored.Redos) > 0 || was.Failure != nil || was.Dropped > 0 {
		return nil, nil
	}
	r, ok := d.Memory.deployed.Get(deployedAt{d.id, d.desired.Endpoint})
	if d.stored.Seen && (!ok || !r.at.Equal(was.At) || was.Digest == "" || was.Digest == d.desired.Digest) {
		return nil, nil
	}
	// A wait is not worth the risk of having to sit through it twice.
	if spec, err := d.spec(ctx); err != nil || spec.Options.Helm.Atomic || spec.Options.Helm.TimeoutSeconds > 0 {
		return nil, err
	}
	if d.stored.Seen {
		return apply.Resume(d.client, d.owner(), r.Recollection)
	}
	if absent, err := d.Store.Unrecorded(ctx, d.id, d.desired.Endpoint); !absent || err != nil {
		return nil, err
	}
	return apply.Resume(d.client, d.owner(), apply.Recollection{})
}

// remember keeps what the job has applied for the next change.
func (d *deploying) remember() {
	if d.change != nil && d.session.Record.Release == nil && d.next.Health.State == model.Ready && d.next.Failure == nil {
		r, size := d.change.Recollect()
		d.Memory.deployed.Put(deployedAt{d.id, d.desired.Endpoint}, recollection{r, d.next.At}, size)
	}
}
