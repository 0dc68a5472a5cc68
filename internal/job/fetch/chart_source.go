package fetch

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/chartrepo"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/source"
)

// ChartSource is the Source of a HelmOp, for one run of a job. Its commits are the chart's versions.
// Each has one bundle, which names that version, and whose chart is then downloaded like any other.
type ChartSource struct {
	charts *chartrepo.Downloader
	chart  *config.Chart
	access chartrepo.Access
	known  knownVersion
	// listingAge is how old an index or a list of tags may be.
	listingAge time.Duration
}

// ChartSource returns a HelmOp's chart. A version, unless it is empty, replaces the HelmOp's range.
func (h *Handler) ChartSource(run *job.Run, repo *config.Repo, version string) (*ChartSource, error) {
	access, err := chartrepo.AccessFor(run.Config, repo, repo.Chart.Bundle.Dir)
	if err == nil && version != "" {
		err = repo.Chart.CheckVersion(version)
	}
	if err != nil {
		return nil, err
	}
	return &ChartSource{charts: h.charts, chart: repo.Chart, access: access, known: knownVersion{version: version, final: version != ""}}, nil
}

// Resolve implements Source. The tip's Object is what the server gave, which is older than its Commit if that has vanished.
func (s *ChartSource) Resolve(ctx context.Context) (source.Tip, error) {
	ref, known := s.chart.Ref(), s.known
	tip := source.Tip{Ref: ref.Version, Commit: known.version, Object: cmp.Or(known.offered, known.version)}
	if known.final {
		return tip, nil
	}
	offered, err := s.charts.Resolve(ctx, chartrepo.Question{Ref: ref, Access: s.access, Earlier: known.version, MaxAge: s.listingAge})
	if err != nil {
		return tip, asOutage(err)
	}
	tip.Commit, tip.Object = known.atLeastRunning(s.chart, offered), offered
	return tip, nil
}

// asOutage gives a chart server's outage the type that a Source promises.
func asOutage(err error) error {
	down, ok := errors.AsType[*chartrepo.UnavailableError](err)
	if !ok {
		return err
	}
	return &source.UnavailableError{Host: down.Host, OfCharts: true, RetryAfter: max(time.Until(down.RetryAt), 0), Err: down.Err}
}

// Cached implements Source. A version's bundle needs no server, and its chart's download has its own cache.
func (s *ChartSource) Cached(string) bool { return true }

// Read implements Source. The checkout has no files.
func (s *ChartSource) Read(_ context.Context, tip source.Tip, use func(source.Checkout) error) error {
	return use(source.Checkout{Commit: tip.Commit, Tip: tip})
}

// Verify implements Source. A HelmOp checks no signatures.
func (s *ChartSource) Verify(context.Context, source.Checkout) (model.Trust, error) {
	return model.Trust{}, nil
}

// Discover implements Source.
func (s *ChartSource) Discover(c source.Checkout, _ bundle.Cache, reading bundle.Reading) (bundle.Scan, bundle.Cache) {
	b := s.chart.Bundle
	b.Config.Helm.Version = s.refAt(c.Commit).Version
	if err := reading.Keep(&b); err != nil {
		b.Errors = []bundle.Problem{{Message: err.Error()}}
	}
	return bundle.Scan{Bundles: []bundle.Bundle{b}}, bundle.Cache{}
}

// refAt names one version of the chart, if its server can be asked for it by that name.
func (s *ChartSource) refAt(version string) bundle.ChartRef {
	ref := s.chart.Ref()
	if !s.chart.IsArchive() && !model.HasDigest(version) {
		ref.Version = version
	}
	return ref
}

// Download makes sure that a pin's version can be had, from the server or the cache.
func (s *ChartSource) Download(ctx context.Context, pin *v1alpha1.Pin) error {
	if err := s.chart.CheckPin(pin); err != nil {
		return err
	}
	_, err := s.charts.Get(ctx, chartrepo.Request{
		Ref: s.refAt(pin.Commit), Access: s.access, SkipDependencies: true, Editions: pinnedEditions(pin, s.chart.Bundle.Name),
	})
	return err
}

// Server names the git or chart server that a GitRepo or HelmOp is read from.
func Server(repo *config.Repo) string {
	if repo.Chart == nil {
		return source.Host(repo.Spec.Repo)
	}
	address, err := url.Parse(repo.Spec.Repo)
	if err != nil {
		return ""
	}
	return "charts at " + address.Host
}
