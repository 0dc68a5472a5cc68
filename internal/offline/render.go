package offline

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/chartrepo"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/render"
	"github.com/pushboat/pushboat/internal/sandbox"
	"github.com/pushboat/pushboat/internal/source"
)

// renderer holds what rendering starts.
type renderer struct {
	sandbox  *sandbox.Pool
	cacheDir string
	// epoch is new for each run, so that version constraints are resolved afresh.
	epoch      string
	git        *source.Git
	downloader *chartrepo.Downloader
	charts     map[string]download
}

// download keeps a failure too, so that a dead server is waited for once.
type download struct {
	chart chartrepo.Chart
	err   error
}

func newRenderer(o Options) renderer {
	return renderer{
		sandbox:  sandbox.New(sandbox.Options{Timeout: o.RenderTimeout}),
		cacheDir: o.CacheDir, epoch: rand.Text(), charts: map[string]download{},
	}
}

func (r *renderer) close() {
	r.sandbox.Close()
	if r.downloader != nil {
		r.downloader.Close()
	}
	if r.git != nil {
		r.git.Close()
	}
}

// Input gathers what rendering needs, which may mean downloading a chart.
func (r *Repository) Input(ctx context.Context, b *bundle.Bundle, o bundle.Options, c *Cluster) (render.Input, []bundle.Problem, error) {
	in := render.Input{
		Name: b.Name, Dir: b.Dir, Files: b.Files, Options: o,
		Namespace: cmp.Or(o.Namespace, o.DefaultNamespace, c.DefaultNamespace, metav1.NamespaceDefault),
	}
	if o.UsesCluster() {
		in.Cluster = bundle.ContextOf(c.Cluster)
	}
	var warnings []bundle.Problem
	if len(o.Helm.ValuesFrom) > 0 {
		warnings = append(warnings, bundle.Problem{File: b.Dir, Message: "helm.valuesFrom is left out, as only the cluster has those values"})
	}
	if ref, needed := b.Download(o); needed {
		chart, err := r.download(ctx, b, ref, o)
		if err != nil {
			return in, warnings, bundle.Problem{File: b.Dir, Message: "helm.chart: " + r.secrets.Text(err.Error())}
		}
		in.Chart = chart.Files
		for _, warning := range chart.Warnings {
			warnings = append(warnings, bundle.Problem{File: b.Dir, Message: "helm.chart: " + r.secrets.Text(warning)})
		}
	}
	return in, warnings, nil
}

func (r *Repository) download(ctx context.Context, b *bundle.Bundle, ref bundle.ChartRef, o bundle.Options) (chartrepo.Chart, error) {
	request := chartrepo.Request{Ref: ref, SkipDependencies: o.Helm.DisableDependencyUpdate, Epoch: r.epoch}
	var err error
	if r.configured {
		if request.Access, err = chartrepo.AccessFor(r.config, r.Repo, b.Dir); err != nil {
			return chartrepo.Chart{}, err
		}
	}
	key := model.Hash(request)
	if done, ok := r.charts[key]; ok {
		return done.chart, done.err
	}
	if ref.Local {
		if request.Files, err = b.Files.Chart(ref.Chart); err != nil {
			return chartrepo.Chart{}, err
		}
	}
	if err := r.openCache(); err != nil {
		return chartrepo.Chart{}, fmt.Errorf("--cache-dir: %w", err)
	}
	chart, err := r.downloader.Get(ctx, request)
	r.charts[key] = download{chart, err}
	return chart, err
}

// openCache is put off until a download, so that most runs write nothing.
func (r *renderer) openCache() (err error) {
	if r.git == nil {
		if r.git, err = source.NewGit(source.GitOptions{Dir: r.cacheDir}); err != nil {
			return err
		}
	}
	if r.downloader == nil {
		r.downloader, err = chartrepo.New(chartrepo.Options{Dir: r.cacheDir, Git: r.git})
	}
	return err
}

// Render returns the objects in their namespaces. The error is a bundle.Problem.
func (r *Repository) Render(ctx context.Context, in render.Input) (render.Output, error) {
	out, err := r.sandbox.Render(ctx, in, nil)
	if err == nil {
		err = render.Place(out, in.Options, in.Namespace, nil)
	}
	if err != nil {
		return out, manifest.AsProblem(in.Dir, err)
	}
	return out, nil
}
