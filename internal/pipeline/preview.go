package pipeline

import (
	"context"

	"github.com/pushboat/pushboat/internal/state"
)

func (t *task) preview(ctx context.Context, _ state.Errand) error { return t.finish(ctx) }
