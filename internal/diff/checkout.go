package diff

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/pushboat/pushboat/internal/bundle"
)

// A checkout travels as a gzipped tar of what the search for bundles has
// touched. So the rest of a large repository, or a stray file of passwords, is never uploaded.

const (
	maxUnpacked = 128 << 20
	maxEntries  = 100_000
	// unreadRecord marks a file that was only listed, and whose content is left out.
	unreadRecord = "PUSHBOAT.unread"
)

// ErrCheckoutSize is the error for a checkout past the limits.
var ErrCheckoutSize = fmt.Errorf("the checkout's bundles are past the limit of %d MiB compressed, %d MiB unpacked, or %d files: push it, and preview the ref",
	MaxCheckout>>20, maxUnpacked>>20, maxEntries)

// Pack returns the part of a repository that scope's bundles are made from. It
// does not see the ignored paths.
func Pack(repository fs.FS, scope bundle.Scope, ignored map[string]bool) ([]byte, error) {
	r := &recorder{fsys: repository, ignored: ignored, seen: map[string]fs.FileMode{}, opened: map[string]bool{}}
	bundle.Discover(r, scope) // the worker finds the same faults, and reports them
	if len(r.seen) > maxEntries {
		return nil, ErrCheckoutSize
	}
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zip)
	size := 0
	for _, name := range slices.Sorted(maps.Keys(r.seen)) {
		header, data, err := r.entry(name)
		size += len(data)
		if size > maxUnpacked || packed.Len() > MaxCheckout {
			return nil, ErrCheckoutSize
		}
		if err != nil {
			return nil, err
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(data); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), zip.Close())
	if packed.Len() > MaxCheckout {
		return nil, ErrCheckoutSize
	}
	return packed.Bytes(), err
}

// recorder notes what is asked of a file system.
type recorder struct {
	fsys    fs.FS
	ignored map[string]bool
	seen    map[string]fs.FileMode
	opened  map[string]bool
}

func (r *recorder) hides(name string) bool { return r.ignored[name] || path.Base(name) == ".git" }

func (r *recorder) Lstat(name string) (fs.FileInfo, error) {
	if r.hides(name) {
		return nil, &fs.PathError{Op: "lstat", Path: name, Err: fs.ErrNotExist}
	}
	info, err := fs.Lstat(r.fsys, name)
	if err == nil && name != "." {
		r.seen[name] = info.Mode().Type()
	}
	return info, err
}

func (r *recorder) ReadLink(name string) (string, error) { return fs.ReadLink(r.fsys, name) }

func (r *recorder) Open(name string) (fs.File, error) {
	if _, err := r.Lstat(name); err != nil {
		return nil, err
	}
	r.opened[name] = true
	return r.fsys.Open(name)
}

func (r *recorder) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(r.fsys, name)
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return r.hides(path.Join(name, e.Name())) })
	for _, e := range entries {
		r.seen[path.Join(name, e.Name())] = e.Type()
	}
	r.opened[name] = true
	return entries, err
}

func (r *recorder) entry(name string) (header *tar.Header, data []byte, err error) {
	header = &tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644}
	mode := r.seen[name]
	if !r.opened[name] {
		header.PAXRecords = map[string]string{unreadRecord: "true"}
	}
	switch {
	case mode.IsDir():
		header.Typeflag = tar.TypeDir
		if r.opened[name] {
			_, err = fs.ReadDir(r.fsys, name) // one that cannot be listed must not pass for empty
		}
	case mode&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = fs.ReadLink(r.fsys, name)
	case r.opened[name]:
		data, err = r.readFile(name)
		header.Size = int64(len(data))
	}
	return header, data, err
}

func (r *recorder) readFile(name string) ([]byte, error) {
	info, err := fs.Stat(r.fsys, name)
	if err != nil {
		return nil, err
	}
	if info.Size() > bundle.MaxFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, bundle.MaxFileSize>>20)
	}
	return fs.ReadFile(r.fsys, name)
}
