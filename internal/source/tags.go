package source

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/pushboat/pushboat/internal/shared"
)

const (
	// maxTagBytes bounds a tag with its message, and maxTagDepth a chain of tags that point at tags.
	maxTagBytes = 1 << 20
	maxTagDepth = 8
)

// Tag returns the name of the annotated tag that the tip is, or "" if it is none.
func (t Tip) Tag() string {
	if name, isTag := strings.CutPrefix(t.Ref, tagPrefix); isTag && t.Object != t.Commit {
		return name
	}
	return ""
}

// TagsOf lists, by name, the annotated tags that the server says lead to a commit. notBefore is as for Resolve.
func (g *Git) TagsOf(ctx context.Context, r Remote, commit string, notBefore time.Time) ([]Tip, error) {
	repo, err := g.repository(r)
	if err != nil {
		return nil, err
	}
	l, err := g.list(ctx, repo, refPrefixes{tagPrefix}, notBefore)
	if err != nil {
		return nil, err
	}
	var tags []Tip
	id := plumbing.NewHash(commit)
	for ref, target := range l.refs {
		if target.commit != id {
			continue
		}
		if tip := (Tip{Ref: ref, Commit: commit, Object: target.object.String()}); tip.Tag() != "" {
			tags = append(tags, tip)
		}
	}
	slices.SortFunc(tags, func(a, b Tip) int { return strings.Compare(a.Ref, b.Ref) })
	return tags, nil
}

// ReadTag returns an annotated tag as git stores it. It does not take the server's word for where
// the tag leads, and fails unless that is the tip's commit. Read the commit first, so that
// its files are not sent again. Callers share the download, and must not change its result.
func (g *Git) ReadTag(ctx context.Context, r Remote, tip Tip) ([]byte, error) {
	repo, err := g.repository(r)
	if err != nil {
		return nil, err
	}
	download := func(ctx context.Context) ([]byte, error) { return g.downloadTag(ctx, repo, tip) }
	return g.tags.Start(shared.Task[[]byte]{
		Key:  digest(repo.key, tip.Object, tip.Commit),
		Run:  func(ctx context.Context) ([]byte, error) { return within(ctx, g.opts.FetchTimeout, repo, download) },
		Cost: func(tag []byte, _ error) int { return len(tag) },
	}).Wait(ctx)
}

func (g *Git) downloadTag(ctx context.Context, repo *repository, tip Tip) (tag []byte, err error) {
	l, err := g.anyListing(ctx, repo)
	if err != nil {
		return nil, err
	}
	t := transfer{git: g, repo: repo, listing: l, tip: tip}
	err = t.ask(ctx, func(ctx context.Context, previous *snapshot) error {
		objects, err := newBuilder(g.cache, g.trees, previous)
		if err != nil {
			return err
		}
		defer objects.close()
		id := plumbing.NewHash(tip.Object)
		if err := t.receive(ctx, []plumbing.Hash{id}, 1, objects); err != nil {
			return err
		}
		tag, err = readTagOf(objects, id, plumbing.NewHash(tip.Commit))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("download tag %s of %s: %w", tip.Tag(), repo, err)
	}
	return tag, nil
}

// readTagOf returns the tag with that id, if it leads to the commit, by itself or through other tags.
func readTagOf(from objectReader, id, commit plumbing.Hash) (outermost []byte, err error) {
	for range maxTagDepth {
		kind, data, err := from.read(id)
		switch {
		case err != nil:
			return nil, err
		case kind != plumbing.TagObject:
			return nil, fmt.Errorf("it leads to %s %s, and not to commit %s as the server says", kind, id, commit)
		case len(data) > maxTagBytes:
			return nil, tooLarge("the tag", maxTagBytes)
		case outermost == nil:
			outermost = data
		}
		first, _, _ := bytes.Cut(data, []byte("\n"))
		target, ok := strings.CutPrefix(string(first), "object ")
		if !ok || !plumbing.IsHash(target) {
			return nil, fmt.Errorf("tag %s is malformed", id)
		}
		if id = plumbing.NewHash(target); id == commit {
			return outermost, nil
		}
	}
	return nil, &limitError{"the number of nested tags", fmt.Sprint(maxTagDepth)}
}
