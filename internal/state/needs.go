package state

import (
	"context"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// needsKey is a set for each namespace: "BUNDLE GITREPO", for each bundle that a GitRepo's deployments depend on.
func needsKey(namespace string) string { return queue.Prefix + "needs:" + namespace }

// PutNeeds notes that a GitRepo depends on bundles.
func PutNeeds(tx *queue.Tx, repo model.Name, needs model.Bundles) {
	for _, bundle := range needs.Names() {
		tx.Do("SADD", needsKey(repo.Namespace), bundle+" "+repo.Name)
	}
}

// DeleteNeeds undoes PutNeeds.
func DeleteNeeds(tx *queue.Tx, repo model.Name, needs model.Bundles) {
	for _, bundle := range needs.Names() {
		tx.Do("SREM", needsKey(repo.Namespace), bundle+" "+repo.Name)
	}
}

// Dependants lists the GitRepos of a namespace that depend on any of the bundles.
func (s *Store) Dependants(ctx context.Context, namespace string, bundles map[string]bool) ([]model.Name, error) {
	members, err := s.rdb.SMembers(ctx, needsKey(namespace)).Result()
	var names []model.Name
	for _, member := range members {
		if bundle, repo, _ := strings.Cut(member, " "); bundles[bundle] {
			names = append(names, model.Name{Namespace: namespace, Name: repo})
		}
	}
	slices.SortFunc(names, model.Name.Compare)
	return slices.Compact(names), failure(err)
}
