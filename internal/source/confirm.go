package source

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// Cached reports whether a commit can be read without the server, submodules aside.
func (g *Git) Cached(r Remote, commit string) bool {
	repo, err := g.repository(r)
	return err == nil && g.cache.has(snapshotID{repo: repo.key, commit: plumbing.NewHash(commit)})
}

// Confirm returns nil if the server still gives out a commit. Unlike Read, it
// does not take the cache's word, which a force push may have outdated. It goes
// by the newest listing, so Resolve should come first.
func (g *Git) Confirm(ctx context.Context, r Remote, commit string) error {
	repo, err := g.repository(r)
	if err != nil {
		return err
	}
	if !plumbing.IsHash(commit) {
		return fmt.Errorf("%q is not a commit id", commit)
	}
	id := snapshotID{repo: repo.key, commit: plumbing.NewHash(commit)}
	if !g.cache.has(id) {
		return g.Read(ctx, r, commitTip(id.commit), func(Checkout) error { return nil })
	}
	l, err := g.list(ctx, repo, time.Time{})
	if err != nil || slices.Contains(l.objects(""), id.commit) {
		return err
	}
	t := transfer{git: g, repo: repo, listing: l, tip: commitTip(id.commit), id: id, probe: true}
	err = t.ask(ctx)
	if mayBeGone(ctx, err) {
		return t.searchHistory(ctx, err)
	}
	return err
}
