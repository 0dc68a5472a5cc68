// Package chartrepo downloads Helm charts and their dependencies from index
// repositories, OCI registries, archive URLs and git, through a disk cache.
// It gets the remote files and bases of kustomizations in the same way.
//
// It does not use Helm's getters. Every request, those of oras-go too, goes through
// [site], which alone decides where credentials go, after redirects as well.
package chartrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/shared"
	"github.com/pushboat/pushboat/internal/source"
)

// Defaults for the zero values of Options.
const (
	DefaultMaxBytes = 1 << 30
	DefaultTimeout  = 2 * time.Minute
)

// Options configures New. Zero values take defaults.
type Options struct {
	// Dir holds the cache, in a folder of its own. Processes may share it.
	// The default is under the user's cache directory.
	Dir string
	// MaxBytes bounds the cache.
	MaxBytes int64
	// Git reads the charts that are in git. It is required.
	Git *source.Git
	// Timeout bounds each download.
	Timeout time.Duration
	// Network makes every connection but those of Git.
	Network outbound.Network
	// Memory, if set, is what downloads claim from.
	Memory *memory.Pool
	// DisableRemoteKustomize refuses the remote references of kustomizations.
	DisableRemoteKustomize bool
}

// Request asks for one chart.
type Request struct {
	Ref bundle.ChartRef
	// Files are the bundle's. Only a Local Ref needs them.
	Files            bundle.Files
	SkipDependencies bool
	Access           Access
	// Repository is the GitRepo's own. A remote base may use its credentials where a submodule could.
	Repository source.Remote
	// Untrusted means that Files come from someone who may not push. Repository's credentials
	// then go only to a base in that repository itself, or in one of KnownBases.
	Untrusted  bool
	KnownBases []string
	// Epoch names a point in time, such as a commit. Whatever can move (a
	// version range, a branch, a URL's content) is looked up once per Epoch.
	// If it is empty, the server is always asked.
	Epoch string
	// Editions fix what can move, whatever the Epoch.
	Editions []model.Edition
	// Earlier are the editions that the chart had last, if any. They say which of a registry's tags count.
	Earlier []model.Edition
	// Precedent counts after Editions, and before the Epoch.
	Precedent Precedent
	// RetryStandIns asks again for what the cache had to stand in for in this Epoch.
	RetryStandIns bool
}

// Chart is a whole chart. For a kustomization it has no name or version, and its Files are those of bundle.Localize.
type Chart struct {
	// Files are keyed by their paths from the chart's root, with dependencies
	// under charts/. Contents may be shared with the Request's.
	Files         bundle.Files
	Name, Version string
	Warnings      []string
	// Editions make another Request yield the same chart.
	Editions []model.Edition
	// Bases are the git repositories that a kustomization has read, without credentials.
	Bases []string
	// StandIn means that a server was down, and the cache has given its last answer.
	StandIn bool
}

// Downloader gets charts. It is safe for concurrent use.
type Downloader struct {
	opts       Options
	cache      *cache
	transports *outbound.Transports
	hangs      hangs
	pauses     pauses

	indexes  *shared.Group[*index]
	tags     *shared.Group[tags]
	ids      *shared.Group[string] // what a branch, a moving tag or a URL leads to
	archives *shared.Group[[]byte]
}

// New opens the cache.
func New(opts Options) (*Downloader, error) {
	if opts.MaxBytes < 0 || opts.Timeout < 0 {
		return nil, errors.New("the chart cache size and the chart timeout must not be negative")
	}
	opts.Timeout = cmp.Or(opts.Timeout, DefaultTimeout)
	cache, err := openCache(opts.Dir, cmp.Or(opts.MaxBytes, DefaultMaxBytes))
	if err != nil {
		return nil, fmt.Errorf("open the chart cache: %w", err)
	}
	return &Downloader{
		opts:       opts,
		cache:      cache,
		transports: outbound.NewTransports(opts.Network, silenceTimeout),
		hangs:      hangs{byServer: map[string]*hang{}},
		pauses:     pauses{byServer: map[string]*UnavailableError{}},
		indexes:    shared.NewGroup[*index](resultBudget),
		tags:       shared.NewGroup[tags](resultBudget),
		ids:        shared.NewGroup[string](resultBudget),
		archives:   shared.NewGroup[[]byte](resultBudget),
	}, nil
}

// Close stops the downloads, which outlive their callers, and waits for them.
func (d *Downloader) Close() {
	d.indexes.Close()
	d.tags.Close()
	d.ids.Close()
	d.archives.Close()
}

// Get returns a chart with its dependencies. When a server is down and the
// cache has no earlier answer, the error is an [UnavailableError].
func (d *Downloader) Get(ctx context.Context, req Request) (Chart, error) {
	grant, err := newGrant(req.Access)
	if err != nil {
		return Chart{}, err
	}
	c := &call{
		Downloader: d, grant: grant, epoch: req.Epoch, meter: memory.NewMeter(ctx, "download"),
		given: req.Editions, earlier: req.Earlier, precedent: req.Precedent, retryStandIns: req.RetryStandIns,
	}
	if req.Ref.Kustomization {
		return c.localize(ctx, req)
	}
	chart := folder{tree: req.Files, dir: req.Ref.Chart}
	if !req.Ref.Local {
		chart, err = c.download(ctx, req.Ref)
	} else if archive, ok := req.Files[req.Ref.Chart]; ok {
		chart, err = c.openArchive(archive, "")
	}
	if err != nil {
		return Chart{}, err
	}
	meta, err := chart.metadata()
	if err != nil {
		return Chart{}, err
	}
	out := &assembly{call: c, files: bundle.Files{}, skipDependencies: req.SkipDependencies, budget: newBudget(nil)}
	if err := out.add(ctx, chart, "", 0); err != nil {
		return Chart{}, err
	}
	result := c.result(out.files)
	result.Name, result.Version = meta.Name, meta.Version
	return result, nil
}

// result adds what the call has noted to the files that it has gathered.
func (c *call) result(files bundle.Files) Chart {
	slices.Sort(c.warnings)
	slices.SortFunc(c.used, compareEditions)
	return Chart{Files: files, Warnings: slices.Compact(c.warnings), Editions: slices.Compact(c.used), StandIn: c.stoodIn}
}

// Pinned reports whether ref has an exact version, a digest or a checksum, and
// so always means the same chart. A chart in git never counts, since even a
// commit may give its dependencies as ranges.
func Pinned(ref bundle.ChartRef) bool {
	if ref.Local {
		return false
	}
	o, err := new(call).origin(ref)
	_, inGit := o.(*gitChart)
	return err == nil && !inGit && o.describe().pin != ""
}

// call is the state of one Get.
type call struct {
	*Downloader
	grant grant
	// meter counts what the call unpacks. Work that it shares with others has a claim of its own.
	meter     *memory.Meter
	epoch     string
	maxAge    time.Duration // of the listings that it accepts, if set
	warnings  []string
	precedent Precedent
	// trustedBases, unless it is nil, are the only repositories that inherit git credentials. bases are those that were read.
	trustedBases, bases []string
	// given and earlier are the request's editions, and used the chart's.
	given, earlier, used   []model.Edition
	retryStandIns, stoodIn bool
}
