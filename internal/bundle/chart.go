package bundle

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/pushboat/pushboat/internal/manifest"
)

// ChartRef names a chart, or a kustomization, that needs the network.
type ChartRef struct {
	Repo    string `json:"repo,omitempty"`
	Chart   string `json:"chart,omitempty"`
	Version string `json:"version,omitempty"`
	// Local means that Chart is a path from the repository's root, for
	// Files.Chart, and that only dependencies are to be downloaded.
	Local bool `json:"local,omitempty"`
	// Kustomization, with Local, means that the path is a kustomization's. What is downloaded
	// for it is the result of Localize, which takes the place of the bundle's files.
	Kustomization bool `json:"kustomization,omitempty"`
}

// Exact returns the one version that Version allows, or "".
func (r ChartRef) Exact() string {
	version := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(r.Version), "="))
	if _, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v")); err != nil {
		return ""
	}
	return version
}

var remoteChart = regexp.MustCompile(`^([a-z0-9]+::|[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:|(github\.com|gitlab\.com|bitbucket\.org)/)`)

// Remote reports whether the chart is a download, and not in the repository.
func (h Helm) Remote() bool { return h.Repo != "" || remoteChart.MatchString(h.Chart) }

// Downloads says what must be downloaded to render the bundle with o. It does not need b.Files.
func (b *Bundle) Downloads(o Options) (refs []ChartRef) {
	if ref, ok := b.Download(o); ok {
		refs = append(refs, ref)
	}
	if dir, err := Join(b.Dir, o.Kustomize.Dir); err == nil && slices.Contains(b.RemoteKustomizations, dir) {
		refs = append(refs, ChartRef{Chart: dir, Local: true, Kustomization: true})
	}
	return refs
}

// Download returns the chart among the Downloads, if there is one.
func (b *Bundle) Download(o Options) (ChartRef, bool) {
	if o.Helm.Remote() {
		return ChartRef{Repo: o.Helm.Repo, Chart: o.Helm.Chart, Version: o.Helm.Version}, true
	}
	if len(b.Unvendored) == 0 || o.Helm.DisableDependencyUpdate {
		return ChartRef{}, false
	}
	dir, err := Join(b.Dir, o.Helm.Chart)
	if err != nil || !slices.Contains(b.Unvendored, dir) {
		return ChartRef{}, false
	}
	return ChartRef{Chart: dir, Local: true}, true
}

// DownloadsNeedFiles reports whether some of the Downloads may be Local ones, which start from the bundle's files.
func (b *Bundle) DownloadsNeedFiles() bool { return len(b.Unvendored)+len(b.RemoteKustomizations) > 0 }

// MayDownload reports whether some cluster can have Downloads.
func (b *Bundle) MayDownload() bool {
	return b.DownloadsNeedFiles() || b.Config.Helm.Remote() || len(b.Config.Targets)+len(b.Config.TargetCustomizations) > 0
}

// Chart returns the chart in the folder or archive at dir, by paths from its
// root, with the file:// dependencies that it lacks added under charts/. The
// contents are shared with f, and the error is a Problem.
func (f Files) Chart(dir string) (Files, error) { return f.chart(dir, new(Budget)) }

func (f Files) chart(dir string, b *Budget) (Files, error) {
	chart, err := f.vendor(path.Clean(dir), nil, b)
	if err != nil {
		return nil, manifest.AsProblem(dir, err)
	}
	return chart, nil
}

func (f Files) vendor(dir string, parents []string, b *Budget) (Files, error) {
	if archive, ok := f[dir]; ok {
		return b.unpackChart(archive)
	}
	chart := f.Under(dir)
	// A kustomization's downloads may lie in the chart's folder, and are no part of the release.
	maps.DeleteFunc(chart, func(name string, _ []byte) bool { return IsDownloaded(name) })
	switch _, ok := chart[ChartFile]; {
	case !ok:
		return nil, fmt.Errorf("%s is not a folder with a %s", dir, ChartFile)
	case slices.Contains(parents, dir):
		return nil, fmt.Errorf("%s depends on itself", dir)
	case len(parents) > MaxChartDepth:
		return nil, errChartDepth
	}
	for _, data := range chart {
		if err := b.Spend(int64(len(data))); err != nil {
			return nil, err
		}
	}
	added := map[string]bool{}
	for _, d := range chart.missingLocalDependencies() {
		from, err := d.path(dir)
		if err != nil {
			return nil, d.problem(dir, err)
		}
		if added[from] {
			continue
		}
		added[from] = true
		sub, err := f.vendor(from, append(slices.Clip(parents), dir), b)
		if err != nil {
			return nil, d.problem(dir, err)
		}
		if err := chart.addSubchart(d, sub); err != nil {
			return nil, d.problem(dir, err)
		}
	}
	return chart, nil
}

