package deploy

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/lru"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/prepare"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/render"
	"github.com/pushboat/pushboat/internal/state"
)

// Cache holds what the clusters of a rollout share. Its entries are named by content, so none goes stale.
type Cache struct {
	definitions *lru.Cache[partKey, plan.Definition]
	files       *lru.Cache[partKey, bundle.Files]
	rendered    *lru.Cache[partKey, render.Output]
}

type partKey struct {
	repo model.Name
	hash string
}

// A rollout goes bundle by bundle, so a few hundred entries will do.
const (
	definitionBytes = 8 << 20
	fileBytes       = 64 << 20
	maxEntries      = 256
)

// NewCache returns an empty Cache, which grows to at most about 140 MiB.
func NewCache() *Cache {
	return &Cache{
		definitions: lru.New[partKey, plan.Definition](definitionBytes),
		files:       lru.New[partKey, bundle.Files](fileBytes),
		rendered:    lru.New[partKey, render.Output](fileBytes),
	}
}

// errPartLost means that Redis lacks something that the plan refers to, and that its return has been asked for.
var errPartLost = errors.New("waiting for lost state to be rebuilt")

// storedParts is the prepare.Store of one GitRepo in Redis.
type storedParts struct {
	run   *job.Run
	cache *Cache
	repo  model.Name
}

func (d *deploying) parts() storedParts { return storedParts{d.Run, d.handler.Cache, d.id.Repo} }

// Definition returns one whose maps other jobs share.
func (s storedParts) Definition(ctx context.Context, hash string) (plan.Definition, error) {
	key := partKey{s.repo, hash}
	if definition, ok := s.cache.definitions.Get(key); ok {
		return definition, nil
	}
	definition, err := readPart[plan.Definition](ctx, s, hash)
	if err != nil {
		return definition, err
	}
	text, _ := json.Marshal(definition) // it has just been JSON
	s.cache.definitions.Put(key, definition, max(4*len(text), definitionBytes/maxEntries))
	return definition, nil
}

func (s storedParts) Context(ctx context.Context, hash string) (bundle.ClusterContext, error) {
	return readPart[bundle.ClusterContext](ctx, s, hash)
}

// readPart has the plan job store a lost part again.
func readPart[T any](ctx context.Context, s storedParts, hash string) (T, error) {
	part, found, err := state.Part[T](ctx, s.run.Store, s.repo, hash)
	if found || err != nil {
		return part, err
	}
	state.DeletePart(&s.run.Tx, s.repo, hash)
	s.run.Tx.Add(queue.Changes, state.PlanKey(s.repo))
	return part, errPartLost
}

// Files has lost files fetched again.
func (s storedParts) Files(ctx context.Context, hash string) (bundle.Files, error) {
	key := partKey{s.repo, hash}
	if files, ok := s.cache.files.Get(key); ok {
		return maps.Clone(files), nil
	}
	files, err := s.run.Store.Content(ctx, s.repo, hash)
	if err != nil {
		return nil, err
	}
	if files == nil {
		state.DeleteContent(&s.run.Tx, s.repo, hash)
		state.DeleteScan(&s.run.Tx, s.repo)
		s.run.Tx.Add(queue.Changes, state.PlanKey(s.repo))
		return nil, errPartLost
	}
	size := fileBytes / maxEntries
	for name, data := range files {
		size += 100 + len(name) + len(data)
	}
	s.cache.files.Put(key, maps.Clone(files), size)
	return files, nil
}

// cachingRenderer lets the clusters of a rollout share one rendering, if it is sure to be the same for all.
type cachingRenderer struct {
	next  prepare.Renderer
	cache *Cache
	key   partKey
}

func (d *deploying) renderer() cachingRenderer {
	return cachingRenderer{d.handler.Renderer, d.handler.Cache, partKey{d.id.Repo, d.stored.Desired.Definition}}
}

func (r cachingRenderer) Render(ctx context.Context, in render.Input, lookup render.Lookup) (render.Output, error) {
	if out, ok := r.cache.rendered.Get(r.key); ok {
		return withOwnObjects(out), nil
	}
	out, err := r.next.Render(ctx, in, lookup)
	if err != nil || !render.Static(in) {
		return out, err
	}
	size := fileBytes / maxEntries
	for _, o := range out.Objects {
		size += sizeOf(o.Object)
	}
	r.cache.rendered.Put(r.key, out, size)
	return withOwnObjects(out), nil
}

// withOwnObjects copies a cached rendering's objects, which are about to be given their namespaces.
func withOwnObjects(out render.Output) render.Output {
	out.Objects = slices.Clone(out.Objects)
	for i, o := range out.Objects {
		out.Objects[i].Unstructured = o.DeepCopy()
	}
	return out
}

// sizeOf is about how many bytes a tree of JSON values takes.
func sizeOf(tree any) int {
	size := 32
	switch tree := tree.(type) {
	case string:
		size += len(tree)
	case []any:
		for _, value := range tree {
			size += sizeOf(value)
		}
	case map[string]any:
		size += 300
		for key, value := range tree {
			size += len(key) + sizeOf(value)
		}
	}
	return size
}
