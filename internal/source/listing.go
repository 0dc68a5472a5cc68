package source

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/pushboat/pushboat/internal/shared"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
	headRef      = "HEAD"

	// Rough sizes in memory, to bound the listings that are kept.
	listingCost = 2048
	refCost     = 160
)

// A listing is a server's branches and tags at one moment. It never changes.
type listing struct {
	refs         map[string]refTarget
	defaultRef   string
	capabilities *capability.List
	url          *url.URL // after redirects
}

type refTarget struct{ object, commit plumbing.Hash }

func (g *Git) resolve(ctx context.Context, repo *repository, r Remote, notBefore time.Time) (Tip, error) {
	l, err := g.list(ctx, repo, notBefore)
	if err != nil {
		return Tip{}, err
	}
	if r.Revision != "" {
		return l.revision(repo, r.Revision)
	}
	return l.tip(repo, r.Branch)
}

// list returns a listing, or the failure of one, that began at or after notBefore.
func (g *Git) list(ctx context.Context, repo *repository, notBefore time.Time) (*listing, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return g.listings.Start(shared.Task[*listing]{
		Key:        repo.key,
		BegunAfter: notBefore,
		Run:        func(ctx context.Context) (*listing, error) { return within(ctx, g.opts.ListTimeout, repo, repo.list) },
		Cost: func(l *listing, err error) int {
			if err != nil {
				return listingCost
			}
			return listingCost + refCost*len(l.refs)
		},
	}).Wait(ctx)
}

func newListing(adv *packp.AdvRefs, base *url.URL) *listing {
	l := &listing{refs: map[string]refTarget{}, capabilities: adv.Capabilities, url: base}
	for name, object := range adv.References {
		// Pull requests' refs can outnumber the rest a thousand to one.
		if strings.HasPrefix(name, branchPrefix) || strings.HasPrefix(name, tagPrefix) {
			l.refs[name] = refTarget{object, cmp.Or(adv.Peeled[name], object)}
		}
	}
	for _, symref := range adv.Capabilities.Get(capability.SymRef) {
		if target, ok := strings.CutPrefix(symref, headRef+":"); ok {
			l.defaultRef = target
		}
	}
	if l.defaultRef == "" && adv.Head != nil {
		// The server does not say which branch it is. Name one only if certain.
		l.refs[headRef] = refTarget{*adv.Head, *adv.Head}
		l.defaultRef = headRef
		same := slices.DeleteFunc(l.names(branchPrefix), func(b string) bool { return l.refs[branchPrefix+b].object != *adv.Head })
		if len(same) == 1 {
			l.defaultRef = branchPrefix + same[0]
		}
	}
	return l
}

func (l *listing) tip(repo *repository, branch string) (Tip, error) {
	ref := branch
	switch {
	case branch == "" || branch == headRef:
		ref = l.defaultRef
	case !strings.HasPrefix(branch, branchPrefix) && !strings.HasPrefix(branch, tagPrefix):
		ref = branchPrefix + branch
	}
	if target, ok := l.refs[ref]; ok {
		return Tip{Ref: ref, Commit: target.commit.String(), Object: target.object.String()}, nil
	}
	_, isTag := l.refs[tagPrefix+branch]
	switch {
	case len(l.refs) == 0 && ref == "":
		return Tip{}, fmt.Errorf("repository %s is empty: push a commit to it", repo)
	case len(l.refs) == 0:
		return Tip{}, fmt.Errorf("repository %s is empty: push a commit to %s", repo, ref)
	case ref == "":
		return Tip{}, fmt.Errorf("repository %s has no default branch, so name one; %s", repo, l.suggest(""))
	case isTag:
		return Tip{}, fmt.Errorf("%s does not exist in %s: %s is a tag, not a branch, so give it as the revision; %s", ref, repo, branch, l.suggest(branch))
	}
	return Tip{}, fmt.Errorf("%s does not exist in %s; %s", ref, repo, l.suggest(strings.TrimPrefix(ref, branchPrefix)))
}

func (l *listing) names(prefix string) []string {
	var names []string
	for ref := range l.refs {
		if name, ok := strings.CutPrefix(ref, prefix); ok {
			names = append(names, name)
		}
	}
	return names
}

// suggest names a few branches: the default, then those most like wanted.
func (l *listing) suggest(wanted string) string {
	return l.suggestAmong("branches", branchPrefix, wanted)
}

func (l *listing) suggestAmong(kind, prefix, wanted string) string {
	names := l.names(prefix)
	if len(names) == 0 {
		return "it has no " + kind
	}
	scores := make(map[string]int, len(names))
	for _, name := range names {
		scores[name] = likeness(strings.ToLower(name), strings.ToLower(wanted))
	}
	scores[strings.TrimPrefix(l.defaultRef, prefix)] = 2*len(wanted) + 1
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(scores[b]-scores[a], cmp.Compare(a, b)) })
	const shown = 8
	if len(names) > shown {
		return fmt.Sprintf("its %s are %s and %d more", kind, strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return fmt.Sprintf("its %s are %s", kind, strings.Join(names, ", "))
}

// likeness counts the bytes that a and b share at their starts and ends.
func likeness(a, b string) int {
	n := min(len(a), len(b))
	var start, end int
	for start < n && a[start] == b[start] {
		start++
	}
	for end < n && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	return start + end
}
