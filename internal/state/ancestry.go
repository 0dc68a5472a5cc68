package state

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// ancestryKind is a string of two lines. The first has each commit's id after a
// space, so that Redis can search it. The second is an ancestryDetails.
const ancestryKind = "ancestry"

// readsKind is a list of the last commits that the fetch job has read, newest first. They
// extend the ancestry at once, and spare its job a download for each push of one commit.
const (
	readsKind = "reads"
	maxReads  = 50
)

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

// PutRead notes a commit that the fetch job has read.
func PutRead(tx *queue.Tx, repo model.Name, commit model.Commit) {
	pushBounded(tx, key(readsKind, repo), encode(commit), maxReads)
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

// DeleteAncestry forgets all that is known of a GitRepo's ancestry.
func DeleteAncestry(tx *queue.Tx, repo model.Name) {
	tx.Do("HDEL", key(repoKind, repo), traceField)
	tx.Do("DEL", key(ancestryKind, repo), key(readsKind, repo))
}

// Ancestry reads a GitRepo's ancestry, with the commits that have followed from it since it was stored.
func (s *Store) Ancestry(ctx context.Context, repo model.Name) (model.Ancestry, error) {
	var stored *redis.StringCmd
	var reads *redis.StringSliceCmd
	err := s.together(ctx, func(p redis.Pipeliner) {
		stored = p.Get(ctx, key(ancestryKind, repo))
		reads = p.LRange(ctx, key(readsKind, repo), 0, -1)
	})
	if err != nil {
		return model.Ancestry{}, err
	}
	a := decodeAncestry(stored.Val())
	for _, commit := range oldestFirst[model.Commit](reads.Val()) {
		a = a.Extend(commit)
	}
	return a, nil
}

// decodeAncestry returns an empty one for text that is missing or damaged.
func decodeAncestry(text string) model.Ancestry {
	first, second, _ := strings.Cut(text, "\n")
	ids := strings.Fields(first)
	details, _ := decode[ancestryDetails](second)
	if len(details.Parents) != len(ids) {
		return model.Ancestry{}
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
	return model.NewAncestry(commits...)
}
