package render

import (
	"context"
	"fmt"
	"path"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/helm"
	"github.com/pushboat/pushboat/internal/manifest"
)

// Render produces a bundle's objects, with the namespaces that their files
// give them; see Place. It leaves in unchanged, and is safe for concurrent
// use. A fault in the bundle is a bundle.Problem.
//
// Neither Helm nor Kustomize can be interrupted. When ctx ends, Render returns
// and leaves them to finish in the background, with no new calls to lookup.
func Render(ctx context.Context, in Input, lookup Lookup) (Output, error) {
	if ctx.Err() != nil {
		return Output{}, context.Cause(ctx)
	}
	type result struct {
		out Output
		err error
	}
	done := make(chan result, 1)
	go func() {
		var r result
		defer func() {
			// Kustomize panics on some input, such as a bad OpenAPI schema.
			if cause := recover(); cause != nil {
				r.err = bundle.Problem{File: in.Dir, Message: fmt.Sprintf("rendering failed: %v", cause)}
			}
			done <- r
		}()
		r.out, r.err = render(ctx, in, until(ctx, lookup))
	}()
	select {
	case r := <-done:
		if r.err != nil {
			return Output{}, r.err
		}
		return r.out, nil
	case <-ctx.Done():
		return Output{}, fmt.Errorf("rendering %s: %w", in.Name, context.Cause(ctx))
	}
}

func until(ctx context.Context, lookup Lookup) Lookup {
	if lookup == nil {
		return nil
	}
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		return lookup(apiVersion, kind, namespace, name)
	}
}

func render(ctx context.Context, in Input, lookup Lookup) (Output, error) {
	chartDir, isChart, err := in.locate(in.Options.Helm.Chart, bundle.ChartFile)
	if err != nil {
		return Output{}, err
	}
	kustomizeDir, isKustomize, err := in.locate(in.Options.Kustomize.Dir, bundle.KustomizationFile)
	switch {
	case err != nil:
		return Output{}, err
	case !isChart && !isKustomize:
		return plain(in, lookup)
	case !isChart:
		objects, err := kustomize(ctx, in.Files, kustomizeDir)
		return Output{Objects: objects}, err
	}

	chart, err := helm.Template(in.release(in.Files.Under(chartDir), chartDir), lookup)
	if err != nil {
		return Output{}, err
	}
	if isKustomize {
		if chart.Objects, err = kustomizeChart(ctx, in.Files, kustomizeDir, chart.Objects); err != nil {
			return Output{}, err
		}
	}
	objects, hooks, warnings := helm.SplitHooks(chart.Objects)
	return Output{
		Objects:  objects,
		Hooks:    hooks,
		CRDs:     chart.CRDs,
		Notes:    chart.Notes,
		Values:   chart.Values,
		Warnings: append(chart.Warnings, warnings...),
	}, nil
}

// Chart returns the chart's files, by their paths from its root, if the bundle
// is a Helm one. The contents are shared with in.
func Chart(in Input) (files map[string][]byte, ok bool) {
	dir, ok, _ := in.locate(in.Options.Helm.Chart, bundle.ChartFile)
	if !ok {
		return nil, false
	}
	return in.Files.Under(dir), true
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

func (in Input) release(files bundle.Files, dir string) helm.TemplateInput {
	return helm.TemplateInput{
		Files:        files,
		Dir:          dir,
		ReleaseName:  bundle.ReleaseName(in.Name, in.Options),
		Namespace:    in.Namespace,
		Revision:     in.Revision,
		Upgrade:      in.Upgrade,
		Values:       in.Options.Helm.Values,
		Capabilities: in.Capabilities,
	}
}
