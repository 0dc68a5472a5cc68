package pipeline

import (
	"encoding/json"
	"fmt"

	"github.com/pushboat/pushboat/internal/bundle"
)

// unstored holds, by hash, what a deploy job would read from Redis.
type unstored struct {
	specs map[string][]byte
	files map[string]bundle.Files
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
