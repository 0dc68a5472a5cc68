package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
)

// trialDownloads is how many charts a trial downloads at once.
const trialDownloads = 4

// TrialRequest asks for the bundles of a ref, or of an uploaded checkout, which is not to be deployed.
type TrialRequest struct {
	Repo *config.Repo
	// Ref is empty for the GitRepo's own. Checkout, if set, replaces it, and CheckoutID stands for its commit.
	Ref        string
	Checkout   []byte
	CheckoutID string
	// Stored is the GitRepo's scan in Redis, if it has one.
	Stored *state.Scan
	// Observed is what its clusters are known to run.
	Observed model.Table[model.Observed]
}

// Trial is what a fetch job would store. Its messages are not redacted.
type Trial struct {
	// Ref and Commit say what was read from git.
	Ref, Commit string
	Scan        *state.Scan
	// Files holds the files of the bundles and charts, by hash.
	Files            map[string]bundle.Files
	Warnings, Errors []string
}

// Try reads bundles and charts as a fetch job would, but ignores a pin, waits for every
// chart, and stores nothing. After an error, the result holds what was found until then.
func (h *Handler) Try(ctx context.Context, run *job.Run, request TrialRequest) (Trial, error) {
	var trial Trial
	var err error
	switch {
	case request.Repo.Chart != nil:
		trial, err = h.scanChart(ctx, run, request)
	case len(request.Checkout) > 0:
		trial, err = scanUpload(ctx, request)
	default:
		trial, err = h.scanRef(ctx, run, request)
	}
	if err != nil {
		return trial, err
	}
	trial.Scan.SourceHash = request.Repo.SourceHash
	trial.Scan.Charts, trial.Files, err = h.tryCharts(ctx, run, request, trial.Scan)
	for _, b := range trial.Scan.Bundles {
		if b.Files != nil { // A broken bundle has none.
			trial.Files[b.Content] = b.Files
		}
	}
	trial.Warnings = append(trial.Warnings, scanWarnings(trial.Scan)...)
	trial.Errors = append(trial.Errors, bundleErrors(trial.Scan.Scan)...)
	return trial, err
}

// scanUpload takes the upload for a new commit, so its charts' versions are resolved afresh.
func scanUpload(ctx context.Context, request TrialRequest) (Trial, error) {
	files, err := diff.Unpack(request.Checkout)
	if err != nil {
		return Trial{}, err
	}
	trial := Trial{Scan: &state.Scan{Commit: request.CheckoutID, Scan: trialReading(ctx).Discover(files, plan.ScanScope(request.Repo))}}
	if request.Repo.Spec.Verify != nil {
		trial.Warnings = []string{"these files have no signature to check: their commit will be refused unless a trusted key signs it"}
	}
	return trial, nil
}

func (h *Handler) scanRef(ctx context.Context, run *job.Run, request TrialRequest) (Trial, error) {
	src, err := h.GitSource(run, request.Repo, request.Ref)
	if err != nil {
		return Trial{}, err
	}
	trial := Trial{Ref: src.ref()}
	tip, err := src.Resolve(ctx)
	if err != nil {
		return trial, err
	}
	var refusal error
	err = src.Read(ctx, tip, func(c source.Checkout) error {
		_, refusal = src.Verify(ctx, c)
		trial.Commit = c.Commit
		trial.Scan = &state.Scan{Commit: c.Commit, Scan: trialReading(ctx).Discover(c.FS, plan.ScanScope(request.Repo))}
		return nil
	})
	if refusal != nil { // What it would change is still worth seeing, before someone signs it.
		trial.Errors = []string{fmt.Sprintf("commit %s would be refused: %v", model.Short(trial.Commit), refusal)}
	}
	return trial, err
}

