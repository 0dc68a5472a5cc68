package state

import (
	"context"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// Checks reads the last check of every Cluster that has had one.
func (s *Store) Checks(ctx context.Context) (map[model.Name]model.Check, error) {
	fields, err := s.rdb.HGetAll(ctx, checksKey).Result()
	checks := make(map[model.Name]model.Check, len(fields))
	for field, text := range fields {
		name, named := model.ParseName(field)
		if check, ok := decode[model.Check](text); ok && named {
			checks[name] = check
		}
	}
	return checks, failure(err)
}

// Check reads one Cluster's last check, which is zero if it has had none.
func (s *Store) Check(ctx context.Context, cluster model.Name) (model.Check, error) {
	text, err := s.rdb.HGet(ctx, checksKey, cluster.String()).Result()
	check, _ := decode[model.Check](text)
	return check, failure(err)
}

// PutCheck stores the result of a Cluster's check.
func PutCheck(tx *queue.Tx, cluster model.Name, check model.Check) {
	tx.Do("HSET", checksKey, cluster.String(), encode(check))
}

// DeleteCheck forgets a Cluster that has vanished.
func DeleteCheck(tx *queue.Tx, cluster model.Name) { tx.Do("HDEL", checksKey, cluster.String()) }

// Hosted lists the deployments that have been observed on a Cluster.
func (s *Store) Hosted(ctx context.Context, cluster model.Name) ([]model.Deployment, error) {
	members, err := s.rdb.SMembers(ctx, key(hostedKind, cluster)).Result()
	var hosted []model.Deployment
	for _, member := range members {
		if d, ok := model.ParseDeployment(member); ok {
			hosted = append(hosted, d)
		}
	}
	return hosted, failure(err)
}
