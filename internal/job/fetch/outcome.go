package fetch

import (
	"cmp"
	"errors"
	"time"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
)

// findings are what a run's steps returned. Those of a step that failed, or was not reached, are zero.
type findings struct {
	// head is where the ref points, as the server said at contactAt.
	head      source.Tip
	contactAt time.Time
	// commit is the one to deploy: head's, or the pin's.
	commit string
	saved  *savedScan
	// trust is why saved's commit was accepted.
	trust model.Trust
	// read means that saved was made from git in this run, from a commit with this subject and these parents.
	read    bool
	subject string
	parents []string
	// chartPause is how long a retry would be in vain, as chart servers have asked to be left alone.
	chartPause time.Duration
}

// outcome is a run's findings, with all that it takes to interpret them. Its methods are pure.
type outcome struct {
	findings
	// fault is the error that the GitRepo is to show.
	fault error

	repo   *config.Repo
	stored state.Fetched
	// hint is the commit that a webhook gave when it queued the job.
	hint          string
	queuedAt, now time.Time
}

// current is the commit that the GitRepo is at after this run.
func (o outcome) current() string { return cmp.Or(o.commit, o.stored.Source.Commit) }

func (o outcome) moved() bool { return o.current() != o.stored.Source.Commit }

func (o outcome) specChanged() bool { return o.stored.Source.SourceHash != o.repo.SourceHash }

func (o outcome) signersChanged() bool { return o.stored.Source.SignersHash != o.repo.SignersHash }

func (o outcome) pinned() bool { return o.repo.Spec.Pin != nil }

// announced reports whether a webhook has told of a push that git had not shown before this run.
func (o outcome) announced() bool {
	return o.hint != "" || o.stored.Source.Awaited != "" || o.stored.HookAt.After(o.stored.Source.ContactAt)
}

// outage returns the fault if it is that the server is down, or else nil.
func (o outcome) outage() *source.UnavailableError {
	outage, _ := errors.AsType[*source.UnavailableError](o.fault)
	return outage
}

// scanTrust returns why the scan that is stored after this run may be deployed. The refusal of a
// later commit leaves that alone.
func (o outcome) scanTrust() model.Trust {
	untrusted, refused := errors.AsType[*UntrustedError](o.fault)
	scanRefused := refused && o.stored.Scan != nil && o.stored.Scan.Commit == untrusted.Commit
	switch {
	case o.saved != nil:
		return o.trust
	case scanRefused, o.stored.Source.Trust.Expired(o.now):
		return model.Trust{}
	}
	return o.stored.Source.Trust
}

// held returns the ref's tip if a pin keeps it from being deployed.
func (o outcome) held() string {
	tip := cmp.Or(o.head.Commit, o.stored.Held)
	if !o.pinned() || o.repo.Spec.Pin.Commit == tip {
		return ""
	}
	return tip
}

// newlyHeld reports whether this run is the first to see the held commit.
func (o outcome) newlyHeld() bool {
	held := o.held()
	return o.commit != "" && held != "" && held != o.stored.Held && held != o.stored.Source.Commit
}

// missedWebhook reports whether this run has found a push that no webhook announced.
func (o outcome) missedWebhook() bool {
	pushed := o.newlyHeld() || o.moved() && o.stored.Source.Commit != ""
	return pushed && !o.announced() && !o.specChanged()
}

// seenAt is when the current commit was first heard of.
func (o outcome) seenAt() time.Time {
	hookAt := o.stored.HookAt
	hookTimesIt := o.announced() && hookAt.After(o.stored.Source.SeenAt) && hookAt.Before(o.queuedAt)
	switch {
	case !o.moved():
		return o.stored.Source.SeenAt
	case hookTimesIt && !o.pinned():
		return hookAt
	}
	return o.queuedAt
}

// awaited returns an announced commit that the server has not shown yet, until it has had long enough.
func (o outcome) awaited() (commit string, since time.Time) {
	commit, since = o.stored.Source.Awaited, o.stored.Source.AwaitedAt
	if o.hint != "" && o.hint != commit {
		commit, since = o.hint, o.now
	}
	shown := commit == o.head.Commit || commit == o.head.Object
	if shown || resync.NextLook(o.now.Sub(since)) == 0 {
		return "", time.Time{}
	}
	return commit, since
}

// source returns the state to store, all but its failure, warnings and next check.
func (o outcome) source() model.Source {
	next := o.stored.Source
	next.SourceHash = o.repo.SourceHash
	next.ScheduleHash = o.repo.ScheduleHash
	next.SignersHash = o.repo.SignersHash
	next.Trust = o.scanTrust()
	_, next.Refused = errors.AsType[*UntrustedError](o.fault)
	next.CheckedAt = o.now
	next.Commit = o.current()
	next.SeenAt = o.seenAt()
	next.Awaited, next.AwaitedAt = o.awaited()
	if o.missedWebhook() {
		next.MissedAt = o.queuedAt
	}
	if o.head.Commit != "" {
		next.Ref = o.head.Ref
		next.ContactAt = o.contactAt
		if o.repo.Chart != nil {
			next.ChartHash, next.Synced = o.repo.Chart.Hash, o.stored.SyncAt
			next.Offered = o.olderOffer()
		}
	}
	if o.saved != nil {
		next.Scan = o.saved.hash
	}
	if o.saved != nil && (o.head.Commit != "" || o.pinned()) {
		// The listing began after this job was queued, and so after the plan asked for it, whatever the clocks say.
		next.Confirmed = max(o.queuedAt.UnixMilli(), o.stored.Plan.Unconfirmed, next.Confirmed)
	}
	return next
}

// needsPlan reports whether the scan is new or was lost, the trust in it has changed, or the plan is waiting for git to confirm it.
func (o outcome) needsPlan() bool {
	changed := o.saved != nil && o.saved.hash != o.stored.Source.Scan
	trustChanged := o.signersChanged() || o.scanTrust() != o.stored.Source.Trust
	return changed || trustChanged || o.stored.Scan == nil || o.stored.Plan.Unconfirmed > o.stored.Source.Confirmed
}
