package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/pushboat/pushboat/internal/memory"
)

const maxSymlinks = 40

var errLeavesRepository = errors.New("leaves the repository")

// tree reads a repository. It follows symbolic links itself, so that where
// they may lead does not depend on the file system.
type tree struct {
	fsys fs.FS
	// meter counts what is read.
	meter *memory.Meter
}

// resolve returns the path that name has once links are followed.
func (t tree) resolve(name string) (string, fs.FileMode, error) {
	at, mode := ".", fs.ModeDir
	links := 0
	for rest := name; rest != ""; {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		if !mode.IsDir() {
			return "", 0, fs.ErrNotExist
		}
		next := path.Join(at, step)
		if step == ".git" || !fs.ValidPath(next) {
			return "", 0, errLeavesRepository
		}
		info, err := fs.Lstat(t.fsys, next)
		if err != nil {
			return "", 0, cause(err)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at, mode = next, info.Mode().Type()
			continue
		}
		links++
		target, err := fs.ReadLink(t.fsys, next)
		switch {
		case err != nil:
			return "", 0, cause(err)
		case path.IsAbs(target):
			return "", 0, errLeavesRepository
		case links > maxSymlinks:
			return "", 0, errors.New("symbolic links form a loop")
		}
		rest = strings.TrimSuffix(target+"/"+rest, "/")
	}
	return at, mode, nil
}

func (t tree) isDir(name string) (bool, error) {
	_, mode, err := t.resolve(name)
	return mode.IsDir(), err
}

func (t tree) readFile(name string) ([]byte, error) {
	target, mode, err := t.resolve(name)
	if err != nil {
		return nil, err
	}
	return t.readResolved(target, mode)
}

func (t tree) readResolved(name string, mode fs.FileMode) ([]byte, error) {
	if !mode.IsRegular() {
		return nil, errors.New("not a regular file")
	}
	info, err := fs.Stat(t.fsys, name)
	if err != nil {
		return nil, cause(err)
	}
	if info.Size() > MaxFileSize {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB", MaxFileSize>>20)
	}
	if err := t.meter.Add(info.Size()); err != nil {
		return nil, err
	}
	data, err := fs.ReadFile(t.fsys, name)
	return data, cause(err)
}

// cause drops the operation and path from an error, since a Problem names
// its file already.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Join resolves a path written in a file in dir to one from the repository's
// root. It refuses one that is absolute or climbs out.
func Join(dir, ref string) (string, error) {
	joined := path.Join(".", dir, ref)
	if path.IsAbs(ref) || !fs.ValidPath(joined) {
		return "", fmt.Errorf("%q %w", ref, errLeavesRepository)
	}
	return joined, nil
}

// optionsFileIn returns the name of the fleet.yaml among entries, if any.
func optionsFileIn(entries []fs.DirEntry) string {
	for _, name := range OptionsFiles {
		for _, e := range entries {
			if e.Name() == name && !e.IsDir() {
				return name
			}
		}
	}
	return ""
}
