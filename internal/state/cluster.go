package state

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
)

// OnCluster reads, for each GitRepo, its Head and only its deployments on one of their namespace's Clusters.
// While no plan changes, the cost does not depend on what they deploy elsewhere.
func (s *Store) OnCluster(ctx context.Context, cluster string, repos []model.Name) ([]Repo, error) {
	indexes, err := s.slotIndexes(ctx, repos)
	if err != nil {
		return nil, err
	}
	replies := make([]func() Repo, len(repos))
	err = s.together(ctx, func(p redis.Pipeliner) {
		for i, repo := range repos {
			if fields := indexes[i].fields[cluster]; len(fields) > 0 {
				replies[i] = readFields(ctx, p, repo, fields)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	all := make([]Repo, len(repos))
	for i, reply := range replies {
		if reply != nil {
			all[i] = reply()
		}
	}
	return all, nil
}

// readFields queues the reads of some of a GitRepo's deployments, and returns what decodes their replies.
func readFields(ctx context.Context, p redis.Pipeliner, repo model.Name, fields []string) func() Repo {
	head := readHead(ctx, p, repo)
	desired, observed := p.HMGet(ctx, key(desiredKind, repo), fields...), p.HMGet(ctx, key(observedKind, repo), fields...)
	texts := func(reply *redis.SliceCmd) map[string]string {
		found := map[string]string{}
		for i, value := range reply.Val() {
			if text, ok := value.(string); ok {
				found[fields[i]] = text
			}
		}
		return found
	}
	return func() Repo {
		return Repo{Head: head(), Deployments: Deployments{Desired: bySlot[model.Desired](texts(desired)), Observed: bySlot[model.Observed](texts(observed))}}
	}
}

// slotIndex holds the fields of a GitRepo's plans, by cluster.
type slotIndex struct {
	version
	fields map[string][]string
}

// slotIndexes returns the index of each GitRepo, and reads those again whose plans have changed.
func (s *Store) slotIndexes(ctx context.Context, repos []model.Name) ([]slotIndex, error) {
	indexes, current := make([]slotIndex, len(repos)), make([]func() bool, len(repos))
	err := s.together(ctx, func(p redis.Pipeliner) {
		for i, repo := range repos {
			indexes[i], _ = s.slots.Get(repo)
			current[i] = indexes[i].probe(ctx, p, key(desiredKind, repo), forShowing.maxAge)
		}
	})
	for i, repo := range repos {
		if err == nil && !current[i]() {
			indexes[i], err = s.readSlotIndex(ctx, repo)
		}
	}
	return indexes, err
}

func (s *Store) readSlotIndex(ctx context.Context, repo model.Name) (slotIndex, error) {
	var stamp *redis.StringCmd
	var fields *redis.StringSliceCmd
	err := s.together(ctx, func(p redis.Pipeliner) {
		stamp, fields = p.HGet(ctx, stampsKey, key(desiredKind, repo)), p.HKeys(ctx, key(desiredKind, repo))
	})
	if err != nil {
		return slotIndex{}, err
	}
	index := slotIndex{version{stamp: stamp.Val(), length: len(fields.Val()), readAt: time.Now()}, map[string][]string{}}
	size := 200
	for _, field := range fields.Val() {
		if slot, ok := model.ParseSlot(field); ok {
			index.fields[slot.Cluster] = append(index.fields[slot.Cluster], field)
			size += 32 + len(field)
		}
	}
	s.slots.Put(repo, index, size)
	return index, nil
}
