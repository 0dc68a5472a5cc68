// Package fetch is the fetch job: it asks the git server where a GitRepo's ref
// points, and stores the bundles and charts of that commit. For a HelmOp it asks a chart's server for the version.
//
// Handler.Run and fetching.look list the steps. What they find is an outcome,
// from which pure functions derive the state to store and the time of the next run.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/chartrepo"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/lru"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
)

const scanMemory = 48 << 20

// Handler runs fetch jobs.
type Handler struct {
	git    *source.Git
	charts *chartrepo.Downloader
	// memory is what downloads claim from, since they outlive their jobs.
	memory *memory.Pool
	// widenTargets lets overrideTargets reach clusters that the GitRepo does not.
	widenTargets bool

	scans     *lru.Cache[model.Name, bundle.Cache]
	downloads downloads
	hosts     hosts
	shortages shortages
}

// New returns a Handler with empty caches.
func New(git *source.Git, charts *chartrepo.Downloader, jobMemory *memory.Pool, widenTargets bool) *Handler {
	return &Handler{
		git: git, charts: charts, memory: jobMemory, widenTargets: widenTargets,
		scans: lru.New[model.Name, bundle.Cache](scanMemory), downloads: newDownloads(), shortages: newShortages(),
	}
}

// fetching is what one run of the job starts from. No step changes it, apart from adding to its Tx.
type fetching struct {
	*job.Run
	handler  *Handler
	repo     *config.Repo
	stored   state.Fetched
	contents sets.Set[string] // the hashes of the files in Redis
}

// Run runs the job of one GitRepo.
func (h *Handler) Run(ctx context.Context, run *job.Run, name model.Name) error {
	repo := run.Config.Repo(name)
	if repo == nil {
		state.DeleteFetched(&run.Tx, name)
		run.Tx.Settle(run.Job.Key, "")
		run.Tx.Add(queue.Changes, state.PlanKey(name))
		run.Tx.Add(queue.Background, state.AncestryKey(name))
		return run.Finish(ctx)
	}
	f, err := h.load(ctx, run, repo)
	if err != nil {
		return err
	}
	awaitsRecords, err := f.awaitsRecords(ctx)
	if err != nil {
		return err
	}
	if awaitsRecords {
		return run.Job.Postpone(ctx, recordsWait)
	}
	if err := f.reserveNextPoll(ctx); err != nil {
		return err
	}
	var found findings
	fault := run.Guard(func() error { return f.look(ctx, &found) })
	if err := run.Interrupted(ctx, fault); err != nil {
		return err
	}
	claim := memory.ClaimOf(ctx)
	if claim.Refused() || errors.Is(fault, memory.ErrBusy) { // a download has a claim of its own
		if lasts := h.shortages.note(name, run.Clock.Now()); !lasts {
			return run.Job.Postpone(ctx, claim.RetryDelay())
		}
		fault = shortageFault(found.commit)
	} else {
		h.shortages.end(name)
		claim.ForgetNeed()
	}
	f.record(outcome{
		findings: found, fault: fault,
		repo: repo, stored: f.stored, hint: run.Job.Hint, queuedAt: run.Job.QueuedAt, now: run.Clock.Now(),
	})
	return run.Finish(ctx)
}

func (h *Handler) load(ctx context.Context, run *job.Run, repo *config.Repo) (*fetching, error) {
	// A push is about to replace the stored scan, so only a poll spends time on checking it for damage.
	verify := run.Job.Hint == ""
	stored, hashes, err := run.Store.Contents(ctx, repo.Key(), verify)
	if err != nil {
		return nil, err
	}
	return &fetching{Run: run, handler: h, repo: repo, stored: stored, contents: sets.New(hashes...)}, nil
}

// reserveNextPoll is written before this poll starts, so that no fault in it can cost the next one.
func (f *fetching) reserveNextPoll(ctx context.Context) error {
	delay := resync.NextPoll(f.repo, f.stored.Head)
	if delay <= 0 {
		return nil
	}
	var tx queue.Tx
	tx.AddWithin(queue.Background, f.Job.Key, delay)
	return f.Job.Write(ctx, &tx)
}

// look goes from the ref to a stored scan, and returns the error that the GitRepo is to
// show. It notes what each step returns in found, which thus outlasts an error or a panic.
func (f *fetching) look(ctx context.Context, found *findings) error {
	if f.repo.Refusal != "" {
		return errors.New(f.repo.Refusal)
	}
	src, err := f.handler.sourceOf(ctx, f.Run, f.repo)
	if err != nil {
		return err
	}

	if git, ok := src.(*GitSource); ok {
		git.remote.KnownCommit = f.stored.Source.Commit
	}

	head, resolveErr := src.Resolve(ctx)
	if resolveErr == nil {
		found.head = head
		found.contactAt = f.Clock.Now()
	}
	tip, err := chooseTip(src, f.repo, head, resolveErr)
	if err != nil {
		return err
	}
	found.commit = tip.Commit

	discovered, err := f.discover(ctx, src, tip)
	if untrusted, ok := errors.AsType[*UntrustedError](err); ok {
		found.commit = untrusted.Commit // A force push may have replaced the tip meanwhile.
		return fmt.Errorf("commit %s is refused: %w", model.Short(untrusted.Commit), err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", model.CommitTitle(tip.Commit), err)
	}
	scan, checkout := discovered.scan, discovered.checkout
	charts, err := f.addCharts(ctx, scan)
	if err != nil {
		return err
	}
	if memory.ClaimOf(ctx).Refused() { // That may have passed for a bundle's or a chart's own fault.
		return memory.ErrBusy
	}
	if err := f.upload(ctx, scan, f.newContents(discovered.encoded, charts.downloaded)); err != nil {
		return fmt.Errorf("%s: %w", model.CommitTitle(tip.Commit), err)
	}
	f.handler.downloads.noteStored(charts.downloaded, f.Clock.Now())

	found.saved = f.save(scan)
	found.trust = discovered.trust
	found.chartPause = chartPause(scan, charts.pauses)
	found.commit = scan.Commit // A force push may have replaced the tip meanwhile.
	if checkout != nil {
		found.read = true
		found.subject = ClipSubject(checkout.Subject, f.Secrets)
		found.parents = checkout.Parents
	}
	return cmp.Or(scan.Fault(), resolveErr)
}
