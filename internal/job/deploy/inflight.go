package deploy

import (
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/model"
)

// A request to create an object may land after the run that sent it has ended.
// Had the object been pruned meanwhile, no record would list it. So pruning waits
// for this many leases, which by default is longer than an API server takes over a write.
const inFlightLeases = 3

// hashObjects identifies the list of objects that a record wants.
func hashObjects(record *apply.Record) string { return model.Hash(record.Objects)[:16] }

// findInterruption returns hashObjects of a record that was left unfinished by a run which stored no result, or else "".
func findInterruption(record *apply.Record, was model.Observed) string {
	if version := record.Unfinished(); version != "" && version != was.UnfinishedRecord {
		return hashObjects(record)
	}
	return ""
}

// inFlightAtStart returns the writes of earlier runs that may still land, or nil.
func inFlightAtStart(stored *model.InFlight, interruption string, now time.Time, lease time.Duration) *model.InFlight {
	var inFlight *model.InFlight
	if stored != nil && stored.Until.After(now) {
		wait := min(stored.Until.Sub(now), inFlightLeases*lease) // a worker whose clock is fast may have set it
		inFlight = &model.InFlight{Objects: stored.Objects, Until: now.Add(wait)}
	}
	if interruption != "" {
		return withLateWrites(inFlight, interruption, now, lease)
	}
	return inFlight
}

// inFlight adds this run's own writes, if one went unanswered.
func (o outcome) inFlight() *model.InFlight {
	inFlight := inFlightAtStart(o.stored.Observed.InFlight, o.interruption, o.began, o.lease)
	if o.ending.unanswered && o.wrote && o.record.unfinished != "" {
		return withLateWrites(inFlight, o.record.objects, o.now, o.lease)
	}
	return inFlight
}

func withLateWrites(earlier *model.InFlight, objects string, now time.Time, lease time.Duration) *model.InFlight {
	if earlier != nil && earlier.Until.After(now) && earlier.Objects != objects {
		objects = "" // several lists
	}
	return &model.InFlight{Objects: objects, Until: now.Add(inFlightLeases * lease)}
}

// lateWritesWait is how long pruning must wait. Late writes do no harm while the record wants the very same objects.
func lateWritesWait(inFlight *model.InFlight, wanted string, now time.Time) time.Duration {
	if inFlight == nil || inFlight.Objects == wanted {
		return 0
	}
	return inFlight.Until.Sub(now)
}
