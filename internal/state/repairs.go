package state

import (
	"context"
	"strconv"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// RepairTime is how long a repair is tried for. A later try could undo edits that whoever asked has never seen.
const RepairTime = 10 * time.Minute

// Repair is a person's request to repair one deployment's drift.
type Repair struct {
	// ID makes each request distinct.
	ID string `json:"id"`
	// Generation is that of the Desired which it is for.
	Generation int64 `json:"generation"`
}

// repairKey is a set of one, so that a job can delete the request that it has served and no later one.
func repairKey(d model.Deployment) string { return queue.Prefix + "repair:" + d.String() }

// PutRepair stores a request in place of any earlier one.
func PutRepair(tx *queue.Tx, d model.Deployment, repair Repair) {
	tx.Do("DEL", repairKey(d))
	tx.Do("SADD", repairKey(d), encode(repair))
	tx.Do("PEXPIRE", repairKey(d), strconv.FormatInt(RepairTime.Milliseconds(), 10))
}

// DeleteRepair forgets a request.
func DeleteRepair(tx *queue.Tx, d model.Deployment, repair Repair) {
	tx.Do("SREM", repairKey(d), encode(repair))
}

// Repair reads a deployment's request, and returns nil if there is none.
func (s *Store) Repair(ctx context.Context, d model.Deployment) (*Repair, error) {
	members, err := s.rdb.SMembers(ctx, repairKey(d)).Result()
	for _, text := range members {
		if repair, ok := decode[Repair](text); ok {
			return &repair, nil
		}
	}
	return nil, failure(err)
}
