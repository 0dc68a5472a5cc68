package source

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// keptPerRef leaves the commit before a push for the readers still behind it.
const keptPerRef = 2

// Only names of these forms are ever deleted.
var (
	repoName  = regexp.MustCompile(`^[0-9a-f]{32}$`)
	layerName = regexp.MustCompile(`^([0-9a-f]{40})\.([0-9a-f]{40})\.([0-9a-f]{8})\.layer$`)
	tempName  = regexp.MustCompile(`^download-[A-Z2-7]{26,}\.tmp$`)
)

// diskCache keeps layers as REPOSITORY/COMMIT.BASE.REF.layer. The files are its
// only state, never change, and appear by rename, so processes share them
// without locks. They are not synced: readers verify what they read.
type diskCache struct {
	root     string
	maxBytes int64

	mu       sync.Mutex // guards the fields below, and changes to the directory
	pins     map[snapshotID]int
	overfull bool
}

// cacheFile describes a layer file.
type cacheFile struct {
	id   snapshotID
	base plumbing.Hash // the commit whose layer lies under this one, or zero
	ref  string        // see refTag
	size int64
	used time.Time
}

// refTag groups the successive commits of one ref.
func refTag(ref string) string { return digest(ref)[:8] }

func newDiskCache(dir string, maxBytes int64) (*diskCache, error) {
	if dir == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("name a cache directory: %w", err)
		}
		dir = filepath.Join(user, "pushboat")
	}
	c := &diskCache{root: filepath.Join(dir, "git-snapshots-v1"), maxBytes: maxBytes, pins: map[snapshotID]int{}}
	probe, err := c.createTemp()
	if err != nil {
		return nil, err
	}
	_ = probe.Close()
	c.trim() // This removes the probe too.
	return c, nil
}

func (c *diskCache) path(f cacheFile) string {
	return filepath.Join(c.root, f.id.repo, fmt.Sprintf("%s.%s.%s.layer", f.id.commit, f.base, f.ref))
}

// files lists a repository's layers, without sizes and times.
func (c *diskCache) files(repo string) []cacheFile {
	entries, _ := os.ReadDir(filepath.Join(c.root, repo)) // What cannot be listed is not cached.
	var files []cacheFile
	for _, entry := range entries {
		if m := layerName.FindStringSubmatch(entry.Name()); m != nil && entry.Type().IsRegular() {
			files = append(files, cacheFile{id: snapshotID{repo, plumbing.NewHash(m[1])}, base: plumbing.NewHash(m[2]), ref: m[3]})
		}
	}
	return files
}

// newestFirst fills in sizes and times, and sorts by the time of last use.
func (c *diskCache) newestFirst(files []cacheFile) []cacheFile {
	for i, f := range files {
		if info, err := os.Lstat(c.path(f)); err == nil {
			files[i].size, files[i].used = info.Size(), info.ModTime()
		}
	}
	slices.SortFunc(files, func(a, b cacheFile) int { return b.used.Compare(a.used) })
	return files
}

// nearest picks the cached commit that a new commit on ref is most likely to resemble.
func (c *diskCache) nearest(repo, ref string) (snapshotID, bool) {
	files := c.newestFirst(c.files(repo))
	if len(files) == 0 {
		return snapshotID{}, false
	}
	tag := refTag(ref)
	return files[max(0, slices.IndexFunc(files, func(f cacheFile) bool { return f.ref == tag }))].id, true
}

func (c *diskCache) has(id snapshotID) bool {
	return slices.ContainsFunc(c.files(id.repo), func(f cacheFile) bool { return f.id == id })
}

// open fails if the commit is not cached, or its files are damaged.
func (c *diskCache) open(id snapshotID) (*snapshot, error) {
	files := c.files(id.repo)
	i := slices.IndexFunc(files, func(f cacheFile) bool { return f.id == id })
	if i < 0 {
		return nil, damaged(fmt.Errorf("commit %s is missing from %s", id.commit, c.root))
	}
	own := files[i]
	s := &snapshot{id: id, baseCommit: id.commit}
	err := c.addLayer(s, own)
	if err == nil && !own.base.IsZero() {
		s.baseCommit = own.base
		if i := slices.IndexFunc(files, func(f cacheFile) bool { return f.id.commit == own.base && f.base.IsZero() }); i >= 0 {
			err = c.addLayer(s, files[i])
		} else {
			err = errors.New("a layer is missing")
		}
	}
	if err != nil {
		c.discard(s)
		s.close()
		return nil, damaged(err)
	}
	touch(c.path(own))
	return s, nil
}

