package fetch

import (
	"cmp"
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/gitaccess"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
)

// A Source is where the bundles of a GitRepo or a HelmOp come from. A failure that needs time
// rather than a person is a source.UnavailableError.
type Source interface {
	// Resolve asks where the ref points. The answer is no older than the job.
	// With an error it may return a tip that is to stay in use meanwhile.
	Resolve(ctx context.Context) (source.Tip, error)
	// Cached reports whether a commit can be read while the server is down.
	Cached(commit string) bool
	// Read calls use with the tip's files. If the server no longer has that commit, use gets a newer one.
	Read(ctx context.Context, tip source.Tip, use func(source.Checkout) error) error
	// Verify returns an UntrustedError for a checkout that must not be deployed. Any other error leaves that open.
	Verify(ctx context.Context, checkout source.Checkout) (model.Trust, error)
	// Discover finds a checkout's bundles. It takes what bundle.Reading.Rediscover does.
	Discover(checkout source.Checkout, last bundle.Cache, reading bundle.Reading) (bundle.Scan, bundle.Cache)
}

// sourceOf returns the Source of a GitRepo or HelmOp, with what its stored state says of a chart's version.
func (h *Handler) sourceOf(ctx context.Context, run *job.Run, repo *config.Repo) (Source, error) {
	if repo.Chart == nil {
		return h.GitSource(run, repo, "")
	}
	src, err := h.ChartSource(run, repo, "")
	if err != nil {
		return nil, err
	}
	stored, err := run.Store.Planning(ctx, repo.Key(), state.Prompt)
	src.known = recallVersion(repo, stored)
	src.listingAge = listingAge(repo, stored, run.Clock.Now())
	return src, err
}

// GitSource is the Source of a git repository, for one run of a job.
type GitSource struct {
	handler  *Handler
	config   *config.Snapshot
	repo     *config.Repo
	remote   source.Remote
	clock    clock.PassiveClock
	queuedAt time.Time
}

// GitSource returns a GitRepo's repository. A revision, unless it is empty, replaces the GitRepo's ref.
func (h *Handler) GitSource(run *job.Run, repo *config.Repo, revision string) (*GitSource, error) {
	remote, err := gitaccess.RemoteOf(run.Config, repo)
	if err != nil {
		return nil, err
	}
	if revision != "" {
		remote.Branch = ""
		remote.Revision = revision
	}
	return &GitSource{handler: h, config: run.Config, repo: repo, remote: remote, clock: run.Clock, queuedAt: run.Job.QueuedAt}, nil
}

// ref names what Resolve looks up.
func (s *GitSource) ref() string { return cmp.Or(s.remote.Revision, s.remote.Branch, "HEAD") }

// admit fails while the server has asked to be left alone.
func (s *GitSource) admit() error {
	return s.handler.hosts.admit(source.Host(s.remote.URL), s.clock.Now())
}

// Resolve shares any listing that began after the job was queued. It makes no
// request while the server has asked to be left alone.
func (s *GitSource) Resolve(ctx context.Context) (source.Tip, error) {
	if err := s.admit(); err != nil {
		return source.Tip{}, err
	}
	return s.handler.git.Resolve(ctx, s.remote, s.queuedAt)
}

// Cached implements Source.
func (s *GitSource) Cached(commit string) bool { return s.handler.git.Cached(s.remote, commit) }

// Read implements Source.
func (s *GitSource) Read(ctx context.Context, tip source.Tip, use func(source.Checkout) error) error {
	return s.handler.git.Read(ctx, s.remote, tip, use)
}

// Discover implements Source.
func (s *GitSource) Discover(c source.Checkout, last bundle.Cache, reading bundle.Reading) (bundle.Scan, bundle.Cache) {
	return reading.Rediscover(c.FS, plan.ScanScope(s.repo), last)
}

// History is source.Git.History, with any listing that began after listedAfter.
func (s *GitSource) History(ctx context.Context, commit string, depth int, listedAfter time.Time) ([]model.Commit, error) {
	if err := s.admit(); err != nil {
		return nil, err
	}
	return s.handler.git.History(ctx, s.remote, source.HistoryRequest{Commit: commit, Depth: depth, ListedAfter: listedAfter})
}

// Confirm returns nil if a branch or a tag leads to a commit, and source.ErrNoSuchCommit if none does. Call Resolve first.
func (s *GitSource) Confirm(ctx context.Context, commit string) error {
	return s.handler.git.Confirm(ctx, s.remote, commit)
}
