package fetch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/chartrepo"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/state"
)

const (
	// chartPatience is how long a fetch job waits for charts. It then stores
	// what it has and comes back, so a slow registry holds up only its own bundles.
	chartPatience = 2 * time.Second
	// downloadTTL is how long a finished download is remembered without being asked for.
	downloadTTL = 30 * time.Minute
)

// downloads holds chart downloads, which may outlive the job that began them.
// A finished one stays as a note of its hash, which spares later commits the work.
type downloads struct {
	mu  sync.Mutex
	all map[string]*download
}

type download struct {
	done  chan struct{}
	asked time.Time

	chart    model.Chart
	editions []model.Edition
	files    bundle.Files // until a job has stored them
	err      error
}

// start returns the download with this key, and begins it with get if there is none.
func (d *downloads) start(key string, get func(*download)) *download {
	d.mu.Lock()
	defer d.mu.Unlock()
	found := d.all[key]
	if found == nil {
		if d.all == nil {
			d.all = map[string]*download{}
		}
		found = &download{done: make(chan struct{})}
		d.all[key] = found
		go func() { defer close(found.done); get(found) }()
	}
	found.asked = time.Now()
	return found
}

// take hands over a finished download's files. A failed or outdated one is forgotten.
func (d *downloads) take(key string, finished *download, stored func(hash string) bool) (files bundle.Files, usable bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	files, finished.files = finished.files, nil
	usable = finished.err != nil || files != nil || stored(finished.chart.Content)
	if finished.err != nil || !usable || len(finished.chart.Warnings) > 0 {
		delete(d.all, key)
	}
	return files, usable
}

func (d *downloads) expire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.all, func(_ string, old *download) bool { return time.Since(old.asked) > downloadTTL })
}

// resolveCharts fills in scan.Charts, and keeps the files of new charts for store.
func (f *fetching) resolveCharts(ctx context.Context, scan *state.Scan) error {
	f.handler.downloads.expire()
	var earlier state.Scan
	if f.stored.Scan != nil {
		earlier = *f.stored.Scan
	}
	type started struct {
		key string
		*download
	}
	waiting, charts := map[string]started{}, map[string]model.Chart{}
	scan.Editions = map[string][]model.Edition{}
	unpacking := semaphore.NewWeighted(16)
	for name, want := range plan.Downloads(f.repo, f.Config.Namespace(f.repo.Namespace), scan.Bundles, f.handler.WidenTargets) {
		old := earlier.Charts[name]
		if !f.has(old.Content) || (want.Ref.Local && old.From != want.Bundle.Content) {
			old.Content = ""
		}
		// The chart of a commit that was rolled back must not stand in for the pinned one.
		if f.repo.Spec.Pin != nil && (earlier.Commit != scan.Commit || earlier.Spec != scan.Spec) {
			old = model.Chart{}
		}
		scan.Editions[name] = earlier.Editions[name]
		// A version is resolved when git is read, not when charts are published.
		awaited := old.Pending || (old.Unresolved && f.stored.Plan.Unconfirmed > 0)
		if earlier.Commit == scan.Commit && earlier.Spec == scan.Spec && old.Content != "" && !awaited {
			charts[name] = old
			continue
		}
		request, err := f.request(ctx, scan, want)
		if err != nil {
			if errors.As(err, new(*state.Error)) {
				return err
			}
			charts[name] = model.Chart{Error: f.Secrets.Text(err.Error())}
			continue
		}
		old.Pending = true // until this download ends, what was there stays, an error too
		old.Resolving = !chartrepo.Pinned(want.Ref)
		charts[name] = old
		key := f.downloadKey(name, want, request)
		waiting[name] = started{key, f.handler.downloads.start(key, func(d *download) {
			ctx := context.WithoutCancel(ctx)
			_ = unpacking.Acquire(ctx, 1) // this context never ends
			release := sync.OnceFunc(func() { unpacking.Release(1) })
			defer time.AfterFunc(chartPatience/4, release).Stop() // a slow registry keeps no turn
			defer release()
			d.err = f.Guard(func() error { return d.get(ctx, f.handler.Charts, request, want.Bundle.Content) })
		})}
	}

	patience, cancel := context.WithTimeout(ctx, chartPatience)
	defer cancel()
	for name, s := range waiting {
		select {
		case <-s.done:
		case <-patience.Done():
		}
		select {
		case <-s.done:
			if files, usable := f.handler.downloads.take(s.key, s.download, f.has); usable {
				charts[name] = f.outcome(charts[name], s.download, files)
				if s.err == nil {
					scan.Editions[name] = s.editions
				}
			}
		default:
		}
	}
	scan.Charts = charts
	maps.DeleteFunc(scan.Editions, func(name string, e []model.Edition) bool { return len(e) == 0 || charts[name].Content == "" })
	return nil
}

func (f *fetching) has(hash string) bool { return f.contents[hash] || f.fresh[hash] != nil }

func (f *fetching) request(ctx context.Context, scan *state.Scan, want plan.Download) (chartrepo.Request, error) {
	access, err := chartrepo.AccessFor(f.Config, f.repo, want.Bundle.Dir)
	request := chartrepo.Request{
		Ref: want.Ref, Files: want.Bundle.Files, SkipDependencies: want.SkipDependencies, Access: access,
		Epoch: fmt.Sprintf("%s-%d", scan.Commit, f.repo.Spec.ForceSyncGeneration), Editions: f.pinnedEditions(want.Bundle.Name),
	}
	if err == nil && want.Ref.Local && request.Files == nil {
		request.Files, err = f.Store.Content(ctx, f.repo.Key(), want.Bundle.Content)
	}
	return request, err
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

func (d *download) get(ctx context.Context, charts *chartrepo.Downloader, request chartrepo.Request, from string) error {
	chart, err := charts.Get(ctx, request)
	if err == nil {
		d.files, d.editions = chart.Files, chart.Editions
		d.chart = model.Chart{Content: chart.Files.Hash(), Version: chart.Version, From: from, Warnings: chart.Warnings}
	}
	return err
}

// outcome falls back on the earlier chart while its registry is down.
func (f *fetching) outcome(earlier model.Chart, d *download, files bundle.Files) model.Chart {
	switch {
	case d.err == nil:
		if files != nil {
			f.fresh[d.chart.Content] = files
		}
		chart := d.chart
		chart.Warnings = f.Warnings(chart.Warnings)
		return chart
	case earlier.Content != "" && errors.As(d.err, new(*chartrepo.UnavailableError)):
		earlier.Pending, earlier.Resolving, earlier.Unresolved = false, false, earlier.Resolving
		earlier.Warnings = f.Warnings([]string{fmt.Sprintf("chart version %s stays in use: %v", earlier.Version, d.err)})
		return earlier
	default:
		return model.Chart{Error: model.Clip(f.Secrets.Text(d.err.Error()))}
	}
}