// scanChart takes the version that Ref names, or else the one that a sync would.
func (h *Handler) scanChart(ctx context.Context, run *job.Run, request TrialRequest) (Trial, error) {
	if len(request.Checkout) > 0 {
		return Trial{}, errors.New("a HelmOp reads no files, so it has no checkout to preview: give a version as the ref")
	}
	src, err := h.ChartSource(run, request.Repo, request.Ref)
	if err != nil {
		return Trial{}, err
	}
	src.known.running = runningVersion(request.Repo.Chart, request.Observed)
	tip, err := src.Resolve(ctx)
	trial := Trial{Ref: cmp.Or(request.Ref, tip.Ref), Commit: tip.Commit, Scan: &state.Scan{Commit: tip.Commit}}
	trial.Scan.Scan, _ = src.Discover(source.Checkout{Commit: tip.Commit}, bundle.Cache{}, trialReading(ctx))
	return trial, err
}

// bundleErrors lists each problem once, with the name of its bundle if that is known.
func bundleErrors(scan bundle.Scan) []string {
	var messages []string
	var named []bundle.Problem
	for _, b := range scan.Bundles {
		for _, problem := range b.Errors {
			messages = append(messages, fmt.Sprintf("bundle %s: %v", b.Name, problem))
			named = append(named, problem)
		}
	}
	for _, problem := range scan.Errors {
		if !slices.Contains(named, problem) {
			messages = append(messages, problem.Error())
		}
	}
	return messages
}

// tryCharts returns a scan's charts by name, and their files by hash. Its only errors are those of Redis.
func (h *Handler) tryCharts(ctx context.Context, run *job.Run, request TrialRequest, scan *state.Scan) (map[string]model.Chart, map[string]bundle.Files, error) {
	charts := map[string]model.Chart{}
	files := map[string]bundle.Files{}
	total := newRemotesTotal()
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(trialDownloads)
	for name, want := range h.chartsWanted(run, request.Repo, scan) {
		group.Go(func() error {
			got, err := guarded(run, func() (download, error) { return h.tryChart(ctx, run, request, scan, name, want) })
			if errors.As(err, new(*state.Error)) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				err = cmp.Or(total.add(got.chart), memory.ClaimOf(ctx).Need(ctx, got.chart.Content, got.files.Size()))
			}
			if err != nil {
				got = download{chart: model.Chart{Error: cmp.Or(context.Cause(ctx), err).Error()}}
			}
			charts[name] = got.chart
			files[got.chart.Content] = got.files
			return nil
		})
	}
	err := group.Wait()
	return charts, files, err
}

func (h *Handler) tryChart(ctx context.Context, run *job.Run, trial TrialRequest, scan *state.Scan, name string, want plan.Download) (download, error) {
	earlier, err := readChart(ctx, run, trial.Repo, h.storedChart(trial.Stored, name, want))
	if err != nil {
		return download{}, err
	}
	if sameInput(trial.Stored, scan) && isFinal(earlier.chart, model.Plan{}) {
		return earlier, nil
	}
	request, err := chartRequest(ctx, run, trial.Repo, scan.Commit, want)
	if err != nil {
		return download{}, err
	}
	request.Untrusted = len(trial.Checkout) > 0
	if trial.Stored != nil {
		request.Earlier = trial.Stored.Editions[name]
		request.KnownBases = basesOf(trial.Stored)
	}
	got, err := h.getChart(ctx, request, want)
	if err == nil {
		return got, nil
	}
	if standIn := afterFailure(earlier.chart, err); standIn.Content != "" {
		return download{chart: standIn, files: earlier.files}, nil
	}
	return download{}, err
}

// basesOf lists the git repositories that a scan's kustomizations have read.
func basesOf(scan *state.Scan) (bases []string) {
	for _, chart := range scan.Charts {
		bases = append(bases, chart.Bases...)
	}
	return bases
}

// readChart returns a stored chart with its files, or nothing if Redis lacks them.
func readChart(ctx context.Context, run *job.Run, repo *config.Repo, chart model.Chart) (download, error) {
	if chart.Content == "" {
		return download{}, nil
	}
	files, err := run.Store.Content(ctx, repo.Key(), chart.Content)
	if files == nil {
		return download{}, err
	}
	return download{chart: chart, files: files}, nil
}
