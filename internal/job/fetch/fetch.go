// Package fetch is the fetch job: it asks the git server where a GitRepo's ref
// points, and stores the bundles and charts of that commit.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/chartrepo"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/lru"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
)

// Handler runs fetch jobs.
type Handler struct {
	Git    *source.Git
	Charts *chartrepo.Downloader
	// WidenTargets lets overrideTargets reach clusters that the GitRepo does not.
	WidenTargets bool

	scans     *lru.Cache[model.Name, bundle.Memory]
	downloads downloads
	hosts     hosts
}

// New returns a Handler with empty caches.
func New(git *source.Git, charts *chartrepo.Downloader, widenTargets bool) *Handler {
	return &Handler{Git: git, Charts: charts, WidenTargets: widenTargets, scans: lru.New[model.Name, bundle.Memory](48 << 20)}
}

// fetching is one run of the job.
type fetching struct {
	*job.Run
	handler  *Handler
	repo     *config.Repo
	stored   state.Fetched
	contents map[string]bool         // the hashes of the stored files
	fresh    map[string]bundle.Files // the files that this job has read, by hash
	waiting  bool                    // a chart is still being downloaded
	next     model.Source
	head     source.Tip       // where the ref points; zero unless the server has said
	tip      source.Tip       // what is to be deployed: head, or the pin
	read     *source.Checkout // without its files; nil unless this job has read the commit
}

// Run runs the job of one GitRepo.
func (h *Handler) Run(ctx context.Context, t *job.Run, name model.Name) error {
	repo := t.Config.Repo(name)
	if repo == nil {
		state.DeleteFetched(&t.Tx, name)
		t.Tx.Settle(t.Job.Key, "")
		t.Tx.Add(queue.Changes, state.PlanKey(name))
		return t.Finish(ctx)
	}
	// A push is in a hurry, and will replace the scan.
	stored, contents, err := t.Store.Contents(ctx, name, t.Job.Hint == "")
	if err != nil {
		return err
	}
	// Written first, so that no fault in this poll can cost the next one.
	if delay := resync.NextPoll(repo, stored.Head); delay > 0 {
		var tx queue.Tx
		tx.AddWithin(queue.Background, t.Job.Key, delay)
		if err := t.Job.Write(ctx, &tx); err != nil {
			return err
		}
	}

	f := &fetching{Run: t, handler: h, repo: repo, stored: stored, contents: make(map[string]bool, len(contents)), fresh: map[string]bundle.Files{}, next: stored.Source}
	for _, hash := range contents {
		f.contents[hash] = true
	}
	err = t.Guard(func() error { return f.look(ctx) })
	if err := t.Interrupted(ctx, err); err != nil {
		return err
	}
	announced := t.Job.Hint != "" || stored.Source.Awaited != "" || stored.HookAt.After(stored.Source.ContactAt)
	f.conclude(err, announced)
	if repo.Spec.Pin == nil {
		f.chronicle(announced)
	} else if f.tip.Commit != "" {
		f.chroniclePin(announced)
	}
	if held := f.held(); held != stored.Held {
		state.PutHeld(&t.Tx, name, held)
	}
	f.schedule(err)
	state.PutSource(&t.Tx, name, f.next)
	confirmationAwaited := stored.Plan.Unconfirmed > stored.Source.Confirmed
	if f.next.Scan != stored.Source.Scan || stored.Scan == nil || confirmationAwaited {
		t.Tx.Add(queue.Changes, state.PlanKey(name))
	}
	return t.Finish(ctx)
}

