package bundle

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path"
)

// Identified is what the Sys method of a file's information may return.
type Identified interface {
	// ContentID is equal only for files, or folders, with the same content.
	ContentID() [20]byte
}

func idOf(info fs.FileInfo) (id [20]byte, ok bool) {
	if identified, ok := info.Sys().(Identified); ok {
		return identified.ContentID(), true
	}
	return id, false
}

// Cache holds the results of a scan, so that the next scan can skip the folders that
// have not changed. It is immutable once returned, and holds no files.
type Cache struct {
	repoName string
	searches map[string]cachedSearch
	bundles  map[Entry]*cachedBundle
	// Size is about how many bytes it takes.
	Size int
}

// cachedSearch is the result of scanner.search.
type cachedSearch struct {
	id        [20]byte
	bundles   []string
	looseYAML bool
}

type cachedBundle struct {
	id     [20]byte
	bundle Bundle
	// outside holds what reading the bundle asked about beyond its folder.
	outside map[string]pathState
}

// pathState is what a path held when a bundle was read.
type pathState struct {
	absent bool
	kind   fs.FileMode
	// read is false for a path that was only passed through. Its content does not count, so it has no id.
	read bool
	id   [20]byte
}

// stateOf reports false if the state cannot be compared with a later one.
func stateOf(fsys fs.FS, name string, read bool) (state pathState, ok bool) {
	info, err := fs.Lstat(fsys, name)
	if err != nil {
		return pathState{absent: true}, errors.Is(err, fs.ErrNotExist)
	}
	state = pathState{kind: info.Mode().Type(), read: read}
	if !read {
		return state, true
	}
	state.id, ok = idOf(info)
	return state, ok
}

// recordingFS records the paths outside dir that reading a bundle asks about.
type recordingFS struct {
	fs.FS
	dir     string
	outside map[string]pathState
	// uncacheable means that a path was asked about whose state cannot be compared later.
	uncacheable bool
}

func (w *recordingFS) note(name string, read bool) {
	onTheWayToDir := !read && within(name, w.dir)
	if within(w.dir, name) || onTheWayToDir || w.outside[name].read {
		return
	}
	state, ok := stateOf(w.FS, name, read)
	if !ok {
		w.uncacheable = true
	}
	if w.outside == nil {
		w.outside = map[string]pathState{}
	}
	w.outside[name] = state
}

func (w *recordingFS) Open(name string) (fs.File, error) {
	w.note(name, true)
	return w.FS.Open(name)
}

func (w *recordingFS) Stat(name string) (fs.FileInfo, error) {
	w.note(name, true)
	return fs.Stat(w.FS, name)
}

func (w *recordingFS) ReadFile(name string) ([]byte, error) {
	w.note(name, true)
	return fs.ReadFile(w.FS, name)
}

func (w *recordingFS) ReadDir(name string) ([]fs.DirEntry, error) {
	w.note(name, true)
	return fs.ReadDir(w.FS, name)
}

func (w *recordingFS) ReadLink(name string) (string, error) {
	w.note(name, true)
	return fs.ReadLink(w.FS, name)
}

func (w *recordingFS) Lstat(name string) (fs.FileInfo, error) {
	w.note(name, false)
	return fs.Lstat(w.FS, name)
}

// identify returns a subfolder's path, and notes its id unless the path has a symbolic link.
func (s *scanner) identify(parent string, e fs.DirEntry) string {
	name := path.Join(parent, e.Name())
	if _, direct := s.ids[parent]; direct && e.IsDir() {
		if info, err := e.Info(); err == nil {
			if id, ok := idOf(info); ok {
				s.ids[name] = id
			}
		}
	}
	return name
}

// id returns a folder's content id. It has none if its path has a symbolic link, or the file system has no ids.
func (s *scanner) id(dir string) (id [20]byte, ok bool) {
	id, ok = s.ids[dir]
	if ok || s.next == nil {
		return id, ok
	}
	if dir != "." {
		if _, direct := s.id(path.Dir(dir)); !direct {
			return id, false
		}
	}
	info, err := fs.Lstat(s.fsys, dir)
	if err != nil || !info.IsDir() {
		return id, false
	}
	id, ok = idOf(info)
	if ok {
		s.ids[dir] = id
	}
	return id, ok
}

// unchanged returns the bundle that an entry made in the last scan, if nothing that it was made from has changed.
func (s *scanner) unchanged(e Entry) *cachedBundle {
	last := s.last.bundles[e]
	id, ok := s.id(e.Base)
	if last == nil || !ok || last.id != id || !s.reading.Stored(last.bundle.Content) {
		return nil
	}
	for name, was := range last.outside {
		if is, ok := stateOf(s.fsys, name, was.read); !ok || is != was {
			return nil
		}
	}
	return last
}

// cache keeps a sound bundle for the next scan, and gives it its Text.
func (s *scanner) cache(e Entry, b *Bundle, w *recordingFS) {
	id, ok := s.id(e.Base)
	if !ok || w.uncacheable || len(b.Errors) > 0 {
		return
	}
	text, err := json.Marshal(b)
	if err != nil {
		return
	}
	b.Text = string(text)
	cached := &cachedBundle{id: id, bundle: *b, outside: w.outside}
	cached.bundle.Files = nil
	s.next.add(e, cached)
}

func (c *Cache) add(e Entry, cached *cachedBundle) {
	c.bundles[e] = cached
	c.Size += 1200 + 4*len(cached.bundle.Text) + 150*len(cached.outside)
}
