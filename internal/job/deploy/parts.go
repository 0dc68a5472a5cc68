package deploy

import (
	"context"
	"encoding/json"
	"errors"
	"maps"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
)

// Cache holds what the clusters of a rollout share. Its entries are named by content, so none goes stale.
type Cache struct {
	definitions *onceCache[plan.Definition]
	files       *onceCache[bundle.Files]
	rendered    *onceCache[rendering]
}

type partKey struct {
	repo model.Name
	hash string
}

// A rollout goes bundle by bundle, so a few hundred entries will do.
const maxEntries = 256

// NewCache returns an empty Cache, which grows to about the given number of bytes.
func NewCache(bytes int64) *Cache {
	return &Cache{
		definitions: newOnceCache[plan.Definition](bytes / 16),
		files:       newOnceCache[bundle.Files](bytes / 16 * 5),
		rendered:    newOnceCache[rendering](bytes / 16 * 10),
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
	definition, err := s.cache.definitions.get(ctx, partKey{s.repo, hash}, func() (sized[plan.Definition], error) {
		definition, err := readPart[plan.Definition](ctx, s, hash)
		text, _ := json.Marshal(definition) // it has just been JSON
		return sized[plan.Definition]{value: definition, size: int64(len(text)) + manifest.Size(definition.Options.Helm.Values)}, err
	})
	if err != nil {
		return plan.Definition{}, err
	}
	return definition.value, memory.ClaimOf(ctx).Need(ctx, "definition", definition.size)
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

func (s storedParts) Files(ctx context.Context, hash string) (bundle.Files, error) {
	files, err := s.cache.files.get(ctx, partKey{s.repo, hash}, func() (sized[bundle.Files], error) {
		files, err := s.readFiles(ctx, hash)
		return sized[bundle.Files]{value: files, size: files.Size()}, err
	})
	if err != nil {
		return nil, err
	}
	// The job keeps them in memory even if the cache does not.
	return maps.Clone(files.value), memory.ClaimOf(ctx).Need(ctx, hash, files.size)
}

// readFiles has lost files fetched again.
func (s storedParts) readFiles(ctx context.Context, hash string) (bundle.Files, error) {
	files, err := s.run.Store.Content(ctx, s.repo, hash)
	if files != nil || err != nil {
		return files, err
	}
	state.DeleteContent(&s.run.Tx, s.repo, hash)
	state.DeleteScan(&s.run.Tx, s.repo)
	s.run.Tx.Add(queue.Changes, state.PlanKey(s.repo))
	return nil, errPartLost
}
