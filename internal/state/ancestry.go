package state

import (
	"context"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// ancestryKind is a string of two lines. The first has each commit's id after a
// space, so that Redis can search it. The second is an ancestryDetails.
const ancestryKind = "ancestry"

// traceField holds a model.Trace in a repoKind key.
const traceField = "trace"

// ancestryDetails lists, for each id, its parents' positions and its subject. A parent that is not stored is -1.
type ancestryDetails struct {
	Parents  [][]int        `json:"parents"`
	Subjects map[int]string `json:"subjects"`
}

// Tips lists the commits whose ancestors matter: the one that is deployed, and any that a pin holds back.
func (h Head) Tips() []string {
	return slices.Compact(slices.DeleteFunc([]string{h.Source.Commit, h.Held}, func(commit string) bool { return commit == "" }))
}

// AncestryIsBehind reports whether the ancestry job has work to do.
func (h Head) AncestryIsBehind() bool { return !slices.Equal(h.Trace.Tips, h.Tips()) }

// PutTrace stores the result of an ancestry job.
func PutTrace(tx *queue.Tx, repo model.Name, trace model.Trace) {
	tx.Do("HSET", key(repoKind, repo), traceField, encode(trace))
}

// PutAncestry replaces a GitRepo's ancestry.
func PutAncestry(tx *queue.Tx, repo model.Name, a model.Ancestry) {
	var ids strings.Builder
	positions := map[string]int{}
	for i, c := range a.Commits() {
		ids.WriteString(" " + c.ID)
		positions[c.ID] = i
	}
	details := ancestryDetails{Subjects: map[int]string{}}
	for i, c := range a.Commits() {
		parents := []int{}
		for _, id := range c.Parents {
			position, stored := positions[id]
			if !stored {
				position = -1
			}
			parents = append(parents, position)
		}
		details.Parents = append(details.Parents, parents)
		if c.Subject != "" {
			details.Subjects[i] = c.Subject
		}
	}
	tx.Do("SET", key(ancestryKind, repo), ids.String()+"\n"+encode(details))
}

// DeleteAncestry forgets all that a GitRepo's ancestry job has stored.
func DeleteAncestry(tx *queue.Tx, repo model.Name) {
	tx.Do("HDEL", key(repoKind, repo), traceField)
	tx.Do("DEL", key(ancestryKind, repo))
}

// Ancestry reads a GitRepo's ancestry, which is empty if it is missing or damaged.
func (s *Store) Ancestry(ctx context.Context, repo model.Name) (model.Ancestry, error) {
	text, err := s.rdb.Get(ctx, key(ancestryKind, repo)).Result()
	first, second, _ := strings.Cut(text, "\n")
	ids := strings.Fields(first)
	details, _ := decode[ancestryDetails](second)
	if len(details.Parents) != len(ids) {
		return model.Ancestry{}, failure(err)
	}
	commits := make([]model.Commit, len(ids))
	for i, id := range ids {
		commits[i] = model.Commit{ID: id, Subject: details.Subjects[i]}
		for _, position := range details.Parents[i] {
			parent := model.UnknownParent
			if position >= 0 && position < len(ids) {
				parent = ids[position]
			}
			commits[i].Parents = append(commits[i].Parents, parent)
		}
	}
	return model.NewAncestry(commits...), failure(err)
}
