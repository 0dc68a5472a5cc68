package chartrepo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/source"
)

var errRemoteKustomizeDisabled = errors.New("remote references are turned off with --disable-remote-kustomize; copy it into the repository")

// Refuses reports whether the operator has turned off downloads such as ref.
func (d *Downloader) Refuses(ref bundle.ChartRef) bool {
	return ref.Kustomization && d.opts.DisableRemoteKustomize
}

// localize is Get for a kustomization.
func (c *call) localize(ctx context.Context, req Request) (Chart, error) {
	if req.Untrusted {
		c.trustedBases = append(slices.Clone(req.KnownBases), bundle.RemoteBase{URL: req.Repository.URL}.Repository())
	}
	fetch := c.fetcher(ctx, req.Repository)
	if c.Refuses(req.Ref) {
		fetch = func(bundle.Remote) (bundle.Fetched, error) { return bundle.Fetched{}, errRemoteKustomizeDisabled }
	}
	files, err := bundle.Localize(req.Files, req.Ref.Chart, fetch, c.meter)
	if err != nil {
		return Chart{}, err
	}
	result := c.result(files)
	slices.Sort(c.bases)
	result.Bases = slices.Compact(c.bases)
	return result, nil
}

// fetcher downloads what the kustomizations of a repository name.
func (c *call) fetcher(ctx context.Context, repository source.Remote) bundle.Fetch {
	return func(r bundle.Remote) (got bundle.Fetched, err error) {
		switch {
		case r.Base == nil:
			got, err = c.remoteFile(*r.File).download(ctx)
		case r.File == nil:
			got, err = c.gitBase(*r.Base, repository).download(ctx)
		default:
			got, err = c.fileOrBase(ctx, c.remoteFile(*r.File), c.gitBase(*r.Base, repository))
		}
		if down, ok := errors.AsType[*UnavailableError](err); ok {
			err = remoteOutage{down}
		}
		return got, err
	}
}

// fileOrBase downloads a URL that could be either. As in Kustomize, it is a file if the server answers with
// Kubernetes objects, and otherwise a base. If it is neither, the error is that of what it looks like.
func (c *call) fileOrBase(ctx context.Context, file *remoteFile, base *gitBase) (bundle.Fetched, error) {
	// Asking for the file again would get a web page for each commit, and count against the server's rate limit.
	wasBaseKey := digest("was a base", file.describe().key)
	if _, wasBase := c.cache.get(wasBaseKey); wasBase {
		got, err := base.download(ctx)
		if err == nil || unavailable(err) {
			return got, err
		}
		if got, fileErr := file.download(ctx); fileErr == nil {
			return got, nil
		}
		return bundle.Fetched{}, err
	}

	got, fileErr := file.download(ctx)
	looksLikeFile := !base.Marked && manifest.HasExtension(strings.ToLower(file.Name()))
	if fileErr == nil || (looksLikeFile && unavailable(fileErr)) {
		return got, fileErr
	}
	got, err := base.download(ctx)
	switch {
	case err == nil:
		return got, c.cache.put(wasBaseKey, nil)
	case looksLikeFile:
		return got, fileErr
	case base.Marked || unavailable(err):
		return got, err
	}
	return got, fmt.Errorf("as a file: %w; as a base in git: %w", fileErr, err)
}

// remoteOutage is an UnavailableError that does not speak of charts.
type remoteOutage struct{ down *UnavailableError }

func (e remoteOutage) Error() string {
	return fmt.Sprintf("%s is unavailable: %v", e.down.Host, e.down.Err)
}

func (e remoteOutage) Unwrap() error { return e.down }
