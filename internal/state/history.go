package state

import (
	"context"
	"slices"
	"strconv"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// maxEvents keeps about a hundred commits.
const maxEvents = 500

// PutEvent adds to a GitRepo's history.
func PutEvent(tx *queue.Tx, repo model.Name, event model.Event) {
	tx.Do("LPUSH", key(historyKind, repo), encode(event))
	tx.Do("LTRIM", key(historyKind, repo), "0", strconv.Itoa(maxEvents-1))
}

// Events reads a GitRepo's history, oldest first.
func (s *Store) Events(ctx context.Context, repo model.Name) ([]model.Event, error) {
	entries, err := s.rdb.LRange(ctx, key(historyKind, repo), 0, -1).Result()
	var events []model.Event
	for _, text := range slices.Backward(entries) {
		if event, ok := decode[model.Event](text); ok {
			events = append(events, event)
		}
	}
	return events, failure(err)
}
