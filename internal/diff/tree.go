package diff

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Unpack reads what Pack makes, or any gzipped tar of a repository, into memory.
func Unpack(packed []byte) (fs.FS, error) {
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, fmt.Errorf("the checkout is not a gzipped tar: %w", err)
	}
	// Headers have no size of their own, so the stream needs a limit too.
	stream := &io.LimitedReader{R: zip, N: 3 * maxUnpacked}
	archive := tar.NewReader(stream)
	files := tree{".": {header: tar.Header{Name: ".", Typeflag: tar.TypeDir}}}
	left := int64(maxUnpacked)
	for {
		header, err := archive.Next()
		switch {
		case stream.N <= 0 || len(files) > maxEntries+1:
			return nil, ErrCheckoutSize
		case errors.Is(err, io.EOF):
			// An archive that is cut short would read as one that deletes the rest.
			if _, err := io.Copy(io.Discard, stream); err != nil {
				return nil, fmt.Errorf("the checkout is damaged: %w", err)
			}
			return files, nil
		case err != nil:
			return nil, fmt.Errorf("the checkout is damaged: %w", err)
		case header.Size > left:
			return nil, ErrCheckoutSize
		}
		left -= max(header.Size, 0) + int64(len(header.Name)+len(header.Linkname))
		name := path.Clean(header.Name)
		if name == "." || header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		if !isSupported(name, header.Typeflag) {
			return nil, fmt.Errorf("%.200q is not a file, folder or link inside the checkout", header.Name)
		}
		n := &node{unread: header.PAXRecords[unreadRecord] != "", header: tar.Header{Name: name, Typeflag: header.Typeflag, Linkname: header.Linkname}}
		n.data, err = io.ReadAll(archive)
		if err != nil {
			return nil, fmt.Errorf("the checkout is damaged: %w", err)
		}
		n.header.Size = int64(len(n.data))
		if err := files.add(name, n); err != nil {
			return nil, err
		}
	}
}

func isSupported(name string, typeflag byte) bool {
	const maxPath = 4096
	return fs.ValidPath(name) && len(name) <= maxPath && slices.Contains([]byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink}, typeflag)
}

// tree is an unpacked checkout. It follows no link: package bundle does that itself.
type tree map[string]*node

type node struct {
	header  tar.Header
	data    []byte
	entries []fs.DirEntry
	unread  bool
}

var errUnread = errors.New("it is not in the upload: run the preview again, with the same version of pushboat as the workers'")

func (t tree) add(name string, n *node) error {
	if old := t[name]; old != nil {
		if old.header.Typeflag == tar.TypeDir && n.header.Typeflag == tar.TypeDir {
			return nil
		}
		return fmt.Errorf("the checkout holds %.200q twice", name)
	}
	dir := path.Dir(name)
	if err := t.add(dir, &node{header: tar.Header{Name: dir, Typeflag: tar.TypeDir}}); err != nil {
		return err
	}
	t[name] = n
	t[dir].entries = append(t[dir].entries, fs.FileInfoToDirEntry(n.header.FileInfo()))
	return nil
}

func (t tree) find(name string, content bool) (*node, error) {
	switch n := t[name]; {
	case n == nil:
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	case content && n.unread:
		return nil, &fs.PathError{Op: "open", Path: name, Err: errUnread}
	default:
		return n, nil
	}
}

func (t tree) Lstat(name string) (fs.FileInfo, error) {
	n, err := t.find(name, false)
	if err != nil {
		return nil, err
	}
	return n.header.FileInfo(), nil
}

func (t tree) ReadLink(name string) (string, error) {
	n, err := t.find(name, false)
	if err != nil {
		return "", err
	}
	return n.header.Linkname, nil
}

func (t tree) ReadDir(name string) ([]fs.DirEntry, error) {
	n, err := t.find(name, true)
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(slices.Values(n.entries), func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) }), nil
}

func (t tree) Open(name string) (fs.File, error) {
	n, err := t.find(name, true)
	if err != nil {
		return nil, err
	}
	return openFile{Reader: bytes.NewReader(n.data), info: n.header.FileInfo()}, nil
}

type openFile struct {
	*bytes.Reader
	info fs.FileInfo
}

func (f openFile) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f openFile) Close() error               { return nil }
