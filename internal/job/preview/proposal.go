package preview

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/render"
	"github.com/pushboat/pushboat/internal/sandbox"
)

// This file holds what a preview gives to package prepare, in place of what a deploy gives it.

// proposal is the plan for the previewed commit. It is the prepare.Store of its own parts, which are not in Redis.
type proposal struct {
	desired map[model.Slot]model.Desired
	parts   map[string][]byte
	files   map[string]bundle.Files
}

func (p proposal) Definition(_ context.Context, hash string) (definition plan.Definition, err error) {
	err = json.Unmarshal(p.parts[hash], &definition)
	return definition, err
}

func (p proposal) Context(_ context.Context, hash string) (cluster bundle.ClusterContext, err error) {
	err = json.Unmarshal(p.parts[hash], &cluster)
	return cluster, err
}

func (p proposal) Files(_ context.Context, hash string) (bundle.Files, error) {
	files, ok := p.files[hash]
	if !ok {
		return nil, fmt.Errorf("internal error: the preview has no files with the hash %s", hash)
	}
	return files, nil
}

// options returns a deployment's, which are empty if its bundle is broken or removed.
func (p proposal) options(ctx context.Context, slot model.Slot) bundle.Options {
	definition, _ := p.Definition(ctx, p.desired[slot].Definition)
	return definition.Options
}

// futureCluster gives the sources of values as the commit would leave them.
type futureCluster struct {
	prepare.Cluster
	// copies are the bundle's own, and forecast holds its siblings' objects.
	copies   []manifest.Object
	forecast *apply.Forecast
}

func (f futureCluster) Values(ctx context.Context, from prepare.ValuesKey) (data []byte, version string, err error) {
	for _, o := range f.copies {
		if manifest.RefOf(o.Unstructured) == from.Ref {
			return from.In(o.Unstructured)
		}
	}
	if written := f.forecast.Written(from.Ref); written != nil {
		return from.In(written)
	}
	return f.Cluster.Values(ctx, from)
}

// limitedRenderer takes only a few of the worker's rendering processes.
type limitedRenderer struct {
	next  prepare.Renderer
	turns chan struct{}
}

func limit(next prepare.Renderer) limitedRenderer {
	return limitedRenderer{next, make(chan struct{}, min(max(runtime.GOMAXPROCS(0)/2, 1), 3))}
}

func (r limitedRenderer) Render(ctx context.Context, in render.Input, lookup render.Lookup) (render.Output, error) {
	if sandbox.TakesProcess(in) {
		select {
		case r.turns <- struct{}{}:
			defer func() { <-r.turns }()
		case <-ctx.Done():
			return render.Output{}, context.Cause(ctx)
		}
	}
	return r.next.Render(ctx, in, lookup)
}
