package source

import (
	"cmp"
	"context"
	"errors"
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

// A listing is some of a server's branches and tags at one moment. It never changes.
type listing struct {
	// prefixes are those of which it has every ref.
	prefixes     refPrefixes
	refs         map[string]refTarget
	defaultRef   string
	protocol     protocol
	capabilities *capability.List
	url          *url.URL // after redirects
	began        time.Time
}

type refTarget struct{ object, commit plumbing.Hash }

// refPrefixes select the refs whose names start with any of them.
type refPrefixes []string

func allRefs() refPrefixes { return refPrefixes{headRef, branchPrefix, tagPrefix} }

// prefixesFor selects the refs by which a Remote is resolved.
func prefixesFor(r Remote) refPrefixes {
	switch {
	case r.Revision == "":
		return refPrefixes{branchRef(r.Branch)}
	case r.Revision == r.KnownCommit:
		return nil
	case plumbing.IsHash(r.Revision):
		return refPrefixes{tagPrefix} // It may be an annotated tag's id.
	}
	return slices.DeleteFunc(revisionRefs(r.Revision), func(ref string) bool { return !allRefs().match(ref) })
}

func (p refPrefixes) match(ref string) bool {
	return slices.ContainsFunc(p, func(prefix string) bool { return strings.HasPrefix(ref, prefix) })
}

func (l *listing) covers(wanted refPrefixes) bool {
	return !slices.ContainsFunc(wanted, func(prefix string) bool { return !l.prefixes.match(prefix) })
}

func (g *Git) resolve(ctx context.Context, repo *repository, r Remote, notBefore time.Time) (Tip, error) {
	l, err := g.list(ctx, repo, prefixesFor(r), notBefore)
	if err != nil {
		return Tip{}, err
	}
	tip, err := l.resolve(repo, r)
	if err == nil || l.covers(allRefs()) {
		return tip, err
	}
	// The error names the refs that may have been meant.
	if l, err = g.list(ctx, repo, allRefs(), notBefore); err != nil {
		return Tip{}, err
	}
	return l.resolve(repo, r)
}

func (l *listing) resolve(repo *repository, r Remote) (Tip, error) {
	if r.Revision != "" {
		return l.revision(repo, r.Revision)
	}
	return l.tip(repo, r.Branch)
}

// list returns a listing with the wanted refs, or the failure of one, that began at or after notBefore.
// All of a repository's callers share the first listing, as the old protocol has every ref in it. Those who want other refs share a second.
func (g *Git) list(ctx context.Context, repo *repository, wanted refPrefixes, notBefore time.Time) (*listing, error) {
	first, err := g.shareListing(ctx, repo, repo.key, notBefore, func(ctx context.Context) (*listing, error) {
		return repo.list(ctx, version2, wanted)
	})
	if err != nil || first.covers(wanted) {
		return first, err
	}
	return g.shareListing(ctx, repo, digest(repo.key, fmt.Sprintf("%q", wanted)), first.began, func(ctx context.Context) (*listing, error) {
		return repo.listMore(ctx, first, wanted)
	})
}

// listOld returns a listing in the old protocol, for a server that has refused a download.
func (g *Git) listOld(ctx context.Context, repo *repository, notBefore time.Time) (*listing, error) {
	return g.shareListing(ctx, repo, digest(repo.key, "old"), notBefore, func(ctx context.Context) (*listing, error) {
		return repo.list(ctx, oldProtocol, nil)
	})
}

func (g *Git) shareListing(ctx context.Context, repo *repository, key string, notBefore time.Time, ask func(context.Context) (*listing, error)) (*listing, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	run := func(ctx context.Context) (*listing, error) {
		began := time.Now()
		l, err := ask(ctx)
		if errors.As(err, new(*version2Error)) && worthAskingPlainly(ctx, err) {
			l, err = repo.list(ctx, oldProtocol, nil)
		}
		if err == nil {
			l.began = began
		}
		return l, err
	}
	return g.listings.Start(shared.Task[*listing]{
		Key:        key,
		BegunAfter: notBefore,
		Run:        func(ctx context.Context) (*listing, error) { return within(ctx, g.opts.ListTimeout, repo, run) },
		Cost: func(l *listing, err error) int {
			if err != nil {
				return listingCost
			}
			return listingCost + refCost*len(l.refs)
		},
	}).Wait(ctx)
}

// with returns a listing of the wanted refs from the same server, which speaks version 2.
func (l *listing) with(wanted refPrefixes, send func(message []byte) (*answer, error)) (*listing, error) {
	message, err := encodeLsRefs(wanted)
	if err != nil {
		return nil, &version2Error{err}
	}
	body, err := send(message)
	if err != nil {
		return nil, &version2Error{err}
	}
	defer body.close()
	body.limit("the list of refs", maxListingBytes)
	refs := packp.NewAdvRefs()
	if err := decodeLsRefs(body, refs); err != nil {
		return nil, &version2Error{fmt.Errorf("list %s: %w", body.repo, body.explain(err))}
	}
	next := newListing(refs, l.url, version2, wanted)
	next.capabilities = l.capabilities
	return next, nil
}

func newListing(adv *packp.AdvRefs, base *url.URL, p protocol, prefixes refPrefixes) *listing {
	l := &listing{prefixes: prefixes, refs: map[string]refTarget{}, protocol: p, capabilities: adv.Capabilities, url: base}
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
	if l.defaultRef == "" && adv.Head != nil && l.covers(allRefs()) {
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

// branchRef returns the full name for a Remote's Branch.
func branchRef(branch string) string {
	switch {
	case branch == "" || branch == headRef:
		return headRef
	case strings.HasPrefix(branch, branchPrefix), strings.HasPrefix(branch, tagPrefix):
		return branch
	}
	return branchPrefix + branch
}

func (l *listing) tip(repo *repository, branch string) (Tip, error) {
	ref := branchRef(branch)
	if ref == headRef {
		ref = l.defaultRef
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
