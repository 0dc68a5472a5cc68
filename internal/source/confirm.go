package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/pushboat/pushboat/internal/shared"
)

// Confirm returns nil if a branch or a tag leads to a commit, and ErrNoSuchCommit if none does.
// That the server sends a commit proves neither: many send those of pull requests, which anyone
// can open from a fork. Confirm goes by refs that are no older than the newest listing,
// so Resolve should come first.
//
// The search goes on if ctx ends, and a later call gets its answer unless a ref has moved.
func (g *Git) Confirm(ctx context.Context, r Remote, commit string) error {
	repo, err := g.repository(r)
	if err != nil {
		return err
	}
	if !plumbing.IsHash(commit) {
		return fmt.Errorf("%q is not a commit id", commit)
	}
	l, err := g.list(ctx, repo, allRefs(), time.Time{})
	if err != nil {
		return err
	}
	id := snapshotID{repo: repo.key, commit: plumbing.NewHash(commit)}
	for _, target := range l.refs {
		if target.commit == id.commit {
			return nil
		}
	}
	t := transfer{git: g, repo: repo, listing: l, id: id}
	search := func(ctx context.Context) (struct{}, error) { return struct{}{}, t.searchAncestry(ctx) }
	_, err = g.confirmations.Start(shared.Task[struct{}]{
		Key: digest(repo.key, commit, fmt.Sprint(l.objects(""))),
		Run: func(ctx context.Context) (struct{}, error) { return within(ctx, g.opts.FetchTimeout, repo, search) },
		Cost: func(_ struct{}, err error) int {
			if err == nil || errors.Is(err, ErrNoSuchCommit) || overLimit(err) {
				return 1
			}
			return 0
		},
	}).Wait(ctx)
	return err
}

// searchAncestry downloads no files if the server can leave them out.
func (t transfer) searchAncestry(ctx context.Context) error {
	if t.listing.capabilities.Supports(capability.Filter) {
		filtered := t
		filtered.commitsOnly = true
		err := filtered.recentThenAll(ctx, filtered.findAncestor)
		// A server that takes filters may still refuse this one.
		if errors.Is(err, ErrNoSuchCommit) || !worthAskingPlainly(ctx, err) {
			return err
		}
	}
	return t.recentThenAll(ctx, t.findAncestor)
}

// findAncestor is the historySearch that follows parents from the refs to the
// commit. Being in the download is not enough, since a server may send more than it must.
func (t transfer) findAncestor(ctx context.Context, history *builder) error {
	var queue []plumbing.Hash
	for _, target := range t.listing.refs {
		queue = append(queue, target.commit)
	}
	seen := map[plumbing.Hash]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if id == t.id.commit {
			return nil
		}
		// A commit may lie below the depth, and a tag may name something else.
		if r, ok := history.find(id); !ok || r.kind != plumbing.CommitObject || seen[id] {
			continue
		}
		seen[id] = true
		if err := ctx.Err(); err != nil {
			return err
		}
		commit, err := readCommit(history, id)
		if err != nil {
			return err
		}
		queue = append(queue, commit.ParentHashes...)
	}
	return ErrNoSuchCommit
}
