package chartrepo

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/source"
)

var (
	scpLike   = regexp.MustCompile(`^[\w.-]+@[\w.-]+:`)
	shorthand = regexp.MustCompile(`^(?:github\.com|gitlab\.com|bitbucket\.org)/`)
)

func isGit(address string) bool {
	if strings.HasPrefix(address, "git::") || strings.HasPrefix(address, "ssh://") {
		return true
	}
	if scpLike.MatchString(address) || shorthand.MatchString(address) {
		return true
	}
	repo, _ := cutSubdir(address)
	repo, _, _ = strings.Cut(repo, "?")
	return strings.HasPrefix(repo, "http") && strings.HasSuffix(repo, ".git")
}

// gitAddress is a chart in git, read from one of go-getter's spellings.
type gitAddress struct {
	url      string // to clone
	shown    string // url without credentials
	dir, ref string
	sshKey   []byte
	// spellings are the forms of the address that helmRepoURLRegex may match.
	spellings []string
}

func parseGitAddress(written string) (gitAddress, error) {
	address, forced := strings.CutPrefix(written, "git::")
	address, subdir := cutSubdir(address)
	address, rawQuery, _ := strings.Cut(address, "?")
	// A plus is itself, both in a tag and in base64.
	params, err := url.ParseQuery(strings.ReplaceAll(rawQuery, "+", "%2B"))
	if err != nil {
		return gitAddress{}, errors.New("the parameters of the chart's git address are malformed")
	}
	g := gitAddress{url: address, shown: address, ref: params.Get("ref")}
	if g.sshKey, err = base64.StdEncoding.DecodeString(params.Get("sshkey")); err != nil {
		return gitAddress{}, errors.New("the sshkey in the chart's git address is not base64")
	}
	switch {
	case shorthand.MatchString(address):
		parts := strings.Split(strings.TrimRight(address, "/"), "/")
		if len(parts) < 3 {
			return gitAddress{}, fmt.Errorf("chart %s: write it as %s/owner/repository/folder", address, parts[0])
		}
		// With //, all that comes before is the repository, as in GitLab's subgroups.
		if subdir == "" {
			parts, subdir = parts[:3], path.Join(parts[3:]...)
		}
		g.url = "https://" + strings.TrimSuffix(strings.Join(parts, "/"), ".git") + ".git"
		g.shown = g.url
	case !scpLike.MatchString(address):
		u, err := parseURL(address, "https", "http", "ssh")
		if err != nil {
			return gitAddress{}, err
		}
		g.shown = display(u)
		if u.Scheme == "ssh" && u.User != nil {
			g.spellings = append(g.spellings, g.shown)
			g.shown = "ssh://" + url.User(u.User.Username()).String() + "@" + u.Host + u.EscapedPath()
		}
		address = g.shown
	}
	if plain, err := url.PathUnescape(address); err != nil || slices.Contains(strings.Split(plain, "/"), "..") {
		return gitAddress{}, errors.New(`the chart's git address must not hold ".." or a stray %`)
	}
	if g.dir, err = bundle.Join(".", cmp.Or(subdir, ".")); err != nil {
		return gitAddress{}, fmt.Errorf("chart %s: %w", g.shown, err)
	}
	if forced {
		address = "git::" + address
	}
	g.spellings = append(g.spellings, g.shown, address, address+"//"+subdir)
	return g, nil
}

// gitChart is a folder in a git repository. Its ids are a commit, followed by
// the object and the ref that led to it.
type gitChart struct {
	*call
	gitAddress
}

func (o *gitChart) key() string { return digest("git", o.grant.key, o.url, string(o.sshKey)) }

func (o *gitChart) describe() description {
	about := description{name: o.shown, key: digest(o.key(), o.dir), wants: o.ref}
	if o.dir != "." {
		about.name += "//" + o.dir
	}
	if source.IsCommitID(o.ref) {
		about.pin = o.ref
	}
	return about
}

func (o *gitChart) open(data []byte) (folder, error) {
	tree, err := o.decodeFiles(data)
	return folder{tree: tree, dir: o.dir}, err
}

func (c *call) decodeFiles(data []byte) (bundle.Files, error) {
	if err := c.meter.Add(bundle.DecodedSize(data)); err != nil {
		return nil, err
	}
	return bundle.DecodeFiles(data)
}

func (o *gitChart) admitted() bool { return slices.ContainsFunc(o.spellings, o.grant.matches) }

func (o *gitChart) remote() source.Remote {
	a := o.grant.Access
	remote := source.Remote{URL: o.url, Revision: o.ref, KnownHosts: a.KnownHosts, CABundle: a.CABundle, InsecureSkipTLSVerify: a.InsecureSkipTLSVerify}
	if o.admitted() {
		remote.Username, remote.Password = a.Username, a.Password
		remote.BearerToken, remote.SSHKey = a.BearerToken, a.SSHKey
	}
	if len(o.sshKey) > 0 {
		remote.SSHKey = o.sshKey
	}
	return remote
}

func gitID(tip source.Tip) string { return tip.Commit + " " + tip.Object + " " + tip.Ref }

// tipOf reverses gitID. It reports false for a commit alone, which a reference may give.
func tipOf(id string) (source.Tip, bool) {
	parts := strings.SplitN(id, " ", 3)
	if len(parts) != 3 {
		return source.Tip{}, false
	}
	return source.Tip{Commit: parts[0], Object: parts[1], Ref: parts[2]}, true
}

func (o *gitChart) resolve(ctx context.Context) (string, error) {
	task := o.lookup(source.Host(o.url), digest(o.key(), o.ref, fmt.Sprint(o.admitted())))
	return share(ctx, o.call, o.ids, task, func(ctx context.Context) (string, error) {
		tip, err := o.opts.Git.Resolve(ctx, o.remote(), time.Now())
		return gitID(tip), o.explain(err)
	})
}

func (o *gitChart) fetch(ctx context.Context, id string) ([]byte, error) {
	tip, ok := tipOf(id)
	if !ok {
		resolved, err := o.resolve(ctx)
		if err != nil {
			return nil, err
		}
		tip, _ = tipOf(resolved)
	}
	return o.fetchOnce(ctx, o, id, source.Host(o.url), func(ctx context.Context) ([]byte, error) {
		var tree *collector
		var treeErr error
		err := o.opts.Git.Read(ctx, o.remote(), tip, func(checkout source.Checkout) error {
			tree = &collector{fsys: checkout.FS, files: bundle.Files{}, seen: map[string]bool{}, budget: newBudget(memory.NewMeter(ctx, "files"))}
			treeErr = tree.chart(o.dir)
			return treeErr
		})
		if err != nil && errors.Is(err, treeErr) {
			return nil, fmt.Errorf("chart %s at commit %.12s: %w", o.describe().name, tip.Commit, err)
		}
		if err != nil {
			return nil, o.explain(err)
		}
		return tree.files.Encode(), nil
	})
}

// gitOutage returns nil unless err says that a git server is down.
func gitOutage(err error) *UnavailableError {
	down, ok := errors.AsType[*source.UnavailableError](err)
	if !ok {
		return nil
	}
	return &UnavailableError{Host: down.Host, RetryAt: retryAt(down.RetryAfter), Err: down.Err}
}

func (o *gitChart) explain(err error) error {
	switch down := gitOutage(err); {
	case err == nil:
		return nil
	case down != nil:
		return down
	case !o.admitted() && o.grant.hasGitCredentials():
		return fmt.Errorf("chart in git: %w; %s", err, o.grant.withheld(o.shown))
	}
	return fmt.Errorf("chart in git: %w", err)
}
