package pipeline

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/render"
)

// unstored holds, by hash, what a deploy job would read from Redis.
type unstored struct {
	specs map[string][]byte
	files map[string]bundle.Files
	// renders holds a turn for each rendering process that the preview uses.
	renders chan struct{}
	// forecast is set for the work on one cluster.
	forecast *apply.Forecast
}

func newUnstored() *unstored {
	return &unstored{files: map[string]bundle.Files{}, renders: make(chan struct{}, min(max(runtime.GOMAXPROCS(0)/2, 1), 3))}
}

// renderTurn makes a preview wait for its turn, and a deploy for nothing.
func (t *task) renderTurn(ctx context.Context, input render.Input) (release func(), err error) {
	if t.unstored == nil || render.Plain(input) {
		return func() {}, nil
	}
	select {
	case t.unstored.renders <- struct{}{}:
		return func() { <-t.unstored.renders }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func unstoredPart[T any](u *unstored, hash string) (part T, err error) {
	err = json.Unmarshal(u.specs[hash], &part)
	return part, err
}

func (u *unstored) content(hash string) (bundle.Files, error) {
	files, ok := u.files[hash]
	if !ok {
		return nil, fmt.Errorf("internal error: the preview has no files with the hash %s", hash)
	}
	return files, nil
}
