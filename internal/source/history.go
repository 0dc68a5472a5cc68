package source

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/shared"
)

const (
	// maxHistoryBytes bounds a download of history, which holds files unless the server can leave them out.
	maxHistoryBytes = 32 << 20
	// maxSubjectBytes leaves enough of a subject to find a secret in what is shown of it.
	maxSubjectBytes = 2 << 10
	// commitCost is a commit's rough size in memory, without its subject.
	commitCost = 200
)

// ErrHistoryTooLarge says that the history is too large to download at that depth.
var ErrHistoryTooLarge = errors.New("the history is too large")

// HistoryRequest asks for a commit and its ancestors, Depth generations in all.
type HistoryRequest struct {
	Commit string
	Depth  int
	// ListedAfter is as notBefore is for Resolve.
	ListedAfter time.Time
}

// History returns up to model.MaxAncestors commits, nearest first. Nothing is added to the
// cache. Callers with the same URL and credentials share the download, and its result.
func (g *Git) History(ctx context.Context, r Remote, req HistoryRequest) ([]model.Commit, error) {
	repo, err := g.repository(r)
	if err != nil {
		return nil, err
	}
	if !plumbing.IsHash(req.Commit) {
		return nil, fmt.Errorf("%q is not a commit id", req.Commit)
	}
	read := func(ctx context.Context) ([]model.Commit, error) {
		return g.readHistory(ctx, repo, prefixesFor(r), req)
	}
	commits, err := g.histories.Start(shared.Task[[]model.Commit]{
		Key:  digest(repo.key, req.Commit, fmt.Sprint(req.Depth)),
		Run:  func(ctx context.Context) ([]model.Commit, error) { return within(ctx, g.opts.FetchTimeout, repo, read) },
		Cost: historyCost,
	}).Wait(ctx)
	if overLimit(err) {
		return nil, fmt.Errorf("%w: %w", ErrHistoryTooLarge, err)
	}
	return commits, err
}

func historyCost(commits []model.Commit, err error) (cost int) {
	if overLimit(err) {
		return commitCost // Remembered, as it will be just as large next time.
	}
	for _, c := range commits {
		cost += commitCost + len(c.Subject)
	}
	return cost
}

// listFor returns a listing in which a ref leads to a commit, if any does. It tries the likely refs first.
func (g *Git) listFor(ctx context.Context, repo *repository, id plumbing.Hash, likely refPrefixes, notBefore time.Time) (*listing, error) {
	began := time.Now()
	l, err := g.list(ctx, repo, likely, notBefore)
	if err != nil {
		l, err = g.list(ctx, repo, likely, began) // that failure may be an old one
	}
	if err != nil || l.covers(allRefs()) || !l.tipAt(id).ByID() {
		return l, err
	}
	return g.list(ctx, repo, allRefs(), began)
}

func (g *Git) readHistory(ctx context.Context, repo *repository, likely refPrefixes, req HistoryRequest) (commits []model.Commit, err error) {
	id := plumbing.NewHash(req.Commit)
	l, err := g.listFor(ctx, repo, id, likely, req.ListedAfter)
	if err != nil {
		return nil, err
	}
	t := transfer{git: g, repo: repo, listing: l, tip: l.tipAt(id), id: snapshotID{repo: repo.key, commit: id}}
	t.maxBytes = min(maxHistoryBytes, g.opts.MaxBytes/4+1)

	if l.capabilities.Supports(capability.Filter) {
		filtered := t
		filtered.commitsOnly = true
		// A server that takes filters may still refuse this one.
		if commits, err = filtered.listCommits(ctx, req.Depth, nil); !worthAskingPlainly(ctx, err) {
			return commits, err
		}
	}
	err = t.ask(ctx, func(ctx context.Context, previous *snapshot) (err error) {
		commits, err = t.listCommits(ctx, req.Depth, previous)
		return err
	})
	return commits, err
}

// tipAt returns a ref that leads to a commit, since many servers send only what a ref points at.
func (l *listing) tipAt(id plumbing.Hash) Tip {
	tip := commitTip(id)
	for ref, target := range l.refs {
		if target.commit == id {
			tip.Ref, tip.Object = ref, target.object.String()
		}
	}
	return tip
}

// listCommits downloads history, follows it down from the commit, and discards it. previous may be nil.
func (t transfer) listCommits(ctx context.Context, depth int, previous *snapshot) ([]model.Commit, error) {
	history, err := newBuilder(t.git.cache, t.git.trees, previous)
	if err != nil {
		return nil, err
	}
	defer history.close()
	if err := t.receive(ctx, []plumbing.Hash{plumbing.NewHash(t.tip.Object)}, depth, history); err != nil {
		return nil, err
	}
	var commits []model.Commit
	seen := map[plumbing.Hash]bool{}
	for queue := []plumbing.Hash{t.id.commit}; len(queue) > 0 && len(commits) < model.MaxAncestors; queue = queue[1:] {
		id := queue[0]
		if _, sent := history.find(id); seen[id] || (!sent && id != t.id.commit) {
			continue
		}
		seen[id] = true
		commit, err := readCommit(history, id)
		if err != nil {
			return nil, err
		}
		subject := subjectOf(commit)
		subject = strings.Clone(subject[:min(len(subject), maxSubjectBytes)])
		commits = append(commits, model.Commit{ID: id.String(), Parents: parentsOf(commit), Subject: subject})
		queue = append(queue, commit.ParentHashes[:min(len(commit.ParentHashes), model.MaxParents)]...)
	}
	return commits, nil
}

func subjectOf(commit *object.Commit) string {
	subject, _, _ := strings.Cut(strings.TrimSpace(commit.Message), "\n")
	return strings.ToValidUTF8(strings.TrimSpace(subject), "\uFFFD")
}

func parentsOf(commit *object.Commit) (parents []string) {
	for i, id := range commit.ParentHashes {
		if i == model.MaxParents {
			return append(parents, model.UnknownParent)
		}
		parents = append(parents, id.String())
	}
	return parents
}
