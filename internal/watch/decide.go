package watch

import (
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// sighting is what the feeds hold of one deployment.
type sighting struct {
	model.Seen
	// changed means that an event has touched it, and deleted that one was a deletion.
	changed, deleted bool
	// partial means that some of its objects cannot be watched.
	partial bool
}

type verdict int

const (
	nothingNew verdict = iota
	waitAndSee
	queueJob
)

// maxLag is how long the events of what a job has written or read are given to arrive.
const maxLag = 10 * time.Second

// decide says whether a suspect's job has anything to find that its last run did not.
func decide(s sighting, stored state.Deployment, now time.Time) verdict {
	o := stored.Observed
	// A run that failed has its own retries. Its writes must not cut their backoff short, or it would never rest.
	// One that succeeded has left no checksum if it was a run of the first release.
	wasAssessed := o.Seen.Checksum != "" || (o.Fingerprint != "" && o.Failure == nil)
	canCompare := o.Seen.Checksum != "" && !s.partial
	lags := canCompare && !s.deleted && s.Versions < o.Seen.Versions && now.Sub(o.ReadAt).Abs() < maxLag
	switch {
	case stored.Running:
		return waitAndSee
	case !stored.Planned || !wasAssessed:
		return nothingNew
	case canCompare && s.Checksum == o.Seen.Checksum, !canCompare && !s.changed:
		return nothingNew
	case lags:
		return waitAndSee
	}
	return queueJob
}
