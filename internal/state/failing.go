package state

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// failingKey is a sorted set of the deployments whose last run failed. All score
// zero, so that they sort by name, and a namespace's are one range.
const failingKey = queue.Prefix + "failing"

// noteFailing keeps that set in step with an Observed.
func noteFailing(tx *queue.Tx, d model.Deployment, failing bool) {
	if failing {
		tx.Do("ZADD", failingKey, "0", d.String())
	} else {
		tx.Do("ZREM", failingKey, d.String())
	}
}

// Failing lists up to limit failing deployments of the namespaces, and counts them all.
func (s *Store) Failing(ctx context.Context, namespaces []string, limit int) (first []model.Deployment, total int, err error) {
	for _, namespace := range namespaces {
		// In ASCII, 0 follows the slash.
		within := &redis.ZRangeBy{Min: "[" + namespace + "/", Max: "(" + namespace + "0", Count: int64(max(limit-len(first), 1))}
		var members *redis.StringSliceCmd
		var count *redis.IntCmd
		err := s.together(ctx, func(p redis.Pipeliner) {
			members = p.ZRangeByLex(ctx, failingKey, within)
			count = p.ZLexCount(ctx, failingKey, within.Min, within.Max)
		})
		if err != nil {
			return nil, 0, err
		}
		total += int(count.Val())
		for _, member := range members.Val() {
			if d, ok := model.ParseDeployment(member); ok && len(first) < limit {
				first = append(first, d)
			}
		}
	}
	return first, total, nil
}
