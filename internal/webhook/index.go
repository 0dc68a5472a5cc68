package webhook

import (
	"slices"
	"strings"
)

// Repo is what the Handler needs to know of a GitRepo.
type Repo struct {
	// Name is "namespace/name".
	Name string
	// URLs holds the repository's URL, then its aliases.
	URLs []string
	// Branch is the tracked branch. Empty means the remote's default branch: the
	// one that the payload names, or any branch when it names none.
	Branch string
	// Revision is a tag, a branch or a commit. It wins over Branch.
	Revision string
	// OwnSecret says that the GitRepo names a webhookSecret. The global secret then
	// never applies, even when Secret is nil because it is missing.
	OwnSecret bool
	Secret    Secret
}

// Index finds GitRepos by URL. It is immutable, and safe for concurrent use.
type Index struct {
	byURL  map[string][]*Repo
	global Secret
	// secrets holds the global secret and each GitRepo's own.
	secrets []Secret
}

// NewIndex copies repos and global, which may be nil, into an Index.
func NewIndex(repos []Repo, global Secret) *Index {
	index := &Index{byURL: make(map[string][]*Repo, len(repos)), global: global.clone()}
	index.secrets = append(index.secrets, index.global)
	for _, repo := range repos {
		if repo.OwnSecret || len(repo.Secret) > 0 {
			repo.Secret = repo.Secret.clone()
			index.secrets = append(index.secrets, repo.Secret)
		} else {
			repo.Secret = index.global
		}
		for _, key := range urlKeys(repo.URLs) {
			index.byURL[key] = append(index.byURL[key], &repo)
		}
	}
	return index
}

// match returns the GitRepos that use any of urls, once each, sorted by name.
// Each one's Secret is the one that applies to it.
func (x *Index) match(urls []string) []*Repo {
	var repos []*Repo
	for _, key := range urlKeys(urls) {
		repos = append(repos, x.byURL[key]...)
	}
	slices.SortFunc(repos, func(a, b *Repo) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(repos, func(a, b *Repo) bool { return a.Name == b.Name })
}

func urlKeys(urls []string) []string {
	var keys []string
	for _, url := range urls {
		if key := urlKey(url); key != "" && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}
