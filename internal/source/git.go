// Package source fetches what is to be deployed, through bounded caches.
//
// Git speaks the pack protocol with go-git's codecs, and keeps each commit as
// an immutable snapshot file whose objects are checked against their ids
// whenever they are read. go-git's own storage is not used: it cannot take thin
// packs, without which a server resends the whole tree for each shallow fetch.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/pushboat/pushboat/internal/githubapp"
	"github.com/pushboat/pushboat/internal/lru"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/shared"
)

// Defaults for the zero values of GitOptions.
const (
	DefaultMaxBytes     = 2 << 30
	DefaultListTimeout  = 30 * time.Second
	DefaultFetchTimeout = 5 * time.Minute
)

// Bounds on what a Git keeps in memory between calls.
const (
	listingMemory = 32 << 20
	historyMemory = 8 << 20
	tagMemory     = 4 << 20
	treeMemory    = 64 << 20
	maxRefusals   = 1024
)

// GitOptions configures NewGit. Zero values take defaults.
type GitOptions struct {
	// Dir holds the cache, in a folder of its own. Processes may share it.
	// The default is under the user's cache directory.
	Dir string
	// MaxBytes bounds the cache, and each download. Commits that are being
	// read or downloaded at the moment are not evicted to meet it.
	MaxBytes     int64
	ListTimeout  time.Duration
	FetchTimeout time.Duration
	// Network reaches git servers, GitHub's API and proxies. For SSH, its Proxy
	// is asked about an https URL with the server's host and port.
	Network outbound.Network
	// Memory, if set, is what downloads claim from.
	Memory *memory.Pool
}

// Tip is where a ref pointed when the server was asked.
type Tip struct {
	Ref    string // full name, such as refs/heads/main; equal to Commit if that was asked for by its id
	Commit string // peeled
	Object string // what the ref points at, before peeling
}

func commitTip(id plumbing.Hash) Tip {
	return Tip{Ref: id.String(), Commit: id.String(), Object: id.String()}
}

// ByID reports whether the commit was asked for by its id, so that no other will do.
func (t Tip) ByID() bool { return t.Ref == t.Commit }

// Checkout is one commit. FS is valid only inside the function given to Read.
type Checkout struct {
	// Commit is newer than the Tip's if the server no longer had that one.
	Commit  string
	Subject string
	Parents []string
	// Tip is the one that led to Commit, and Raw the commit as git stores it.
	Tip Tip
	Raw []byte
	// FS implements fs.ReadDirFS, fs.ReadFileFS, fs.StatFS and fs.ReadLinkFS,
	// and is safe for concurrent use. It downloads a submodule when it is first
	// entered; one that cannot be read is an error, never an empty folder.
	FS fs.FS
}

// Git lists and reads remote repositories. It is safe for concurrent use.
type Git struct {
	opts       GitOptions
	transports *outbound.Transports
	cache      *diskCache
	trees      *lru.Cache[plumbing.Hash, *tree]

	listings  *shared.Group[*listing]
	downloads *shared.Group[struct{}] // their results are in cache
	// confirmations hold no value: their error is the answer.
	confirmations *shared.Group[struct{}]
	histories     *shared.Group[[]model.Commit]
	tags          *shared.Group[[]byte]
	// failedSearches holds why a commit was not found in a history.
	failedSearches *lru.Cache[snapshotID, error]

	apps githubapp.Cache
}

// NewGit opens the cache, and clears what a killed process left in it.
func NewGit(opts GitOptions) (*Git, error) {
	if opts.MaxBytes < 0 || opts.ListTimeout < 0 || opts.FetchTimeout < 0 {
		return nil, errors.New("the git cache size and git timeouts must not be negative")
	}
	opts.MaxBytes = cmp.Or(opts.MaxBytes, DefaultMaxBytes)
	opts.ListTimeout = cmp.Or(opts.ListTimeout, DefaultListTimeout)
	opts.FetchTimeout = cmp.Or(opts.FetchTimeout, DefaultFetchTimeout)
	cache, err := newDiskCache(opts.Dir, opts.MaxBytes)
	if err != nil {
		return nil, fmt.Errorf("open the git cache: %w", err)
	}
	return &Git{
		opts:           opts,
		transports:     outbound.NewTransports(opts.Network, 0),
		cache:          cache,
		trees:          lru.New[plumbing.Hash, *tree](treeMemory),
		listings:       shared.NewGroup[*listing](listingMemory),
		downloads:      shared.NewGroup[struct{}](maxRefusals),
		confirmations:  shared.NewGroup[struct{}](maxRefusals),
		histories:      shared.NewGroup[[]model.Commit](historyMemory),
		tags:           shared.NewGroup[[]byte](tagMemory),
		failedSearches: lru.New[snapshotID, error](maxRefusals),
	}, nil
}

