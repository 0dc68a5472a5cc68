package pipeline

import (
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// A request to create an object may land after the run that sent it has ended.
// Had the object been pruned meanwhile, no record would list it. So pruning waits
// for this many leases, which by default is longer than an API server takes over a write.
const inFlightLeases = 3

// stillInFlight returns nil once the wait is over, and shortens one that a fast clock has set.
func stillInFlight(f *model.InFlight, lease time.Duration) *model.InFlight {
	if f == nil || time.Until(f.Until) <= 0 {
		return nil
	}
	return &model.InFlight{Objects: f.Objects, Until: time.Now().Add(min(time.Until(f.Until), inFlightLeases*lease))}
}

// unanswered reports whether a write that failed so may yet be carried out.
func unanswered(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return kube.Unanswered(err) || (ok && (status.ErrStatus.Code == http.StatusGatewayTimeout || status.ErrStatus.Code == http.StatusBadGateway))
}

// noticeInterruption compares the record with how the last run said that it left it.
func (d *deploying) noticeInterruption() {
	record := d.session.Record
	if version := record.Unfinished(); version != "" && version != d.next.UnfinishedRecord {
		d.expectLateWrites()
	}
}

func (d *deploying) expectLateWrites() {
	next := &model.InFlight{Objects: d.listed(), Until: time.Now().Add(inFlightLeases * d.Lease)}
	if old := d.next.InFlight; old != nil && old.Objects != next.Objects && time.Now().Before(old.Until) {
		next.Objects = ""
	}
	d.next.InFlight = next
}

func (d *deploying) listed() string { return model.Hash(d.session.Record.Objects)[:16] }

// awaitsLateWrites reports whether pruning must wait, and then sets the time to try again.
func (d *deploying) awaitsLateWrites() bool {
	f := d.next.InFlight
	if f == nil || f.Objects == d.listed() || d.session.Record.Leftovers() == 0 {
		return false
	}
	wait := time.Until(f.Until)
	if wait > 0 {
		d.Tx.AddWithin(queue.Bulk, d.Job.Key, wait)
	}
	return wait > 0
}
