package prepare

import (
	"context"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
)

// Parts are all that a digest is made of.
type Parts struct {
	Digest     string
	Definition plan.Definition
	// Files are the bundle's, and Chart those of its downloaded chart, if it has one.
	Files, Chart bundle.Files
	// Context is what values may say about the Cluster. It is set only if they do.
	Context     bundle.ClusterContext
	contextHash string
}

// Store holds the parts of digests, each under its hash.
type Store interface {
	Definition(ctx context.Context, hash string) (plan.Definition, error)
	Context(ctx context.Context, hash string) (bundle.ClusterContext, error)
	Files(ctx context.Context, hash string) (bundle.Files, error)
}

// Load reads the parts that the plan for a deployment refers to.
func Load(ctx context.Context, store Store, desired model.Desired) (Parts, error) {
	definition, err := store.Definition(ctx, desired.Definition)
	if err != nil {
		return Parts{}, err
	}
	parts := Parts{Digest: desired.Digest, Definition: definition, contextHash: desired.Context}
	parts.Files, err = store.Files(ctx, definition.Content)
	if err == nil && definition.Chart != "" {
		parts.Chart, err = store.Files(ctx, definition.Chart)
	}
	if err == nil && desired.Context != "" {
		parts.Context, err = store.Context(ctx, desired.Context)
	}
	return parts, err
}