// look returns the error that the GitRepo is to show.
func (f *fetching) look(ctx context.Context) error {
	if f.repo.Refusal != "" {
		return errors.New(f.repo.Refusal)
	}
	remote, err := RemoteOf(f.Config, f.repo)
	if err != nil {
		return err
	}
	unlisted := f.handler.hosts.admit(source.Host(remote.URL))
	if unlisted == nil {
		if f.head, unlisted = f.handler.Git.Resolve(ctx, remote, f.Job.QueuedAt); unlisted == nil {
			f.next.Ref, f.next.ContactAt = f.head.Ref, f.Clock.Now()
		}
	}
	// A pin needs no ref, and once its commit is cached no server.
	switch pin := f.repo.Spec.Pin; {
	case pin != nil && !FullCommit.MatchString(pin.Commit):
		return fmt.Errorf("spec.pin.commit %.60q is not a commit's 40 hexadecimal digits, in lower case", pin.Commit)
	case pin != nil && (!errors.As(unlisted, new(*source.UnavailableError)) || f.handler.Git.Cached(remote, pin.Commit)):
		f.tip = source.Tip{Ref: pin.Commit, Commit: pin.Commit}
	case unlisted != nil:
		return unlisted
	default:
		f.tip = f.head
	}
	f.next.Commit = f.tip.Commit

	scan, err := f.discover(ctx, remote)
	if err != nil {
		return fmt.Errorf("commit %s: %w", model.Short(f.tip.Commit), err)
	}
	if err := f.resolveCharts(ctx, scan); err != nil {
		return err
	}
	if err := f.upload(ctx, scan); err != nil {
		f.read = nil // no plan will report on this commit
		return fmt.Errorf("commit %s: %w", model.Short(f.tip.Commit), err)
	}
	f.store(scan)
	// The listing began after this job was queued, and so after the plan asked for it, whatever the clocks say.
	f.next.Confirmed = max(f.Job.QueuedAt.UnixMilli(), f.stored.Plan.Unconfirmed, f.next.Confirmed)
	return cmp.Or(scan.Fault(), unlisted)
}

// conclude records the outcome, and what it shows about webhooks.
func (f *fetching) conclude(err error, announced bool) {
	old, now := f.stored.Source, f.Clock.Now()
	f.next.Spec, f.next.Schedule, f.next.CheckedAt = f.repo.SourceHash, f.repo.ScheduleHash, now

	if !announced && f.next.Commit != old.Commit && old.Commit != "" && old.Spec == f.repo.SourceHash {
		f.next.MissedAt = f.Job.QueuedAt
	}
	if f.Job.Hint != "" && f.Job.Hint != old.Awaited {
		f.next.Awaited, f.next.AwaitedAt = f.Job.Hint, now
	}
	if a := f.next.Awaited; a == f.head.Commit || a == f.head.Object || resync.NextLook(now.Sub(f.next.AwaitedAt)) == 0 {
		f.next.Awaited, f.next.AwaitedAt = "", time.Time{}
	}

	host := source.Host(strings.TrimSpace(f.repo.Spec.Repo))
	var unavailable *source.UnavailableError
	if !errors.As(err, &unavailable) && f.head.Commit != "" {
		for _, waiting := range f.handler.hosts.answered(host, f.repo.Key()) {
			f.Tx.Add(queue.Background, state.FetchKey(waiting))
		}
	}
	if err == nil {
		if f.next.Commit != old.Commit || old.Failure != nil {
			f.Log.Info("fetched", "gitrepo", f.repo.Key().String(), "commit", f.next.Commit)
		}
		f.next.Failure = nil
		f.Tx.Settle(f.Job.Key, cmp.Or(f.held(), f.next.Commit))
		return
	}
	if f.next.Commit != old.Commit || f.next.Spec != old.Spec {
		old.Failure = old.Failure.Afresh()
	}
	if unavailable != nil {
		f.next.Failure = f.Failure(old.Failure, model.Unreachable, job.UnreachableMessage(err, f.next.ContactAt))
		if f.handler.hosts.failed(host, f.repo.Key(), unavailable) {
			f.next.Failure.Retry = now.Add(resync.Spread(f.RetryMax)/2 + f.RetryMax/2)
		}
	} else {
		f.next.Failure = f.Failure(old.Failure, model.Failed, err.Error())
	}
	f.Tx.Settle(f.Job.Key, "")
}

// schedule sets the next look to the soonest of a poll, a retry and another try for an announced commit.
func (f *fetching) schedule(err error) {
	head := f.stored.Head
	head.Source.MissedAt = f.next.MissedAt
	delay := resync.NextPoll(f.repo, head)
	sooner := func(d time.Duration) {
		if delay == 0 || d < delay {
			delay = max(d, time.Millisecond)
		}
	}
	if f.waiting {
		sooner(time.Second)
	}
	if f.next.Awaited != "" {
		sooner(resync.NextLook(time.Since(f.next.AwaitedAt)))
	}
	if failure := f.next.Failure; failure != nil {
		sooner(time.Until(failure.Retry))
		var unavailable *source.UnavailableError
		if errors.As(err, &unavailable) {
			delay = max(delay, unavailable.RetryAfter)
		}
		failure.Retry = f.Clock.Now().Add(delay)
	}
	f.Tx.CancelDue(f.Job.Key)
	if f.next.NextCheck = (time.Time{}); delay > 0 {
		f.Tx.AddWithin(queue.Background, f.Job.Key, delay)
		f.next.NextCheck = f.Clock.Now().Add(delay)
	}
}
