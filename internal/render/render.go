package render

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/manifest"
)

// downloadedDir stands for a downloaded chart's folder in the names of files.
const downloadedDir = "(chart)"

// Render produces a bundle's objects, with the namespaces that their files
// give them; see Place. It leaves in unchanged, and is safe for concurrent
// use. A fault in the bundle is a bundle.Problem.
//
// Neither templates nor Kustomize can be interrupted. To bound their time and
// memory, render through package sandbox.
func Render(ctx context.Context, in Input, lookup Lookup) (out Output, err error) {
	if ctx.Err() != nil {
		return Output{}, context.Cause(ctx)
	}
	defer func() {
		// Kustomize panics on some input, such as a bad OpenAPI schema.
		if cause := recover(); cause != nil {
			out, err = Output{}, bundle.Problem{File: in.Dir, Message: fmt.Sprintf("rendering failed: %v", cause)}
		}
	}()
	if out, err = render(ctx, in, lookup); err != nil {
		return Output{}, err
	}
	if err := cmp.Or(checkDecrypted(in, out), checkSecrets(out)); err != nil {
		return Output{}, err
	}
	if !in.Options.DeleteCRDResources {
		keepCRDs(out.Objects)
	}
	return out, nil
}

func render(ctx context.Context, in Input, lookup Lookup) (Output, error) {
	chartDir, isChart, err := in.locateChart()
	if err != nil {
		return Output{}, err
	}
	kustomizeDir, isKustomize, err := in.locateKustomization()
	if err != nil {
		return Output{}, err
	}
	var out Output
	switch {
	case isChart:
		out, err = in.renderChart(chartDir, lookup)
		if err == nil && isKustomize {
			out.Objects, err = kustomizeChart(ctx, in.Files, kustomizeDir, out.Objects)
		}
	case isKustomize:
		out.Objects, err = kustomize(ctx, in.Files, kustomizeDir)
	default:
		return plain(in, lookup)
	}
	if err != nil {
		return Output{}, err
	}
	if isChart {
		var warnings []bundle.Problem
		out.Objects, out.Hooks, warnings = templating.SplitHooks(out.Objects)
		out.Warnings = append(out.Warnings, warnings...)
	}
	if len(in.Options.YAML.Overlays) > 0 {
		out.Warnings = append(out.Warnings, bundle.Problem{File: in.Dir, Message: "yaml.overlays is ignored: it is for plain YAML, not for a chart or Kustomize"})
	}
	return out, nil
}

// renderChart leaves the hooks among the objects.
func (in Input) renderChart(dir string, lookup Lookup) (Output, error) {
	files, err := in.chartFiles(dir)
	if err == nil {
		files = files.WithoutIgnored()
		err = files.CheckArchives()
	}
	if err != nil {
		return Output{}, manifest.AsProblem(dir, err)
	}
	chart, err := in.template(files, dir, lookup)
	return Output{Objects: chart.Objects, CRDs: chart.CRDs, Notes: chart.Notes, Values: chart.Values, Warnings: chart.Warnings, Skipped: chart.Skipped}, err
}

// keepCRDs guards against a removal that would take every object of the kind.
func keepCRDs(objects []manifest.Object) {
	for _, o := range objects {
		if _, isCRD := o.AsCRD(); !isCRD {
			continue
		}
		if prune, _, _ := unstructured.NestedString(o.Object, "metadata", "annotations", manifest.PruneAnnotation); prune != "true" {
			o.Annotate(manifest.ResourcePolicyAnnotation, "keep")
		}
	}
}

// Chart returns the chart's files, by their paths from its root, if the bundle
// is a Helm one. The contents are shared with in. A chart that cannot be
// loaded has no files, and Render says why.
func Chart(in Input) (files map[string][]byte, ok bool) {
	dir, ok, _ := in.locateChart()
	if ok {
		files, _ = in.chartFiles(dir)
	}
	return files, ok
}

