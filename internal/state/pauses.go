package state

import (
	"context"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// pausesKey is a hash: GitRepo or Cluster -> Pause. Unlike the history, it lasts as long as the pause, and needs no GitRepo.
const pausesKey = queue.Prefix + "pauses"

// A Pause says when a pause was first seen in the configuration, and who had asked for it, if anyone.
type Pause struct {
	At time.Time `json:"at"`
	By string    `json:"by,omitempty"`
}

// PutPause stores the start of a pause.
func PutPause(tx *queue.Tx, subject model.Subject, pause Pause) {
	tx.Do("HSET", pausesKey, subject.String(), encode(pause))
}

// DeletePause forgets a pause that has ended.
func DeletePause(tx *queue.Tx, subject model.Subject) { tx.Do("HDEL", pausesKey, subject.String()) }

// Pauses reads the Pause of each named GitRepo or Cluster, which is zero if none is on record.
func (s *Store) Pauses(ctx context.Context, kind model.Kind, names []model.Name) ([]Pause, error) {
	fields, err := s.rdb.HGetAll(ctx, pausesKey).Result()
	pauses := make([]Pause, len(names))
	for i, name := range names {
		if text, ok := fields[model.Subject{Kind: kind, Name: name}.String()]; ok {
			pauses[i], _ = decode[Pause](text)
		}
	}
	return pauses, failure(err)
}
