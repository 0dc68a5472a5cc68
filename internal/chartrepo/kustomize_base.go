package chartrepo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/source"
)

// gitBase is a kustomization in a git repository. Its ids are those of a gitChart.
type gitBase struct {
	*call
	bundle.RemoteBase
	// remote is how the base is read.
	remote source.Remote
	// linked is what it has inherited from the repository that names it, and all that it passes on to its own bases.
	linked source.Remote
	// hint says why it has no credentials, if some were kept from it.
	hint string
}

// gitBase gives a base the chart credentials if helmRepoURLRegex matches it, and
// otherwise what a submodule would get from the repository that names it.
func (c *call) gitBase(base bundle.RemoteBase, namedBy source.Remote) *gitBase {
	linked, withheld := namedBy.Linked(base.URL, base.Ref)
	shown := base.Repository()
	untrusted := !c.mayInherit(shown)
	if untrusted {
		linked = linked.WithoutCredentials()
	}
	o := &gitBase{call: c, RemoteBase: base, remote: linked, linked: linked}
	asChart := &gitChart{c, gitAddress{url: base.URL, ref: base.Ref, spellings: []string{shown, shown + "//" + base.Dir}}}
	switch {
	case c.grant.hasGitCredentials() && asChart.admitted():
		o.remote = asChart.remote()
	case withheld:
		o.hint = fmt.Sprintf("the credentials for %s are not sent to another server: give this one helmSecretName and helmRepoURLRegex", source.Host(namedBy.URL))
	case untrusted:
		o.hint = "a preview of a checkout gives git credentials only to repositories that are already in use: push a branch, and preview it with --ref"
	}
	o.remote.CABundle = joinLines(linked.CABundle, c.grant.CABundle)
	o.remote.KnownHosts = joinLines(linked.KnownHosts, c.grant.KnownHosts)
	return o
}

// mayInherit reports whether a repository may have the credentials of the one that names it.
func (c *call) mayInherit(repository string) bool {
	plain := func(url string) string { return strings.TrimSuffix(strings.TrimRight(url, "/"), ".git") }
	isSame := func(trusted string) bool { return plain(trusted) == plain(repository) }
	return c.trustedBases == nil || slices.ContainsFunc(c.trustedBases, isSame)
}

func joinLines(a, b []byte) []byte {
	switch {
	case len(a) == 0:
		return b
	case len(b) == 0 || slices.Equal(a, b):
		return a
	}
	return slices.Concat(a, []byte("\n"), b)
}

// key covers the repository, the ref and the credentials.
func (o *gitBase) key() string { return digest("base", model.Hash(o.remote)) }

func (o *gitBase) describe() description {
	folder := o.RemoteBase
	folder.Ref = ""
	about := description{name: folder.String(), key: digest(o.key(), o.Dir), wants: o.Ref}
	if source.IsCommitID(o.Ref) {
		about.pin = o.Ref
	}
	return about
}

func (o *gitBase) download(ctx context.Context) (bundle.Fetched, error) {
	data, err := o.obtain(ctx, o)
	if err != nil {
		return bundle.Fetched{}, err
	}
	o.bases = append(o.bases, o.Repository())
	files, err := o.decodeFiles(data)
	return bundle.Fetched{Base: files, Next: o.fetcher(ctx, o.linked)}, err
}

// resolve reads the base too. If that fails, a retry asks for the ref again, as the base may have been mended.
func (o *gitBase) resolve(ctx context.Context) (string, error) {
	read := func(id string) (string, error) {
		_, err := o.edition(ctx, o, id)
		return id, err
	}
	return consult(ctx, o.call, o.ids, o.lookup(source.Host(o.URL), o.key()), o.findTip, read)
}

func (o *gitBase) findTip(ctx context.Context) (string, error) {
	tip, err := o.opts.Git.Resolve(ctx, o.remote, time.Now())
	return gitID(tip), o.explain(err)
}

func (o *gitBase) fetch(ctx context.Context, id string) ([]byte, error) {
	return o.fetchOnce(ctx, o, id, source.Host(o.URL), func(ctx context.Context) ([]byte, error) {
		tip, ok := tipOf(id)
		if !ok {
			resolved, err := o.findTip(ctx)
			if err != nil {
				return nil, err
			}
			tip, _ = tipOf(resolved)
		}
		var files bundle.Files
		var fault error
		err := o.opts.Git.Read(ctx, o.remote, tip, func(checkout source.Checkout) error {
			files, fault = bundle.ReadBase(checkout.FS, o.Dir, memory.NewMeter(ctx, "files"))
			return nil
		})
		switch {
		case err != nil:
			return nil, o.explain(err)
		case fault != nil:
			return nil, fmt.Errorf("at commit %.12s: %w", tip.Commit, fault)
		}
		return files.Encode(), nil
	})
}

func (o *gitBase) explain(err error) error {
	switch down := gitOutage(err); {
	case down != nil:
		return down
	case err != nil && o.hint != "":
		return fmt.Errorf("%w (%s)", err, o.hint)
	}
	return err
}
