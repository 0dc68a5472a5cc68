package deploy

import (
	"context"
	"errors"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/render"
	"github.com/pushboat/pushboat/internal/sandbox"
)

// timeoutStands is how long the other clusters share a rendering's failure to end in time, which may be the machine's fault.
const timeoutStands = time.Minute

// rendering is what a bundle's files have given: its objects, or what is wrong with them.
type rendering struct {
	out     render.Output
	problem error
}

// cachingRenderer lets the clusters of a rollout share one rendering, if it is sure to be the same for all.
type cachingRenderer struct {
	next  prepare.Renderer
	cache *onceCache[rendering]
	// files names the GitRepo and the bundle's files.
	files partKey
}

func (d *deploying) renderer(definition plan.Definition) cachingRenderer {
	return cachingRenderer{d.handler.Renderer, d.handler.Cache.rendered, partKey{d.id.Repo, definition.Content + definition.Chart}}
}

func (r cachingRenderer) Render(ctx context.Context, in render.Input, lookup render.Lookup) (render.Output, error) {
	if !render.Static(in) {
		return r.next.Render(ctx, in, lookup)
	}
	key := partKey{r.files.repo, model.Hash(r.files.hash, render.StaticInputs(in))}
	shared, err := r.cache.get(ctx, key, func() (sized[rendering], error) { return keepable(r.next.Render(ctx, in, lookup)) })
	if err != nil {
		return render.Output{}, err
	}
	if shared.value.problem != nil {
		return render.Output{}, shared.value.problem
	}
	if err := sandbox.ClaimOutput(ctx, in.Name, shared.size); err != nil {
		return render.Output{}, err
	}
	out := shared.value.out
	out.Objects = manifest.DeepCopy(out.Objects) // They are about to be given their namespaces.
	return out, nil
}

// keepable returns an error only if that is no fault of the bundle.
func keepable(out render.Output, err error) (sized[rendering], error) {
	kept := sized[rendering]{value: rendering{out, err}, size: out.Size()}
	switch {
	case errors.Is(err, sandbox.ErrTimeLimit):
		kept.expires = time.Now().Add(timeoutStands)
	case err != nil && !errors.As(err, &bundle.Problem{}):
		return sized[rendering]{}, err
	}
	return kept, nil
}
