package state

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
)

// findCommits searches in Redis, so that a thousand histories need not be sent and decoded.
// KEYS are triples of a history, a GitRepo's hash and its ancestry. It returns
// triples of a history's key, a commit, and "ancestry" if only the ancestry has it.
var findCommits = redis.NewScript(`
local needle, reply = '"commit":"' .. ARGV[1], {}
for i = 1, #KEYS, 3 do
  local texts, found = redis.call('LRANGE', KEYS[i], 0, -1), {}
  local function add(commit, where)
    if commit and not found[commit] then
      found[commit] = true
      reply[#reply + 1] = KEYS[i]
      reply[#reply + 1] = commit
      reply[#reply + 1] = where
    end
  end
  texts[#texts + 1] = redis.call('HGET', KEYS[i + 1], ARGV[2]) or ''
  for _, text in ipairs(texts) do
    local at = string.find(text, needle, 1, true)
    add(at and string.match(string.sub(text, at + 10, at + 74), '^%x+'), 'history')
  end
  local ancestry = redis.call('GET', KEYS[i + 2]) or ''
  local idsEnd = string.find(ancestry, '\n', 1, true) or 0
  local at = string.find(ancestry, ' ' .. ARGV[1], 1, true)
  while at and at < idsEnd do
    add(string.match(ancestry, '^%x+', at + 1), 'ancestry')
    at = string.find(ancestry, ' ' .. ARGV[1], at + 1, true)
  end
end
return reply`)

// KnownCommit is a commit that a GitRepo knows.
type KnownCommit struct {
	Repo model.Name
	ID   string
	// OnlyAncestor means that it is in the GitRepo's ancestry, and not in its history.
	OnlyAncestor bool
}

// FindCommits returns the commits of the GitRepos' histories, tips and ancestries that start with prefix.
func (s *Store) FindCommits(ctx context.Context, repos []model.Name, prefix string) ([]KnownCommit, error) {
	var found []KnownCommit
	// A batch is small enough not to hold up Redis.
	for batch := range slices.Chunk(repos, 20) {
		var keys []string
		owners := map[string]model.Name{}
		for _, repo := range batch {
			keys = append(keys, key(historyKind, repo), key(repoKind, repo), key(ancestryKind, repo))
			owners[key(historyKind, repo)] = repo
		}
		reply, err := findCommits.Run(ctx, s.rdb, keys, prefix, sourceField).StringSlice()
		if err := failure(err); err != nil {
			return nil, err
		}
		for triple := range slices.Chunk(reply, 3) {
			found = append(found, KnownCommit{Repo: owners[triple[0]], ID: triple[1], OnlyAncestor: triple[2] == "ancestry"})
		}
	}
	return found, nil
}
