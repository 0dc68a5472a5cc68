package state

import (
	"context"
	"maps"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// checkMap is the decoded form of checksKey.
type checkMap map[model.Name]model.Check

func (m checkMap) Len() int { return len(m) }

func (m checkMap) With(changes map[model.Name]*model.Check) checkMap {
	if len(changes) == 0 {
		return m
	}
	next := make(checkMap, len(m))
	maps.Copy(next, m)
	for name, check := range changes {
		if check == nil {
			delete(next, name)
		} else {
			next[name] = *check
		}
	}
	return next
}

// Checks reads the last check of every Cluster that has had one. Readers share the map, and must not change it.
func (s *Store) Checks(ctx context.Context) (map[model.Name]model.Check, error) {
	last := *s.checks.Load()
	checks := follow(checksKey, model.ParseName, decode[model.Check], last, Prompt.ageFor(last.values.Len()))
	if err := s.read(ctx, func(redis.Pipeliner) {}, checks); err != nil {
		return nil, err
	}
	s.checks.Store(new(checks.mirror))
	return checks.values, nil
}

// Check reads one Cluster's last check, which is zero if it has had none.
func (s *Store) Check(ctx context.Context, cluster model.Name) (model.Check, error) {
	text, err := s.rdb.HGet(ctx, checksKey, cluster.String()).Result()
	check, _ := decode[model.Check](text)
	return check, failure(err)
}

// PutCheck stores the result of a Cluster's check.
func PutCheck(tx *queue.Tx, cluster model.Name, check model.Check) {
	putLogged(tx, checksKey, cluster.String(), encode(check))
}

// DeleteCheck forgets a Cluster that has vanished.
func DeleteCheck(tx *queue.Tx, cluster model.Name) {
	deleteLogged(tx, checksKey, cluster.String())
}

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

// HostedCounts counts the deployments that have been observed on each Cluster.
func (s *Store) HostedCounts(ctx context.Context, clusters []model.Name) ([]int, error) {
	replies := make([]*redis.IntCmd, len(clusters))
	err := s.together(ctx, func(p redis.Pipeliner) {
		for i, cluster := range clusters {
			replies[i] = p.SCard(ctx, key(hostedKind, cluster))
		}
	})
	counts := make([]int, len(clusters))
	for i, reply := range replies {
		counts[i] = int(reply.Val())
	}
	return counts, err
}

// Observations is Deployments without the content of Desired and without Redos, but with Running.
func (s *Store) Observations(ctx context.Context, ids []model.Deployment) ([]Deployment, error) {
	planned, observed := make([]*redis.BoolCmd, len(ids)), make([]*redis.StringCmd, len(ids))
	jobs := make([]string, len(ids))
	var running func(i int) bool
	err := s.together(ctx, func(p redis.Pipeliner) {
		for i, d := range ids {
			jobs[i] = DeployKey(d)
			planned[i] = p.HExists(ctx, key(desiredKind, d.Repo), d.Slot.String())
			observed[i] = p.HGet(ctx, key(observedKind, d.Repo), d.Slot.String())
		}
		running = queue.AskRunning(ctx, p, jobs)
	})
	if err != nil {
		return nil, err
	}
	all := make([]Deployment, len(ids))
	for i := range all {
		all[i].Planned, all[i].Running = planned[i].Val(), running(i)
		all[i].Observed, all[i].Seen = decode[model.Observed](observed[i].Val())
	}
	return all, nil
}
