package pipeline

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/lru"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/render"
	"github.com/pushboat/pushboat/internal/state"
)

// Memory is what a worker keeps from one job to the next, so that work follows
// change. It is named by content, or checked when it is used.
type Memory struct {
	specs    *lru.Cache[stored, plan.Spec]
	files    *lru.Cache[stored, bundle.Files]
	rendered *lru.Cache[stored, render.Output]
}

// stored names something that a GitRepo keeps in Redis under its hash.
type stored struct {
	repo model.Name
	hash string
}

// Specs, files and renderings are shared by the clusters of a rollout, which goes bundle by bundle, so a few hundred will do.
const (
	specMemory = 8 << 20
	fileMemory = 64 << 20
	maxShared  = 256
)

// NewMemory returns an empty Memory, which grows to at most about 220 MiB.
func NewMemory() *Memory {
	return &Memory{
		specs:    lru.New[stored, plan.Spec](specMemory),
		files:    lru.New[stored, bundle.Files](fileMemory),
		rendered: lru.New[stored, render.Output](fileMemory),
	}
}

// spec reads the deployment's Spec, and asks for it to be rebuilt if it is lost. Jobs share its maps.
func (d *deploying) spec(ctx context.Context) (plan.Spec, error) {
	key := stored{d.id.Repo, d.desired.Spec}
	spec, ok := d.Memory.specs.Get(key)
	if ok {
		return spec, nil
	}
	spec, err := readPart[plan.Spec](ctx, d, d.desired.Spec)
	if text, _ := json.Marshal(spec); err == nil && d.unstored == nil { // it has just been JSON
		d.Memory.specs.Put(key, spec, max(4*len(text), specMemory/maxShared))
	}
	return spec, err
}

func readPart[T any](ctx context.Context, d *deploying, hash string) (T, error) {
	if d.unstored != nil {
		return unstoredPart[T](d.unstored, hash)
	}
	part, ok, err := state.Spec[T](ctx, d.Store, d.id.Repo, hash)
	if err == nil && !ok {
		state.DeleteSpec(&d.Tx, d.id.Repo, hash)
		d.Tx.Add(queue.Changes, state.PlanKey(d.id.Repo))
		err = errIncomplete
	}
	return part, err
}

// files reads stored files, and asks for them to be fetched again if they are lost.
func (d *deploying) files(ctx context.Context, hash string) (bundle.Files, error) {
	if d.unstored != nil {
		return d.unstored.content(hash)
	}
	key := stored{d.id.Repo, hash}
	if files, ok := d.Memory.files.Get(key); ok {
		return maps.Clone(files), nil
	}
	files, err := d.Store.Content(ctx, d.id.Repo, hash)
	if err != nil {
		return nil, err
	}
	if files == nil {
		state.DeleteContent(&d.Tx, d.id.Repo, hash)
		state.DeleteScan(&d.Tx, d.id.Repo)
		d.Tx.Add(queue.Changes, state.PlanKey(d.id.Repo))
		return nil, errIncomplete
	}
	size := fileMemory / maxShared
	for name, data := range files {
		size += 100 + len(name) + len(data)
	}
	d.Memory.files.Put(key, maps.Clone(files), size)
	return files, nil
}
