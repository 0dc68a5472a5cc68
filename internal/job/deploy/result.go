package deploy

import (
	"cmp"
	"time"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/converge"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
)

// result is what one visit to the cluster did and found. It is plain data.
type result struct {
	// stillUnready is set if one look at the awaited object was all that the run needed.
	stillUnready *assessment
	// recordAccepted means that the record has let the run go on. generation is that of its last change, which the plan may not know of.
	recordAccepted, generationIsKnown bool
	generation                        int64
	work                              work
	// trialVersion is the version of an unfinished record, after noteFailedTrial has written to it.
	trialVersion string
	leftover     *model.Leftover
	agentWarning string
}

// timeout is how long the deployment may take to become ready; zero for no limit.
func (r result) timeout() time.Duration {
	if a := cmp.Or(r.stillUnready, r.work.assessment); a != nil {
		return a.timeout
	}
	return 0
}

// work is what came of the chosen action.
type work struct {
	action converge.Action
	// completed means that the bundle has been applied in full, or removed.
	completed  bool
	pruning    pruning
	assessment *assessment
	// outgoing takes the place of an assessment while a change is held. outgoingUnread means that an error kept it from being made.
	outgoing       *outgoing
	outgoingUnread bool
}

// pruning is what kept a run from pruning all that its record has dropped.
type pruning struct {
	// lateWrites is the time until an interrupted run's writes can no longer land.
	lateWrites time.Duration
	obstacle   apply.Obstacle
}

// recordState is the deployment's record as the run left it.
type recordState struct {
	exists, removalHeld bool
	dir, digest, commit string
	chart               model.ChartInUse
	// unfinished is the record's version, if it lists objects that have not all been applied.
	unfinished string
	// objects identifies the list of objects, and dropped counts what awaits pruning.
	objects string
	dropped int
	tried   model.Trial
	needs   model.Bundles
}

func stateOf(record *apply.Record) *recordState {
	return &recordState{
		exists: record.Exists(), removalHeld: record.Held, dir: record.Dir, digest: record.Digest, commit: record.Commit, chart: record.Chart,
		unfinished: record.Unfinished(), objects: hashObjects(record), dropped: record.Leftovers(), tried: record.Tried, needs: record.Needs,
	}
}

// outcome is all that observe and nextJobs need to know of a run.
type outcome struct {
	id     model.Deployment
	stored state.Deployment
	result result
	ending ending
	// record is nil if the run did not read it.
	record *recordState
	// interruption is what findInterruption made of the record.
	interruption string
	// wrote means that the run sent at least one write.
	wrote bool
	// paused, untrusted and closed are as in deploying, and urgent means that the job is for a small change.
	paused, untrusted, closed, urgent bool

	began, now      time.Time
	lease, retryMax time.Duration
	// redact masks secrets in a message.
	redact func(string) string
}