func (f Files) addSubchart(d chartDependency, sub Files) error {
	found := readMetadata(sub)
	if found.Name != d.Name || strings.ContainsAny(d.Name, `/\`) || isHiddenSubchart(d.Name) {
		return fmt.Errorf("%s holds the chart %q", d.Repository, found.Name)
	}
	if want, err := semver.NewConstraint(d.Version); err == nil && d.Version != "" {
		if have, err := semver.NewVersion(found.Version); err != nil || !want.Check(have) {
			return fmt.Errorf("%s has version %s, not %s", d.Repository, found.Version, d.Version)
		}
	}
	dir := path.Join("charts", d.Name)
	for f[path.Join(dir, ChartFile)] != nil {
		dir += "-" + found.Version
	}
	for name, data := range sub {
		f[path.Join(dir, name)] = data
	}
	return nil
}

type chartMetadata struct {
	Name         string            `json:"name"`
	Version      string            `json:"version"`
	Dependencies []chartDependency `json:"dependencies"`
}

type chartDependency struct {
	Name       string `json:"name"`
	Version    string `json:"version"`
	Repository string `json:"repository"`
}

func (d chartDependency) inRepository() bool { return strings.HasPrefix(d.Repository, "file://") }

func (d chartDependency) needsNetwork() bool { return d.Repository != "" && !d.inRepository() }

// path returns where a file:// dependency of the chart in dir lies.
func (d chartDependency) path(dir string) (string, error) {
	return Join(dir, strings.TrimPrefix(d.Repository, "file://"))
}

// problem places err in the Chart.yaml that names the dependency.
func (d chartDependency) problem(dir string, err error) Problem {
	return manifest.AsProblem(path.Join(dir, ChartFile), fmt.Errorf("dependency %s: %w", d.Name, err))
}

// maxMetadataCost is the most memory that a Chart.yaml or a lock file may take to parse. That is some 30,000 lines.
const maxMetadataCost = 16 << 20

// CheckMetadataSize refuses a Chart.yaml, or a file like it, that is too large to be parsed outside a rendering.
func CheckMetadataSize(name string, data []byte) error {
	if manifest.PlainParseCost(data) > maxMetadataCost {
		return Problem{File: name, Message: fmt.Sprintf("the file would take more than the limit of %d MiB to parse", maxMetadataCost>>20)}
	}
	return nil
}

// readMetadata reads what it can. Helm reports the rest when it renders.
func readMetadata(chart Files) (m chartMetadata) {
	for _, name := range []string{ChartFile, "requirements.yaml"} {
		if CheckMetadataSize(name, chart[name]) != nil {
			continue
		}
		if docs, _ := manifest.Documents(name, chart[name]); len(docs) > 0 {
			lenient := optionsFile{lines: map[string]int{}, foreign: true}
			lenient.decode("", docs[0], reflect.ValueOf(&m).Elem())
		}
	}
	return m
}

// missingLocalDependencies lists the file:// dependencies of a chart that charts/ does not hold.
func (f Files) missingLocalDependencies() []chartDependency {
	if !slices.ContainsFunc(readMetadata(f).Dependencies, chartDependency.inRepository) {
		return nil // This spares unpacking the subcharts.
	}
	return slices.DeleteFunc(f.missingDependencies(), func(d chartDependency) bool { return !d.inRepository() })
}

// missingDependencies lists those of a chart that charts/ does not hold.
func (f Files) missingDependencies() []chartDependency {
	wanted := readMetadata(f).Dependencies
	if len(wanted) == 0 {
		return nil
	}
	var b Budget
	have := map[string]bool{}
	subcharts := f.Under("charts")
	for _, name := range slices.Sorted(maps.Keys(subcharts)) {
		_, rest, inFolder := strings.Cut(name, "/")
		switch {
		case isHiddenSubchart(name):
		case rest == ChartFile:
			have[readMetadata(Files{ChartFile: subcharts[name]}).Name] = true
		case !inFolder && path.Ext(name) == ".tgz":
			files, _ := b.unpackChart(subcharts[name]) // CheckArchives reports a bad one.
			have[readMetadata(files).Name] = true
		}
	}
	return slices.DeleteFunc(wanted, func(d chartDependency) bool { return have[d.Name] })
}