// Close stops listings and downloads, which outlive their callers, and waits
// for them.
func (g *Git) Close() {
	g.listings.Close()
	g.downloads.Close()
	g.confirmations.Close()
	g.histories.Close()
	g.tags.Close()
}

// Resolve asks the server where the remote's revision or branch points. A commit
// id is taken on trust until it is read. Callers with the same URL and credentials
// share a listing, running, finished or failed, that began at or after notBefore.
func (g *Git) Resolve(ctx context.Context, r Remote, notBefore time.Time) (Tip, error) {
	repo, err := g.repository(r)
	if err != nil {
		return Tip{}, err
	}
	return g.resolve(ctx, repo, r, notBefore)
}

// Read calls use with the tip's commit, downloading it unless it is cached;
// callers share one download. If the server no longer has that commit, use
// gets the ref's present one.
//
// If the cache turns out to be damaged, whatever use returned is discarded,
// the commit is downloaded afresh and use runs again. Otherwise its error is
// returned unchanged.
func (g *Git) Read(ctx context.Context, r Remote, tip Tip, use func(Checkout) error) error {
	repo, err := g.repository(r)
	if err != nil {
		return err
	}
	tip.Object = cmp.Or(tip.Object, tip.Commit)
	if !plumbing.IsHash(tip.Commit) || !plumbing.IsHash(tip.Object) {
		return fmt.Errorf("read %s: %q is not a commit id", repo, tip.Commit)
	}
	const attempts = 4
	for range attempts {
		if err := ctx.Err(); err != nil {
			return err
		}
		var used bool
		used, err = g.readOnce(ctx, repo, tip, use)
		switch {
		case used:
			return err
		case errors.Is(err, errDamaged):
			continue
		case tip.ByID() || !mayBeGone(ctx, err):
			return err
		}
		if tip.Ref != "" {
			r.Branch, r.Revision = tip.Ref, ""
		}
		current, listErr := g.resolve(ctx, repo, r, time.Now())
		if listErr != nil {
			return listErr
		}
		if current == tip {
			return err
		}
		tip = current
	}
	return err
}

// readOnce reports whether use ran on undamaged data, in which case err is what it returned.
func (g *Git) readOnce(ctx context.Context, repo *repository, tip Tip, use func(Checkout) error) (used bool, err error) {
	root, err := g.mount(ctx, repo, tip)
	if err != nil {
		return false, err
	}
	modules := &submodules{git: g, ctx: ctx, mounts: []*mount{root}, entered: map[node]func() (node, error){}}
	defer func() {
		if damage := modules.close(); damage != nil {
			used, err = false, damage
		}
	}()
	checkout, err := newCheckout(root, tip, modules)
	if err == nil {
		err = use(checkout)
	}
	return true, err
}

// A mount is a commit that is open for reading, and safe from eviction.
type mount struct {
	repo  *repository
	snap  *snapshot
	unpin func()
	depth int // how many submodules down it is
}

func (g *Git) mount(ctx context.Context, repo *repository, tip Tip) (*mount, error) {
	id := snapshotID{repo: repo.key, commit: plumbing.NewHash(tip.Commit)}
	unpin := g.cache.pin(id)
	snap, err := g.cache.open(id)
	if err != nil {
		snap, err = g.download(ctx, repo, tip, id)
	}
	if err != nil {
		unpin()
		return nil, err
	}
	return &mount{repo: repo, snap: snap, unpin: unpin}, nil
}

// unmount returns the damage that reading met, having dropped it from the cache.
func (g *Git) unmount(m *mount) error {
	damage := m.snap.damage()
	if damage != nil {
		g.cache.discard(m.snap)
	}
	m.snap.close()
	m.unpin()
	return damage
}

// mayBeGone reports whether a download failed in a way that could mean that the
// commit is gone. Servers have no common way to say so: some answer 500.
func mayBeGone(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil {
		return false
	}
	return !asksForPause(err) && !isOwnRefusal(err) && !errors.Is(err, errTimeout)
}
