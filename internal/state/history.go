package state

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// The lists that each GitRepo has beside its history, newest first.
const (
	actionsKind  = "actions"  // model.Event
	versionsKind = "versions" // Versions
)

const (
	// maxEvents keeps about a hundred commits, and maxVersions the charts of all of them.
	maxEvents   = 500
	maxVersions = 150
	maxActions  = 200
)

func pushBounded(tx *queue.Tx, list, entry string, limit int) {
	tx.Do("LPUSH", list, entry)
	tx.Do("LTRIM", list, "0", strconv.Itoa(limit-1))
}

func oldestFirst[T any](entries []string) []T {
	var values []T
	for _, text := range slices.Backward(entries) {
		if value, ok := decode[T](text); ok {
			values = append(values, value)
		}
	}
	return values
}

// PutEvent adds to a GitRepo's history. Controls are kept apart, so that no
// number of them pushes out the commits that a rollback could return to.
func PutEvent(tx *queue.Tx, repo model.Name, event model.Event) {
	if event.Step.IsControl() {
		pushBounded(tx, key(actionsKind, repo), encode(event), maxActions)
	} else {
		pushBounded(tx, key(historyKind, repo), encode(event), maxEvents)
	}
}

// Events reads a GitRepo's history, oldest first.
func (s *Store) Events(ctx context.Context, repo model.Name) ([]model.Event, error) {
	var commits, controls *redis.StringSliceCmd
	err := s.together(ctx, func(p redis.Pipeliner) {
		commits = p.LRange(ctx, key(historyKind, repo), 0, -1)
		controls = p.LRange(ctx, key(actionsKind, repo), 0, -1)
	})
	if err != nil {
		return nil, err
	}
	// Each list keeps its own order, which is surer than the clocks of several machines.
	var events []model.Event
	actions := oldestFirst[model.Event](controls.Val())
	for _, e := range oldestFirst[model.Event](commits.Val()) {
		for len(actions) > 0 && actions[0].Time.Before(e.Time) {
			events = append(events, actions[0])
			actions = actions[1:]
		}
		events = append(events, e)
	}
	return append(events, actions...), nil
}

// Versions are what a commit's floating charts were resolved to, from Time on.
type Versions struct {
	Time   time.Time              `json:"time"`
	Commit string                 `json:"commit"`
	Charts []v1alpha1.PinnedChart `json:"charts"`
}

// PutVersions adds to the chart versions that a GitRepo's history has.
func PutVersions(tx *queue.Tx, repo model.Name, v Versions) {
	pushBounded(tx, key(versionsKind, repo), encode(v), maxVersions)
}

// Versions reads the chart versions that a GitRepo's history has, oldest first.
func (s *Store) Versions(ctx context.Context, repo model.Name) ([]Versions, error) {
	entries, err := s.rdb.LRange(ctx, key(versionsKind, repo), 0, -1).Result()
	return oldestFirst[Versions](entries), failure(err)
}
