package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/chartrepo"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/gitaccess"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/state"
)

// chartPatience is how long a fetch job waits for charts. It then stores
// what it has and comes back, so a slow registry holds up only its own bundles.
const chartPatience = 2 * time.Second

// addedCharts is how a run's downloads ended.
type addedCharts struct {
	// downloaded are those that succeeded, by their keys.
	downloaded map[string]download
	// pauses say how long the server of each failed one has asked to be left alone, by the chart's name.
	pauses map[string]time.Duration
}

// addCharts fills in a new scan's Charts, Editions and Remotes. Its only errors are those of Redis.
// Here and below, the remote references of a kustomization count as one chart.
func (f *fetching) addCharts(ctx context.Context, scan *state.Scan) (addedCharts, error) {
	stored := cmp.Or(f.stored.Scan, &state.Scan{})
	scan.Charts = map[string]model.Chart{}
	scan.Editions = map[string][]model.Edition{}

	batch := f.handler.downloads.newBatch(f.Clock.Now(), f.contents.Has)
	wanted, read := f.handler.chartsWanted(f.Run, f.repo, scan), f.remotesRead(scan)
	for name, want := range wanted {
		chart := f.earlierChart(scan, name, want)
		scan.Editions[name] = stored.Editions[name]
		if keepsCharts(f.repo, f.stored, scan) && isFinal(chart, f.stored.Plan) {
			scan.Charts[name] = chart
			continue
		}
		if r, ok := read[name]; ok && f.canReuse(r, want) {
			scan.Charts[name], scan.Editions[name] = r.Chart, r.Editions
			continue
		}
		request, err := chartRequest(ctx, f.Run, f.repo, scan.Commit, want)
		if errors.As(err, new(*state.Error)) {
			return addedCharts{}, err
		}
		if err != nil {
			scan.Charts[name] = f.redacted(model.Chart{Error: err.Error()})
			continue
		}
		request.Editions = pinnedEditions(f.repo.Spec.Pin, want.Bundle.Name)
		request.Earlier = stored.Editions[name]
		request.RetryStandIns = f.stored.Plan.AwaitsDownload
		if want.Ref.Kustomization {
			request.Precedent = f.precedent(read, name)
		}
		// Until the download ends, the earlier chart stays, or its error.
		chart.Pending = true
		chart.Resolving = !chartrepo.Pinned(want.Ref)
		scan.Charts[name] = chart
		batch.start(name, f.downloadKey(name, want, request), func(ctx context.Context) (download, error) {
			return guarded(f.Run, func() (download, error) { return f.downloadChart(ctx, request, want) })
		})
	}

	added := addedCharts{downloaded: map[string]download{}, pauses: map[string]time.Duration{}}
	results, total := batch.collect(ctx, chartPatience), settledTotal(scan.Charts)
	for _, name := range slices.Sorted(maps.Keys(results)) {
		result := results[name]
		if result.err == nil {
			result.err = total.add(result.chart)
		}
		if down, ok := errors.AsType[*chartrepo.UnavailableError](result.err); ok && !down.RetryAt.IsZero() {
			added.pauses[name] = time.Until(down.RetryAt)
		}
		if result.err != nil {
			scan.Charts[name] = f.redacted(afterFailure(scan.Charts[name], result.err))
			continue
		}
		scan.Charts[name] = f.redacted(result.chart)
		scan.Editions[name] = result.editions
		added.downloaded[result.key] = result.download
	}
	maps.DeleteFunc(scan.Editions, func(name string, editions []model.Edition) bool {
		return len(editions) == 0 || scan.Charts[name].Content == ""
	})
	scan.Remotes = f.rememberRemotes(scan, wanted)
	return added, nil
}

// downloadChart may outlive the job, so it has its own claim on memory, and keeps the files only in encoded form.
func (f *fetching) downloadChart(ctx context.Context, request chartrepo.Request, want plan.Download) (download, error) {
	claim := f.handler.memory.NewRepeatableClaim("charts of " + f.repo.Key().String())
	defer claim.Release()
	got, err := f.handler.getChart(memory.WithClaim(ctx, claim), request, want)
	if claim.Refused() {
		return download{}, memory.ErrBusy
	}
	if err == nil && !f.contents.Has(got.chart.Content) {
		got.encoded = got.files.Encode()
	}
	got.files = nil
	return got, err
}

// earlierChart returns what the stored scan has for a chart. It has no Content unless that can still be deployed.
func (f *fetching) earlierChart(scan *state.Scan, name string, want plan.Download) model.Chart {
	// The chart of a commit that was rolled back must not stand in for the pinned one.
	if f.repo.Spec.Pin != nil && !sameInput(f.stored.Scan, scan) {
		return model.Chart{}
	}
	chart := f.handler.storedChart(f.stored.Scan, name, want)
	if !f.contents.Has(chart.Content) {
		chart.Content = ""
	}
	return chart
}