// Plain reports whether rendering runs no template and no Kustomize.
func Plain(in Input) bool {
	if in.isChart() || in.isKustomize() {
		return false
	}
	for name := range in.Files.Under(in.Dir) {
		inOverlayTemplates := strings.HasPrefix(name, overlaysDir+"/") && strings.Contains(name, "/"+templatesDir)
		if strings.HasPrefix(name, templatesDir) || inOverlayTemplates {
			return false
		}
	}
	return true
}

// Static reports whether the output follows from the files and options alone, so that clusters may share it.
// A template may ask the cluster, or make up a password.
func Static(in Input) bool { return !in.isChart() && (in.isKustomize() || Plain(in)) }

// StaticInputs returns all that the output of a Static bundle depends on, besides its files.
// Clusters whose options differ only in where and how the objects are deployed get the same.
func StaticInputs(in Input) any {
	o := in.Options
	return []any{in.Dir, o.YAML, o.Kustomize, o.Helm.Chart, o.DeleteCRDResources, o.KeepEncrypted, in.Unopened}
}

// Kustomized reports whether Kustomize builds the bundle, or runs on its chart's output.
func Kustomized(in Input) bool { return in.isKustomize() }

// LacksKustomization reports whether kustomize.dir names a folder that is not there, so that the bundle is deployed without it.
func LacksKustomization(in Input) bool {
	_, _, err := in.locate(in.Options.Kustomize.Dir, bundle.KustomizationFile)
	return err != nil
}

func (in Input) isChart() bool {
	_, ok, _ := in.locateChart() // Render reports the error.
	return ok
}

func (in Input) isKustomize() bool {
	_, ok, _ := in.locateKustomization() // Render reports the error.
	return ok
}

func (in Input) locateChart() (dir string, ok bool, err error) {
	if in.Options.Helm.Remote() {
		return path.Join(in.Dir, downloadedDir), true, nil
	}
	dir, err = bundle.Join(in.Dir, in.Options.Helm.Chart)
	if _, isArchive := in.Files[dir]; err == nil && (isArchive || len(in.Chart) > 0) {
		return dir, true, nil
	}
	return in.locate(in.Options.Helm.Chart, bundle.ChartFile)
}

func (in Input) chartFiles(dir string) (bundle.Files, error) {
	switch {
	case len(in.Chart) > 0:
		return in.Chart, nil
	case in.Options.Helm.Remote():
		return nil, bundle.Problem{File: in.Dir, Message: "the remote chart has not been downloaded"}
	}
	return in.Files.Chart(dir)
}

// locate returns the folder that ref names, and whether it holds marker. Only
// the bundle's own folder may lack it.
func (in Input) locate(ref, marker string) (string, bool, error) {
	dir, err := bundle.Join(in.Dir, ref)
	if err != nil {
		return "", false, manifest.AsProblem(in.Dir, err)
	}
	_, ok := in.Files[path.Join(dir, marker)]
	if !ok && dir != path.Clean(in.Dir) {
		return "", false, bundle.Problem{File: in.Dir, Message: fmt.Sprintf("%q is not a folder with a %s", ref, marker)}
	}
	return dir, ok, nil
}

func (in Input) template(files bundle.Files, dir string, lookup Lookup) (templating.Rendered, error) {
	values, err := in.values()
	if err != nil {
		return templating.Rendered{}, err
	}
	return templating.Template(templating.Input{
		Files:                files,
		Dir:                  dir,
		ReleaseName:          bundle.ReleaseName(in.Name, in.Options),
		Namespace:            in.Namespace,
		Revision:             in.Revision,
		Upgrade:              in.Upgrade,
		Values:               values,
		Capabilities:         in.Capabilities,
		EnableDNS:            in.EnableDNS && !in.Options.Helm.DisableDNS,
		SkipSchemaValidation: in.Options.Helm.SkipSchemaValidation,
		Nulls:                in.Nulls,
		ParsedCRDs:           in.ParsedCRDs,
	}, lookup)
}
