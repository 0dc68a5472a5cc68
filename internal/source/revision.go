package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// recentCommits is how far down each branch a search looks before it takes the
// whole history.
const recentCommits = 64

var (
	abbreviated = regexp.MustCompile(`^[0-9a-fA-F]{4,39}$`)
	fullCommit  = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// IsCommitID reports whether s is all 40 digits of a commit's id, in lower case.
func IsCommitID(s string) bool { return fullCommit.MatchString(s) }

// revisionRefs lists the refs that a name may stand for, in git's order.
func revisionRefs(name string) []string {
	return []string{name, "refs/" + name, tagPrefix + name, branchPrefix + name}
}

// revision follows git's order: an id, a tag, a branch.
func (l *listing) revision(repo *repository, name string) (Tip, error) {
	if plumbing.IsHash(name) {
		id := plumbing.NewHash(name)
		for _, target := range l.refs {
			if target.object == id { // It may be an annotated tag's.
				tip := commitTip(target.commit)
				tip.Object = id.String()
				return tip, nil
			}
		}
		return commitTip(id), nil
	}
	for _, ref := range revisionRefs(name) {
		if _, ok := l.refs[ref]; ok || ref == headRef {
			return l.tip(repo, ref)
		}
	}
	if strings.HasPrefix(name, "refs/") && !strings.HasPrefix(name, tagPrefix) && !strings.HasPrefix(name, branchPrefix) {
		return Tip{}, fmt.Errorf("revision %q cannot be used, as only branches and tags of %s are read: give one of those, or all 40 digits of the commit", name, repo)
	}
	// The protocol cannot expand an id, and a commit pushed later could share its prefix.
	if abbreviated.MatchString(name) {
		return Tip{}, fmt.Errorf("revision %s is no tag of %s; if it is a commit, give all 40 digits of its id, as `git rev-parse %[1]s` prints them", name, repo)
	}
	return Tip{}, fmt.Errorf("revision %q does not exist in %s; %s", name, repo, l.suggestAmong("tags", tagPrefix, strings.TrimPrefix(name, tagPrefix)))
}

// objects returns what the refs with a prefix point at, in order and each once.
func (l *listing) objects(prefix string) []plumbing.Hash {
	var ids []plumbing.Hash
	for ref, target := range l.refs {
		if strings.HasPrefix(ref, prefix) {
			ids = append(ids, target.object)
		}
	}
	slices.SortFunc(ids, func(a, b plumbing.Hash) int { return bytes.Compare(a[:], b[:]) })
	return slices.Compact(ids)
}

// ErrNoSuchCommit says that no branch or tag leads to a commit.
var ErrNoSuchCommit = errors.New("the commit is on no branch or tag: check its id, and that it was pushed")

// searchHistory goes on when a request for a commit by its id has failed,
// since many servers send only what a ref points at. Only the old protocol says whether this is one of them.
func (t transfer) searchHistory(ctx context.Context, refusal error) (err error) {
	if t.listing, err = t.git.listOld(ctx, t.repo, t.began); err != nil {
		return err
	}
	all := t.listing.objects("")
	if t.listing.capabilities.Supports(capability.AllowReachableSHA1InWant) {
		return fmt.Errorf("%w; check the commit's id, and that it was pushed", refusal)
	}
	// A search is costly, and ends the same way until a ref moves.
	searched := snapshotID{repo: digest(t.repo.key, fmt.Sprint(all)), commit: t.id.commit}
	if outcome, ok := t.git.failedSearches.Get(searched); ok {
		return outcome
	}
	err = t.recentThenAll(ctx, t.keepCommit)
	var limit *limitError
	if errors.As(err, &limit) {
		// Not wrapped: the commit itself may be small, and become a tip.
		err = fmt.Errorf("the server does not send commits by id, and in its history %s: tag the commit, or set uploadpack.allowReachableSHA1InWant on the server", limit.Error())
	}
	if limit != nil || errors.Is(err, ErrNoSuchCommit) {
		t.git.failedSearches.Put(searched, err, 1)
	}
	return err
}

// historySearch looks for the commit in downloaded history. It returns ErrNoSuchCommit if it is not there.
type historySearch func(ctx context.Context, history *builder) error

// recentThenAll searches the recent commits of each branch, and failing that the whole history.
func (t transfer) recentThenAll(ctx context.Context, search historySearch) error {
	if t.listing.capabilities.Supports(capability.Shallow) {
		if err := t.downloadAndSearch(ctx, t.listing.objects(branchPrefix), recentCommits, search); !errors.Is(err, ErrNoSuchCommit) {
			return err
		}
	}
	return t.downloadAndSearch(ctx, t.listing.objects(""), 0, search)
}

// downloadAndSearch downloads history for one search, and then discards it.
func (t transfer) downloadAndSearch(ctx context.Context, from []plumbing.Hash, depth int, search historySearch) error {
	if len(from) == 0 {
		return ErrNoSuchCommit
	}
	history, err := newBuilder(t.git.cache, t.git.trees, nil)
	if err != nil {
		return err
	}
	defer history.close()
	if err := t.receive(ctx, from, depth, history); err != nil {
		return err
	}
	return search(ctx, history)
}

// keepCommit is the historySearch that puts the wanted commit in the cache.
func (t transfer) keepCommit(ctx context.Context, history *builder) error {
	if _, ok := history.find(t.id.commit); !ok {
		return ErrNoSuchCommit
	}
	return history.publishAlone(ctx, t.id, t.tip.Ref)
}

// Cached reports whether a commit can be read without the server, submodules aside.
func (g *Git) Cached(r Remote, commit string) bool {
	repo, err := g.repository(r)
	return err == nil && g.cache.has(snapshotID{repo: repo.key, commit: plumbing.NewHash(commit)})
}
