package describe

import (
	"context"
	"errors"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/state"
)

var errPartLost = errors.New("the bundle is not in Redis just now")

// storedParts is the prepare.Store of one GitRepo in Redis. It leaves the rebuilding of what is lost to the deploy job.
type storedParts struct {
	store *state.Store
	repo  model.Name
}

func (s storedParts) Definition(ctx context.Context, hash string) (plan.Definition, error) {
	return readPart[plan.Definition](ctx, s, hash)
}

func (s storedParts) Context(ctx context.Context, hash string) (bundle.ClusterContext, error) {
	return readPart[bundle.ClusterContext](ctx, s, hash)
}

func (s storedParts) Files(ctx context.Context, hash string) (bundle.Files, error) {
	files, err := s.store.Content(ctx, s.repo, hash)
	if files == nil && err == nil {
		return nil, errPartLost
	}
	return files, err
}

func readPart[T any](ctx context.Context, s storedParts, hash string) (T, error) {
	part, found, err := state.Part[T](ctx, s.store, s.repo, hash)
	if !found && err == nil {
		return part, errPartLost
	}
	return part, err
}
