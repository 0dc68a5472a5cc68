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

// Memory is what a scan has learnt, which spares the next one the folders that
// have not changed. It never changes, and holds no files.
type Memory struct {
	repoName string
	searches map[string]searched
	bundles  map[Entry]*remembered
	// Size is about how many bytes it takes.
	Size int
}

// searched is the result of scanner.search.
type searched struct {
	id        [20]byte
	bundles   []string
	looseYAML bool
}

type remembered struct {
	id     [20]byte
	bundle Bundle
	// outside holds what reading the bundle asked about beyond its folder.
	outside map[string]seen
}

// seen is what a path held. For one that was only passed through, the content does not count.
type seen struct {
	absent, read bool
	kind         fs.FileMode
	id           [20]byte
}

func look(fsys fs.FS, name string, read bool) (s seen, ok bool) {
	info, err := fs.Lstat(fsys, name)
	if err != nil {
		return seen{absent: true}, errors.Is(err, fs.ErrNotExist)
	}
	if s, ok = (seen{kind: info.Mode().Type(), read: read}), true; read {
		s.id, ok = idOf(info)
	}
	return s, ok
}

// watched notes what is asked of a file system beyond one folder.
type watched struct {
	fs.FS
	dir     string
	outside map[string]seen
	// unsure means that something was asked which cannot be checked later.
	unsure bool
}

func (w *watched) note(name string, read bool) {
	if within(w.dir, name) || w.outside[name].read || (!read && within(name, w.dir)) {
		return
	}
	s, ok := look(w.FS, name, read)
	if w.outside == nil {
		w.outside = map[string]seen{}
	}
	w.outside[name], w.unsure = s, w.unsure || !ok
}

func (w *watched) Open(name string) (fs.File, error) {
	w.note(name, true)
	return w.FS.Open(name)
}

func (w *watched) ReadDir(name string) ([]fs.DirEntry, error) {
	w.note(name, true)
	return fs.ReadDir(w.FS, name)
}

func (w *watched) ReadLink(name string) (string, error) {
	w.note(name, true)
	return fs.ReadLink(w.FS, name)
}

func (w *watched) Lstat(name string) (fs.FileInfo, error) {
	w.note(name, false)
	return fs.Lstat(w.FS, name)
}

// identify notes the id of a subfolder, if no link leads to it.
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

// id is that of a folder to which no link leads, in a file system that has ids.
func (s *scanner) id(dir string) (id [20]byte, ok bool) {
	if id, ok = s.ids[dir]; ok || s.next == nil {
		return id, ok
	}
	if dir != "." {
		if _, direct := s.id(path.Dir(dir)); !direct {
			return id, false
		}
	}
	if info, err := fs.Lstat(s.fsys, dir); err == nil && info.IsDir() {
		if id, ok = idOf(info); ok {
			s.ids[dir] = id
		}
	}
	return id, ok
}

// recall returns the bundle that an entry made before, if nothing that it was made from has changed.
func (s *scanner) recall(e Entry) *Bundle {
	r := s.last.bundles[e]
	if id, ok := s.id(e.Base); r == nil || !ok || r.id != id || !s.stored(r.bundle.Content) {
		return nil
	}
	for name, was := range r.outside {
		if is, ok := look(s.fsys, name, was.read); !ok || is != was {
			return nil
		}
	}
	s.keep(e, r)
	return &r.bundle
}

// remember also gives the bundle its Text.
func (s *scanner) remember(e Entry, b *Bundle, w *watched) {
	id, ok := s.id(e.Base)
	if !ok || w.unsure || len(b.Errors) > 0 {
		return
	}
	if text, err := json.Marshal(b); err == nil {
		b.Text = string(text)
		r := &remembered{id: id, bundle: *b, outside: w.outside}
		r.bundle.Files = nil
		s.keep(e, r)
	}
}

func (s *scanner) keep(e Entry, r *remembered) {
	s.next.bundles[e] = r
	s.next.Size += 1200 + 4*len(r.bundle.Text) + 150*len(r.outside)
}