func (c *diskCache) addLayer(s *snapshot, f cacheFile) error {
	file, err := os.Open(c.path(f))
	if errors.Is(err, os.ErrPermission) {
		_ = os.Remove(c.path(f))
	}
	if err != nil {
		return err
	}
	l := &layer{file: file}
	s.layers = append(s.layers, l)
	return l.loadIndex()
}

// discard drops the whole repository of a damaged snapshot, because layers
// are copied from one another. It does nothing if another reader got there
// first, so that many readers cause one rebuild.
func (c *diskCache) discard(s *snapshot) {
	if len(s.layers) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	held, heldErr := s.layers[0].file.Stat()
	current, err := os.Lstat(s.layers[0].file.Name())
	if heldErr == nil && (err != nil || !os.SameFile(held, current)) {
		return
	}
	for _, f := range c.files(s.id.repo) {
		c.remove(f)
	}
}

func (c *diskCache) remove(f cacheFile) {
	_ = os.Remove(c.path(f))
	_ = os.Remove(filepath.Dir(c.path(f))) // Fails unless it is empty.
}

// pin keeps this process from evicting a commit until release is called.
func (c *diskCache) pin(id snapshotID) (release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pins[id]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pins[id]--
		if c.pins[id] == 0 {
			delete(c.pins, id)
			if c.overfull {
				c.evict()
			}
		}
	}
}

func (c *diskCache) createTemp() (*os.File, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := os.MkdirAll(c.root, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(c.root, "download-"+rand.Text()+".tmp"), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		claim(file)
	}
	return file, err
}

func (c *diskCache) publish(temp *os.File, f cacheFile) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	path := c.path(f)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return damaged(err)
	}
	if err := renameClaimed(temp, path); err != nil {
		return damaged(err)
	}
	touch(path)
	c.evict()
	return nil
}

func touch(path string) { _ = os.Chtimes(path, time.Time{}, time.Now()) }

func (c *diskCache) trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evict()
}

// evict removes abandoned downloads, superseded commits, and then the least
// recently used commits until the rest fit. The caller holds c.mu.
func (c *diskCache) evict() {
	files, total := c.sweep()

	// A layer stays while its commit is wanted, or a wanted one lies over it.
	type refID struct{ repo, ref string }
	perRef := map[refID]int{}
	bases := map[snapshotID]int{}
	for i, f := range files {
		if f.base.IsZero() {
			bases[f.id] = i
		}
	}
	holders := make([]int, len(files))
	hold := func(i, change int) {
		held := []int{i}
		if base, ok := bases[snapshotID{files[i].id.repo, files[i].base}]; ok {
			held = append(held, base)
		}
		for _, j := range held {
			if holders[j] == 0 || holders[j]+change == 0 {
				total += int64(change) * files[j].size
			}
			holders[j] += change
		}
	}
	var evictable []int
	for i, f := range files {
		ref := refID{f.id.repo, f.ref}
		perRef[ref]++
		switch {
		case c.pins[f.id] > 0:
			hold(i, +1)
		case perRef[ref] <= keptPerRef:
			hold(i, +1)
			evictable = append(evictable, i)
		}
	}
	for _, i := range slices.Backward(evictable) {
		if total > c.maxBytes {
			hold(i, -1)
		}
	}
	for i, f := range files {
		if holders[i] == 0 {
			c.remove(f)
		}
	}
	c.overfull = total > c.maxBytes
}

// sweep removes abandoned downloads. It returns all layers, newest first, and
// the size of the downloads that are still running.
func (c *diskCache) sweep() (files []cacheFile, downloading int64) {
	entries, _ := os.ReadDir(c.root)
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case entry.IsDir() && repoName.MatchString(name):
			files = append(files, c.files(name)...)
		case entry.Type().IsRegular() && tempName.MatchString(name):
			removeUnclaimed(filepath.Join(c.root, name))
			if info, err := os.Lstat(filepath.Join(c.root, name)); err == nil {
				downloading += info.Size()
			}
		}
	}
	return c.newestFirst(files), downloading
}
