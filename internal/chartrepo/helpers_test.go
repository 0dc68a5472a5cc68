package chartrepo

import (
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/testenv"
)

const password = "chart-s3cret"

func web(version string) testenv.Chart { return testenv.Chart{Name: "web", Version: version} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func downloader(t *testing.T, opts Options) *Downloader {
	t.Helper()
	if opts.Dir == "" {
		opts.Dir = t.TempDir()
	}
	git, err := source.NewGit(source.GitOptions{Dir: t.TempDir()})
	must(t, err)
	t.Cleanup(git.Close)
	opts.Git = git
	d, err := New(opts)
	must(t, err)
	t.Cleanup(d.Close)
	return d
}

func serve(t *testing.T, charts ...testenv.Chart) *testenv.ChartHost {
	t.Helper()
	server := testenv.ChartServer(t, nil)
	server.Publish(charts...)
	return server
}

func fromRepo(repo, version, epoch string) Request {
	return Request{Ref: bundle.ChartRef{Repo: repo, Chart: "web", Version: version}, Epoch: epoch}
}

func fromAddress(address string) Request { return Request{Ref: bundle.ChartRef{Chart: address}} }

func (r Request) as(access Access) Request {
	r.Access = access
	return r
}

func wantVersion(t *testing.T, d *Downloader, req Request, version string) Chart {
	t.Helper()
	chart, err := d.Get(t.Context(), req)
	if err != nil || chart.Version != version || chart.Files["templates/configmap.yaml"] == nil {
		t.Fatalf("%+v: got version %q with %d files and error %v, want %s", req.Ref, chart.Version, len(chart.Files), err, version)
	}
	return chart
}

func wantError(t *testing.T, d *Downloader, req Request, parts ...string) {
	t.Helper()
	_, err := d.Get(t.Context(), req)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), password) {
			t.Errorf("%+v: got the error %v, want one with %q and no password", req.Ref, err, part)
		}
	}
}