func (f *fetching) redacted(chart model.Chart) model.Chart {
	chart.Error = model.Clip(f.Secrets.Text(chart.Error))
	chart.Warnings = f.Warnings(chart.Warnings)
	return chart
}

// downloadKey covers all that a download's result depends on. It holds a hash
// of credentials, so it stays in this process.
func (f *fetching) downloadKey(name string, want plan.Download, request chartrepo.Request) string {
	var secrets []map[string][]byte
	for _, secretName := range []string{f.repo.Spec.HelmSecretName, f.repo.Spec.HelmSecretNameForPaths} {
		if secret, err := f.Config.Secret(f.repo.Namespace, secretName); err == nil {
			secrets = append(secrets, secret.Data)
		}
	}
	if chartrepo.Pinned(want.Ref) {
		request.Epoch = ""
	}
	return model.Hash(f.repo.Key(), f.repo.SourceHash, f.repo.Spec.CABundle, secrets, name, want.Bundle.Content, want.SkipDependencies, request.Epoch)
}

// The rules below serve both the fetch job and a trial.

func (h *Handler) chartsWanted(run *job.Run, repo *config.Repo, scan *state.Scan) map[string]plan.Download {
	return plan.Downloads(repo, run.Config.Namespace(repo.Namespace), scan.Bundles, h.widenTargets)
}

// storedChart returns what a scan, which may be nil, has for a chart. A chart
// in the repository loses its Content if the bundle's files have changed since.
// A download that the operator has turned off is forgotten, so that its refusal shows at once.
func (h *Handler) storedChart(stored *state.Scan, name string, want plan.Download) model.Chart {
	if stored == nil || h.charts.Refuses(want.Ref) {
		return model.Chart{}
	}
	chart := stored.Charts[name]
	if want.Ref.Local && chart.From != want.Bundle.Content {
		chart.Content = ""
	}
	return chart
}

// isFinal reports whether a chart stays as it is until the next commit. A range
// is resolved once for each commit, so publishing a version changes nothing. One
// that an outage left unresolved is tried again only while the plan waits for that.
func isFinal(chart model.Chart, last model.Plan) bool {
	awaited := chart.Unresolved && last.Unconfirmed > 0 || chart.StandIn && last.AwaitsDownload
	return chart.Content != "" && !chart.Pending && !awaited
}

func chartRequest(ctx context.Context, run *job.Run, repo *config.Repo, commit string, want plan.Download) (chartrepo.Request, error) {
	access, err := chartrepo.AccessFor(run.Config, repo, want.Bundle.Dir)
	if err != nil {
		return chartrepo.Request{}, err
	}
	request := chartrepo.Request{
		Ref: want.Ref, Files: want.Bundle.Files, SkipDependencies: want.SkipDependencies, Access: access,
		Epoch: fmt.Sprintf("%s-%d", commit, repo.Spec.ForceSyncGeneration),
	}
	if want.Ref.Kustomization {
		if request.Repository, err = gitaccess.RemoteOf(run.Config, repo); err != nil {
			return chartrepo.Request{}, err
		}
	}
	if want.Ref.Local && request.Files == nil { // The bundle is unchanged, so it was not read from git.
		request.Files, err = run.Store.Content(ctx, repo.Key(), want.Bundle.Content)
	}
	return request, err
}

// guarded makes a panic the error of one chart.
func guarded(run *job.Run, get func() (download, error)) (d download, err error) {
	err = run.Guard(func() error {
		d, err = get()
		return err
	})
	return d, err
}

func (h *Handler) getChart(ctx context.Context, request chartrepo.Request, want plan.Download) (download, error) {
	chart, err := h.charts.Get(ctx, request)
	if err != nil {
		return download{}, err
	}
	got := download{
		chart: model.Chart{
			Content: chart.Files.Hash(), Version: chart.Version, From: want.Bundle.Content,
			Warnings: chart.Warnings, StandIn: chart.StandIn, Bases: chart.Bases,
		},
		editions: chart.Editions,
		files:    chart.Files,
	}
	if want.Ref.Kustomization {
		for _, data := range chart.Files {
			got.chart.Size += len(data)
		}
	}
	return got, nil
}

// afterFailure returns the chart to use when its download has failed: the
// earlier one while the registry is down, and otherwise just the error.
func afterFailure(earlier model.Chart, err error) model.Chart {
	if earlier.Content == "" || !errors.As(err, new(*chartrepo.UnavailableError)) {
		return model.Chart{Error: err.Error()}
	}
	earlier.Unresolved = earlier.Resolving
	earlier.StandIn = earlier.Resolving
	earlier.Pending = false
	earlier.Resolving = false
	kept := "the last download"
	if earlier.Version != "" { // A kustomization's has no version.
		kept = "chart version " + earlier.Version
	}
	earlier.Warnings = []string{fmt.Sprintf("%s stays in use: %v", kept, err)}
	return earlier
}
