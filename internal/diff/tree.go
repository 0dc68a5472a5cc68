package diff

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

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
	t[name], t[dir].entries = n, append(t[dir].entries, fs.FileInfoToDirEntry(n.header.FileInfo()))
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
