package chartrepo

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/helm/helmignore"
)

// collector reads a chart from a commit, with the folders that its file://
// dependencies name.
type collector struct {
	fsys   fs.FS
	files  bundle.Files
	seen   map[string]bool
	budget *bundle.Budget
}

func (c *collector) chart(dir string) error {
	if c.seen[dir] {
		return nil
	}
	c.seen[dir] = true
	if _, err := fs.Stat(c.fsys, path.Join(dir, bundle.ChartFile)); err != nil {
		return fmt.Errorf("there is no %s: %w", path.Join(dir, bundle.ChartFile), err)
	}
	if err := c.walk(dir, 0); err != nil {
		return err
	}
	rules, err := fs.ReadFile(c.fsys, path.Join(dir, helmignore.File))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		_ = c.files.ObeyHelmIgnore(dir, rules) // One that Helm would refuse has no effect, as in Fleet.
	}
	return err
}

// maxFolderDepth ends a walk that symlinks lead in a circle.
const maxFolderDepth = 64

// walk leaves out names that start with a dot, as a bundle does.
func (c *collector) walk(dir string, depth int) error {
	if depth > maxFolderDepth {
		return fmt.Errorf("%.200s is over the limit of %d nested folders", dir, maxFolderDepth)
	}
	entries, err := fs.ReadDir(c.fsys, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if _, done := c.files[name]; done || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		info, err := fs.Stat(c.fsys, name)
		if err == nil {
			err = cmp.Or(c.budget.Spend(info.Size()), c.budget.Meter.Add(info.Size()))
		}
		switch {
		case err != nil:
		case info.IsDir():
			err = c.walk(name, depth+1)
		default:
			c.files[name], err = fs.ReadFile(c.fsys, name)
		}
		if err != nil {
			return err
		}
	}
	return c.neighbours(dir)
}

// neighbours collects the file:// dependencies of the chart in dir, if it is
// one. Any that are faulty are reported when they turn out to be needed.
func (c *collector) neighbours(dir string) error {
	meta, _ := folder{tree: c.files, dir: dir}.metadata()
	for _, dep := range meta.Dependencies {
		relative, local := strings.CutPrefix(dep.Repository, "file://")
		if target, err := bundle.Join(dir, relative); local && err == nil {
			if err := c.chart(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
